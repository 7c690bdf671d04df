"""What each source of a catalog is for, in a few of its own words."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from toolhone.core import Catalog, Tool
from toolhone.core.names import split_words, without_accents
from toolhone.search.finder import source_of
from toolhone.text.sentences import summary_of
from toolhone.text.vocabulary import (
    CONTAINER_WORDS,
    FUNCTION_WORDS,
    ID_WORDS,
    VAGUE_WORDS,
    action_in_prose,
)
from toolhone.text.words import stem, terms

_TOPICS_IN_ALL, _MOST_TOPICS = 60, 6
_MOST_SOURCES = 60
_WORDS_READ = 12
_WORD = re.compile(r"[^\W_]+")
_NO_TOPIC = FUNCTION_WORDS | VAGUE_WORDS | CONTAINER_WORDS | ID_WORDS


def tools_by_source(catalog: Catalog) -> dict[str, list[Tool]]:
    """By the source's name, in that order. A source that is down has no tools."""
    found: dict[str, list[Tool]] = {failure.source: [] for failure in catalog.failures}
    for tool in catalog:
        found.setdefault(source_of(tool), []).append(tool)
    return {source: found[source] for source in sorted(found) if source}


def overview(catalog: Catalog) -> str:
    """Such as "git (branch, diff, commit); time (timezone)". Its length is bounded."""
    sources = tools_by_source(catalog)
    most = min(_MOST_TOPICS, _TOPICS_IN_ALL // max(len(sources), 1))
    parts = [
        f"{source} ({', '.join(about)})" if (about := topics(source, tools)[:most]) else source
        for source, tools in list(sources.items())[:_MOST_SOURCES]
    ]
    if len(sources) > _MOST_SOURCES:
        parts.append(f"and {len(sources) - _MOST_SOURCES} more")
    return "; ".join(parts)


def topics(source: str, tools: Sequence[Tool]) -> list[str]:
    """The things that most of its tools mention, commonest first."""
    own = set(map(stem, split_words(source)))
    weights, pairs = Counter[str](), Counter[tuple[str, str]]()
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for tool in tools:
        named = split_words(tool.spec.name)
        described = _WORD.findall(summary_of(tool.spec.description).lower())[:_WORDS_READ]
        for words in (named, described):
            nouns = {_root(word): word for word in words if _is_topic(word)}
            weights.update(nouns.keys() - own)
            for root, word in nouns.items():
                spellings[root][word] += 1
            roots = list(map(_root, words))
            pairs.update(set(pairwise(roots)))
    ranked = sorted(weights, key=lambda root: (-weights[root], root))
    found: list[str] = []
    while ranked and len(found) < _MOST_TOPICS and (weights[ranked[0]] > 1 or not found):
        phrase = _phrase(ranked, weights, pairs)
        found.append(" ".join(spellings[root].most_common(1)[0][0] for root in phrase))
        ranked = [root for root in ranked if root not in phrase]
    return found


def _phrase(
    ranked: Sequence[str], weights: Counter[str], pairs: Counter[tuple[str, str]]
) -> tuple[str, ...]:
    """The first word, with the one that it nearly always stands beside: "pull request"."""
    first = ranked[0]
    for other in ranked[1:_MOST_TOPICS]:
        for pair in ((first, other), (other, first)):
            if pairs[pair] >= max(2, 0.7 * weights[first]):
                return pair
    return (first,)


def _root(word: str) -> str:
    return stem(without_accents(word))


def _is_topic(word: str) -> bool:
    word = without_accents(word)
    if not (1 < len(word) <= 24 and word.isalpha() and terms(word)) or action_in_prose(word):
        return False
    return _NO_TOPIC.isdisjoint((word, word.removesuffix("s")))
