"""Chooses the solved requests that bear most on a new one."""

import threading
from collections.abc import Mapping, Sequence

import numpy as np
from cachetools import LRUCache, cachedmethod

from toolhone.search.embedder import Embedder
from toolhone.search.embedding import Vectors, unit
from toolhone.search.spellings import Spellings
from toolhone.text.words import without_addresses

_LONGEST_REQUEST = 4_000
_MEANING_SHARE = 0.6
# One request often resembles another by its subject alone. An operation's score has read its
# description and all its examples, so it counts for more.
_OPERATION_SHARE = 0.8
_REPEAT_COST = 0.1
_REQUESTS_KEPT = 32


class RequestIndex:
    """Ranks solved requests, each given with the names of the operations that it called."""

    def __init__(
        self, solved: Sequence[tuple[str, tuple[str, ...]]], embedder: Embedder | None
    ) -> None:
        texts = [without_addresses(request) for request, _ in solved]
        self._answers = list(dict.fromkeys(names for _, names in solved))
        numbers = {names: number for number, names in enumerate(self._answers)}
        self._answer_of = np.array([numbers[names] for _, names in solved], np.intp)
        self._spellings = Spellings(texts)
        self._likenesses: LRUCache[object, Vectors] = LRUCache(_REQUESTS_KEPT)
        self._lock = threading.Lock()
        self._embedder = embedder if texts else None
        if self._embedder:
            vectors = self._embedder.embed(texts, query=True)
            # What all of a catalog's requests share, such as their subject, tells none apart.
            self._centre = vectors.sum(axis=0) / (len(texts) + 1)
            self._vectors = unit(vectors - self._centre)

    def nearest(self, request: str, count: int, operations: Mapping[str, float]) -> list[int]:
        """The places of up to `count` requests, best first.

        Args:
            operations: The best operations' scores for this request.
        """
        likeness = self._likeness(without_addresses(request[:_LONGEST_REQUEST]))
        floor = min(operations.values(), default=0.0) if self._embedder else 0.0
        # Of several calls, the last is what was asked for.
        fit = [operations.get(names[-1], floor) if names else floor for names in self._answers]
        if not self._answers[closest := self._answer_of[likeness.argmax()]]:
            # Calling nothing has no score of its own.
            fit[closest] = max(operations.values(), default=0.0)
        scores = (1 - _OPERATION_SHARE) * likeness
        scores += _OPERATION_SHARE * np.array(fit, np.float32)[self._answer_of]
        if not self._embedder:
            scores[scores <= 0] = -np.inf  # nothing in common
        chosen: list[int] = []
        while len(chosen) < count and np.isfinite(scores[row := int(scores.argmax())]):
            chosen.append(row)
            scores[self._answer_of == self._answer_of[row]] -= _REPEAT_COST
            scores[row] = -np.inf
        return chosen

    @cachedmethod(lambda self: self._likenesses, lock=lambda self: self._lock)
    def _likeness(self, text: str) -> Vectors:
        spelling = self._spellings.cosines(text)
        if not self._embedder:
            return spelling
        vector = unit(self._embedder.embed([text], cached=False, query=True)[0] - self._centre)
        meaning: Vectors = np.einsum("ij,j->i", self._vectors, vector)
        return _MEANING_SHARE * meaning + (1 - _MEANING_SHARE) * spelling
