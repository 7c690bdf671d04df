"""Which operations need the id of a kind of thing, and which can look one up."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from toolhone.core import ToolSpec
from toolhone.core.jsontext import Json
from toolhone.core.names import split_words
from toolhone.core.risk import Risk, risk_of
from toolhone.schema.walk import lookup
from toolhone.text.sentences import summary_of
from toolhone.text.vocabulary import (
    CONTAINER_WORDS,
    FUNCTION_WORDS,
    ID_WORDS,
    QUERY_WORDS,
    VAGUE_WORDS,
    action_of,
)
from toolhone.text.words import stem

_DEEPEST = 3
_FEWEST_SHARED_FIELDS = 3
_ALIKE = 0.5
_NO_KIND = FUNCTION_WORDS | VAGUE_WORDS | ID_WORDS

Kind = tuple[str, str]
"""A source, and the stem of what it calls a thing. One server's ids mean nothing to another."""


class Supplier(NamedTuple):
    row: int
    by_name: bool
    """It finds things by what people call them."""
    aside: bool
    """The id is only a detail of what it returns."""


class _Thing(NamedTuple):
    """An object in a result, or the place where one may stand."""

    called: frozenset[str]
    fields: frozenset[str] = frozenset()
    owners: int = 0
    """How many things with ids of their own it is inside."""
    aside: bool = False


class IdLinks:
    """Read from the schemas, and from the name where a result has no known shape.

    Attributes:
        needs: By row, the kinds whose id an operation requires and another can look up.
        suppliers: By kind, the operations that give such ids and only read.
    """

    def __init__(self, specs: Sequence[ToolSpec], sources: Mapping[str, str]) -> None:
        homes = [sources.get(spec.name, "") for spec in specs]
        wanted = [_wanted(spec) for spec in specs]
        kinds: dict[str, set[str]] = defaultdict(set)
        for home, nouns in zip(homes, wanted, strict=True):
            kinds[home] |= nouns
        things = {
            row: _things(spec, wanted[row], kinds[homes[row]])
            for row, spec in enumerate(specs)
            if kinds[homes[row]] and risk_of(spec).risk is Risk.READ
        }
        shapes: dict[str, set[tuple[str, frozenset[str]]]] = defaultdict(set)
        for row, own in things.items():
            for thing in own:
                if len(called := thing.called & kinds[homes[row]]) == 1 and thing.fields:
                    shapes[homes[row]].add((min(called), thing.fields))
        self.suppliers: dict[Kind, list[Supplier]] = defaultdict(list)
        for row, own in things.items():
            home, given = homes[row], defaultdict[str, list[_Thing]](list)
            for thing in own:
                for noun in thing.called & kinds[home] or _shaped_like(thing, shapes[home]):
                    given[noun].append(thing)
            # What must be told an id only repeats it.
            for noun in given.keys() - wanted[row]:
                outermost = any(not (each.owners or each.aside) for each in given[noun])
                aside = all(each.aside for each in given[noun])
                by_name = outermost and _finds_by_name(specs[row])
                self.suppliers[home, noun].append(Supplier(row, by_name, aside))
        self.needs = {
            row: needed
            for row, home in enumerate(homes)
            if (needed := [(home, n) for n in sorted(wanted[row]) if (home, n) in self.suppliers])
        }


def _wanted(spec: ToolSpec) -> set[str]:
    """The kinds that its required ids are of. For a bare `id`, its note or the tool's name says."""
    found = set()
    for parameter in map(str, spec.required):
        if not _is_id(parameter):
            continue
        schema = spec.parameters.get(parameter)
        note = str(schema.get("description") or "") if isinstance(schema, dict) else ""
        named = _nouns(spec.name, verbs=False)
        noted = [noun for noun in named if noun in _nouns(note)]
        found.update(_nouns(parameter)[-1:] or noted[:1] or _noted(note) or named[:1])
    return found


