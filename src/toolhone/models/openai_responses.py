"""OpenAI's Responses API, used without server-side state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toolhone.core import Json, ToolResult
from toolhone.models.adapter import Adapter
from toolhone.models.protocol import Message, Native, Reply, Stop, Usage
from toolhone.models.wire import (
    arguments_text,
    make_reply,
    read_calls,
    replayed_name,
    result_images,
)

_STOPS: dict[Any, Stop] = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class OpenAIResponses(Adapter):
    path = "/responses"
    dialect = "openai-responses"

    def _encode(self, messages: Sequence[Message], system: str | None) -> Json:
        items: list[Json] = []
        for message in messages:
            if message.role == "user":
                items.append({"role": "user", "content": message.text})
            elif message.role == "assistant":
                items += message.payload_for(self.name) or _rebuild(message)
            else:
                items += map(_output_item, message.tool_results)
        # Reasoning comes back encrypted, so the server need store nothing for a later turn.
        request: Json = {"input": items, "store": False}
        if system:
            request["instructions"] = system
        if self._max_tokens is not None:
            request["max_output_tokens"] = self._max_tokens
        return request

    def _decode(self, body: Json) -> Reply:
        items = [dict(item) for item in body["output"] or ()]
        entries = [item for item in items if item["type"] == "function_call"]
        calls = read_calls((e.get("call_id"), e.get("name"), e.get("arguments")) for e in entries)
        for entry, call in zip(entries, calls, strict=True):
            arguments = arguments_text(call, entry.get("arguments"))
            entry.update(call_id=call.id, name=replayed_name(call), arguments=arguments)
        parts = [p for item in items if item["type"] == "message" for p in item["content"] or ()]
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        stop = _STOPS.get((body.get("incomplete_details") or {}).get("reason"), "end")
        if any(part["type"] == "refusal" for part in parts):
            stop = "refusal"
        # A reply cut off while reasoning leaves an item that is refused without its successor.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        return make_reply(text, calls, Native(self.name, items), _usage(body), stop)

    def _assembler(self) -> _Events:
        return _Events()

    def _schema_fields(self, schema: Json) -> dict[str, Json]:
        shape = {"type": "json_schema", "name": "answer", "schema": schema, "strict": False}
        return {"text": {"format": shape}}


class _Events:
    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json | None = None

    def add(self, event: Json) -> str:
        kind = event.get("type")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            return str(event["delta"])
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _LAST_EVENTS:
            self._response = event["response"]
        elif kind == "error":
            self._response = {"error": event}
        return ""

    def body(self) -> Json | None:
        if self._response is None:
            return None
        # Only the `done` events are sure to hold the whole encrypted reasoning.
        return {**self._response, "output": self._items or self._response.get("output")}


def _rebuild(message: Message) -> list[Json]:
    items: list[Json] = [{"role": "assistant", "content": message.text}] if message.text else []
    return items + [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": replayed_name(call),
            "arguments": arguments_text(call),
        }
        for call in message.calls
    ]


def _output_item(result: ToolResult) -> Json:
    output: str | list[Json] = result.flagged_text
    if images := result_images(result):
        output = [{"type": "input_text", "text": output}]
        output += [
            {"type": "input_image", "image_url": f"data:{kind};base64,{data}"}
            for kind, data in images
        ]
    return {"type": "function_call_output", "call_id": result.call_id, "output": output}


def _usage(body: Json) -> Usage:
    usage = body.get("usage") or {}
    cached = (usage.get("input_tokens_details") or {}).get("cached_tokens") or 0
    return Usage(usage.get("input_tokens") or 0, usage.get("output_tokens") or 0, cached)
