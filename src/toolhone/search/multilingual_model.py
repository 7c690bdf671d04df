"""The model for text that is not English: a small BERT, run by numpy from its own weights."""

import json
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from toolhone.search.embedding import Vectors
from toolhone.search.hub import ModelTokenizer, fetch

MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MAX_TOKENS = 128  # as it was trained
_TOKENS_AT_A_TIME = 512
_WORDS = "embeddings.word_embeddings.weight"


class MultilingualModel:
    """Gives each text's vector, which is the mean of its tokens', and those of its tokens."""

    def __init__(self) -> None:
        from safetensors import safe_open
        from threadpoolctl import ThreadpoolController

        config = json.loads(fetch(MULTILINGUAL_MODEL, "config.json").read_bytes())
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon = config["layer_norm_eps"]
        self._tokenize = ModelTokenizer(MULTILINGUAL_MODEL, _MAX_TOKENS)
        file: Any = safe_open(fetch(MULTILINGUAL_MODEL, "model.safetensors"), "numpy")
        # The vocabulary is four fifths of the file, so it stays on disk and is read by the row.
        self._words = file.get_slice(_WORDS)
        names = set(file.keys()) - {_WORDS}
        self._weights: dict[str, Vectors] = {name: file.get_tensor(name) for name in names}
        self._blas = ThreadpoolController()
        self._running = threading.Lock()

    def __call__(self, texts: Sequence[str]) -> list[tuple[Vectors, Vectors]]:
        read = []
        for batch in _batches([self._tokenize(text) for text in texts]):
            # BLAS's threads spin-wait, which is many times slower on a busy machine. The limit
            # is the whole process's, hence the lock.
            with self._running, self._blas.limit(limits=1, user_api="blas"):
                states = self._encode(batch)
            # The first and last tokens only mark the ends.
            read += [(own.mean(axis=0), own[1:-1]) for own in states]
        return read

    def _encode(self, texts: Sequence[list[int]]) -> list[Vectors]:
        """The texts' tokens share one matrix, with no padding; only attention goes text by text."""
        ends = np.cumsum([len(ids) for ids in texts])[:-1]
        positions = np.concatenate([np.arange(len(ids)) for ids in texts])
        states = np.concatenate([self._words[each : each + 1] for ids in texts for each in ids])
        states += self._weights["embeddings.position_embeddings.weight"][positions]
        states += self._weights["embeddings.token_type_embeddings.weight"][0]
        states = self._normalised(states, "embeddings")
        for number in range(self._layers):
            layer = f"encoder.layer.{number}"
            parts = [
                np.split(self._linear(states, f"{layer}.attention.self.{part}"), ends)
                for part in ("query", "key", "value")
            ]
            attended = np.concatenate(list(map(self._attention, *parts)))
            states = self._added(states, attended, f"{layer}.attention.output")
            widened = _gelu(self._linear(states, f"{layer}.intermediate.dense"))
            states = self._added(states, widened, f"{layer}.output")
        return np.split(states, ends)

    def _attention(self, query: Vectors, key: Vectors, value: Vectors) -> Vectors:
        length = len(query)
        query, key, value = (
            each.reshape(length, self._heads, -1).swapaxes(0, 1) for each in (query, key, value)
        )
        scores = query @ key.swapaxes(1, 2) * query.shape[-1] ** -0.5
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed: Vectors = shares @ value / shares.sum(axis=-1, keepdims=True)
        return mixed.swapaxes(0, 1).reshape(length, -1)

    def _added(self, states: Vectors, change: Vectors, name: str) -> Vectors:
        return self._normalised(states + self._linear(change, f"{name}.dense"), name)

    def _linear(self, states: Vectors, name: str) -> Vectors:
        result: Vectors = states @ self._weights[f"{name}.weight"].T
        result += self._weights[f"{name}.bias"]
        return result

    def _normalised(self, states: Vectors, name: str) -> Vectors:
        result: Vectors = states - states.mean(axis=1, keepdims=True)
        result /= np.sqrt(np.square(result).mean(axis=1, keepdims=True) + self._epsilon)
        result *= self._weights[f"{name}.LayerNorm.weight"]
        result += self._weights[f"{name}.LayerNorm.bias"]
        return result


def _gelu(values: Vectors) -> Vectors:
    """By the usual tanh form, since numpy has no erf. In place, as this is the widest matrix."""
    gate: Vectors = np.square(values)
    gate *= 0.0356774
    gate += 0.7978846
    gate *= values
    np.tanh(gate, out=gate)
    gate += 1
    gate *= values
    gate *= 0.5
    return gate


def _batches(texts: Sequence[list[int]]) -> Iterator[list[list[int]]]:
    batch: list[list[int]] = []
    for ids in texts:
        batch.append(ids)
        if sum(map(len, batch)) >= _TOKENS_AT_A_TIME:
            yield batch
            batch = []
    if batch:
        yield batch
