"""The text that explains a merged tool's members, in no particular language."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from toolhone.plan.edits import Merge
from toolhone.plan.merging.member import Member
from toolhone.plan.merging.sentences import constrains, sentences_of
from toolhone.search import terms

_PREPOSITION = re.compile(r" (?:of|for|from|in|on|to|de|del|en|al) ")
_EMPTY_WORDS = "specific specified given existing concreto dado"


class Wording(NamedTuple):
    common: str
    """What every member's description says, said once."""
    lines: str
    """A line for each selector value: what it does, then the parameters that it adds."""


def wording_of(edit: Merge, members: Sequence[Member], always: Collection[str]) -> Wording:
    """The parameters come last, because a small model takes `value(a, b)` for a tool to call."""
    said = {
        member.value: sentences_of(edit.explain.get(member.value, member.tool.spec.description))
        for member in members
    }
    common = common_sentences({value: own[1:] for value, own in said.items()})
    lines = []
    for member in members:
        first, *rest = said[member.value] or [""]
        if edit.description and member.value not in edit.explain:
            first = _without_echo(first, edit, member.value)
        text = " ".join([first, *(sentence for sentence in rest if sentence not in common)]).strip()
        own = [
            name if name in member.required else f"{name}?"
            for name in member.parameters
            if name not in always
        ]
        takes = f" [{', '.join(own)}]" if own and edit.style != "parameters" else ""
        if text or takes:
            lines.append(f"{member.value}: {text}".rstrip() + takes)
    return Wording(" ".join(common), "\n".join(lines))


def _without_echo(summary: str, edit: Merge, value: str) -> str:
    """A member's first sentence, less what the merged tool's description has just said.

    Under "Get details of an issue", "Get the list of watchers for an issue." becomes "the list
    of watchers."
    """
    if constrains(summary):
        return summary
    listed = {term for other in edit.members for term in terms(other)}
    frame = set(terms(f"{edit.description} {edit.merge} {_EMPTY_WORDS}")) - listed
    if frame.union(terms(value)).issuperset(terms(summary)):
        return ""
    for link in _PREPOSITION.finditer(summary):
        if (tail := terms(summary[link.end() :])) and frame.issuperset(tail):
            summary = summary[: link.start()] + "."
            break
    verb, _, rest = summary.partition(" ")
    return rest if rest and edit.description.startswith(f"{verb} ") else summary


def common_sentences(said: Mapping[str, Sequence[str]]) -> list[str]:
    """The whole sentences that all of several members have. A list item needs its list."""
    first, *others = said.values()
    return [
        sentence
        for sentence in dict.fromkeys(first)
        if others
        and sentence[0] not in "-*•"
        and sentence[-1] != ":"
        and all(sentence in theirs for theirs in others)
    ]


def by_value(texts: Mapping[str, str]) -> str:
    """Each distinct text once, after the selector values that it holds for."""
    values: dict[str, list[str]] = {}
    for value, text in texts.items():
        if text:
            values.setdefault(text, []).append(value)
    return " ".join(f"[{', '.join(listed)}] {text}" for text, listed in values.items())
