"""Says in one line what arguments a schema takes."""

from typing import Any

from toolhone.core.jsontext import Json, to_json
from toolhone.schema.walk import alternatives, types_of

_MOST_SHOWN = 16


def expected_shape(schema: Json) -> str:
    """Such as `Expected: {id: integer, note?: string}.`, where ? marks an optional parameter."""
    return f"Expected: {_object_shape(schema, schema, depth=2)}."


def _object_shape(schema: Json, root: Json, depth: int) -> str:
    required = schema.get("required") or ()
    fields = [
        f"{name}{'' if name in required else '?'}: {_shape(child, root, depth - 1)}"
        for name, child in (schema.get("properties") or {}).items()
    ]
    return "{" + _shortened(fields, ", ") + "}"


def _shape(schema: Any, root: Json, depth: int) -> str:
    shapes: list[str] = []
    for option in alternatives(schema, root):
        if isinstance(option.get("enum"), list):
            shapes += map(to_json, option["enum"])
        elif depth > 0 and option.get("properties"):
            shapes.append(_object_shape(option, root, depth))
        elif depth >= 0 and isinstance(items := option.get("items"), dict):
            shapes.append(f"[{_shape(items, root, depth - ('items' in items or '$ref' in items))}]")
        else:
            shapes += types_of(option, root) or ["any"]
    return _shortened(list(dict.fromkeys(shapes)), "|")


def _shortened(parts: list[str], separator: str) -> str:
    return separator.join(parts[:_MOST_SHOWN] + ["..."] * (len(parts) > _MOST_SHOWN))
