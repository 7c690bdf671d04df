"""The narrower schemas of OpenAI's and Anthropic's strict modes. Give them a portable schema."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from toolhone.core.jsontext import Json
from toolhone.schema.flatten import Flattener
from toolhone.schema.portable import told_in_description, types_in, with_references_in_defs
from toolhone.schema.slim import without_unused_definitions
from toolhone.schema.walk import children, lookup, references, transform, walk

_STRUCTURE = {
    *("type", "description", "enum", "const", "anyOf", "$ref", "$defs"),
    *("properties", "required", "additionalProperties", "items"),
}
_UNSAID = {"title", "discriminator", "$schema", "$comment"}
_OPENAI_KEYWORDS = _STRUCTURE | {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minItems", "maxItems", "pattern", "format"),
}
_ANTHROPIC_KEYWORDS = _STRUCTURE | {"minItems", "format"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_NULL = {"type": "null"}
_TYPE_OF = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


class NotStrict(Exception):
    """The schema has no strict form that still takes every valid call. The message says why."""


def strict_for_openai(schema: Json) -> Json:
    """Objects are closed, and an optional property is required but may be null."""

    def narrow(node: Json) -> Json:
        unsupported = [key for key in node if key not in _OPENAI_KEYWORDS]
        if node.get("format") not in _FORMATS:
            unsupported.append("format")
        if _LOOKAROUND.search(node.get("pattern", "")):
            unsupported.append("pattern")
        node = _alone_if_reference(told_in_description(node, unsupported))
        if "properties" in node:
            needed = node.get("required", ())
            node["properties"] = {
                name: child if name in needed else _nullable(child)
                for name, child in node["properties"].items()
            }
            node["required"] = list(node["properties"])
        return node

    strict: Json = transform(_closed(schema), narrow)
    _check_openai_bounds(strict)
    return strict


def strict_for_anthropic(schema: Json) -> Json:
    """Objects are closed, and bounds move to the descriptions."""

    def narrow(node: Json) -> Json:
        unsupported = [key for key in node if key not in _ANTHROPIC_KEYWORDS]
        if node.get("format") not in {*_FORMATS, "uri"}:
            unsupported.append("format")
        if node.get("minItems", 0) > 1:
            unsupported.append("minItems")
        return told_in_description(node, unsupported)

    strict: Json = transform(_closed(schema), narrow)
    uses = {
        f"#/$defs/{name}": [*references(each)] for name, each in strict.get("$defs", {}).items()
    }
    try:
        TopologicalSorter(uses).prepare()
    except CycleError:
        raise NotStrict("it is recursive") from None
    return strict


def anthropic_costs(schema: Json) -> tuple[int, int]:
    """How many optional and union-typed parameters it takes from a request's allowance."""
    optional = unions = 0
    for node in walk(schema):
        for name, child in node.get("properties", {}).items():
            optional += name not in node.get("required", ())
            unions += "anyOf" in child or len(types_in(child)) > 1
    return optional, unions


def _closed(schema: Json) -> Json:
    """What both modes need: only `anyOf`, a type everywhere, and no other keys in an object."""
    schema = with_references_in_defs(schema)
    flattener = Flattener(schema)

    def unite(node: Json) -> Json:
        if "allOf" in node:
            parts = node.pop("allOf")
            is_wrapper = len(parts) == 1 and "$ref" in parts[0] and "properties" not in node
            node = parts[0] | node if is_wrapper else flattener.flat(node | {"allOf": parts}, ())
        if "properties" in node and node.keys() & {"anyOf", "oneOf", "$ref"}:
            node = Flattener(schema).flat(node)
        if "oneOf" in node:
            node.setdefault("anyOf", node.pop("oneOf"))
        return node

    united = without_unused_definitions(transform(schema, unite))
    if any(node.keys() & {"allOf", "oneOf"} for node in walk(united)):
        united = without_unused_definitions(transform(united, unite))
    if any(node.keys() & {"allOf", "oneOf"} for node in walk(united)):
        raise NotStrict("its allOf parts cannot be joined")
    # A root without properties is a tool without parameters, not one that takes any.
    return _close({"additionalProperties": False} | united)


