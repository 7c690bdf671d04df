"""Ranks tools for a request."""

import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from cachetools import LRUCache, cachedmethod

from toolhone.core import ToolSpec
from toolhone.core.names import split_words
from toolhone.search.bm25 import Bm25
from toolhone.search.dense import Meanings, Request, Rows
from toolhone.search.documents import documents, wording
from toolhone.search.embedder import Embedder, chosen_embedder, knows_only_english, load_embedder
from toolhone.search.embedding import Vectors
from toolhone.search.multilingual_model import MULTILINGUAL_MODEL
from toolhone.search.onnx_model import REPOSITORY
from toolhone.search.spellings import Spellings
from toolhone.search.steps import Steps
from toolhone.search.weights import ODDS_SCALE, close_enough, weights_for
from toolhone.text.services import services_in
from toolhone.text.words import (
    is_foreign,
    key_words,
    personal_terms,
    spelt_out,
    stem,
    terms,
    without_addresses,
)

_SHORTLIST = 32
_ASKED_FOR = 8
_MARGIN = 1e-4
_KEYWORD_ODDS_SCALE = 100
_KEYWORD_WEIGHT = 0.0062
_IS_THE_NAME, _HOLDS_THE_NAME = 2.0, 0.15
# A source may be named with a plain word, such as "time", so this only tips a close call.
_NAMES_ITS_SOURCE, _NAMES_ITS_SOURCE_BY_KEYWORDS = 0.08, 0.015
_LONGEST_QUERY = 4_000
_QUERIES_AT_A_TIME = 512
_QUERIES_KEPT = 32
_IDENTIFIER = re.compile(r"(?<![\w/\\.-])\w+(?:[.\-/]\w+)*")  # but no part of a path
_QUALIFIER = re.compile(r"__|[./]")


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
    scores: dict[str | None, Vectors]
    """Those worked out so far, by source."""

    @property
    def lexical(self) -> Vectors:
        return self.keywords + self.named


