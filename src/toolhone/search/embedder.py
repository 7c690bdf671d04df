"""Texts to vectors, and the choice of the model that does it."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np

from toolhone.core.errors import InputError, require_extra
from toolhone.core.paths import cache_dir
from toolhone.search.embedding import Embedding, Vectors
from toolhone.search.onnx_model import REPOSITORY, OnnxModel
from toolhone.search.vector_cache import VectorCache
from toolhone.text.words import looks_english

VARIABLE = "TOOLHONE_EMBEDDER"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MAX_CHARACTERS = 4_000  # well past what the models read
_SAVE_EVERY = 256

logger = logging.getLogger("toolhone.search")
_loading = threading.Lock()
_suggested = threading.Event()


class Embedder:
    """A model that turns texts into vectors, with a cache on disk.

    Args:
        name: Labels results and keys the cache, so it must change when the vectors would.
        encode: Gives a vector for each text. For a finer ranking it may give a `(vector, matrix)`
            tuple instead, whose matrix has a row for each token.
    """

    def __init__(self, name: str, encode: Callable[[Sequence[str]], Iterable[Any]]) -> None:
        self.name = name
        self._encode = encode
        self._cache = VectorCache(cache_dir(), name)

    def embed(self, texts: Sequence[str], *, cached: bool = True) -> Vectors:
        """One row of unit length for each text. `cached=False` leaves the disk alone."""
        if not texts:
            return np.zeros((0, 0), np.float32)
        return np.stack([each.vector for each in self.read(texts, 0, cached=cached)])

    def read(self, texts: Sequence[str], keep: int, *, cached: bool = True) -> list[Embedding]:
        """Each text's vector, with those of up to `keep` of its tokens."""
        texts = [text[:_MAX_CHARACTERS].encode(errors="replace").decode() for text in texts]
        distinct = list(dict.fromkeys(texts))
        known = self._cache.get(distinct, keep) if cached else {}
        missing = [text for text in distinct if text not in known]
        for start in range(0, len(missing), _SAVE_EVERY):
            batch = missing[start : start + _SAVE_EVERY]
            fresh = {
                text: _embedding(output, keep)
                for text, output in zip(batch, self._encode(batch), strict=True)
            }
            known.update(fresh)
            if cached:
                self._cache.put(fresh, keep)
        return [known[text] for text in texts]


def _embedding(output: Any, keep: int) -> Embedding:
    vector, tokens = output if isinstance(output, tuple) and np.ndim(output[0]) else (output, None)
    return Embedding.of(vector, tokens, keep)


def chosen_embedder(choice: Embedder | Literal["default"] | None) -> Embedder | None:
    """What an index's `embedder` argument stands for."""
    if not isinstance(choice, str):
        return choice
    if choice != "default":
        raise TypeError(f"embedder takes an Embedder or None. To name a model, set {VARIABLE}.")
    return default_embedder()


def suggest_multilingual(embedder: Embedder, texts: Iterable[str]) -> None:
    """Say, once in a process, that the default model is the wrong one for these texts."""
    if embedder.name == REPOSITORY and not _suggested.is_set() and not looks_english(texts):
        _suggested.set()
        logger.warning(
            "This text is not English, and the default embedding model knows only English. For "
            "better search, install toolhone's 'multilingual' extra and set %s=%s",
            VARIABLE,
            MULTILINGUAL_MODEL,
        )


def default_embedder() -> Embedder | None:
    """The model that TOOLHONE_EMBEDDER names, or all-MiniLM-L6-v2; loaded once.

    None for `TOOLHONE_EMBEDDER=none`, and, with one warning, when the default model cannot be
    had. A model asked for by name that cannot be loaded raises `InputError`.
    """
    with _loading:
        return _load(os.environ.get(VARIABLE, "").strip() or REPOSITORY)


@cache
def _load(name: str) -> Embedder | None:
    if name.lower() == "none":
        return None
    if name != REPOSITORY:
        return _load_sentence_transformer(name)
    try:
        return Embedder(name, OnnxModel())
    except Exception as error:  # the hub, the tokenizer and the runtime share no base class
        logger.warning(
            "Cannot load the embedding model %s (%s). Search goes on with BM25 alone, which "
            "matches words but not meaning. Run once with access to Hugging Face to cache the "
            "model, or set %s=none to stop trying.",
            name,
            type(error).__name__,  # the message may hold a proxy's address and password
            VARIABLE,
        )
        return None


def _load_sentence_transformer(name: str) -> Embedder:
    load = require_extra("sentence_transformers", "multilingual").SentenceTransformer
    try:
        try:
            model = load(name, local_files_only=True)
        except (OSError, ValueError):
            model = load(name)
    except Exception as error:
        raise InputError(
            f"cannot load the model that {VARIABLE} names, '{name}' ({type(error).__name__})",
            remedy="Give a sentence-transformers model's name or folder, or 'none' for BM25 alone.",
        ) from error

    def encode(texts: Sequence[str]) -> Iterable[tuple[Vectors, Vectors | None]]:
        for output in model.encode(list(texts), output_value=None, show_progress_bar=False):
            tokens = output.get("token_embeddings")
            if tokens is not None:
                tokens = tokens[output["attention_mask"].bool()][1:-1].float().cpu().numpy()
            yield output["sentence_embedding"].float().cpu().numpy(), tokens

    return Embedder(name, encode)