def _close(node: Json) -> Json:
    node = {key: value for key, value in node.items() if key not in _UNSAID}
    if node.get("default", False) is None:
        del node["default"]
    _infer_type(node)
    if "anyOf" in node:
        node["anyOf"] = [_close(_with_type_of(node, each)) for each in node["anyOf"]]
        return {key: node[key] for key in node if key not in ("type", "items")}
    if "object" in types_in(node) and "$ref" not in node:
        _close_object(node)
    if "array" in types_in(node) and "$ref" not in node:
        places = [*node.get("prefixItems", ()), node.get("items") or {}]
        places = places[-1:] if node.get("maxItems", len(places)) < len(places) else places
        node["items"] = _close(places[0] if len(places) == 1 else {"anyOf": places})
    if "$defs" in node:
        node["$defs"] = {name: _close(each) for name, each in node["$defs"].items()}
    return node


def _close_object(node: Json) -> None:
    others, properties = node.get("additionalProperties"), node.get("properties", {})
    takes_others = others is not False and (others is not None or not properties)
    if (
        takes_others
        or node.get("patternProperties")
        or set(node.get("required", ())) - {*properties}
    ):
        raise NotStrict("it has an object whose keys are not all listed")
    node["properties"] = {name: _close(child) for name, child in properties.items()}
    node["additionalProperties"] = False


def _infer_type(node: Json) -> None:
    values = [node["const"]] if "const" in node else node.get("enum", [])
    if not all(type(value) in _TYPE_OF for value in values):
        raise NotStrict("it has an enum of lists or objects")
    if node.keys() & {"type", "anyOf", "$ref"}:
        return
    kinds = list(dict.fromkeys(_TYPE_OF[type(value)] for value in values))
    if not kinds and node.keys() & {"properties", "items"}:
        kinds = ["object" if "properties" in node else "array"]
    if not kinds:
        raise NotStrict("it has a value of any type")
    node["type"] = kinds[0] if len(kinds) == 1 else kinds


def _with_type_of(union: Json, option: Json) -> Json:
    return (
        option
        if "$ref" in option
        else {k: union[k] for k in ("type", "items") if k in union} | option
    )


def _alone_if_reference(node: Json) -> Json:
    if "$ref" not in node or len(node) == 1:
        return node
    described = {"description": node["description"]} if "description" in node else {}
    return {"anyOf": [{"$ref": node["$ref"]}]} | described if described else {"$ref": node["$ref"]}


def _nullable(node: Json) -> Json:
    if "anyOf" in node:
        allows = any("null" in types_in(option) for option in node["anyOf"])
        return node if allows else node | {"anyOf": [*node["anyOf"], _NULL]}
    if "$ref" in node or "const" in node:
        return {"anyOf": [node, _NULL]}
    widened = node | {"type": list(dict.fromkeys([*types_in(node), "null"]))}
    return (
        widened if None in node.get("enum", [None]) else widened | {"enum": [*node["enum"], None]}
    )


def _check_openai_bounds(schema: Json) -> None:
    nodes = list(walk(schema))
    names = [
        name for node in nodes for key in ("properties", "$defs") for name in node.get(key, ())
    ]
    values: list[Any] = [value for node in nodes for value in node.get("enum", ())]
    constants = [node["const"] for node in nodes if "const" in node]
    measures = {
        "5,000 properties": len(names) - len(schema.get("$defs", ())) > 5000,
        "1,000 enum values": len(values) > 1000,
        "120,000 characters": sum(len(str(each)) for each in names + values + constants) > 120_000,
        "10 levels": _levels(schema, schema, {}) > 10,
    }
    if over := [bound for bound, is_over in measures.items() if is_over]:
        raise NotStrict(f"it has more than {over[0]}")


def _levels(node: Json, root: Json, known: dict[int, int]) -> int:
    """How deep objects nest, a recursive one counting once."""
    if id(node) not in known:
        known[id(node)] = deepest = 0
        for child in _below(node, root):
            deepest = max(deepest, _levels(child, root, known))
        known[id(node)] = deepest + ("properties" in node)
    return known[id(node)]


def _below(node: Json, root: Json) -> Iterator[Json]:
    yield from children({key: value for key, value in node.items() if key != "$defs"})
    if "$ref" in node:
        yield lookup(root, node["$ref"])