class SearchIndex:
    """Hybrid search over tools: stemmed BM25, and embeddings where there is an embedder.

    Args:
        specs: The tools.
        examples: Requests that each tool answers, by its name.
        embedder: `None` ranks by BM25 alone. The default suits the language of the texts,
            and of each request.
        sequences: Requests that took several tools, each with their names in order.
        sources: Each tool's source, by its name. An id is looked up within its own source.
    """

    def __init__(
        self,
        specs: Iterable[ToolSpec],
        examples: Mapping[str, Sequence[str]] | None = None,
        *,
        embedder: Embedder | Literal["default"] | None = "default",
        sequences: Iterable[tuple[str, Sequence[str]]] = (),
        sources: Mapping[str, str] | None = None,
    ) -> None:
        specs, sequences, sources = list(specs), list(sequences), sources or {}
        learnt = {name: list(requests) for name, requests in (examples or {}).items()}
        alone = [[name] for name, requests in learnt.items() for _ in requests]
        self._steps = Steps(specs, sources, [*alone, *(names for _, names in sequences)])
        for request, names in sequences:
            # The last call is what was asked for, and it brings the others along.
            for name in names[-1:]:
                learnt.setdefault(name, []).append(request)
        self._sources = np.array([sources.get(spec.name, "") for spec in specs])
        self._names = [spec.name for spec in specs]
        self._rows = {name.casefold(): row for row, name in enumerate(self._names)}
        self._embedder = chosen_embedder(embedder, *wording(specs, learnt))
        self._multilingual: SearchIndex | None = None
        self._rebuilding = threading.Lock()
        self._rebuilt = None
        if embedder == "default" and knows_only_english(self._embedder):
            self._rebuilt = partial(
                SearchIndex, specs, examples, sequences=sequences, sources=sources
            )
        texts = documents(specs, learnt)
        self._keywords = Bm25([each.counts for each in texts])
        several = sorted(set(self._sources)) if len(set(self._sources)) > 1 else []
        self._source_terms = {name: own for name in several if (own := set(terms(name)))}
        written = (text for each in texts for text in (each.summary, *each.examples))
        self._mentioned = "\n".join([*written, *self._rows, *set(sources.values())]).casefold()
        self._meanings = None
        self._readings: LRUCache[object, _Query] = LRUCache(_QUERIES_KEPT)
        self._reading = threading.Lock()
        if self._embedder and specs:
            self._meanings = Meanings(texts, self._embedder)
            multilingual = self._embedder.name == MULTILINGUAL_MODEL
            counts = [len(each.examples) for each in texts]
            self._weights = weights_for(counts, multilingual=multilingual)
            self._close_enough = close_enough(counts)
            # Spelling adds nothing in English, which hardly inflects.
            spelt = [" ".join([each.summary, *each.examples]) for each in texts]
            self._spellings = Spellings(spelt) if multilingual else None

    @property
    def method(self) -> str:
        """What ranks the tools, as a label for reports."""
        if self._multilingual not in (None, self):
            return f"BM25 + {REPOSITORY}, or {MULTILINGUAL_MODEL} outside English"
        return f"BM25 + {self._embedder.name}" if self._embedder else "BM25"

    def search(self, query: str, k: int = 5, *, source: str | None = None) -> list[Hit]:
        """The `k` best tools, best first, of one `source` or of all.

        After the first may come those that must run before it, such as the search that gives an
        id. By BM25 alone, no other tool is given unless it shares a word.
        """
        index = self._for(query)
        return index._rank(index._read_one(query), k, source)

    def asked_for(self, query: str) -> dict[str, float]:
        """The likeliest tools' scores, with nothing added for being another's first step."""
        index = self._for(query)
        scores = index._scores(index._read_one(query), None)
        return dict(self._hits(_best(scores, _SHORTLIST), scores))

    def search_many(self, queries: Sequence[str], k: int = 5) -> list[list[Hit]]:
        """`search` for each query. Their embeddings are cached on disk, so a rerun is quick."""
        found: dict[str, list[Hit]] = {}
        indexes = {query: self._for(query) for query in queries}
        for index in dict.fromkeys(indexes.values()):
            own = [query for query in indexes if indexes[query] is index]
            for query, read in zip(own, index._read(own, cached=True), strict=True):
                found[query] = index._rank(read, k, None)
        return [list(found[query]) for query in queries]

    def named_in(self, query: str) -> list[str]:
        """The tools whose names it gives. They rank first."""
        return [self._names[row] for row in np.flatnonzero(self._named(query) >= _IS_THE_NAME)]

    def fits(self, query: str, *, source: str | None = None) -> bool:
        """False when no tool is close to the request. It errs on the side of yes."""
        if (index := self._for(query)) is not self:
            return index.fits(query, source=source)
        read = self._read_one(query)
        rows = _best(scores := self._scores(read, source), _SHORTLIST)
        rows = rows[np.isfinite(scores[rows])]
        if not len(rows) or read.named[rows].max() >= _IS_THE_NAME:
            return bool(len(rows))
        if self.absent_services(query):
            return False
        if self._meanings is None or read.request is None:
            return True
        return bool(self._meanings.closeness(read.request, rows).max() >= self._close_enough)

    def absent_services(self, query: str) -> list[str]:
        """The well-known services that it asks for, unless a tool or a source mentions one."""
        asked = services_in(query[:_LONGEST_QUERY])
        return [] if any(name.casefold() in self._mentioned for name in asked) else asked

    def shortlists(self, queries: Sequence[str]) -> Iterator[tuple[list[str], Vectors]]:
        """For fitting weights: each request's likeliest tools, with a row of signals for each."""
        for query in self._read(queries, cached=True):
            if self._meanings is not None and query.request is not None:
                rows = _best(self._meanings.rough(query.request) + query.lexical, _SHORTLIST)
                yield [self._names[row] for row in rows], self._signals(query, rows)

    def _for(self, query: str) -> "SearchIndex":
        """This index, unless its model cannot read the request. Tools in English get those too."""
        if self._rebuilt is None or not is_foreign(query[:_LONGEST_QUERY]):
            return self
        with self._rebuilding:
            if self._multilingual is None:
                embedder = load_embedder(MULTILINGUAL_MODEL)
                same = embedder is self._embedder  # it could not be had
                self._multilingual = self if same else self._rebuilt(embedder=embedder)
            return self._multilingual

    def _rank(self, query: _Query, k: int, source: str | None) -> list[Hit]:
        scores = self._scores(query, source)
        best = [int(row) for row in _best(scores, _ASKED_FOR) if np.isfinite(scores[row])]
        if best:
            scale = ODDS_SCALE if self._meanings else _KEYWORD_ODDS_SCALE
            # A tool with no score at all may still be needed first.
            odds = scale * np.where(np.isfinite(scores), scores, scores[best[-1]] - 1 / scale)
            # The tools that the request names stay ahead, and so does the best.
            ahead = np.append(np.flatnonzero(query.named >= _IS_THE_NAME), best[0])
            for row, raised in self._steps.raised(query.text, odds, best).items():
                if row not in ahead and source in (None, self._sources[row]):
                    scores[row] = raised / scale
            behind = np.delete(scores, ahead).max(initial=-np.inf)
            ahead = ahead[np.isfinite(scores[ahead])]
            scores[ahead] += max(behind + _MARGIN - scores[ahead].min(), 0)
        return self._hits(_best(scores, max(k, 0)), scores)

    def _scores(self, query: _Query, source: str | None) -> Vectors:
        """Minus infinity for a tool that is out of the question. The caller may change them."""
        if source not in query.scores:
            query.scores[source] = self._scored(query, source)
        return query.scores[source].copy()

    def _scored(self, query: _Query, source: str | None) -> Vectors:
        if self._meanings is None or query.request is None:
            scores = np.where(query.lexical > 0, query.lexical, -np.inf)
        else:
            scores = self._meanings.rough(query.request) + query.lexical
        if source is not None:
            scores[self._sources != source] = -np.inf
        rows = _best(scores, _SHORTLIST)
        rows = rows[np.isfinite(scores[rows])]
        if self._meanings is not None and query.request is not None and len(rows):
            fine = self._signals(query, rows) @ self._weights + query.named[rows]
            scores += fine.min() - scores[rows[-1]] - _MARGIN  # the rest stay behind these
            scores[rows] = fine
        return scores

    def _signals(self, query: _Query, rows: Rows) -> Vectors:
        assert self._meanings is not None and query.request is not None
        spelling = np.zeros(len(rows), np.float32)
        if self._spellings:
            spelling = self._spellings.cosines(query.text)[rows]
        meaning = self._meanings.signals(query.request, rows)
        return np.stack([*meaning, query.keywords[rows], spelling], axis=1)

    def _hits(self, rows: Rows, scores: Vectors) -> list[Hit]:
        return [Hit(self._names[row], float(scores[row])) for row in rows if scores[row] > -np.inf]

    @cachedmethod(lambda self: self._readings, lock=lambda self: self._reading)
    def _read_one(self, query: str) -> _Query:
        """A request is asked about for its tools, its precedents and its fit, and at each turn."""
        return next(self._read([query], cached=False))

    def _read(self, queries: Sequence[str], *, cached: bool) -> Iterator[_Query]:
        for start in range(0, len(queries), _QUERIES_AT_A_TIME):
            part = queries[start : start + _QUERIES_AT_A_TIME]
            batch = [spelt_out(without_addresses(query[:_LONGEST_QUERY])) for query in part]
            words = [key_words(query) for query in batch]
            requests: Sequence[Request | None] = [None] * len(batch)
            if self._meanings is not None:
                gists = [" ".join(own) or query for own, query in zip(words, batch, strict=True)]
                requests = self._meanings.read(batch, gists, cached=cached)
            for given, query, own, request in zip(part, batch, words, requests, strict=True):
                stems = [*map(stem, own), *personal_terms(query)]
                keywords = _KEYWORD_WEIGHT * self._keywords.scores(stems)
                named = self._named(given) + self._of_a_named_source(set(stems))
                yield _Query(query, keywords, named, request if query.strip() else None, {})

    def _named(self, query: str) -> Vectors:
        scores = np.zeros(len(self._names), np.float32)
        whole = [query.strip()] if query.strip().casefold() in self._rows else []
        words = whole or _IDENTIFIER.findall(query[:_LONGEST_QUERY])
        found = [(word, mention) for word in words if (mention := self._name_in(word))]
        listed = 3 * len(found) >= 2 * len(words)
        for word, mention in found:
            row = self._rows[mention.casefold()]
            # A name of one word, such as "search", is as likely to be meant as a plain word.
            compound = len(split_words(mention)) > 1
            exact = mention == self._names[row] and not mention.isalpha()
            if listed or exact or f"`{word}`" in query:
                scores[row] = _IS_THE_NAME
            elif compound:
                scores[row] = max(scores[row], _HOLDS_THE_NAME)
        return scores

    def _of_a_named_source(self, stems: set[str]) -> Vectors:
        """The search tool teaches the sources' names, and few descriptions repeat their own."""
        named = [name for name, own in self._source_terms.items() if own <= stems]
        gain = _NAMES_ITS_SOURCE if self._meanings else _NAMES_ITS_SOURCE_BY_KEYWORDS
        return np.isin(self._sources, named) * np.float32(gain)

    def _name_in(self, word: str) -> str:
        """The word if it is a tool's name, also after a client's prefix such as `mcp__github__`."""
        tails = (word[cut.end() :] for cut in _QUALIFIER.finditer(word))
        names = (word, *(tail for tail in tails if not tail.isalpha() or "__" in word))
        return next((name for name in names if name.casefold() in self._rows), "")


def _best(scores: Vectors, k: int) -> Rows:
    """The rows of the `k` highest scores, best first. Ties keep the catalog's order."""
    rows = np.arange(len(scores))
    if 0 < k < len(scores):
        rows = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    return rows[np.argsort(-scores[rows], kind="stable")][:k]
