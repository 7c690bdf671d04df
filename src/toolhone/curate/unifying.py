"""Decides which of a family's parameters become one, and which keep apart."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from toolhone.core import Json, split_words
from toolhone.curate.draft import Draft
from toolhone.families.bonds import shared_keys
from toolhone.families.profile import Profile, stem_of
from toolhone.plan.merging.parameters import structure_of
from toolhone.search import terms

_QUERY_WORDS = {"q", "query", "search", "term", "keyword", "consulta", "busqueda", "termino"}


class _Use(NamedTuple):
    """One member's parameter."""

    member: Profile
    value: str
    name: str

    @property
    def schema(self) -> Any:
        return self.member.spec.parameters[self.name]


def renamed_parameters(draft: Draft, values: Sequence[str]) -> dict[str, dict[str, str]]:
    """By operation, the merged tool's name for each parameter whose name changes."""
    queries = _queries(draft)
    by_spelling = defaultdict(list)
    for member, value in zip(draft.members, values, strict=True):
        for name in member.spec.parameters:
            is_query = queries.get(member.name) == name
            by_spelling["" if is_query else "".join(split_words(name)) or name].append(
                _Use(member, value, name)
            )
    taken = {use.name for key, uses in by_spelling.items() if key for use in uses}
    renamed: dict[str, dict[str, str]] = defaultdict(dict)
    for key, uses in by_spelling.items():
        for rank, group in enumerate(_by_meaning(uses) if key else [uses]):
            name = Counter(use.name for use in group).most_common(1)[0][0]
            if rank or not key:
                name = f"{group[0].value}_{name}" if key else draft.naming.query
                while name in taken:
                    name += "_"
                taken.add(name)
            for use in group:
                if use.name != name:
                    renamed[use.member.name][use.name] = name
    return dict(renamed)


def _queries(draft: Draft) -> dict[str, str]:
    """For variants of a search or look-up, each one's single text to look for."""
    if not (draft.on_axes or draft.action == "search"):
        return {}
    shared = shared_keys(draft.members)
    found = {}
    for member in draft.members:
        own = [name for name in member.spec.required if name not in shared]
        if len(own) == 1 and structure_of(member.spec.parameters.get(own[0])) == _TEXT:
            words = split_words(own[0])
            is_axis = draft.on_axes and any(stem_of(word) in member.nouns for word in words)
            if (is_axis or _QUERY_WORDS & set(words)) and "enum" not in member.spec.parameters[
                own[0]
            ]:
                found[member.name] = own[0]
    return found if len(set(found.values())) > 1 else {}


_TEXT: Json = {"type": ["string"]}


def _by_meaning(uses: Sequence[_Use]) -> list[list[_Use]]:
    """Namesakes in groups that can share a parameter, largest first."""
    groups: list[list[_Use]] = []
    for use in uses:
        home = next((group for group in groups if all(_alike(use, u) for u in group)), None)
        if home is None:
            groups.append([use])
        else:
            home.append(use)
    return sorted(groups, key=len, reverse=True)


def _alike(one: _Use, other: _Use) -> bool:
    """Of one type, and not described in wholly different words."""
    if one.member is other.member or structure_of(one.schema) != structure_of(other.schema):
        return False
    said = [
        set(terms(str(use.schema.get("description", ""))))
        if isinstance(use.schema, dict)
        else set()
        for use in (one, other)
    ]
    return not all(said) or bool(said[0] & said[1])
