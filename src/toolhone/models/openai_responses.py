"""OpenAI's Responses API, used without server-side state."""

from __future__ import annotations

from collections.abc import Sequence

from toolhone.core import ToolCall, ToolResult
from toolhone.core.jsontext import Json
from toolhone.models.adapter import Adapter
from toolhone.models.deferral import Shown
from toolhone.models.protocol import Message, Native, Reply, Usage
from toolhone.models.wire import (
    arguments_text,
    make_reply,
    read_calls,
    replayed_arguments,
    replayed_name,
    responses_reason,
    result_images,
)

_SEARCH_TOOL: Json = {"type": "tool_search", "execution": "client"}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class OpenAIResponses(Adapter):
    path = "/responses"
    dialect = "openai-responses"
    can_defer = True

    def _tools(self, shown: Shown) -> list[Json]:
        """Deferred tools are left out: declared here, each would still show its description."""
        return [
            _SEARCH_TOOL | {key: definition[key] for key in ("description", "parameters")}
            if definition["name"] == shown.search
            else definition
            for definition in shown.definitions
        ]

    def _encode(self, messages: Sequence[Message], system: str | None, shown: Shown) -> Json:
        items: list[Json] = []
        searches: set[str] = set()
        for message in messages:
            if message.role == "user":
                items.append({"role": "user", "content": message.text})
            elif message.role == "assistant":
                said = message.payload_for(self.name)
                if not said or (not shown.search and any(map(_is_our_search, said))):
                    said = _rebuild(message, shown)
                searches = {item["call_id"] for item in said if _is_our_search(item)}
                items += said
            else:
                items += [
                    _search_output(result, shown)
                    if result.call_id in searches
                    else _output_item(result)
                    for result in message.tool_results
                ]
        # Reasoning comes back encrypted, so the server need store nothing for a later turn.
        request: Json = {"input": items, "store": False}
        if system:
            request["instructions"] = system
        if self._max_tokens is not None:
            request["max_output_tokens"] = self._max_tokens
        return request

    def _decode(self, body: Json, shown: Shown) -> Reply:
        items = [dict(item) for item in body["output"] or ()]
        entries = [i for i in items if i["type"] == "function_call" or _is_our_search(i)]
        calls = read_calls(
            (entry.get("call_id"), entry.get("name", shown.search), entry.get("arguments"))
            for entry in entries
        )
        for entry, call in zip(entries, calls, strict=True):
            if _is_our_search(entry):
                entry.update(call_id=call.id, arguments=replayed_arguments(call))
                entry.pop("created_by", None)  # only a reply has it
            else:
                arguments = arguments_text(call, entry.get("arguments"))
                entry.update(call_id=call.id, name=replayed_name(call), arguments=arguments)
        parts = [p for item in items if item["type"] == "message" for p in item["content"] or ()]
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        refused = any(part["type"] == "refusal" for part in parts)
        reason = "refusal" if refused else responses_reason(body)
        # A reply cut off while reasoning leaves an item that is refused without its successor.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        return make_reply(text, calls, Native(self.name, items), _usage(body), reason)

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
            self._keep(event["item"])
        elif kind in _LAST_EVENTS:
            self._response = {"status": kind.removeprefix("response."), **event["response"]}
        elif kind == "error":
            self._response = {"error": event}
        return ""

    def _keep(self, item: Json) -> None:
        """An item that a stream sends twice is one item, and its call runs once."""
        keys = ("call_id", "name", "arguments") if item.get("call_id") else tuple(item)
        if not any(all(kept.get(key) == item.get(key) for key in keys) for kept in self._items):
            self._items.append(item)

    def body(self) -> Json | None:
        if self._response is None:
            return None
        # Only the `done` events are sure to hold the whole encrypted reasoning.
        return {**self._response, "output": self._items or self._response.get("output")}


def _is_our_search(item: Json) -> bool:
    return item.get("type") == "tool_search_call" and item.get("execution") == "client"


def _rebuild(message: Message, shown: Shown) -> list[Json]:
    items: list[Json] = [{"role": "assistant", "content": message.text}] if message.text else []
    return items + [_call_item(call, shown) for call in message.calls]


def _call_item(call: ToolCall, shown: Shown) -> Json:
    if call.name == shown.search:
        search = {"type": "tool_search_call", "execution": "client", "call_id": call.id}
        return search | {"status": "completed"} | {"arguments": replayed_arguments(call)}
    name = replayed_name(call)
    item = {"type": "function_call", "call_id": call.id, "name": name}
    if call.name in shown.deferred:  # A function that was loaded alone is its own namespace.
        item["namespace"] = name
    return item | {"arguments": arguments_text(call)}


def _search_output(result: ToolResult, shown: Shown) -> Json:
    return {
        "type": "tool_search_output",
        "execution": "client",
        "call_id": result.call_id,
        "status": "completed",
        "tools": shown.found_by(result),
    }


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
