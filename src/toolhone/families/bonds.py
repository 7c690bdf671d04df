"""Says what a group of tools has in common. A group with nothing in common is no family."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from toolhone.core import Risk
from toolhone.families.profile import Nouns, Profile, is_paging
from toolhone.families.vocabulary import AXIS_WORDS
from toolhone.schema.walk import types_of

Kind = Literal["getters", "variants", "resource"]
_MOST_KEY_PARAMETERS = 4


@dataclass(frozen=True)
class Family:
    """Tools of one source and one risk class that belong together.

    Attributes:
        kind: `getters` read one thing each about the same id, `variants` are forms of one
            operation, and `resource` is different actions on one thing.
        members: Their names, in the catalog's order.
        reason: What they have in common, for a person.
    """

    kind: Kind
    members: tuple[str, ...]
    reason: str


def family_of(members: Sequence[Profile]) -> Family | None:
    """The family that these tools would be, or None if nothing ties them all."""
    names = tuple(member.name for member in members)
    subject = " ".join(subject_of(members))
    keys = ", ".join(shared_keys(members))
    if _are_getters(members):
        return Family("getters", names, f"{len(names)} getters over the same {keys}")
    tie = f"on {subject}" if subject else f"over the same {keys}" if keys else ""
    action = shared_action(members)
    if action and (tie or action == "search" or on_axes(members)):
        verb = next((member.verb for member in members if member.verb), action)
        return Family("variants", names, f"{len(names)} variants of '{verb}' {tie}".strip())
    if tie:
        return Family("resource", names, f"{len(names)} {members[0].risk} operations {tie}")
    return None


def shared_action(members: Sequence[Profile]) -> str:
    actions = {member.action for member in members}
    return actions.pop() if len(actions) == 1 else ""


def shared_keys(members: Sequence[Profile]) -> list[str]:
    """The parameters that all require."""
    return [
        name
        for name in members[0].spec.required
        if not is_paging(name) and all(name in member.spec.required for member in members)
    ]


def on_axes(members: Sequence[Profile]) -> bool:
    """Whether most are named like `search_by_title`."""
    return 2 * sum(not AXIS_WORDS.isdisjoint(member.words) for member in members) > len(members)


def subject_of(members: Sequence[Profile]) -> list[str]:
    """The words for what all act on: from their names if possible, else from what they say."""
    for candidates in (
        [member.nouns for member in members],
        [member.keys | member.nouns for member in members],
    ):
        if shared := _shared(candidates):
            return list(shared.values())
    mentioned = _shared([member.keys | member.nouns | member.topics for member in members])
    named = [word for stem, word in mentioned.items() if any(stem in m.nouns for m in members)]
    return named[-2:] or list(mentioned.values())[-1:]


def _shared(mentions: Sequence[Nouns]) -> Nouns:
    """The stems in all, each with its shortest spelling, which is the singular."""
    return {
        stem: min((nouns[stem] for nouns in mentions), key=len)
        for stem in mentions[0]
        if all(stem in nouns for nouns in mentions)
    }


def _are_getters(members: Sequence[Profile]) -> bool:
    first = members[0]
    return (
        first.risk is Risk.READ
        and shared_action(members) in ("get", "read", "list")
        and 0 < len(shared_keys(members)) == len(first.spec.parameters) <= _MOST_KEY_PARAMETERS
        and all(_signature(member) == _signature(first) for member in members)
    )


def _signature(member: Profile) -> dict[str, list[str]]:
    schema = member.spec.input_schema
    return {name: types_of(child, schema) for name, child in member.spec.parameters.items()}
