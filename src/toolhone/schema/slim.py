"""Makes a schema shorter. The same arguments pass and fail."""

from collections import Counter
from typing import Any

from toolhone.core.jsontext import Json, to_json
from toolhone.core.names import split_words
from toolhone.schema.walk import DEFINITIONS, lookup, pointer_parts, references, transform, walk

# Keywords whose meaning depends on the draft, so that `$schema` must stay beside them.
_DRAFT_SPECIFIC = {
    *("additionalItems", "dependencies", "$recursiveRef", "$recursiveAnchor", "id"),
    *("prefixItems", "unevaluatedItems", "unevaluatedProperties", "minContains", "maxContains"),
    *("dependentRequired", "dependentSchemas", "$dynamicRef", "$anchor", "$id"),
}
_NOT_IN_DRAFT_4 = {"const", "contains", "propertyNames", "if"}
_ANNOTATIONS = {"$ref", "description", "title", "default", "examples", "deprecated"}
_NULL = {"type": "null"}
# Keywords that say nothing about null, so that a nullable union can become a list of types.
_TYPE_BOUND = {
    *("type", "items", "minItems", "maxItems", "minimum", "maximum", "minLength", "maxLength"),
    *("exclusiveMinimum", "exclusiveMaximum", "pattern", "format", "properties", "required"),
    "additionalProperties",
}

_SCALARS = ("string", "number", "integer", "boolean", "null")
_NOTES = {"description", "title", "default", "examples"}
# With any of these, what a keyword means depends on where it stands.
_PLACE_BOUND = ("$id", "id", "$anchor", "$dynamic", "$recursive", "unevaluated")


def slim(schema: Json) -> Json:
    """A smaller schema that accepts and rejects exactly the same arguments.

    It is tidied, and each definition that is used once is written where it is used.
    """
    schema = tidy(schema)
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


def tidy(schema: Json) -> Json:
    """The schema less what a generator adds. Definitions stay where they are."""
    pointers = [pointer_parts(reference) for reference in references(schema)]
    # A pointer into the middle of a schema breaks if that schema changes shape.
    reshape = all(steps is not None and len(steps) <= 2 for steps in pointers)
    keeps_defaults = any(key.startswith("unevaluated") for node in walk(schema) for key in node)

    def clean(node: Json) -> Json:
        _drop_generated_titles(node)
        if reshape and not keeps_defaults:
            _drop_defaults(node)
            _fold_nullable(node)
        return node

    slimmed: Json = transform(without_unused_definitions(schema), clean)
    slimmed.pop("title", None)
    if not _needs_its_draft(slimmed):
        slimmed.pop("$schema", None)
    return slimmed


def without_unused_definitions(schema: Json) -> Json:
    """The schema less the definitions that nothing reaches."""
    sections = {key: schema[key] for key in DEFINITIONS if isinstance(schema.get(key), dict)}
    if not sections or any("$dynamicRef" in node for node in walk(schema)):
        return schema
    body = {key: value for key, value in schema.items() if key not in sections}
    reached: set[tuple[str, str]] = set()
    pending = list(references(body))
    while pending:
        if (steps := pointer_parts(pending.pop())) is None:
            return schema  # an anchor could be anywhere
        if len(steps) >= 2 and steps[0] in sections and (steps[0], steps[1]) not in reached:
            reached.add((steps[0], steps[1]))
            if isinstance(definition := sections[steps[0]].get(steps[1]), dict):
                pending.extend(references(definition))
    for key, section in sections.items():
        if used := {name: value for name, value in section.items() if (key, name) in reached}:
            body[key] = used
    return {key: body[key] for key in schema if key in body}


def _drop_generated_titles(node: Json) -> None:
    """A title that only repeats its property's name was made by a generator; others are docs."""
    for keyword in ("properties", *DEFINITIONS):
        named = node.get(keyword)
        for name, child in named.items() if isinstance(named, dict) else ():
            title = child.get("title") if isinstance(child, dict) else None
            if isinstance(title, str) and "".join(split_words(title)) == "".join(split_words(name)):
                del child["title"]


def _drop_defaults(node: Json) -> None:
    for keyword, empty in (("required", []), ("description", "")):
        if node.get(keyword) == empty:
            del node[keyword]
    if "default" in node and node["default"] is None:
        del node["default"]


def _fold_nullable(node: Json) -> None:
    union = node.get("anyOf")
    if not isinstance(union, list) or len(union) != 2 or _NULL not in union:
        return
    other = union[1 - union.index(_NULL)]
    if not isinstance(other, dict) or not isinstance(other.get("type"), str) or other == _NULL:
        return
    if other.keys() <= _TYPE_BOUND and node.keys() - {"anyOf"} <= _ANNOTATIONS - {"$ref"}:
        del node["anyOf"]
        node.update(other, type=[other["type"], "null"])


def _needs_its_draft(schema: Json) -> bool:
    draft = str(schema.get("$schema", "2020-12"))
    if "2020-12" in draft:
        return False
    specific = _DRAFT_SPECIFIC | _NOT_IN_DRAFT_4 if "draft-04" in draft else _DRAFT_SPECIFIC
    return any(
        node.keys() & specific
        or isinstance(node.get("items"), list)
        or ("$ref" in node and node.keys() - _ANNOTATIONS)
        or bool in (type(node.get("exclusiveMinimum")), type(node.get("exclusiveMaximum")))
        for node in walk(schema)
    )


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
