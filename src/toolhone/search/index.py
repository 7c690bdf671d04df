"""Ranks tools for a request."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from toolhone.core import ToolSpec, split_words
from toolhone.search.bm25 import Bm25
from toolhone.search.dense import Meanings, Request, Rows
from toolhone.search.documents import documents, wording
from toolhone.search.embedder import Embedder, chosen_embedder
from toolhone.search.embedding import Vectors
from toolhone.search.multilingual_model import MULTILINGUAL_MODEL
from toolhone.search.spellings import Spellings
from toolhone.search.weights import weights_for
from toolhone.text.words import key_words, stem, without_addresses

_SHORTLIST = 32
_KEYWORD_WEIGHT = 0.0062
_IS_THE_NAME, _HOLDS_THE_NAME = 2.0, 0.15
_CLOSE_ENOUGH = 0.4
_LONGEST_QUERY = 4_000
_QUERIES_AT_A_TIME = 512
_IDENTIFIER = re.compile(r"\w+(?:[.\-/]\w+)*")


class Hit(NamedTuple):
    name: str
    score: float
    """Higher is better. Scores compare within one search only."""


class _Query(NamedTuple):
    text: str
    keywords: Vectors
    """Each tool's score from its words."""
    named: Vectors
    """What each tool gains where the request has its name."""
    request: Request | None

    @property
    def lexical(self) -> Vectors:
        return self.keywords + self.named


class SearchIndex:
    """Hybrid search over tools: stemmed BM25, and embeddings where there is an embedder.

    Args:
        specs: The tools.
        examples: Requests that each tool answers, by its name.
        embedder: `None` ranks by BM25 alone. The default suits the language of the texts.
    """

    def __init__(
        self,
        specs: Iterable[ToolSpec],
        examples: Mapping[str, Sequence[str]] | None = None,
        *,
        embedder: Embedder | Literal["default"] | None = "default",
    ) -> None:
        specs = list(specs)
        self._names = [spec.name for spec in specs]
        self._rows = {name.casefold(): row for row, name in enumerate(self._names)}
        self._embedder = chosen_embedder(embedder, *wording(specs, examples or {}))
        texts = documents(specs, examples or {})
        self._keywords = Bm25([each.counts for each in texts])
        self._meanings = None
        self._last: tuple[str, _Query] | None = None
        if self._embedder and specs:
            self._meanings = Meanings(texts, self._embedder)
            multilingual = self._embedder.name == MULTILINGUAL_MODEL
            counts = [len(each.examples) for each in texts]
            self._weights = weights_for(counts, multilingual=multilingual)
            # Spelling adds nothing in English, which hardly inflects.
            spelt = [" ".join([each.summary, *each.examples]) for each in texts]
            self._spellings = Spellings(spelt) if multilingual else None

    @property
    def method(self) -> str:
        """What ranks the tools, as a label for reports."""
        return f"BM25 + {self._embedder.name}" if self._embedder else "BM25"

    def search(self, query: str, k: int = 5) -> list[Hit]:
        """The `k` best tools, best first. By BM25 alone, only those that share a word."""
        return self._rank(self._read_one(query), k)

    def search_many(self, queries: Sequence[str], k: int = 5) -> list[list[Hit]]:
        """`search` for each query. Their embeddings are cached on disk, so a rerun is quick."""
        return [self._rank(query, k) for query in self._read(list(queries), cached=True)]

    def fits(self, query: str) -> bool:
        """False when no tool is close to the request. It errs on the side of yes."""
        read = self._read_one(query)
        if self._meanings is None or read.request is None:
            return bool(read.lexical.any())
        rows = _best(self._meanings.rough(read.request) + read.lexical, _SHORTLIST)
        closeness = self._meanings.closeness(read.request, rows).max()
        return bool(closeness >= _CLOSE_ENOUGH or read.lexical.max() >= _IS_THE_NAME)

    def shortlists(self, queries: Sequence[str]) -> Iterator[tuple[list[str], Vectors]]:
        """For fitting weights: each request's likeliest tools, with a row of signals for each."""
        for query in self._read(queries, cached=True):
            if self._meanings is not None and query.request is not None:
                rows = _best(self._meanings.rough(query.request) + query.lexical, _SHORTLIST)
                yield [self._names[row] for row in rows], self._signals(query, rows)

    def _rank(self, query: _Query, k: int) -> list[Hit]:
        k = max(k, 0)
        if self._meanings is None or query.request is None:
            rows = _best(query.lexical, k)
            return self._hits(rows[query.lexical[rows] > 0], query.lexical)
        scores = self._meanings.rough(query.request) + query.lexical
        rows = _best(scores, max(k, _SHORTLIST))
        shortlist, rest = rows[:_SHORTLIST], rows[_SHORTLIST:]
        fine = self._signals(query, shortlist) @ self._weights + query.named[shortlist]
        # The rest stay behind the shortlist, so that the first hits do not depend on k.
        scores[rest] += fine.min() - scores[shortlist[-1]]
        scores[shortlist] = fine
        return self._hits(rows[np.argsort(-scores[rows], kind="stable")][:k], scores)

    def _signals(self, query: _Query, rows: Rows) -> Vectors:
        assert self._meanings is not None and query.request is not None
        spelling = np.zeros(len(rows), np.float32)
        if self._spellings:
            spelling = self._spellings.cosines(query.text)[rows]
        meaning = self._meanings.signals(query.request, rows)
        return np.stack([*meaning, query.keywords[rows], spelling], axis=1)

    def _hits(self, rows: Rows, scores: Vectors) -> list[Hit]:
        return [Hit(self._names[row], float(scores[row])) for row in rows]

    def _read_one(self, query: str) -> _Query:
        """`search` and `fits` usually come as a pair, so the last reading is kept."""
        last = self._last
        if last is None or last[0] != query:
            last = self._last = (query, next(self._read([query], cached=False)))
        return last[1]

    def _read(self, queries: Sequence[str], *, cached: bool) -> Iterator[_Query]:
        for start in range(0, len(queries), _QUERIES_AT_A_TIME):
            part = queries[start : start + _QUERIES_AT_A_TIME]
            batch = [without_addresses(query[:_LONGEST_QUERY]) for query in part]
            words = [key_words(query) for query in batch]
            requests: Sequence[Request | None] = [None] * len(batch)
            if self._meanings is not None:
                gists = [" ".join(own) or query for own, query in zip(words, batch, strict=True)]
                requests = self._meanings.read(batch, gists, cached=cached)
            for query, own, request in zip(batch, words, requests, strict=True):
                keywords = _KEYWORD_WEIGHT * self._keywords.scores(map(stem, own))
                yield _Query(
                    query, keywords, self._named(query), request if query.strip() else None
                )

    def _named(self, query: str) -> Vectors:
        scores = np.zeros(len(self._names), np.float32)
        if (row := self._rows.get(query.strip().casefold())) is not None:
            scores[row] += _IS_THE_NAME
        for mention in set(_IDENTIFIER.findall(query)):
            # A name of one word, such as "search", is as likely to be meant as a plain word.
            row = self._rows.get(mention.casefold())
            if row is not None and len(split_words(mention)) > 1:
                scores[row] += _HOLDS_THE_NAME
        return scores


def _best(scores: Vectors, k: int) -> Rows:
    """The rows of the `k` highest scores, best first. Ties keep the catalog's order."""
    rows = np.arange(len(scores))
    if 0 < k < len(scores):
        rows = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    return rows[np.argsort(-scores[rows], kind="stable")][:k]
