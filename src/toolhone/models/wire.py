"""Conversions that all the wire protocols share."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from typing import Any

from toolhone.core import Json, ToolCall, ToolResult, ToolSpec
from toolhone.models.protocol import Message, Native, Reply, Stop, Usage
from toolhone.schema import Format, export_tools

_IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})


def new_call_id() -> str:
    return f"call_{os.urandom(12).hex()}"


def read_calls(entries: Iterable[tuple[Any, Any, Any]]) -> tuple[ToolCall, ...]:
    """Calls from (id, name, arguments). A missing or repeated id is replaced."""
    calls: dict[str, ToolCall] = {}
    for given, name, arguments in entries:
        call_id = str(given) if given and str(given) not in calls else new_call_id()
        calls[call_id] = ToolCall(call_id, name or "", read_arguments(arguments))
    return tuple(calls.values())


def read_arguments(raw: Any) -> Json | str:
    """The arguments as an object, or as text if they are anything else (cut off, say)."""
    if isinstance(raw, dict):
        return raw
    text = raw if isinstance(raw, str) else json.dumps(raw)
    try:
        value = json.loads(text.strip() or "null")
    except (ValueError, RecursionError):
        return text
    return {} if value is None else value if isinstance(value, dict) else text


def replayed_arguments(call: ToolCall) -> Json:
    """Servers refuse a history whose arguments are not an object; the result tells of those."""
    arguments = call.arguments
    parsed = read_arguments(arguments) if isinstance(arguments, str) else dict(arguments or {})
    return parsed if isinstance(parsed, dict) else {}


def arguments_text(call: ToolCall, original: object = None) -> str:
    """Arguments for the history: the model's own bytes where they were valid."""
    if (
        isinstance(original, str)
        and original.lstrip().startswith("{")
        and not isinstance(call.arguments, str)
    ):
        return original
    return json.dumps(replayed_arguments(call), ensure_ascii=False)


def result_text(result: ToolResult) -> str:
    """A result for protocols with no error flag."""
    return f"Error: {result.text}" if result.is_error else result.text


def result_images(result: ToolResult) -> list[tuple[str, str]]:
    """(media type, base64 data) of the images that a model can be shown."""
    if result.is_error:
        return []
    return [
        (block["mimeType"], block["data"])
        for block in result.content
        if block.get("type") == "image" and block.get("mimeType") in _IMAGE_TYPES
    ]


def make_reply(
    text: str, calls: tuple[ToolCall, ...], native: Native, usage: Usage, stop: Stop
) -> Reply:
    # Some servers report a plain stop beside calls, so the calls decide.
    if stop in ("end", "tool_calls"):
        stop = "tool_calls" if calls else "end"
    return Reply(Message("assistant", text, calls, native=native), usage, stop)


class Definitions:
    """Tool definitions in a provider's format, exported once while the list stays the same."""

    def __init__(self, dialect: Format) -> None:
        self._dialect = dialect
        self._last: tuple[tuple[ToolSpec, ...], list[Json]] = ((), [])

    def of(self, tools: Sequence[ToolSpec]) -> list[Json]:
        specs, last = tuple(tools), self._last
        if specs is not last[0] and specs != last[0]:
            last = self._last = (specs, export_tools(specs, self._dialect))
        return last[1]
