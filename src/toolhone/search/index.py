"""Ranking tools for a request."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from toolhone.core import ToolSpec, split_words
from toolhone.search.bm25 import Bm25
from toolhone.search.embedder import Embedder, default_embedder, unit
from toolhone.search.text import terms
from toolhone.search.vector_cache import Vectors


class Hit(NamedTuple):
    name: str
    score: float


class SearchIndex:
    def __init__(
        self,
        specs: Iterable[ToolSpec],
        examples: Mapping[str, Sequence[str]] | None = None,
        *,
        embedder: Embedder | Literal["default"] | None = "default",
    ) -> None:
        specs, examples = list(specs), examples or {}
        self._names = [spec.name for spec in specs]
        self._embedder = default_embedder() if isinstance(embedder, str) else embedder
        texts = [
            [f"{' '.join(split_words(s.name))}: {s.description}", *examples.get(s.name, ())]
            for s in specs
        ]
        self._keywords = Bm25([Counter(terms(" ".join(own))) for own in texts])
        if self._embedder and specs:
            rows = self._embedder.embed([text for own in texts for text in own])
            starts = np.cumsum([0, *map(len, texts)])[:-1]
            self._vectors = unit(np.add.reduceat(rows, starts))

    @property
    def method(self) -> str:
        return f"BM25 + {self._embedder.name}" if self._embedder else "BM25"

    def search(self, query: str, k: int = 5) -> list[Hit]:
        return self.search_many([query], k)[0]

    def search_many(self, queries: Sequence[str], k: int = 5) -> list[list[Hit]]:
        if not self._names:
            return [[] for _ in queries]
        vectors = self._embedder.embed(queries) if self._embedder else None
        results = []
        for row, query in enumerate(queries):
            scores = _standard(self._keywords.scores(terms(query)))
            if vectors is not None:
                scores = _standard(self._vectors @ vectors[row]) + 0.25 * scores
            best = np.argsort(-scores, kind="stable")[:k]
            results.append([Hit(self._names[i], float(scores[i])) for i in best])
        return results

    def fits(self, query: str) -> bool:
        if self._embedder and self._names:
            return bool((self._vectors @ self._embedder.embed([query])[0]).max() > 0.3)
        return bool(self._keywords.scores(terms(query)).any())


def _standard(scores: Vectors) -> Vectors:
    standard: Vectors = (scores - scores.mean()) / max(float(scores.std()), 1e-6)
    return standard
