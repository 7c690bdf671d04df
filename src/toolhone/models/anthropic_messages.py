"""Anthropic's Messages API."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import ClassVar

from toolhone.core import ToolResult
from toolhone.core.jsontext import Json
from toolhone.models.adapter import Adapter
from toolhone.models.deferral import Shown
from toolhone.models.protocol import Message, Native, Reply, Usage
from toolhone.models.wire import (
    later_reason,
    make_reply,
    read_arguments,
    read_calls,
    replayed_arguments,
    replayed_name,
    result_images,
    stop_for,
)
from toolhone.schema.walk import walk

# The API demands a limit. This one leaves room for thinking and needs no streaming.
_DEFAULT_MAX_TOKENS = 16_000
_CACHE = {"type": "ephemeral"}
_ILLEGAL_IN_ID = re.compile(r"[^a-zA-Z0-9_-]")
_TEXT_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


class AnthropicMessages(Adapter):
    path = "/v1/messages"
    dialect = "anthropic"
    any_tool: ClassVar[Json | str] = {"type": "any"}
    can_defer = True

    def _request(self, messages: Sequence[Message], system: str | None, shown: Shown) -> Json:
        request = super()._request(messages, system, shown)
        marker = request.pop("cache_control", _CACHE)
        if not marker:
            return request
        # The request's marker follows a growing conversation; the others serve new ones.
        if system:
            request["system"] = [{"type": "text", "text": system, "cache_control": marker}]
        if shown.definitions:
            last = len(shown.definitions) - 1
            request["tools"][last] = shown.definitions[last] | {"cache_control": marker}
        return request | {"cache_control": marker}

    def _tools(self, shown: Shown) -> list[Json]:
        return [*shown.definitions, *shown.deferred.values()]

    def _encode(self, messages: Sequence[Message], system: str | None, shown: Shown) -> Json:
        history: list[Json] = []
        ids = _CallIds()
        for message in messages:
            if message.role == "user":
                blocks = [{"type": "text", "text": message.text}]
            elif message.role == "assistant":
                blocks = list(map(ids.claim, message.payload_for(self.name) or _rebuild(message)))
            else:
                blocks = [
                    _result_block(result, ids.sent(result.call_id), shown.found_by(result))
                    for result in message.tool_results
                ]
            if blocks:
                role = "assistant" if message.role == "assistant" else "user"
                history.append({"role": role, "content": blocks})
        request: Json = {"messages": history, "max_tokens": self._max_tokens or _DEFAULT_MAX_TOKENS}
        if system:
            request["system"] = system
        return request

    def _decode(self, body: Json, shown: Shown) -> Reply:
        # Blank text blocks are written by the API but refused by it.
        blocks = [
            dict(block)
            for block in body["content"] or ()
            if block["type"] != "text" or (block.get("text") or "").strip()
        ]
        uses = [block for block in blocks if block["type"] == "tool_use"]
        reason = body.get("stop_reason")
        if stop_for(reason) in ("max_tokens", "context_window") and uses and blocks[-1] is uses[-1]:
            _mark_cut_off(uses[-1])
        calls = read_calls((use.get("id"), use.get("name"), use.get("input")) for use in uses)
        for use, call in zip(uses, calls, strict=True):
            use.update(id=call.id, name=replayed_name(call), input=replayed_arguments(call))
        text = "".join(
            block.get("text") or "" for block in body["content"] or () if block["type"] == "text"
        )
        return make_reply(text, calls, Native(self.name, blocks), _usage(body), reason)

    def _assembler(self) -> _Events:
        return _Events()

    def _schema_fields(self, schema: Json) -> dict[str, Json]:
        if any(node.get("additionalProperties") for node in walk(schema)):
            # The SDK would close the object, and the model could only leave it empty.
            raise ValueError("Anthropic's API cannot hold an answer to an object with free keys.")
        accepted = self._endpoint.sdk.transform_schema(schema)
        return {"output_config": {"format": {"type": "json_schema", "schema": accepted}}}


class _CallIds:
    """Ids must be legal and unique in the whole history, which other models' may not be."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._latest: dict[str, str] = {}

    def claim(self, block: Json) -> Json:
        if block["type"] != "tool_use":
            return block
        legal = _ILLEGAL_IN_ID.sub("_", block["id"]) or "call"
        while legal in self._taken:
            legal = f"{legal}_{len(self._taken)}"
        self._taken.add(legal)
        self._latest[block["id"]] = legal
        return {**block, "id": legal}

    def sent(self, call_id: str) -> str:
        return self._latest.get(call_id, call_id)


class _Events:
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._inputs: dict[int, str] = {}
        self._usage: Json = {}
        self._stop: str | None = None

    def add(self, event: Json) -> str:
        kind = event.get("type")
        if kind == "message_start":
            self._usage.update(event["message"].get("usage") or {})
        elif kind == "content_block_start":
            self._blocks[event["index"]] = event["content_block"]
        elif kind == "content_block_delta":
            return self._extend(event["index"], event["delta"])
        elif kind == "message_delta":
            self._stop = later_reason(self._stop, event["delta"].get("stop_reason"))
            self._usage.update({k: v for k, v in (event.get("usage") or {}).items() if v})
        return ""

    def body(self) -> Json | None:
        if self._stop is None:
            return None
        for index, text in self._inputs.items():
            if text:
                self._blocks[index]["input"] = read_arguments(text)
        content = list(self._blocks.values())
        return {"content": content, "stop_reason": self._stop, "usage": self._usage}

    def _extend(self, index: int, delta: Json) -> str:
        block, kind = self._blocks[index], delta["type"]
        if kind == "input_json_delta":
            self._inputs[index] = self._inputs.get(index, "") + delta["partial_json"]
        elif kind == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif key := _TEXT_DELTAS.get(kind):
            block[key] = (block.get(key) or "") + delta[key]
        return str(delta["text"]) if kind == "text_delta" else ""


def _mark_cut_off(use: Json) -> None:
    """The API closes an unfinished input, which would run the tool on half its arguments."""
    if not isinstance(use.get("input"), str):
        use["input"] = json.dumps(use.get("input") or {}, ensure_ascii=False)[:-1]


def _rebuild(message: Message) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    return blocks + [
        {
            "type": "tool_use",
            "id": call.id,
            "name": replayed_name(call),
            "input": replayed_arguments(call),
        }
        for call in message.calls
    ]


def _result_block(result: ToolResult, call_id: str, found: list[Json]) -> Json:
    content: str | list[Json] = result.text or ("The call failed." if result.is_error else "")
    if found:  # The API takes no text beside references.
        content = [{"type": "tool_reference", "tool_name": each["name"]} for each in found]
    elif images := result_images(result):
        content = [{"type": "text", "text": content}] if content else []
        content += [
            {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
            for kind, data in images
        ]
    return {
        "type": "tool_result",
        "tool_use_id": call_id,
        "content": content,
        "is_error": result.is_error,
    }


def _usage(body: Json) -> Usage:
    usage = body.get("usage") or {}
    cached = usage.get("cache_read_input_tokens") or 0
    fresh = (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0)
    return Usage(fresh + cached, usage.get("output_tokens") or 0, cached)
