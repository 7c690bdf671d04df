"""What a family acts on, in the words of its own names and descriptions."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from toolhone.core import split_words
from toolhone.core.names import without_accents
from toolhone.families.bonds import shared_keys, subject_of
from toolhone.families.profile import Profile, stem_of
from toolhone.families.vocabulary import FUNCTION_WORDS, KEY_WORDS, VAGUE_WORDS

_PREPOSITIONS = frozenset("to from in on of for into onto a al de del en".split())
_ARTICLES = frozenset("a an the el la los las un una".split())


class Subject(NamedTuple):
    """Such as "from a Redis hash", taken apart.

    Attributes:
        words: For a name: "hash". Empty when the members share no subject.
        named: Whether every member's name has it. If not, it is where their objects are.
        noun: For prose: "Redis hash".
        article: The one that the members use, if they agree.
        preposition: The same.
    """

    words: tuple[str, ...] = ()
    named: bool = False
    noun: str = ""
    article: str = ""
    preposition: str = ""


def subject_in(members: Sequence[Profile]) -> Subject:
    words = subject_of(members) or _key_noun(members)
    if not words:
        return Subject()
    named = all(stem_of(words[-1]) in member.nouns for member in members)
    if not named:
        words = [*words[:-1], _spelt_out(words[-1], members)]
    leads = [lead for member in members if (lead := _words_before(words, member)) is not None]
    modifier = _agreed([_modifier(lead) for lead in leads], len(members))
    if modifier.islower() and not named:
        words, modifier = [*split_words(modifier), *words], ""
    noun = " ".join([*modifier.split(), *(with_accents(word, members) for word in words)])
    small = [[word for word in lead[-4:] if word in _ARTICLES | _PREPOSITIONS] for lead in leads]
    articles = [found[-1] if found and _is_article(found) else "" for found in small]
    prepositions = [
        next(reversed(found[: -1 if article else None]), "")
        for found, article in zip(small, articles, strict=True)
    ]
    preposition = _agreed([p for p in prepositions if p not in _ARTICLES], len(members))
    article = next((article for article in articles if article), "")
    return Subject(
        tuple(words), named, noun, "" if preposition in ("al", "del") else article, preposition
    )


def with_accents(word: str, members: Sequence[Profile]) -> str:
    """A word of a name, as the descriptions spell it."""
    for member in members:
        if not member.spec.description.isascii():
            for written in re.findall(r"\w+", member.spec.description.lower()):
                if without_accents(written) == word:
                    return str(written)
    return word


def _key_noun(members: Sequence[Profile]) -> list[str]:
    """The last parameter that all require is the narrowest: `owner`, then `repo`."""
    for key in reversed(shared_keys(members)):
        words = [word for word in split_words(key) if word not in KEY_WORDS | VAGUE_WORDS]
        if len("".join(words)) > 2 and "query" not in words:
            return words
    return []


def _spelt_out(word: str, members: Sequence[Profile]) -> str:
    """The word that a parameter abbreviates: "repository" for `repo`."""
    longer = [t for member in members for t in member.topics.values() if t.startswith(word)]
    return min(longer, key=len, default=word)


def _words_before(subject: Sequence[str], member: Profile) -> list[str] | None:
    written: list[str] = re.findall(r"\w+", member.summary)
    stems = [stem_of(word) for word in written]
    wanted = stem_of(subject[0])
    return written[1 : stems.index(wanted, 1)] if wanted in stems[1:] else None


def _modifier(lead: Sequence[str]) -> str:
    return lead[-1] if lead and lead[-1].lower() not in FUNCTION_WORDS | VAGUE_WORDS else ""


def _is_article(small_words: Sequence[str]) -> bool:
    return small_words[-1] in _ARTICLES


def _agreed(choices: Sequence[str], voters: int) -> str:
    """What more than half say."""
    return next((word for word, votes in Counter(choices).most_common(1) if 2 * votes > voters), "")
