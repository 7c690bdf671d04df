"""Makes a merged tool's parameters from its members', with their `$ref` targets pooled."""

import re
from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import Any

from toolhone.core.jsontext import Json, to_json
from toolhone.plan.merging.wording import by_value, common_sentences
from toolhone.schema.portable import update_old_draft
from toolhone.schema.walk import lookup, pointer_parts, transform
from toolhone.search import terms
from toolhone.text.sentences import constrains, sentences_of

# Keywords in which members may differ and still share a parameter, and how to admit them all.
_WIDEST: dict[str, Callable[[list[Any]], Any] | None] = {
    **dict.fromkeys(("minimum", "exclusiveMinimum", "minLength", "minItems"), min),
    **dict.fromkeys(("maximum", "exclusiveMaximum", "maxLength", "maxItems"), max),
    **dict.fromkeys(("default", "pattern", "format", "title", "examples", "deprecated")),
    "enum": lambda enums: list({to_json(v): v for enum in enums for v in enum}.values()),
}
_EXAMPLE = re.compile(r"\((?:e\.g\.|p\. ej\.)[^()]*\)|, e\.g\. .*")
_TRAILING_LINKS = re.compile(r"(?:(?:^| )(?:the|a|an|of|to|for|el|la|de|del|que|para))+$", re.I)


def pooled_parameters(schema: Json, pool: Json, prefix: str) -> Json:
    """A schema's parameters, with whatever they refer to moved into `pool`.

    Equal definitions are shared. If one differs from its namesake, all of this schema's get
    `prefix`.
    """
    attempt = ""
    while True:
        parameters, definitions = _hoisted(schema, attempt)
        if all(pool.get(name, found) == found for name, found in definitions.items()):
            pool.update(definitions)
            return parameters
        attempt += f"{prefix}_"


def by_reference(schema: Any, pool: Json) -> Any:
    """The schema, pointing to the pool wherever it spells out an object that the pool holds."""
    names = {to_json(found): name for name, found in pool.items()}

    def point(node: Json) -> Json:
        name = names.get(to_json(node)) if "properties" in node else None
        return node if name is None else {"$ref": f"#/$defs/{name}"}

    return transform(schema, point) if pool else schema


def _hoisted(schema: Json, prefix: str) -> tuple[Json, Json]:
    names: dict[str, str] = {}
    pending: list[str] = []

    def repoint(node: Json) -> Json:
        reference = node.get("$ref")
        if isinstance(reference, str) and (steps := pointer_parts(reference)) is not None:
            if reference not in names:
                name = re.sub(r"[^\w.-]", "_", prefix + (steps or ["arguments"])[-1], flags=re.A)
                while name in names.values():
                    name += "_"
                names[reference] = name
                pending.append(reference)
            node["$ref"] = f"#/$defs/{names[reference]}"
        # Clients drop a tool that repeats a header, or has one inside a union. The operation's
        # own schema still sets it on the way to its server.
        node.pop("x-mcp-header", None)
        return _in_current_draft(node)

    properties = schema.get("properties") or {}
    parameters = {name: transform(child, repoint) for name, child in properties.items()}
    definitions: dict[str, Any] = {}
    while pending:
        reference = pending.pop()
        target = lookup(schema, reference)
        definitions[names[reference]] = transform({} if target is None else target, repoint)
    return parameters, definitions


def _in_current_draft(node: Json) -> Json:
    """Members may use different drafts of JSON Schema, and the merged schema can have only one."""
    node.pop("$schema", None)
    if isinstance(node.get("items"), list):
        node.setdefault("additionalItems", {})  # providers refuse an array without `items`
    update_old_draft(node)
    return node


def structure_of(schema: Any) -> Json:
    """A schema less its wording, its limits and null. Equal ones share a parameter well."""
    shape = {k: v for k, v in _as_object(schema).items() if k not in (*_WIDEST, "description")}
    if isinstance(types := shape.get("type"), list):
        shape["type"] = sorted(name for name in types if name != "null")
    elif types:
        shape["type"] = [types]
    return shape


