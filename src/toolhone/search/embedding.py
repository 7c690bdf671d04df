"""What is kept of a model's reading of one text."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vectors = NDArray[np.float32]


class Embedding(NamedTuple):
    vector: Vectors
    """The whole text's, of unit length."""
    tokens: NDArray[np.int8]
    """The vectors of its weightiest tokens, weightiest first. A vector's length is its weight."""

    @classmethod
    def of(cls, vector: ArrayLike, tokens: ArrayLike | None, keep: int) -> "Embedding":
        """Keeps up to `keep` tokens. Where there are none, the whole text stands for one."""
        whole = unit(np.asarray(vector, np.float32))
        rows = whole[None] if tokens is None else np.asarray(tokens, np.float32)
        if not len(rows) or rows.shape[1] != len(whole):
            rows = whole[None]
        # Mean pooling teaches a model to give long vectors to the words that matter.
        rows = rows[np.argsort(-np.linalg.norm(rows, axis=1), kind="stable")[:keep]]
        scale = 127 / float(np.abs(rows).max(initial=1e-9))
        return cls(whole, np.rint(rows * scale).astype(np.int8))

    def to_bytes(self) -> bytes:
        width = len(self.vector).to_bytes(4, "little")
        return width + self.vector.astype("<f4").tobytes() + self.tokens.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Embedding":
        width = int.from_bytes(data[:4], "little")
        tokens = np.frombuffer(data, np.int8, offset=4 + 4 * width).reshape(-1, width)
        return cls(np.frombuffer(data, "<f4", width, offset=4), tokens)


def unit(vectors: NDArray[np.float32 | np.int8]) -> Vectors:
    """The vectors along the last axis, scaled to unit length."""
    floats = vectors.astype(np.float32, copy=False)
    lengths = np.sqrt(np.einsum("...i,...i->...", floats, floats))[..., None]
    scaled: Vectors = floats / np.maximum(lengths, 1e-9)
    return scaled
