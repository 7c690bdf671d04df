"""Ranking plain passages of text."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from toolhone.search.bm25 import Bm25
from toolhone.search.embedder import Embedder, chosen_embedder
from toolhone.text.words import terms

_KEYWORD_WEIGHT = 0.3


class Passage(NamedTuple):
    position: int
    """Where the text stands among those that were indexed."""
    text: str
    score: float


class TextIndex:
    """Hybrid search over passages. `embedder=None` ranks by keywords alone."""

    def __init__(
        self, texts: Iterable[str], *, embedder: Embedder | Literal["default"] | None = "default"
    ) -> None:
        self._texts = list(texts)
        self._embedder = chosen_embedder(embedder, self._texts)
        self._keywords = Bm25([Counter(terms(text)) for text in self._texts])
        if self._embedder:
            self._vectors = self._embedder.embed(self._texts)

    def search(self, query: str, k: int = 5) -> list[Passage]:
        """Up to `k` passages, best first. By keywords alone, only those that share a word."""
        if not self._texts or not query.strip():
            return []
        scores = self._keywords.scores(terms(query))
        if self._embedder:
            meaning = self._vectors @ self._embedder.embed([query], cached=False, query=True)[0]
            scores = meaning + _KEYWORD_WEIGHT * scores / max(float(scores.max()), 1.0)
        best = np.argsort(-scores, kind="stable")[: max(k, 0)]
        return [Passage(int(i), self._texts[i], float(scores[i])) for i in best if scores[i] > 0]
