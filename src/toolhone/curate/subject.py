"""What a family acts on, in the words of its own names and descriptions."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from toolhone.core import split_words
from toolhone.core.names import without_accents
from toolhone.families.family import subject_of
from toolhone.families.profile import Profile, stem_of
from toolhone.text.vocabulary import FUNCTION_WORDS, VAGUE_WORDS

_PREPOSITIONS = frozenset("to from in on of for into onto a al de del en".split())
_ARTICLES = frozenset("a an the el la los las un una".split())
_NO_MODIFIERS = FUNCTION_WORDS | VAGUE_WORDS - {"data"}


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
    if not (words := subject_of(members)):
        return Subject()
    named = all(stem_of(words[-1]) in member.nouns for member in members)
    if not named:
        words = [*words[:-1], _spelt_out(words[-1], members)]
    leads = [lead for member in members if (lead := _words_before(words, member)) is not None]
    modifier = _agreed([_modifier(lead) for lead in leads], len(members))
    if modifier.islower() and (not named or all(modifier in m.words for m in members)):
        words, modifier = [*split_words(modifier), *words], ""
    noun = " ".join([*modifier.split(), *(with_accents(word, members) for word in words)])
    links = [_link(lead) for lead in leads]
    preposition = _agreed([preposition for preposition, _ in links], len(members))
    article = next((article for _, article in links if article), "")
    if article in ("a", "an"):
        article = "" if noun.endswith("s") else "an" if noun[0].lower() in "aeio" else "a"
    article = "" if preposition in ("al", "del") else article
    return Subject(tuple(words), named, noun, article, preposition)


def _link(lead: Sequence[str]) -> tuple[str, str]:
    """The preposition and the article that lead up to a noun, each "" if there is none."""
    preposition = article = ""
    for word in reversed(lead[-4:]):
        if word in _ARTICLES and not article:
            article = word
        elif word in _PREPOSITIONS or article:
            preposition = word if word in _PREPOSITIONS else ""
            break
    return preposition, article


def with_accents(word: str, members: Sequence[Profile]) -> str:
    """A word of a name, as the descriptions spell it."""
    for member in members:
        if not member.spec.description.isascii():
            for written in re.findall(r"\w+", member.spec.description.lower()):
                if without_accents(written) == word:
                    return str(written)
    return word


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
    return lead[-1] if lead and lead[-1].lower() not in _NO_MODIFIERS else ""


def _agreed(choices: Sequence[str], voters: int) -> str:
    """What more than half say."""
    return next((word for word, votes in Counter(choices).most_common(1) if 2 * votes > voters), "")
