"""Reads what a tool does, and to what, from its name, parameters and first sentence."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from os.path import commonprefix

from toolhone.core import Tool, ToolSpec
from toolhone.core.names import split_words
from toolhone.core.risk import READ_VERBS, Risk, risk_of
from toolhone.text.language import language_of
from toolhone.text.sentences import main_clause, summary_of
from toolhone.text.vocabulary import (
    FUNCTION_WORDS,
    KEY_WORDS,
    PAGING_WORDS,
    PREPOSITIONS,
    VAGUE_WORDS,
    action_in_prose,
    action_of,
)
from toolhone.text.words import terms

_PREAMBLE = re.compile(r".*[.:]\s", re.S)
_WORD = re.compile(r"[^\W\d_]{2,}")

Nouns = dict[str, str]
"""Words by their stems, in the order in which they were written."""


@dataclass(frozen=True)
class Profile:
    """What one tool is about.

    Attributes:
        namespace: The words that open every name of its source.
        area: The word after those, when it sets apart a service or resource of its own.
        words: The rest of its name.
        verb: The verb among `words`, as written.
        action: What that verb, or else its description's first word, stands for.
        nouns: What its name mentions.
        keys: What its required parameters identify: "issue" for `issue_key`.
        context: The parameters that much of its source requires, such as a repository's path.
        topics: What its description's main clause mentions, less proper names.
        things: The kinds of thing that it may be about. Empty if it does not say.
    """

    spec: ToolSpec
    source: str
    risk: Risk
    namespace: tuple[str, ...]
    area: str
    words: tuple[str, ...]
    verb: str
    action: str
    summary: str
    nouns: Nouns
    keys: Nouns
    context: frozenset[str]
    topics: Nouns
    things: frozenset[str] = frozenset()

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def mentions(self) -> Nouns:
        return self.topics | self.keys | self.nouns

    @property
    def claims(self) -> set[str]:
        """The stems of its first sentence, less the verb."""
        return set(terms(self.summary.partition(" ")[2]))

    @property
    def reads(self) -> bool:
        """Whether it is a read, or says so without being trusted."""
        return self.risk is Risk.READ or self.action in READ_VERBS

    @property
    def scope(self) -> tuple[str, str, Risk, bool]:
        """Tools of different scopes are never one family."""
        return self.source, self.area, self.risk, self.reads


def profiles_of(tools: Iterable[Tool | ToolSpec]) -> list[Profile]:
    """A profile for each tool, in order. Names are read by the habits of their source."""
    by_source = defaultdict(list)
    for place, tool in enumerate(tools):
        if isinstance(tool, Tool):
            by_source[tool.source].append((place, tool.spec, split_words(tool.original_name)))
        else:
            by_source[""].append((place, tool, split_words(tool.name)))
    found: dict[int, Profile] = {}
    for source, entries in by_source.items():
        habits = _Habits([words for _, _, words in entries], [e[1].description for e in entries])
        required = Counter(str(name) for _, spec, _ in entries for name in spec.required)
        context = frozenset(name for name, count in required.items() if 3 * count > len(entries))
        own = {
            place: _profile(spec, source, name, habits, context) for place, spec, name in entries
        }
        found |= zip(own, _with_things(list(own.values())), strict=True)
    return [found[place] for place in sorted(found)]


def stem_of(word: str) -> str:
    return "".join(terms(word)) or word


def is_paging(parameter: str) -> bool:
    return PAGING_WORDS.issuperset(split_words(parameter))


class _Habits:
    """How one source names and describes its tools."""

    def __init__(self, names: Sequence[Sequence[str]], descriptions: Sequence[str]) -> None:
        self._preambles = _preambles(descriptions)
        self.namespace = _shared_opening(names)
        names = [words[len(self.namespace) :] for words in names]
        last = sum(bool(action_of(words[-1])) for words in names if len(words) > 1)
        self.verb_last = last > len(names) / 2
        leading = Counter(words[0] for words in names if self.verb_place(words))
        self.areas = {word for word, count in leading.items() if count > 1}

    def summary(self, description: str) -> str:
        """The first sentence that is the tool's own."""
        first = summary_of(description)
        return summary_of(description.removeprefix(self._preambles.get(first, ""))) or first

    def verb_place(self, words: Sequence[str]) -> int | None:
        places = [place for place, word in enumerate(words) if action_of(word)]
        return places[-1 if self.verb_last else 0] if places else None


