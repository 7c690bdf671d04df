"""Lets a schema from outside in: within bounds, and as standard JSON Schema.

The bounds keep every later step from running out of stack, time or memory.
"""

import re
from typing import Any

from toolhone.core.jsontext import Json
from toolhone.schema.walk import DEFINITIONS, children, lookup, references, transform, walk

DEEPEST = 100
MOST_VALUES = 200_000
MOST_EXPANDED = 1_000_000
DEEPEST_EXPANDED = 200
MOST_NAMED = 200

JSON_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_ANY = "any"
_TYPE_WORDS = {name: name for name in JSON_TYPES} | {
    word: name
    for name, words in {
        "object": "dict map hashmap",
        "array": "list tuple set arraylist",
        "string": "str char",
        "integer": "int long",
        "number": "float double",
        "boolean": "bool",
        "null": "none",
        _ANY: "any type_unspecified",
    }.items()
    for word in words.split()
}
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_NUMBERS = (*_COUNTS, "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_MAY_REFUSE_NULL = ("$ref", "allOf", "anyOf", "oneOf", "not", "const")
_NUMBER = re.compile(r"-?\d{1,19}(\.\d+)?")
# Gemini's Python SDK writes these in snake case.
_SNAKE_CASE = {"any_of": "anyOf"} | {f"{key[:3]}_{key[3:].lower()}": key for key in _COUNTS}


def over_limit(schema: Json) -> str | None:
    """Which limit the schema is over, as the end of a sentence about it, or None."""
    count, level, found = 0, [schema], 0
    for depth in range(1, DEEPEST + 1):
        found += sum(isinstance(node, dict) and "$ref" in node for node in level)
        count += sum(map(len, level))
        if count > MOST_VALUES:
            return f"is over the limit of {MOST_VALUES:,} values"
        if not (level := [child for node in level for child in _containers(node)]):
            # Each reference can at most double the size, and add the whole depth.
            is_small = count << found <= MOST_EXPANDED
            if not found or (is_small and depth * (found + 1) <= DEEPEST_EXPANDED):
                return None
            return _over_expansion_limit(schema)
    return f"is nested deeper than the limit of {DEEPEST} levels"


def unresolved_references(schema: Json) -> list[str]:
    """Each `$ref` that leads nowhere in the schema itself. Nothing is fetched."""
    found = dict.fromkeys(references(schema))
    return [
        reference for reference in found if not isinstance(lookup(schema, reference), dict | bool)
    ]


def unknown_types(schema: Json) -> list[Any]:
    declared = (node.get("type", []) for node in walk(schema))
    names = (name for each in declared for name in (each if isinstance(each, list) else [each]))
    return [name for name in names if name not in JSON_TYPES]


def _containers(node: Any) -> list[Any]:
    values = node.values() if isinstance(node, dict) else node
    return [value for value in values if isinstance(value, dict | list)]


def _over_expansion_limit(root: Json) -> str | None:
    """Measures the schema as if its references were written out, a cycle counting once."""
    # Each of these is looked for through the whole schema.
    if len({each for each in references(root) if not each.startswith("#/")}) > MOST_NAMED:
        return f"has more than {MOST_NAMED} $ref targets that are not local pointers"
    targets: dict[str, Any] = {}

    def parts(node: Json) -> list[Json]:
        found = list(children({key: node[key] for key in node if key not in DEFINITIONS}))
        if isinstance(reference := node.get("$ref"), str):
            if reference not in targets:
                targets[reference] = lookup(root, reference)
            found += [targets[reference]] if isinstance(targets[reference], dict) else []
        return found

    measured: dict[int, tuple[int, int]] = {}
    pending: list[tuple[Json, list[Json] | None]] = [(root, None)]
    while pending:
        node, below = pending.pop()
        if below is None and id(node) not in measured:
            measured[id(node)] = (1, 1)
            pending.append((node, below := parts(node)))
            pending.extend((part, None) for part in below)
        elif below:
            sizes, depths = zip(*(measured[id(part)] for part in below), strict=True)
            size, depth = measured[id(node)] = (1 + sum(sizes), 1 + max(depths))
            if size > MOST_EXPANDED:
                return f"expands through $ref past the limit of {MOST_EXPANDED:,} schemas"
            if depth > DEEPEST_EXPANDED:
                return f"nests through $ref past the limit of {DEEPEST_EXPANDED} levels"
    return None


def normalise(schema: Json) -> Json:
    """A tool's input schema in standard form. A standard one comes back equal."""
    standard: Json = transform(
        {k: v for k, v in schema.items() if k != "nullable"}, standard_keywords
    )
    return standard if "type" in standard else {"type": "object"} | standard


def standard_keywords(node: Json) -> Json:
    """One schema's own keywords in standard form, changed in place."""
    for spelt in node.keys() & _SNAKE_CASE.keys():
        value = node.pop(spelt)
        if isinstance(value, list):
            value = [transform(option, standard_keywords) for option in value]
        node[_SNAKE_CASE[spelt]] = value
    for keyword in [key for key, value in node.items() if value is None]:
        if keyword not in ("default", "const"):
            del node[keyword]
    for keyword in node.keys() & _NUMBERS:  # protocol buffers write a 64-bit number as text
        if isinstance(number := node[keyword], str) and _NUMBER.fullmatch(number):
            node[keyword] = float(number) if "." in number else int(number)
    if "type" in node:
        _standard_type(node)
    if _is_nullable(node):
        _admit_null(node)
    if "properties" in node:
        _standard_properties(node)
    return node


def _standard_type(node: Json) -> None:
    declared = node["type"]
    names = [_type_name(each) for each in (declared if isinstance(declared, list) else [declared])]
    if _ANY in names:
        del node["type"]
        return
    names = list({repr(name): name for name in names}.values())
    node["type"] = names if isinstance(declared, list) or len(names) > 1 else names[0]


def _is_nullable(node: Json) -> bool:
    """Nothing may stand beside a `$ref` in OpenAPI 3.0, so the mark may be a part of `allOf`."""
    parts = node["allOf"] if isinstance(node.get("allOf"), list) else []
    return any(isinstance(each, dict) and each.get("nullable") is True for each in [node, *parts])


def _admit_null(node: Json) -> None:
    """Widen every keyword that would refuse null. With none, the mark stays for a parent."""
    if not node.keys() & {"type", "enum", *_MAY_REFUSE_NULL}:
        return
    node.pop("nullable", None)
    if "type" in node:
        names = node["type"] if isinstance(node["type"], list) else [node["type"]]
        if "null" not in names:
            node["type"] = [*names, "null"]
    if isinstance(node.get("enum"), list) and None not in node["enum"]:
        node["enum"] = [*node["enum"], None]
    if rest := {key: node.pop(key) for key in _MAY_REFUSE_NULL if key in node}:
        is_union = [*rest] == ["anyOf"] and isinstance(rest["anyOf"], list)
        options, null = rest["anyOf"] if is_union else [rest], {"type": "null"}
        node["anyOf"] = options if null in options else [*options, null]


def _type_name(word: Any) -> Any:
    if word is None:  # YAML reads a bare null as a value
        return "null"
    return _TYPE_WORDS.get(word.strip().lower() or _ANY, word) if isinstance(word, str) else word


def _standard_properties(node: Json) -> None:
    properties = node["properties"]
    if not isinstance(properties, dict):
        node["properties"] = properties or {}  # PHP writes an empty object as []
        return
    for name, child in properties.items():
        if child is None or (isinstance(child, str) and child.lower() in _TYPE_WORDS):
            properties[name] = standard_keywords({"type": child})
        elif isinstance(child, dict) and isinstance(child.get("required"), bool):
            listed = node.get("required")
            listed = listed if isinstance(listed, list) else []
            if child.pop("required") and name not in listed:
                node["required"] = [*listed, name]
