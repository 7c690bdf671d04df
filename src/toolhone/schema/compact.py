"""Slims a schema further, by changing how it is written. The same arguments pass and fail."""

from collections import Counter
from typing import Any

from toolhone.core.jsontext import Json, to_json
from toolhone.schema.slim import slim, without_unused_definitions
from toolhone.schema.walk import DEFINITIONS, lookup, pointer_parts, references, transform, walk

_SCALARS = ("string", "number", "integer", "boolean", "null")
_NOTES = {"description", "title", "default", "examples"}
# With any of these, what a keyword means depends on where it stands.
_PLACE_BOUND = ("$id", "id", "$anchor", "$dynamic", "$recursive", "unevaluated")


def compact(schema: Json) -> Json:
    """`slim`, with each definition that is used once written where it is used."""
    schema = slim(schema)
    pointers = [pointer_parts(reference) for reference in references(schema)]
    if any(key.startswith(_PLACE_BOUND) for node in walk(schema) for key in node) or not all(
        steps is not None and len(steps) == 2 and steps[0] in DEFINITIONS for steps in pointers
    ):
        return schema
    uses = Counter(tuple(steps or ()) for steps in pointers)

    def rewrite(node: Json) -> Json:
        reference = node.get("$ref")
        if isinstance(reference, str) and uses[tuple(pointer_parts(reference) or ())] == 1:
            node = _inlined(node, lookup(schema, reference)) or node
            if "$ref" not in node:
                return dict(transform(node, rewrite))
        return _without_repeats(node)

    # Only the body is rewritten, so a chain of definitions that are used once always ends.
    sections = {key: schema[key] for key in DEFINITIONS if key in schema}
    body = {key: value for key, value in schema.items() if key not in sections}
    return without_unused_definitions(transform(body, rewrite) | sections)


def _inlined(node: Json, definition: object) -> Json | None:
    own = {key: value for key, value in node.items() if key != "$ref"}
    if not isinstance(definition, dict) or "$ref" in definition or own.keys() - _NOTES:
        return None
    texts = dict.fromkeys(
        str(part["description"]) for part in (own, definition) if "description" in part
    )
    return definition | own | ({"description": " ".join(texts)} if texts else {})


def _without_repeats(node: Json) -> Json:
    if node.get("additionalProperties") in (True, {}):
        del node["additionalProperties"]
    if node.get("propertyNames") == {"type": "string"}:
        del node["propertyNames"]
    if isinstance(union := node.get("anyOf"), list):
        options = (inner for option in union for inner in _options(option))
        union = node["anyOf"] = list({to_json(option): option for option in options}.values())
        if union and all(map(_is_a_scalar, union)) and "type" not in node:
            node["type"] = [option["type"] for option in node.pop("anyOf")]
    return node


def _options(option: Any) -> list[Any]:
    """A union that stands alone in a union is its options."""
    is_union = isinstance(option, dict) and [*option] == ["anyOf"]
    return option["anyOf"] if is_union and isinstance(option["anyOf"], list) else [option]


def _is_a_scalar(option: Any) -> bool:
    return isinstance(option, dict) and [*option] == ["type"] and option["type"] in _SCALARS
