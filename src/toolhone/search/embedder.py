"""Texts to vectors, and the choice of the model that does it."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from toolhone.core.errors import InputError, require_extra
from toolhone.core.paths import cache_dir
from toolhone.search.onnx_model import REPOSITORY, OnnxModel
from toolhone.search.vector_cache import VectorCache, Vectors

VARIABLE = "TOOLHONE_EMBEDDER"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MAX_CHARACTERS = 4_000  # well past what the models read
_SAVE_EVERY = 256

logger = logging.getLogger("toolhone.search")
_loading = threading.Lock()


class Embedder:
    """A model that turns texts into vectors, with a cache on disk.

    Args:
        name: Labels results and keys the cache, so it must change when the vectors would.
        encode: Gives one vector for each text.
    """

    def __init__(self, name: str, encode: Callable[[Sequence[str]], ArrayLike]) -> None:
        self.name = name
        self._encode = encode
        self._cache = VectorCache(cache_dir(), name)

    def embed(self, texts: Sequence[str], *, cached: bool = True) -> Vectors:
        """One row of unit length for each text. `cached=False` leaves the disk alone."""
        if not texts:
            return np.zeros((0, 0), np.float32)
        texts = [text[:_MAX_CHARACTERS].encode(errors="replace").decode() for text in texts]
        distinct = list(dict.fromkeys(texts))
        known = self._cache.get(distinct) if cached else {}
        missing = [text for text in distinct if text not in known]
        for start in range(0, len(missing), _SAVE_EVERY):
            batch = missing[start : start + _SAVE_EVERY]
            vectors = unit(np.asarray(self._encode(batch), np.float32))
            fresh = dict(zip(batch, vectors, strict=True))
            known.update(fresh)
            if cached:
                self._cache.put(fresh)
        return np.stack([known[text] for text in texts])


def unit(vectors: Vectors) -> Vectors:
    lengths: Vectors = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return vectors / lengths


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
    return Embedder(name, lambda texts: model.encode(list(texts), show_progress_bar=False))
