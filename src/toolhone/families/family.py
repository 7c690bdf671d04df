"""Says what a group of tools has in common. A group with nothing in common is no family."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from toolhone.core.names import split_words
from toolhone.core.risk import Risk
from toolhone.families.profile import Nouns, Profile, is_paging, is_vague
from toolhone.schema.walk import types_of
from toolhone.text.vocabulary import AXIS_WORDS, CONTENT_WORDS, KEY_WORDS
from toolhone.text.words import terms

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
    things = [member.things for member in members if member.things]
    if things and not frozenset.intersection(*things):
        return None
    names = tuple(member.name for member in members)
    subject = " ".join(subject_of(members))
    if _are_getters(members):
        keys = ", ".join(shared_keys(members))
        return Family("getters", names, f"{len(names)} getters over the same {keys}")
    action = shared_action(members)
    if action and (subject or on_axes(members)):
        verb = next((member.verb for member in members if member.verb), action)
        tie = f" on {subject}" if subject else ""
        return Family("variants", names, f"{len(names)} variants of '{verb}'{tie}")
    if subject:
        return Family("resource", names, f"{len(names)} {members[0].risk} operations on {subject}")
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
    if named := _shared([member.nouns for member in members]):
        return _phrase(named, members)
    mentioned = _shared([member.mentions for member in members])
    # A word of the descriptions counts if a name has it too, or most descriptions end in it.
    votes = {
        stem: sum(
            2 * (stem in m.nouns) + (stem in m.keys or [stem] == [*m.topics][-1:]) for m in members
        )
        for stem in mentioned
    }
    ranked = sorted(mentioned, key=lambda stem: votes[stem])
    if (
        ranked
        and 2 * votes[ranked[-1]] >= len(members)
        and all(m.spec.parameters or m.verb for m in members)
    ):
        best = {stem: word for stem, word in mentioned.items() if votes[stem] == votes[ranked[-1]]}
        return _phrase(best, members)
    return _key_noun(members)


def _phrase(nouns: Nouns, members: Sequence[Profile]) -> list[str]:
    """The last noun, with those that stand right before it in a name: "pull request"."""
    stems = list(nouns)
    for start in range(len(stems) - 1):
        run = " ".join(stems[start:])
        if any(run in " ".join(member.nouns) for member in members):
            return list(nouns.values())[start:]
    return [nouns[stems[-1]]]


def _key_noun(members: Sequence[Profile]) -> list[str]:
    """What the last parameter that all require stands for. It is the narrowest: owner, repo."""
    for key in reversed(shared_keys(members)):
        words = [word for word in split_words(key) if word not in KEY_WORDS | CONTENT_WORDS]
        if (
            len("".join(words)) > 2
            and not any(map(is_vague, words))
            and _documented_alike(members, key)
        ):
            return words
    return []


def _documented_alike(members: Sequence[Profile], parameter: str) -> bool:
    """Whether those that describe it have a word in common, beyond its name."""
    said = [set(terms(note)) for note in _notes(members, parameter) if note]
    return len(said) < 2 or bool(set.intersection(*said))


def _notes(members: Sequence[Profile], parameter: str) -> set[str]:
    schemas = (member.spec.parameters.get(parameter) for member in members)
    return {str(schema.get("description", "")) for schema in schemas if isinstance(schema, dict)}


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
        and (bool(subject_of(members)) or len({str(m.spec.parameters) for m in members}) == 1)
        and all(_signature(member) == _signature(first) for member in members)
    )


def _signature(member: Profile) -> dict[str, list[str]]:
    schema = member.spec.input_schema
    return {name: types_of(child, schema) for name, child in member.spec.parameters.items()}
