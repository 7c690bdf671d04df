"""Ranks solved requests by how like a new one they are."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from toolhone.core.names import without_accents
from toolhone.search.embedder import Embedder
from toolhone.search.embedding import Vectors, unit
from toolhone.text.words import without_addresses

_WORD = re.compile(r"[^\W_]+")
_GRAM_SIZES = (3, 4, 5)
_LONGEST_REQUEST = 4_000


class Spellings:
    """TF-IDF over runs of letters, which forgives inflection and typing errors in any language."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._size = len(texts)
        counts = [_grams(text) for text in texts]
        self._holders = Counter(gram for own in counts for gram in own)
        found: dict[str, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
        for row, own in enumerate(counts):
            for gram, weight in self._weighted(own).items():
                found[gram][0].append(row)
                found[gram][1].append(weight)
        self._postings = {
            gram: (np.array(rows), np.array(weights, np.float32))
            for gram, (rows, weights) in found.items()
        }

    def cosines(self, text: str) -> Vectors:
        scores = np.zeros(self._size, np.float32)
        for gram, weight in self._weighted(_grams(text)).items():
            if gram in self._postings:
                rows, weights = self._postings[gram]
                scores[rows] += weight * weights
        return scores

    def _weighted(self, counts: Counter[str]) -> dict[str, float]:
        weights = {
            gram: (1 + math.log(count)) * (1 + math.log((1 + self._size) / (1 + holders)))
            for gram, count in counts.items()
            if (holders := self._holders[gram])
        }
        length = math.hypot(*weights.values())
        return {gram: weight / length for gram, weight in weights.items()}


def _grams(text: str) -> Counter[str]:
    words = [f" {word} " for word in _WORD.findall(without_accents(text).casefold())]
    return Counter(
        word[start : start + size]
        for word in words
        for size in _GRAM_SIZES
        for start in range(len(word) - size + 1)
    )


class RequestIndex:
    """Likeness is the mean of two cosines: of meaning, and of spelling."""

    def __init__(self, requests: Sequence[str], embedder: Embedder | None) -> None:
        texts = [without_addresses(request) for request in requests]
        self._spellings = Spellings(texts)
        self._embedder = embedder if texts else None
        if self._embedder:
            vectors = self._embedder.embed(texts)
            # What all of a catalog's requests share, such as their subject, tells none apart.
            self._centre = vectors.sum(axis=0) / (len(texts) + 1)
            self._vectors = unit(vectors - self._centre)

    def nearest(self, request: str, count: int) -> list[int]:
        """The places of up to `count` requests. By spelling alone, only those that share some."""
        scores = self.likeness(request[:_LONGEST_REQUEST])
        rows = np.argsort(-scores, kind="stable")[: max(count, 0)]
        return [int(row) for row in rows if self._embedder or scores[row] > 0]

    def likeness(self, request: str) -> Vectors:
        text = without_addresses(request)
        scores = self._spellings.cosines(text)
        if self._embedder:
            vector = unit(self._embedder.embed([text], cached=False)[0] - self._centre)
            scores = (scores + np.einsum("ij,j->i", self._vectors, vector)) / 2
        return scores
