"""Turns the near-JSON-Schema of benchmarks, Gemini and OpenAPI into JSON Schema."""

import re
from typing import Any

from toolhone.core.jsontext import Json
from toolhone.schema.walk import transform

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
_NUMBER = re.compile(r"-?\d{1,19}(\.\d+)?")
# Gemini's Python SDK writes these in snake case.
_SNAKE_CASE = {"any_of": "anyOf"} | {f"{key[:3]}_{key[3:].lower()}": key for key in _COUNTS}


def normalise(schema: Json) -> Json:
    """A tool's input schema in standard form. A standard one comes back equal."""
    standard: Json = transform(schema, _standard)
    return standard if "type" in standard else {"type": "object"} | standard


def _standard(node: Json) -> Json:
    for spelt in node.keys() & _SNAKE_CASE.keys():
        value = node.pop(spelt)
        if isinstance(value, list):
            value = [transform(option, _standard) for option in value]
        node[_SNAKE_CASE[spelt]] = value
    for keyword in [key for key, value in node.items() if value is None]:
        if keyword not in ("default", "const"):
            del node[keyword]
    for keyword in node.keys() & _NUMBERS:  # protocol buffers write a 64-bit number as text
        if isinstance(number := node[keyword], str) and _NUMBER.fullmatch(number):
            node[keyword] = float(number) if "." in number else int(number)
    if "type" in node:
        _standard_type(node)
    if "properties" in node:
        _standard_properties(node)
    return node


def _standard_type(node: Json) -> None:
    declared = node["type"]
    names = [_type_name(each) for each in (declared if isinstance(declared, list) else [declared])]
    if _ANY in names:
        del node["type"]
        return
    if node.get("nullable") is True:
        del node["nullable"]
        names.append("null")
        if isinstance(node.get("enum"), list) and None not in node["enum"]:
            node["enum"] = [*node["enum"], None]
    names = list({repr(name): name for name in names}.values())
    node["type"] = names if isinstance(declared, list) or len(names) > 1 else names[0]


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
            properties[name] = _standard({"type": child})
        elif isinstance(child, dict) and isinstance(child.get("required"), bool):
            listed = node.get("required")
            listed = listed if isinstance(listed, list) else []
            if child.pop("required") and name not in listed:
                node["required"] = [*listed, name]
