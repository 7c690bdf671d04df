"""Conversions that all the wire protocols share."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from toolhone.core import ToolCall, ToolResult, ToolSpec
from toolhone.core.jsontext import Json
from toolhone.core.names import portable
from toolhone.models.protocol import Message, Native, Reply, Stop, Usage
from toolhone.schema.flatten import with_references_inlined
from toolhone.schema.providers import Format, export_tools

_IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
# One table for all protocols, since a compatible server passes on its backend's own word.
_REASONS: dict[Stop, str] = {
    "end": "stop end_turn stop_sequence eos eos_token complete completed "
    "tool_calls tool_call tool_use function_call",
    "max_tokens": "length max_tokens max_output_tokens",
    "refusal": "refusal content_filter content_filtered guardrail_intervened safety",
    "pause": "pause_turn",
    "context_window": "model_context_window_exceeded model_length",
}
_STOPS = {reason: stop for stop, reasons in _REASONS.items() for reason in reasons.split()}
_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")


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


def replayed_name(call: ToolCall) -> str:
    """Names are checked in the history too, and a model may have made up an illegal one."""
    return portable(call.name)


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


def result_images(result: ToolResult) -> list[tuple[str, str]]:
    """(media type, base64 data) of the images that a model can be shown."""
    if result.is_error:
        return []
    return [
        (block["mimeType"], block["data"])
        for block in result.content
        if block.get("type") == "image" and block.get("mimeType") in _IMAGE_TYPES
    ]


def stop_for(reason: object) -> Stop:
    """Some compatible servers give no reason at all, also when nothing is wrong."""
    return _STOPS.get(str(reason).lower(), "unknown") if reason else "end"


def later_reason(held: Any, new: Any) -> Any:
    """The reason that stands when a stream gives several: a plain stop hides no failure."""
    return new if new and stop_for(held) == "end" else held


def responses_reason(fields: Json) -> Any:
    """The Responses API gives a status, and a reason only for some statuses."""
    return (fields.get("incomplete_details") or {}).get("reason") or fields.get("status")


def reason_of(message: Any) -> Any:
    """Why a LangChain message ended, in its provider's word."""
    metadata = getattr(message, "response_metadata", None) or {}
    return next(filter(None, map(metadata.get, _STOP_KEYS)), None) or responses_reason(metadata)


def make_reply(
    text: str, calls: tuple[ToolCall, ...], native: Native, usage: Usage, reason: object
) -> Reply:
    stop, word = stop_for(reason), str(reason) if reason else None
    if stop == "unknown":
        # Nothing says that these calls are whole or meant, so nobody gets the chance to run them.
        return Reply(Message("assistant", text), usage, stop, word)
    # Some servers report a plain stop beside calls, so the calls decide.
    if stop == "end" and calls:
        stop = "tool_calls"
    return Reply(Message("assistant", text, calls, native=native), usage, stop, word)


class Offer(NamedTuple):
    """Tools as a provider is shown them."""

    specs: tuple[ToolSpec, ...]
    definitions: list[Json]
    own_names: dict[str, str]
    """By its name on the wire, each tool whose own name the provider would refuse."""

    def with_own_names(self, reply: Reply) -> Reply:
        if not self.own_names:
            return reply
        calls = (replace(c, name=self.own_names.get(c.name, c.name)) for c in reply.calls)
        return replace(reply, message=replace(reply.message, calls=tuple(calls)))


class Exporter:
    """Exports a list of tools once, for as long as it stays the same."""

    def __init__(self, dialect: Format, *, inline_references: bool = False) -> None:
        self._dialect, self._inline = dialect, inline_references
        self._last = Offer((), [], {})

    def offer(self, tools: Sequence[ToolSpec]) -> Offer:
        specs, last = tuple(tools), self._last
        if specs is not last.specs and specs != last.specs:
            definitions = export_tools(specs, self._dialect)
            if self._inline:
                for function in (definition["function"] for definition in definitions):
                    function["parameters"] = with_references_inlined(function["parameters"])
            shown = (definition.get("function", definition)["name"] for definition in definitions)
            pairs = zip(shown, specs, strict=True)
            renamed = {name: spec.name for name, spec in pairs if name != spec.name}
            last = self._last = Offer(specs, definitions, renamed)
        return last
