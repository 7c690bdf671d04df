"""JSON as a model should read it: compact, with non-ASCII text left as it is."""

import json
from typing import Any

Json = dict[str, Any]


def _plain(value: object) -> object:
    from pydantic_core import to_jsonable_python

    try:
        return to_jsonable_python(value, fallback=_array_or_text)
    except UnicodeDecodeError:
        return to_jsonable_python(value, fallback=_array_or_text, bytes_mode="base64")


def _array_or_text(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode


def to_json(value: object) -> str:
    """Compact JSON for any value, including dataclasses, pydantic models, dates and sets."""
    try:
        return _encode(value)
    except TypeError:  # keys that json refuses, such as dates and tuples
        return _encode(_plain(value))


def to_text(value: object) -> str:
    """A string as it is, anything else as JSON."""
    return str.__str__(value) if isinstance(value, str) else to_json(value)
