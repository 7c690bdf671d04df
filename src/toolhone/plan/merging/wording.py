"""The text that explains a merged tool's values and parameters. Nothing is said twice."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from toolhone.core.names import split_words
from toolhone.plan.edits import Merge
from toolhone.plan.merging.member import Member
from toolhone.text.language import Language, language_of
from toolhone.text.sentences import closed, constrains, sentences_of
from toolhone.text.vocabulary import PAGING_WORDS, SEARCH_TEXT_WORDS
from toolhone.text.words import terms


class ValueLines(NamedTuple):
    common: str
    """What every member's description says, said once."""
    lines: str
    """A line for each selector value."""


def language_for(edit: Merge, members: Sequence[Member]) -> Language:
    specs = (member.tool.spec for member in members)
    return language_of([edit.description, *(spec.description or spec.name for spec in specs)])


def description_of(edit: Merge, values: Sequence[str], language: Language) -> str:
    """The edit's description, unless its opening offers a value that policy or drift took away."""
    if len(values) == len(edit.members) or not edit.description:
        return edit.description
    opening, *rest = sentences_of(edit.description) or [""]
    gone = {term for value in edit.members if value not in values for term in terms(value)}
    if constrains(opening) or (gone - set(terms(" ".join(values)))).isdisjoint(terms(opening)):
        return edit.description
    return " ".join([language.sentences.runs.format(values=language.listed(values)), *rest])


def value_lines(edit: Merge, members: Sequence[Member]) -> ValueLines:
    """Such as `assign(assignee?): set the assignee`. A value that speaks for itself has none."""
    said = {member.value: _explanation(edit, member) for member in members}
    common = _common([own[1:] for own in said.values()]) if len(said) > 1 else []
    # The schema already shows a parameter that every value takes alike.
    everyones = set.intersection(*(set(_taken(member).values()) for member in members))
    lines = []
    for member in members:
        own = said[member.value]
        text = " ".join([*own[:1], *(each for each in own[1:] if each not in common)])
        meanings = _meanings(edit, member, text)
        taken = ", ".join(
            f"{shown}: {meanings[name]}" if name in meanings else shown
            for name, shown in _taken(member).items()
            if shown not in everyones or name in meanings
        )
        if taken or text:
            lines.append(member.value + (taken and f"({taken})") + (text and f": {text}"))
    return ValueLines(" ".join(common), "\n".join(lines))


def _explanation(edit: Merge, member: Member) -> list[str]:
    if member.value in edit.explain:
        return sentences_of(edit.explain[member.value])
    return [closed(sentence) for sentence in sentences_of(member.tool.spec.description)]


def _taken(member: Member) -> dict[str, str]:
    return {name: name if name in member.required else f"{name}?" for name in member.parameters}


def _meanings(edit: Merge, member: Member, text: str) -> dict[str, str]:
    """The old name of each renamed parameter that said more than is said now, such as "id"."""
    meanings = {}
    for old, new in member.renamed.items():
        schema = member.parameters[new]
        own = schema.get("description", "") if isinstance(schema, dict) else ""
        said = terms(f"{new} {member.value} {text} {edit.parameters.get(new, own)}")
        words = (w for w in split_words(old) if w not in SEARCH_TEXT_WORDS | PAGING_WORDS)
        if not set(terms(" ".join(words))).issubset(said):
            meanings[new] = old
    return meanings


def joined_notes(notes: Mapping[str, str], language: Language) -> str:
    """The members' descriptions of one parameter, with nothing said twice."""
    if len(set(notes.values())) == 1:
        return next(iter(notes.values()))
    said = {value: list(map(closed, sentences_of(note))) for value, note in notes.items()}
    written = [own for own in said.values() if own]
    # A note may explain the parameter for members that have none, but a limit is not lent.
    common = [each for each in _common(written) if all(said.values()) or not constrains(each)]
    rest = {value: " ".join(s for s in own if s not in common) for value, own in said.items()}
    return " ".join([*common, by_value(rest, language)]).strip()


def _common(said: Sequence[Sequence[str]]) -> list[str]:
    """The sentences that all have. A list and the line that introduces it stay together."""
    first, *others = said or [[]]
    return [
        sentence
        for sentence in dict.fromkeys(first)
        if sentence[0] not in "-*•"
        and sentence[-1] != ":"
        and all(sentence in theirs for theirs in others)
    ]


def by_value(texts: Mapping[str, str], language: Language) -> str:
    """Each distinct text once, after the selector values that it holds for."""
    values: dict[str, list[str]] = {}
    for value, text in texts.items():
        if text:
            values.setdefault(text, []).append(value)
    sentence = language.sentences.only_for
    return " ".join(sentence.format(", ".join(own), closed(text)) for text, own in values.items())
