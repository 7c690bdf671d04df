"""The text that explains a merged tool's members, in no particular language."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from toolhone.plan.edits import Merge
from toolhone.plan.merging.member import Member
from toolhone.plan.merging.sentences import sentences_of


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
        text = " ".join(sentence for sentence in said[member.value] if sentence not in common)
        own = [
            name if name in member.required else f"{name}?"
            for name in member.parameters
            if name not in always
        ]
        takes = f" [{', '.join(own)}]" if own and edit.style != "parameters" else ""
        lines.append(f"{member.value}: {text}".removesuffix(": ") + takes)
    return Wording(" ".join(common), "\n".join(lines))


def common_sentences(said: Mapping[str, Sequence[str]]) -> list[str]:
    """The whole sentences that all of several members have. A list item needs its list."""
    first, *others = said.values()
    return [
        sentence
        for sentence in dict.fromkeys(first)
        if others and sentence[0] not in "-*•" and all(sentence in theirs for theirs in others)
    ]


def by_value(texts: Mapping[str, str]) -> str:
    """Each distinct text once, after the selector values that it holds for."""
    values: dict[str, list[str]] = {}
    for value, text in texts.items():
        if text:
            values.setdefault(text, []).append(value)
    return " ".join(f"[{', '.join(listed)}] {text}" for text, listed in values.items())
