"""Passages ranked for a question, keeping only those that bear on it."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence

from toolhone.search.embedder import default_embedder
from toolhone.search.onnx_model import REPOSITORY
from toolhone.search.passages import TextIndex
from toolhone.stdtools.passages import DocPassage
from toolhone.text.words import looks_english, terms

# A ranking always has a first place, so relevance is judged apart, on scales that do not move
# with the collection: the share of the question's words, and the cosine to the question.
_WORDS_ALONE = 0.3
_WORDS_DESPITE_MEANING = 0.6
_MEANING_ALONE = 0.35
_MEANING_WITH_WORDS = 0.25
_CANDIDATES = 20


class Library:
    def __init__(self, passages: Sequence[DocPassage]) -> None:
        self._passages = passages
        texts = [f"{passage.title}\n{passage.text}" for passage in passages]
        self._terms = [frozenset(terms(text)) for text in texts]
        self._frequency = Counter(term for found in self._terms for term in found)
        embedder = default_embedder()
        self._index = TextIndex(texts, embedder=embedder)
        # To the default model, which knows English, any two texts in another language look alike.
        understood = embedder and (embedder.name != REPOSITORY or looks_english(texts))
        self._embedder = embedder if understood else None

    def search(self, query: str, limit: int) -> list[DocPassage]:
        hits = self._index.search(query, max(limit, _CANDIDATES))
        shares = [self._share(query, hit.position) for hit in hits]
        if hits and self._embedder:
            asked = self._embedder.embed([query], cached=False)[0]
            cosines = self._embedder.embed([hit.text for hit in hits]) @ asked
            relevant = list(map(_bears_on, shares, cosines))
        else:
            relevant = [share >= _WORDS_ALONE for share in shares]
        kept = [hit for hit, keep in zip(hits, relevant, strict=True) if keep]
        return [self._passages[hit.position] for hit in kept[:limit]]

    def words_in_use(self, query: str) -> list[str]:
        """The question's words that some passage has."""
        words = dict.fromkeys(re.findall(r"\w+", query))
        return [word for word in words if any(self._frequency[term] for term in terms(word))]

    def _share(self, query: str, position: int) -> float:
        """How much of the question a passage has, counting rare words for more."""
        count = len(self._passages)
        weights = {
            term: math.log(1 + count / max(self._frequency[term], 1)) for term in terms(query)
        }
        found = sum(weight for term, weight in weights.items() if term in self._terms[position])
        return found / sum(weights.values()) if weights else 0.0


def _bears_on(share: float, cosine: float) -> bool:
    return (
        cosine >= _MEANING_ALONE
        or share >= _WORDS_DESPITE_MEANING
        or (cosine >= _MEANING_WITH_WORDS and share >= _WORDS_ALONE)
    )
