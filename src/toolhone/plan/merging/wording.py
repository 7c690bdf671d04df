"""The text that explains a merged tool's values and parameters, in whole sentences."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from toolhone.core.names import split_words
from toolhone.plan.edits import Merge
from toolhone.plan.merging.member import Member
from toolhone.text.language import Language, language_of
from toolhone.text.sentences import closed, constrains, sentences_of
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
    said = {member.value: _explanation(edit, member) for member in members}
    common = _common([own[1:] for own in said.values()]) if len(said) > 1 else []
    lines = (
        " ".join([f"{value}:", first, *(each for each in rest if each not in common)])
        for value, (first, *rest) in said.items()
    )
    return ValueLines(" ".join(common), "\n".join(lines))


def _explanation(edit: Merge, member: Member) -> list[str]:
    text = edit.explain.get(member.value, member.tool.spec.description)
    name = " ".join(split_words(member.tool.original_name)).capitalize()
    return [closed(sentence) for sentence in sentences_of(text) or [name]]


def takers(parameter: str, members: Sequence[Member], language: Language, explained: bool) -> str:
    """Which values need the parameter and which may have it, if the schema cannot show that."""
    words = language.sentences
    taking = [member for member in members if parameter in member.parameters]
    needing = [member.value for member in taking if parameter in member.required]
    others = [member.value for member in taking if parameter not in member.required]
    if len(needing) == len(members):
        return "" if explained else words.always_required
    if len(others) == len(members):
        return "" if explained else words.always_optional
    if not others and len(needing) > 2 * (len(members) - len(needing)):
        return words.required_but.format(", ".join(m.value for m in members if m not in taking))
    said = ((words.required, needing), (words.optional, others))
    return " ".join(sentence.format(", ".join(values)) for sentence, values in said if values)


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
