"""Likeness of texts by their runs of letters."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from toolhone.core.names import without_accents
from toolhone.search.embedding import Vectors

_WORD = re.compile(r"[^\W_]+")
_GRAM_SIZES = (3, 4, 5)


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