def shared_parameter(
    schemas: Mapping[str, Any], description: str | None, context: Mapping[str, str]
) -> Json:
    """A schema that admits what any of `schemas`, by selector value, does.

    Where members have different limits or defaults, the description says whose are which.
    `context` is what a model knows of each member's parameter without its description.
    """
    shapes = {value: dict(_as_object(schema)) for value, schema in schemas.items()}
    notes = {value: str(shape.pop("description", "")) for value, shape in shapes.items()}
    first, *others = shapes.values()
    if all(structure_of(other) == structure_of(first) for other in others):
        parameter = _widest(list(shapes.values()))
        own = {value: _differences(shape, parameter) for value, shape in shapes.items()}
    else:
        own = {value: _differences(shape, {}, ("default",)) for value, shape in shapes.items()}
        bare = ({k: v for k, v in shape.items() if k != "default"} for shape in shapes.values())
        parameter = {"anyOf": list({to_json(shape): shape for shape in bare}.values())}
    text = (
        f"{_joined(notes, context) if description is None else description} {by_value(own)}".strip()
    )
    return parameter | ({"description": text} if text else {})


def _as_object(schema: Any) -> Json:
    return schema if isinstance(schema, dict) else {} if schema else {"not": {}}


def _widest(shapes: list[Json]) -> Json:
    parameter = {}
    for keyword, value in shapes[0].items():
        values = [shape[keyword] for shape in shapes if keyword in shape]
        if len(values) < len(shapes):
            continue
        if all(to_json(other) == to_json(value) for other in values):
            parameter[keyword] = value
        elif keyword == "type":
            parameter[keyword] = max(values, key=lambda types: len(to_json(types)))
        elif keyword not in _WIDEST:
            parameter[keyword] = value
        elif widen := _WIDEST[keyword]:
            parameter[keyword] = widen(values)
    return parameter


def _differences(shape: Json, parameter: Json, keywords: Any = _WIDEST) -> str:
    return ", ".join(
        f"{keyword} {shape[keyword] if keyword == 'pattern' else to_json(shape[keyword])}"
        for keyword in keywords
        if keyword in shape
        and (keyword not in parameter or to_json(shape[keyword]) != to_json(parameter[keyword]))
    )


def _joined(notes: Mapping[str, str], context: Mapping[str, str]) -> str:
    """The members' descriptions of one parameter, with nothing said twice."""
    if len(set(notes.values())) == 1:
        return next(iter(notes.values()))
    said = {value: sentences_of(note) for value, note in notes.items() if note}
    if len(said) == 1 and not constrains(only := " ".join(*said.values())):
        return only
    opening = _shared_opening({value: own[0] for value, own in said.items() if own}, context)
    if opening:
        said = {value: own[1:] for value, own in said.items()}
    else:
        said = _without_covered(said, context)
    common = common_sentences(said) if said.keys() == notes.keys() else []
    rest = {value: " ".join(s for s in own if s not in common) for value, own in said.items()}
    return " ".join(filter(None, [opening, *common, by_value(rest)]))


def _without_covered(
    said: Mapping[str, list[str]], context: Mapping[str, str]
) -> dict[str, list[str]]:
    """Less each note that only restates the names, as long as a fuller one is left."""
    fuller = {
        value: own
        for value, own in said.items()
        if constrains(note := " ".join(own)) or not set(terms(note)) <= _words(context[value])
    }
    return fuller or dict(said)


def _shared_opening(openings: Mapping[str, str], context: Mapping[str, str]) -> str:
    """One first sentence for all, if they differ only in examples and in what the context says.

    A limit is neither dropped nor lent to another member.
    """
    if len(set(openings.values())) == 1:
        return next(iter(openings.values()))
    if any(map(constrains, openings.values())):
        return ""
    words = {value: _words(opening) for value, opening in openings.items()}
    news = {value: words[value] - _words(context[value]) for value in words}
    for value in sorted(words, key=lambda value: len(openings[value])):
        private = words[value] & _words(value) - set.intersection(*words.values())
        if all(theirs <= words[value] for theirs in news.values()) and not private:
            return openings[value]
    if any(news.values()):
        return ""
    # Each only restates the name for its own member: "The page to move", "The page to delete".
    columns = zip(*(opening.split() for opening in openings.values()), strict=False)
    agreed = takewhile(lambda column: len(set(column)) == 1, columns)
    return _TRAILING_LINKS.sub("", " ".join(column[0] for column in agreed))


def _words(text: str) -> set[str]:
    return set(terms(_EXAMPLE.sub("", text)))