def _finds_by_name(spec: ToolSpec) -> bool:
    asked = {"_".join(split_words(name)[-1:]) for name in map(str, spec.required)}
    return bool(QUERY_WORDS & (asked | spec.parameters.keys())) or "search" in _actions(spec)


def _actions(spec: ToolSpec) -> set[str | None]:
    return set(map(action_of, split_words(spec.name)))


def _noted(note: str) -> list[str]:
    """The kind in "The id of the album." or "The album's id."."""
    nouns = _nouns(re.split(r"[.,;:]\s|\n", re.sub(r"\[|\]\(.*?\)", "", note), maxsplit=1)[0])
    return nouns[-1:] if len(nouns) <= 2 else []


def _things(spec: ToolSpec, wanted: set[str], kinds: set[str]) -> list[_Thing]:
    """Everything with an id in its result."""
    root, named = spec.output_schema or {}, _nouns(spec.name, verbs=False)

    def within(schema: Any, here: _Thing, depth: int, seen: frozenset[int]) -> Iterator[_Thing]:
        if depth > _DEEPEST or not isinstance(schema, dict) or id(schema) in seen:
            return
        seen |= {id(schema)}
        inner = [*_listed(schema, "allOf"), *_listed(schema, "anyOf"), *_listed(schema, "oneOf")]
        if isinstance(reference := schema.get("$ref"), str):
            inner.append(lookup(root, reference))
            if typed := _head(reference.rpartition("/")[2]) & kinds:
                here = here._replace(called=typed)
        for each in (*inner, schema.get("items")):
            yield from within(each, here, depth, seen)
        if not isinstance(fields := schema.get("properties"), dict):
            return
        ids = [frozenset(_nouns(name)[-1:]) for name in fields if _is_id(name)]
        if frozenset() in ids:
            yield here._replace(fields=frozenset(fields))
            here = here._replace(owners=here.owners + 1, aside=here.aside or depth > 0)
        for called in filter(None, ids):
            yield _Thing(called, owners=here.owners, aside=here.aside or not called <= here.called)
        for name, field in fields.items():
            held = here._replace(called=_head(name) or here.called)
            yield from within(field, held, depth + 1, seen)

    subject = _Thing(frozenset(named) - wanted or frozenset(wanted))
    found = list(within(root, subject, 0, frozenset()))
    if found or not {"search", "list"} & _actions(spec):
        return found
    described = (noun for noun in _nouns(summary_of(spec.description))[:4] if noun in kinds)
    bare = not named or action_of(split_words(spec.name)[-1])  # such as `jira_search`
    return [_Thing(frozenset([*described][:1] if bare else named[-1:]))]


def _shaped_like(thing: _Thing, shapes: Iterable[tuple[str, frozenset[str]]]) -> set[str]:
    """A "cast" or an "author" is a person if it has a person's fields."""
    likeness = [
        (shared / min(len(fields), len(thing.fields)), shared, noun)
        for noun, fields in shapes
        if (shared := len(fields & thing.fields)) >= _FEWEST_SHARED_FIELDS
    ]
    best = max(likeness, key=lambda each: (each[1], each[0], each[2]), default=None)
    return {best[2]} if best and best[0] >= _ALIKE else set()


def _listed(schema: Json, keyword: str) -> list[Any]:
    return value if isinstance(value := schema.get(keyword), list) else []


def _is_id(name: str) -> bool:
    words = split_words(name)
    # Spanish puts it first, as in `id_cliente`. A key may be a keyboard's, unless it is a thing's.
    if len(words) > 1 and words[-1] in ID_WORDS:
        return True
    return bool(words) and words[0] in ID_WORDS and not words[0].startswith("key")


def _head(name: str) -> frozenset[str]:
    """What a field or a type holds, if its name says."""
    words = (word for word in split_words(name) if word not in CONTAINER_WORDS)
    return frozenset(_nouns(" ".join(words))[-1:])


def _nouns(text: str, *, verbs: bool = True) -> list[str]:
    words = (word for word in split_words(text) if word not in _NO_KIND and len(word) > 1)
    return [stem(word) for word in words if verbs or not action_of(word)]
