"""Undoes the harmless slips that models and clients make in arguments."""

import json
from typing import Any

from toolhone.core.jsontext import Json
from toolhone.schema.walk import alternatives, types_of


def repair(value: Any, schema: Any, root: Json) -> Any:
    """Decode JSON text where a string cannot be meant, and drop nulls that mean "not set".

    Use it only on arguments that failed validation, and validate again.
    """
    if isinstance(value, str):
        value = _decoded(value, types_of(schema, root))
    if isinstance(value, dict):
        return _repair_object(value, alternatives(schema, root), root)
    if isinstance(value, list):
        items = [option["items"] for option in alternatives(schema, root) if "items" in option]
        return [repair(item, {"anyOf": items}, root) for item in value] if items else value
    return value


def _decoded(text: str, types: list[str]) -> Any:
    if not types or "string" in types:
        return text
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def _repair_object(value: Json, options: list[Json], root: Json) -> Json:
    repaired = {}
    for name, item in value.items():
        owners = [option for option in options if name in (option.get("properties") or ())]
        if not owners:
            repaired[name] = item
            continue
        schema = {"anyOf": [owner["properties"][name] for owner in owners]}
        required = all(name in (owner.get("required") or ()) for owner in owners)
        if item is not None or required or _allows_null(schema, root):
            repaired[name] = repair(item, schema, root)
    return repaired


def _allows_null(schema: Json, root: Json) -> bool:
    def allows(option: Json) -> bool:
        types = types_of(option, root)
        return (not types or "null" in types) and None in option.get("enum", [None])

    return any(map(allows, alternatives(schema, root)))
