"""How close each tool is in meaning to a request."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolhone.search.documents import Document
from toolhone.search.embedder import Embedder
from toolhone.search.embedding import Embedding, Vectors, unit

Rows = NDArray[np.intp]

_SUMMARY_TOKENS = 32
_REQUEST_TOKENS = 20
_EXAMPLE_TOKENS = 96  # for all of a tool's examples together
_TOOLS_AT_A_TIME = 256
_EXAMPLE_PULL = 0.7
_GIST_PULL = 0.5
_WHITENING = 0.5
_FEW_TEXTS = 200


class Request(NamedTuple):
    vector: Vectors
    tokens: Vectors
    shares: Vectors
    """Each token's share of the meaning."""


class Signals(NamedTuple):
    """Views of closeness, each on the scale of a cosine, with a value for each tool."""

    whole: Vectors
    """The request to the tool."""
    topic: Vectors
    """The request's closest word to the tool, so that a request may have several parts."""
    words: Vectors
    """Each of the request's words to the tool's closest word."""
    phrase: Vectors
    """The request to the tool's closest clause."""
    typical: Vectors
    """The tool to the catalog. Whitening works against a tool that is like many; this repays it."""
    head_start: Vectors
    """Examples sound like requests, so a tool that has more is a little closer to every request."""


class _Reading(NamedTuple):
    vector: Vectors
    tokens: NDArray[np.int8]
    phrases: NDArray[np.float16]


class Meanings:
    """The vectors of a catalog's tools. `rough` scans them all, `signals` a shortlist."""

    def __init__(self, documents: Sequence[Document], embedder: Embedder) -> None:
        self.embedder = embedder
        self._tools: list[_Reading] = []
        scatter = sum(
            self._add(documents[start : start + _TOOLS_AT_A_TIME])
            for start in range(0, len(documents), _TOOLS_AT_A_TIME)
        )
        plain = np.stack([tool.vector for tool in self._tools])
        texts = sum(1 + len(each.phrases) + len(each.examples) for each in documents)
        self._vectors = _whitened(plain, np.asarray(scatter) / (texts + _FEW_TEXTS))
        self._typical = _dots(plain, plain.mean(axis=0))
        examples = np.array([len(each.examples) for each in documents], np.float32)
        self._head_start = np.log1p(np.minimum(examples, 8))

    def read(self, queries: Sequence[str], gists: Sequence[str], *, cached: bool) -> list[Request]:
        """Each request from two views: as it was written, and its key words alone."""
        read = self.embedder.read([*queries, *gists], _REQUEST_TOKENS, cached=cached, query=True)
        return list(map(_request, read[: len(queries)], read[len(queries) :]))

    def rough(self, request: Request) -> Vectors:
        return _dots(self._vectors, request.vector)

    def closeness(self, request: Request, rows: Rows) -> Vectors:
        """How close the request's best word comes to each tool, and to a word of it.

        Unlike a score it does not move with the rest of the catalog, so it can meet a threshold.
        """
        tools = [self._tools[row] for row in rows]
        to_tool = np.einsum("ij,kj->ik", np.stack([tool.vector for tool in tools]), request.tokens)
        closeness: Vectors = (to_tool.max(axis=1) + _word_matches(request, tools).max(axis=1)) / 2
        return closeness

    def signals(self, request: Request, rows: Rows) -> Signals:
        tools, vectors = [self._tools[row] for row in rows], self._vectors[rows]
        counts = np.array([len(tool.phrases) for tool in tools])
        phrases = np.concatenate([tool.phrases for tool in tools], dtype=np.float32)
        # Soft maxima: a second good match adds a little to the best one.
        by_phrase = np.exp(10 * _dots(phrases, request.vector))
        by_token = np.exp(30 * np.einsum("ij,kj->ik", vectors, request.tokens))
        pooled = np.add.reduceat(by_phrase, np.cumsum(counts) - counts) / np.sqrt(counts)
        return Signals(
            whole=_dots(vectors, request.vector),
            topic=np.log(by_token.mean(axis=1)) / 30,
            words=_dots(_word_matches(request, tools), request.shares),
            phrase=np.log(pooled) / 10,
            typical=self._typical[rows],
            head_start=self._head_start[rows],
        )

    def _add(self, documents: Sequence[Document]) -> Vectors:
        """Embed the tools. Returns the scatter of each one's texts about their own mean."""
        read = self.embedder.read
        summaries = read([each.summary for each in documents], _SUMMARY_TOKENS)
        phrases = iter(self.embedder.embed([text for each in documents for text in each.phrases]))
        requests = [text for each in documents for text in each.examples]
        examples = iter(read(requests, _REQUEST_TOKENS, query=True))
        residues = []
        for document, summary in zip(documents, summaries, strict=True):
            own_phrases = np.stack([next(phrases) for _ in document.phrases])
            own_examples = [next(examples) for _ in document.examples]
            self._tools.append(_reading(summary, own_phrases, own_examples))
            texts = np.vstack([own_phrases, *(each.vector for each in (summary, *own_examples))])
            residues.append(texts - texts.mean(axis=0))
        stacked = np.concatenate(residues)
        scatter: Vectors = stacked.T @ stacked
        return scatter


def _reading(summary: Embedding, phrases: Vectors, examples: Sequence[Embedding]) -> _Reading:
    described = unit(summary.vector + unit(phrases.sum(axis=0)))
    vector = unit(described + _EXAMPLE_PULL * sum(example.vector for example in examples))
    share = max(1, _EXAMPLE_TOKENS // max(1, len(examples)))
    tokens = [summary.tokens, *(example.tokens[:share] for example in examples[:_EXAMPLE_TOKENS])]
    return _Reading(vector, np.concatenate(tokens), phrases.astype(np.float16))


def _request(full: Embedding, gist: Embedding) -> Request:
    views = (full.tokens.astype(np.float32), gist.tokens.astype(np.float32))
    weights = [np.linalg.norm(tokens, axis=1) ** 4 + 1e-9 for tokens in views]
    shares = np.concatenate([each / each.sum() for each in weights]) / len(views)
    vector = unit(full.vector + _GIST_PULL * gist.vector)
    return Request(vector, unit(np.concatenate(views)), shares)


def _whitened(vectors: Vectors, spread: Vectors) -> Vectors:
    """Damp the directions in which one tool's own texts differ: they are wording, not purpose."""
    width = len(spread)
    damped = vectors @ np.linalg.inv(np.eye(width, dtype=np.float32) + _WHITENING * width * spread)
    lengths = np.sqrt(np.maximum((damped * vectors).sum(axis=1, keepdims=True), 1e-9))
    whitened: Vectors = (damped / lengths).astype(np.float32)
    return whitened


def _word_matches(request: Request, tools: Sequence[_Reading]) -> Vectors:
    """For each tool and each of the request's tokens, the cosine to the tool's closest token."""
    return np.stack([(unit(tool.tokens) @ request.tokens.T).max(axis=0) for tool in tools])


def _dots(matrix: Vectors, vector: Vectors) -> Vectors:
    # Not `@`: BLAS would share so large a product among threads that spin-wait.
    dots: Vectors = np.einsum("ij,j->i", matrix, vector)
    return dots
