"""Visits the schemas inside a schema, telling keywords from property names and from data."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from toolhone.core.jsontext import Json

DEFINITIONS = ("$defs", "definitions")
_MAPS = {*DEFINITIONS, "properties", "patternProperties", "dependentSchemas", "dependencies"}
# Each holds a schema or a list of schemas.
_DIRECT = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"),
}
_HOLDING = _MAPS | _DIRECT


def children(schema: Json) -> Iterator[Json]:
    """The schemas directly inside this one."""
    for keyword, value in schema.items():
        if keyword in _MAPS and isinstance(value, dict):
            yield from (child for child in value.values() if isinstance(child, dict))
        elif keyword in _DIRECT:
            listed = value if isinstance(value, list) else [value]
            yield from (child for child in listed if isinstance(child, dict))


def walk(schema: Json) -> Iterator[Json]:
    """This schema and every one inside it. References are not followed."""
    pending = [schema]
    while pending:
        node = pending.pop()
        yield node
        if not _HOLDING.isdisjoint(node):
            pending.extend(children(node))


def transform(schema: Any, change: Callable[[Json], Json]) -> Any:
    """A copy with `change` applied to every schema, innermost first.

    `change` gets a fresh dict, which it may edit. Data such as defaults is shared, not copied.
    """
    if not isinstance(schema, dict):
        return schema
    return change(with_children(schema, lambda child: transform(child, change)))


def with_children(schema: Json, change: Callable[[Any], Any]) -> Json:
    """A copy with `change` applied to whatever stands for a schema directly inside this one."""
    node = dict(schema)
    for keyword, value in schema.items():
        if keyword in _MAPS and isinstance(value, dict):
            node[keyword] = {name: change(child) for name, child in value.items()}
        elif keyword in _DIRECT and isinstance(value, list):
            node[keyword] = [change(child) for child in value]
        elif keyword in _DIRECT:
            node[keyword] = change(value)
    return node


def references(schema: Json) -> Iterator[str]:
    """Every `$ref` in the schema."""
    return (node["$ref"] for node in walk(schema) if isinstance(node.get("$ref"), str))


def pointer_parts(reference: str) -> list[str] | None:
    """The steps of a local JSON pointer, or None for any other reference."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    steps = unquote(reference).split("/")[1:]
    return [step.replace("~1", "/").replace("~0", "~") for step in steps]


def lookup(root: Any, reference: str) -> Any:
    """What a pointer, an anchor or an embedded `$id` names in a document, or None."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT7, DRAFT202012

    for draft in (DRAFT202012, DRAFT7):  # they write anchors differently
        # The library takes the document to be a valid schema.
        with suppress(Unresolvable, AttributeError, TypeError, ValueError):
            resolver = Registry().resolver_with_root(draft.create_resource(root))
            return resolver.lookup(reference).contents
    return None


def alternatives(schema: Any, root: Json) -> list[Json]:
    """The plain schemas that a value may match, through references and unions."""
    found: list[Json] = []
    pending, seen = [schema], set()
    while pending:
        node = pending.pop()
        if node is False or id(node) in seen:
            continue
        seen.add(id(node))
        if not isinstance(node, dict):
            found.append({})
        elif isinstance(node.get("$ref"), str):
            pending.append(lookup(root, node["$ref"]))
        elif "type" in node and "anyOf" not in node and "oneOf" not in node:
            found.append(node)
        elif isinstance(union := node.get("anyOf") or node.get("oneOf") or node.get("allOf"), list):
            if "type" in node:
                found.append(node)
            else:
                pending.extend(reversed(union))
        else:
            found.append(node)
    return found


_TYPE_NAMES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}


def types_of(schema: Any, root: Json) -> list[str]:
    """The JSON types that a schema allows. Empty when it allows any."""
    names: list[str] = []
    for option in alternatives(schema, root):
        if declared := option.get("type"):
            names += map(str, declared) if isinstance(declared, list) else [str(declared)]
        elif "const" in option or isinstance(option.get("enum"), list):
            values = [option["const"]] if "const" in option else option["enum"]
            names += [_TYPE_NAMES.get(type(value), "string") for value in values]
        else:
            return []
    return list(dict.fromkeys(names))
