"""Rewrites any MCP input schema in the part of JSON Schema that every provider takes.

Where the two differ the result is looser, never stricter: calls are still checked against the
original. An ordinary schema comes back equal.
"""

import re
from collections.abc import Collection, Iterable
from typing import Any

from toolhone.core.jsontext import Json, to_json
from toolhone.schema.admit import JSON_TYPES, normalise, unresolved_references
from toolhone.schema.aliases import key_aliases, rename_parameters
from toolhone.schema.flatten import COMBINING, flat_root
from toolhone.schema.slim import without_unused_definitions
from toolhone.schema.walk import DEFINITIONS, lookup, references, transform

_PLAIN_REFERENCE = re.compile(r"#/(?:\$defs|definitions)/[^/~%]+")
_NUMBER = (int, float)
_KINDS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("description", "title", "pattern", "format", "$ref"), str),
    **dict.fromkeys(("required", "enum", "examples", "anyOf", "oneOf", "allOf"), list),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _NUMBER),
    **dict.fromkeys(("minItems", "maxItems", "minLength", "maxLength"), _NUMBER),
    **dict.fromkeys(("properties", "patternProperties", *DEFINITIONS), dict),
    **dict.fromkeys(("additionalProperties", "items"), (dict, bool)),
    "prefixItems": list,
}


def portable_schema(schema: Json) -> Json:
    """An object at the root with `properties`, legal keys, and `items` on every array."""
    aliases = key_aliases(schema)
    schema = normalise(schema)
    is_combined = any(keyword in schema for keyword in COMBINING)
    if not all(map(_PLAIN_REFERENCE.fullmatch, references(schema))):
        schema = with_references_in_defs(schema)
    schema = without_unresolved(schema)
    if is_combined:
        schema = without_unused_definitions(flat_root(schema))
    tidied: Json = transform(schema, _portable)
    if tidied != schema:
        tidied.pop("$schema", None)  # what was rewritten is in the default draft
    root = {key: value for key, value in tidied.items() if key not in ("enum", "not", "const")}
    root |= {"type": "object", "properties": root.get("properties", {})}
    return rename_parameters(root, aliases)


def without_unresolved(schema: Json) -> Json:
    """A `$ref` that leads outside the schema, or nowhere, gives way to a schema for any value."""
    if not (unresolved := set(unresolved_references(schema))):
        return schema

    def drop(node: Json) -> Json:
        return {k: v for k, v in node.items() if k != "$ref" or str(v) not in unresolved}

    opened: Json = transform(schema, drop)
    return opened


def definition_name(wanted: str, taken: Collection[str]) -> str:
    """A free key under `$defs` that a `$ref` can hold without escapes."""
    name = re.sub(r"[^\w.-]", "_", wanted, flags=re.A)
    while name in taken:
        name += "_"
    return name


def with_references_in_defs(root: Json) -> Json:
    """Every `$ref` as `#/$defs/name`, so that the schema can change shape around it."""
    names: dict[int, str] = {}
    pending: list[Json] = []
    taken: set[str] = set()

    def repoint(node: Json) -> Json:
        reference = node.pop("$ref", None)
        target = lookup(root, reference) if isinstance(reference, str) else None
        if isinstance(target, dict):
            if id(target) not in names:
                last = reference.rpartition("/")[2].strip("#") or "root"
                names[id(target)] = definition_name(last, taken)
                taken.add(names[id(target)])
                pending.append(target)
            node["$ref"] = f"#/$defs/{names[id(target)]}"
        return {k: v for k, v in node.items() if k not in (*DEFINITIONS, "$id", "$anchor")}

    def rewritten(node: Json) -> Json:
        body: Json = transform({k: v for k, v in node.items() if k not in DEFINITIONS}, repoint)
        return body

    body, definitions = rewritten(root), {}
    for target in pending:  # it grows as definitions name others
        definitions[names[id(target)]] = rewritten(target)
        definitions[names[id(target)]].pop("$schema", None)
    return body | {"$defs": definitions} if definitions else body


def told_in_description(node: Json, keywords: Iterable[str]) -> Json:
    """The node without these keywords. A model still reads them, at the end of the description."""
    moved = {keyword: node[keyword] for keyword in keywords if keyword in node}
    if not moved:
        return node
    note = ", ".join(f"{keyword}: {to_json(value)}" for keyword, value in moved.items())
    kept = {key: value for key, value in node.items() if key not in moved}
    return kept | {"description": f"{node.get('description', '')} ({note})".lstrip()}


def types_in(node: Json) -> list[Any]:
    declared = node.get("type", [])
    return declared if isinstance(declared, list) else [declared]


def _portable(node: Json) -> Json:
    update_old_draft(node)
    node = {key: value for key, value in node.items() if isinstance(value, _KINDS.get(key, object))}
    for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
        if options := node.get(keyword):
            node[keyword] = [each if isinstance(each, dict) else {} for each in options]
        else:
            node.pop(keyword, None)
    if "required" in node:
        node["required"] = list(dict.fromkeys(map(str, node["required"])))
    if "properties" in node:
        node["properties"] = {
            name: child if isinstance(child, dict) else {}
            for name, child in node["properties"].items()
            if child is not False
        }
    if "type" in node and not (types_in(node) and all(t in JSON_TYPES for t in types_in(node))):
        return told_in_description(node, ["type"])
    if "array" in types_in(node) and not isinstance(node.get("items"), dict):
        if node.get("items") is False:
            node.setdefault("maxItems", len(node.get("prefixItems", ())))
        node["items"] = _any_item(node)
    return node


def update_old_draft(node: Json) -> None:
    """Rewrite the node's tuples and exclusive bounds as the current draft spells them."""
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)


def _any_item(array: Json) -> Json:
    """For a tuple of a fixed length, what any of its places takes."""
    places = array.get("prefixItems", [])
    if not places or array.get("maxItems", len(places) + 1) > len(places):
        return {}
    distinct: list[Json] = [each for index, each in enumerate(places) if each not in places[:index]]
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
