"""Texts to vectors, and the choice of the model that does it."""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from hashlib import sha256
from typing import Any, Literal

import numpy as np

from toolhone.core.errors import InputError, require_extra
from toolhone.core.paths import cache_dir
from toolhone.search.embedding import Embedding, Vectors, unit
from toolhone.search.multilingual_model import MULTILINGUAL_MODEL, MultilingualModel
from toolhone.search.onnx_model import REPOSITORY, OnnxModel
from toolhone.search.vector_cache import VectorCache
from toolhone.text.words import looks_english

VARIABLE = "TOOLHONE_EMBEDDER"
_MAX_CHARACTERS = 4_000  # well past what the models read
_SAVE_EVERY = 256
_REQUEST_PROMPTS = ("query", "search_query", "retrieval.query")
_DOCUMENT_PROMPTS = ("document", "passage", "corpus", "search_document", "retrieval.passage")
_FAMILIES = (
    (r"\be5-.*instruct", ("Instruct: Find the tool that serves the request\nQuery: ", "")),
    (r"(\b|_)e5[-_](small|base|large)", ("query: ", "passage: ")),
    (r"\bbge-\w+-en", ("Represent this sentence for searching relevant passages: ", "")),
    (r"\bnomic-embed-text", ("search_query: ", "search_document: ")),
)

logger = logging.getLogger("toolhone.search")
_loading = threading.Lock()


class Embedder:
    """A model that turns texts into vectors, with a cache on disk.

    Args:
        name: Labels results. With `revision` it keys the cache, so one of the two must change
            when the vectors would.
        encode: Gives a vector for each text. For a finer ranking it may give a `(vector, matrix)`
            tuple instead, whose matrix has a row for each token.
        prompts: What the model was trained to read before a request, and before any other text.
    """

    def __init__(
        self,
        name: str,
        encode: Callable[[Sequence[str]], Iterable[Any]],
        prompts: tuple[str, str] = ("", ""),
        revision: str = "",
    ) -> None:
        self.name = name
        self._prompts = prompts
        self._encode = encode
        self._cache = VectorCache(cache_dir(), name + revision)

    def embed(self, texts: Sequence[str], *, cached: bool = True, query: bool = False) -> Vectors:
        """One row of unit length for each text. `cached=False` leaves the disk alone."""
        if not texts:
            return np.zeros((0, 0), np.float32)
        return np.stack([each.vector for each in self.read(texts, 0, cached=cached, query=query)])

    def read(
        self, texts: Sequence[str], keep: int, *, cached: bool = True, query: bool = False
    ) -> list[Embedding]:
        """Each text's vector, with those of up to `keep` of its tokens."""
        prompt = self._prompts[0 if query else 1]
        texts = [
            prompt + text[:_MAX_CHARACTERS].encode(errors="replace").decode() for text in texts
        ]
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


def chosen_embedder(
    choice: Embedder | Literal["default"] | None, *texts: Iterable[str]
) -> Embedder | None:
    """What an index's `embedder` argument stands for, given each kind of text that it holds."""
    if not isinstance(choice, str):
        return choice
    if choice != "default":
        raise TypeError(f"embedder takes an Embedder or None. To name a model, set {VARIABLE}.")
    return load_embedder(model_name(*texts))


def model_name(*texts: Iterable[str], planned: str | None = None) -> str:
    """TOOLHONE_EMBEDDER, else the plan's model, else one that knows every kind of text given."""
    if named := os.environ.get(VARIABLE, "").strip() or planned:
        return named
    return REPOSITORY if all(map(looks_english, texts)) else MULTILINGUAL_MODEL


def knows_only_english(embedder: Embedder | None) -> bool:
    """Whether it is the model for English, and TOOLHONE_EMBEDDER did not ask for it."""
    asked = os.environ.get(VARIABLE, "").strip()
    return embedder is not None and embedder.name == REPOSITORY and not asked


def default_embedder() -> Embedder | None:
    """The model that TOOLHONE_EMBEDDER names, or the one for English; loaded once.

    None for `TOOLHONE_EMBEDDER=none`, and, with one warning, when the default model cannot be
    had. A model asked for by name that cannot be loaded raises `InputError`.
    """
    return load_embedder(model_name())


def load_embedder(name: str) -> Embedder | None:
    with _loading:
        return _load(name)


@cache
def _load(name: str) -> Embedder | None:
    if name.lower() == "none":
        return None
    if name not in (REPOSITORY, MULTILINGUAL_MODEL):
        return _load_sentence_transformer(name)
    try:
        return _downloaded(name, OnnxModel() if name == REPOSITORY else MultilingualModel())
    except Exception as error:  # the hub, the tokenizer and the runtime share no base class
        instead = None if name == REPOSITORY else _load(REPOSITORY)
        logger.warning(
            "Cannot load the embedding model %s (%s). Search goes on with %s. Run once with "
            "access to Hugging Face to cache the model, or set %s=%s to stop trying.",
            name,
            type(error).__name__,  # the message may hold a proxy's address and password
            "a model that knows only English"
            if instead
            else "BM25 alone, which matches words but not meaning",
            VARIABLE,
            REPOSITORY if instead else "none",
        )
        return instead


def _downloaded(
    name: str, encode: Callable[[Sequence[str]], Iterable[Any]], prompts: tuple[str, str] = ("", "")
) -> Embedder:
    """A hub or a folder may come to hold other weights under a name. What they give tells."""
    [(vector, _)] = encode(["Which invoices are due?"])
    digest = sha256(np.rint(unit(vector) * 100).astype(np.int8).tobytes()).hexdigest()
    return Embedder(name, encode, prompts, f"@{digest[:16]}")


def _load_sentence_transformer(name: str) -> Embedder:
    load = require_extra("sentence_transformers", "multilingual").SentenceTransformer
    try:
        try:
            model = load(name, local_files_only=True)
        except (OSError, ValueError):
            model = load(name)
    except Exception as error:
        raise InputError(
            f"cannot load the embedding model '{name}' ({type(error).__name__})",
            remedy=f"In {VARIABLE} or the plan's layout.embedder, give a sentence-transformers "
            "model's name or folder, or 'none' for BM25 alone.",
        ) from error

    prompts = _prompts_of(name, model.prompts)
    lengths = {
        prompt: len(model.tokenizer.tokenize(prompt.strip())) for prompt in prompts if prompt
    }

    def encode(texts: Sequence[str]) -> Iterable[tuple[Vectors, Vectors | None]]:
        # The texts have their prompts already, so the model's default one must not be added.
        outputs = model.encode(list(texts), prompt="", output_value=None, show_progress_bar=False)
        for text, output in zip(texts, outputs, strict=True):
            tokens = output.get("token_embeddings")
            if tokens is not None:
                skip = max((n for each, n in lengths.items() if text.startswith(each)), default=0)
                tokens = (
                    tokens[output["attention_mask"].bool()][1 + skip : -1].float().cpu().numpy()
                )
            yield output["sentence_embedding"].float().cpu().numpy(), tokens

    return _downloaded(name, encode, prompts)


def _prompts_of(name: str, declared: Mapping[str, str]) -> tuple[str, str]:
    """Those in the model's configuration, else those that its family's card asks for."""
    request = next(filter(None, map(declared.get, _REQUEST_PROMPTS)), "")
    document = next(filter(None, map(declared.get, _DOCUMENT_PROMPTS)), "")
    if request or document:
        return request, document
    known = (prompts for family, prompts in _FAMILIES if re.search(family, name, re.IGNORECASE))
    return next(known, ("", ""))
