"""The text that explains a merged tool's members, in no particular language."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from toolhone.plan.edits import Merge
from toolhone.plan.merging.member import Member
from toolhone.search import terms
from toolhone.text.sentences import constrains, sentences_of

# Not after a participle, which would be left hanging: "the commits linked".
_PREPOSITION = re.compile(r"(?<![a-z]{3}ed) (?:of|for|from|in|on|to|de|del|en|al) ")
_LABEL = re.compile(r"\w[\w ]{0,29} \| ")
_SECOND_VERB = re.compile(r"^ (?:and|or|y|o) | (?:and returns?|y devuelve) ")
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
    said = _without_label(said)
    common = common_sentences({value: own[1:] for value, own in said.items()})
    repeated = _repeated({value: own[1:] for value, own in said.items()}, common)
    lines = []
    for member in members:
        first, *rest = said[member.value] or [""]
        rest = [sentence for sentence in rest if sentence not in (*common, *repeated)]
        if edit.description and member.value not in edit.explain:
            first = _without_echo(first, edit, member.value)
        text = " ".join([first, *rest]).strip()
        own = [
            name if name in member.required else f"{name}?"
            for name in member.parameters
            if name not in always
        ]
        takes = f" [{', '.join(own)}]" if own and edit.style != "parameters" else ""
        if text or takes:
            lines.append(f"{member.value}: {text}".rstrip() + takes)
    for values, sentences in groupby(repeated, repeated.get):
        lines.append(f"[{', '.join(values or ())}] {' '.join(sentences)}")
    return Wording(" ".join(common), "\n".join(lines))


def _without_label(said: dict[str, list[str]]) -> dict[str, list[str]]:
    """Less a label such as "Product | " that opens every member's description."""
    labels = {found[0] if (found := _LABEL.match(" ".join(own))) else "" for own in said.values()}
    if len(labels) > 1 or not (label := labels.pop()):
        return said
    return {value: [own[0].removeprefix(label), *own[1:]] for value, own in said.items()}


def _repeated(said: Mapping[str, Sequence[str]], common: Collection[str]) -> dict[str, list[str]]:
    """The sentences of some members that are shorter said once, with those members' values."""
    speakers: dict[str, list[str]] = {}
    for value, own in said.items():
        for sentence in dict.fromkeys(own):
            if sentence not in common and _stands_alone(sentence):
                speakers.setdefault(sentence, []).append(value)
    return {
        sentence: values
        for sentence, values in speakers.items()
        if (len(values) - 1) * len(sentence) > len(f"[{', '.join(values)}] ")
    }


def _stands_alone(sentence: str) -> bool:
    """A list and the line that introduces it need each other."""
    return sentence[0] not in "-*•" and sentence[-1] != ":"


def _without_echo(summary: str, edit: Merge, value: str) -> str:
    """A member's first sentence, less what the merged tool's description has just said.

    Under "Get details of an issue", "Get the list of watchers for an issue." becomes "the list
    of watchers."
    """
    if constrains(summary):
        return summary
    listed = {term for other in edit.members for term in terms(other)}
    frame = set(terms(f"{edit.description} {edit.merge} {_EMPTY_WORDS}")) - listed
    subject, colon, _ = edit.description.partition(":")
    frame.update(terms(subject) if colon else ())
    if frame.union(terms(value)).issuperset(terms(summary)):
        return ""
    for link in _PREPOSITION.finditer(summary):
        if (tail := terms(summary[link.end() :])) and frame.issuperset(tail):
            summary = summary[: link.start()] + "."
            break
    verb, _, rest = summary.partition(" ")
    rest = rest.removeprefix("for ")
    droppable = rest and not _SECOND_VERB.search(f" {rest}")
    return rest if droppable and edit.description.startswith(f"{verb} ") else summary


def common_sentences(said: Mapping[str, Sequence[str]]) -> list[str]:
    """The whole sentences that all of several members have."""
    first, *others = said.values()
    return [
        sentence
        for sentence in dict.fromkeys(first)
        if others and _stands_alone(sentence) and all(sentence in theirs for theirs in others)
    ]


def by_value(texts: Mapping[str, str]) -> str:
    """Each distinct text once, after the selector values that it holds for."""
    values: dict[str, list[str]] = {}
    for value, text in texts.items():
        if text:
            values.setdefault(text, []).append(value)
    return " ".join(f"[{', '.join(listed)}] {text}" for text, listed in values.items())
