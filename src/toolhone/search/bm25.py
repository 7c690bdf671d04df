"""Okapi BM25 over an inverted index."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

_SATURATION = 1.2
_LENGTH_PENALTY = 0.75


class Bm25:
    """Scores documents, each given as its terms' counts. A count may carry a field's weight."""

    def __init__(self, documents: Sequence[Mapping[str, float]]) -> None:
        self._size = len(documents)
        lengths = [sum(document.values()) for document in documents]
        mean_length = sum(lengths) / self._size if any(lengths) else 1.0
        found: dict[str, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
        for row, (document, length) in enumerate(zip(documents, lengths, strict=True)):
            damping = _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * length / mean_length)
            for term, count in document.items():
                rows, weights = found[term]
                rows.append(row)
                weights.append(count * (_SATURATION + 1) / (count + damping))
        self._postings = {
            term: (np.array(rows), np.array(weights, np.float32) * self._rarity(len(rows)))
            for term, (rows, weights) in found.items()
        }

    def scores(self, query: Iterable[str]) -> NDArray[np.float32]:
        """One score for each document; zero where it shares no term with the query."""
        scores = np.zeros(self._size, np.float32)
        for term in dict.fromkeys(query):
            if term in self._postings:
                rows, weights = self._postings[term]
                scores[rows] += weights
        return scores

    def _rarity(self, holders: int) -> float:
        return math.log(1 + (self._size - holders + 0.5) / (holders + 0.5))
