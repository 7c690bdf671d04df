"""Finds the JSON data in a result, and measures it."""

import json
from typing import Any

from toolhone.core.call import ToolResult


def parse_data(text: str) -> Any:
    """The object or array that the text holds, or None."""
    if not text[:1000].lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def data_of(result: ToolResult) -> Any:
    """The result as an object or array, or None if it is plain text."""
    if (data := parse_data(result.text)) is not None:
        return data
    structured = result.structured
    if isinstance(structured, dict | list) and echo_key(result) is None:
        return structured
    return None


def echo_key(result: ToolResult) -> str | None:
    """The field of the structured part that only repeats the text, as in {"content": text}."""
    fields = result.structured.items() if isinstance(result.structured, dict) else ()
    return next((key for key, value in fields if value == result.text), None)


def exceeds(value: Any, characters: int) -> bool:
    """Whether the value's JSON is longer than about this. It stops reading once it knows."""
    pending = [value]
    while pending and characters >= 0:
        node = pending.pop()
        if isinstance(node, dict | list):
            characters -= 2 + len(node)
            if characters >= 0:
                pending += [*node, *node.values()] if isinstance(node, dict) else node
        else:
            characters -= len(node) + 2 if isinstance(node, str) else 4
    return characters < 0