def _preambles(descriptions: Sequence[str]) -> dict[str, str]:
    """By their first sentence, the text that three or more descriptions open with."""
    alike = defaultdict(list)
    for text in descriptions:
        alike[summary_of(text)].append(text)
    shared = {
        first: commonprefix(texts)  # noqa: RUF071 (these are no paths)
        for first, texts in alike.items()
        if len(texts) > 2
    }
    return {first: found[0] for first, text in shared.items() if (found := _PREAMBLE.match(text))}


def _shared_opening(names: Sequence[Sequence[str]]) -> tuple[str, ...]:
    opening = []
    if len(names) > 1:
        for column in zip(*(words[:-1] for words in names), strict=False):
            if len(set(column)) > 1 or action_of(column[0]):
                break
            opening.append(column[0])
    return tuple(opening)


def _profile(
    spec: ToolSpec, source: str, words: list[str], habits: _Habits, context: frozenset[str]
) -> Profile:
    words = words[len(habits.namespace) :]
    area = words[0] if len(words) > 1 and words[0] in habits.areas else ""
    words = words[bool(area) :]
    place = habits.verb_place(words)
    verb = "" if place is None else words[place]
    summary = habits.summary(spec.description)
    opening = next(iter(split_words(summary)), "")
    return Profile(
        spec=spec,
        source=source,
        risk=risk_of(spec).risk,
        namespace=habits.namespace,
        area=area,
        words=tuple(words),
        verb=verb,
        action=action_of(verb) or action_in_prose(opening) or "",
        summary=summary,
        nouns=_nouns(word for index, word in enumerate(words) if index != place),
        keys=_nouns(word for name in spec.required for word in _identified(str(name))),
        context=context,
        topics=_nouns(_topic_words(summary)),
    )


def _with_things(profiles: Sequence[Profile]) -> list[Profile]:
    """A kind of thing is what a source identifies, searches, lists or creates: an order, and
    not an order's date."""
    head_first = language_of(profile.name for profile in profiles).head_first
    heads = [_object(profile, head_first) for profile in profiles]
    kinds = {stem for profile in profiles for stem in profile.keys}
    for profile, head in zip(profiles, heads, strict=True):
        kinds |= head if profile.action in ("search", "list", "create") else set()

    def things(profile: Profile, head: set[str]) -> set[str]:
        if profile.action in ("search", "list"):
            return head or set(profile.topics)
        return kinds & profile.nouns.keys()

    return [
        replace(profile, things=frozenset(things(profile, head)))
        for profile, head in zip(profiles, heads, strict=True)
    ]


def _object(profile: Profile, head_first: bool) -> set[str]:
    """The stem of the noun that its verb takes, if its name has one."""
    words = takewhile(lambda word: word not in PREPOSITIONS, profile.words)
    nouns = [stem for word in words if (stem := stem_of(word)) in profile.nouns]
    return set(nouns[:1] if head_first else nouns[-1:])


def _nouns(words: Iterable[str]) -> Nouns:
    return {
        stem_of(word): word for word in words if word not in FUNCTION_WORDS and not is_vague(word)
    }


def is_vague(word: str) -> bool:
    participle = len(word) > 6 and word.endswith("ed")
    return participle or not VAGUE_WORDS.isdisjoint((word, word.removesuffix("s")))


def _identified(parameter: str) -> list[str]:
    words = split_words(parameter)
    named = [word for word in words if word not in KEY_WORDS]
    return named if len(named) < len(words) else []


def _topic_words(summary: str) -> list[str]:
    clause = main_clause(summary)
    common = (word for word in _WORD.findall(clause)[1:] if word.islower())
    return ["".join(split_words(word)) for word in common]
