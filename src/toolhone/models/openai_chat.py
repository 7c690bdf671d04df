"""Chat Completions, as OpenAI and the many compatible servers speak it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, ClassVar

from toolhone.core.jsontext import Json
from toolhone.models.adapter import Adapter
from toolhone.models.deferral import Shown
from toolhone.models.protocol import Message, Native, Reply, Usage
from toolhone.models.wire import (
    arguments_text,
    later_reason,
    make_reply,
    read_arguments,
    read_calls,
    replayed_name,
)
from toolhone.schema.limits import TOOL_LIMITS

_OPENAI_HOSTS = (".openai.com", ".azure.com")
# Parts of a reply that are not accepted, or mean nothing, in a request.
_OUTPUT_ONLY = frozenset({"annotations", "index", "tool_calls"})
# Labels that a stream may repeat in every delta, unlike text, which comes in pieces.
_LABELS = frozenset({"role", "type", "id", "name", "format", "thought_signature"})
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class OpenAIChat(Adapter):
    path = "/chat/completions"
    dialect = "openai"
    stream_fields: ClassVar[Json] = {"stream": True, "stream_options": {"include_usage": True}}

    @property
    def most_tools(self) -> int | None:
        """The limit is the provider's, and not the protocol's."""
        if self.name.startswith("gemini:"):
            return TOOL_LIMITS["gemini"].most
        return TOOL_LIMITS["openai"].most if self._is_openai else None

    @property
    def _is_openai(self) -> bool:
        return self._endpoint.host.endswith(_OPENAI_HOSTS)

    def _encode(self, messages: Sequence[Message], system: str | None, shown: Shown) -> Json:
        history: list[Json] = [{"role": "system", "content": system}] if system else []
        for message in messages:
            if message.role == "user":
                history.append({"role": "user", "content": message.text})
            elif message.role == "assistant":
                history.append(message.payload_for(self.name) or self._rebuild(message))
            else:
                history += [
                    {"role": "tool", "tool_call_id": result.call_id, "content": result.flagged_text}
                    for result in message.tool_results
                ]
        if self._max_tokens is None:
            return {"messages": history}
        # OpenAI refuses `max_tokens` for reasoning models; many other servers know no other name.
        limit = "max_completion_tokens" if self._is_openai else "max_tokens"
        return {"messages": history, limit: self._max_tokens}

    def _rebuild(self, message: Message) -> Json:
        if not message.calls:
            return {"role": "assistant", "content": message.text}
        calls: list[Json] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": replayed_name(call), "arguments": arguments_text(call)},
            }
            for call in message.calls
        ]
        if self.name.startswith("gemini:"):
            calls[0]["extra_content"] = _UNSIGNED
        return {"role": "assistant", "content": message.text or None, "tool_calls": calls}

    def _decode(self, body: Json, shown: Shown) -> Reply:
        choice = body["choices"][0]
        message = choice.get("message") or {}
        entries = message.get("tool_calls") or []
        calls = read_calls(
            (entry.get("id"), entry["function"].get("name"), entry["function"].get("arguments"))
            for entry in entries
        )
        echo = {**_resendable(message), "role": "assistant"}
        echo.setdefault("content", None if calls else "")
        if calls:
            echo["tool_calls"] = [
                {
                    **_resendable(entry),
                    "id": call.id,
                    "type": "function",
                    "function": {
                        "name": replayed_name(call),
                        "arguments": arguments_text(call, entry["function"].get("arguments")),
                    },
                }
                for entry, call in zip(entries, calls, strict=True)
            ]
        refusal = message.get("refusal")
        reason = "refusal" if refusal else choice.get("finish_reason")
        text = refusal or _text_of(message.get("content"))
        return make_reply(text, calls, Native(self.name, echo), _usage(body), reason)

    def _assembler(self) -> _Chunks:
        return _Chunks()

    def _schema_fields(self, schema: Json) -> dict[str, Json]:
        shape = {"name": "answer", "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": shape}}


class OllamaChat(OpenAIChat):
    """Ollama reads schemas into a type of its own, which has no place for `$ref`."""

    inline_references = True


class _Chunks:
    def __init__(self) -> None:
        self._message: Json = {}
        self._calls: list[Json] = []
        self._open: dict[object, Json] = {}
        self._finish: str | None = None
        self._usage: Json | None = None

    def add(self, event: Json) -> str:
        self._usage = event.get("usage") or self._usage
        if not event.get("choices"):
            return ""
        choice = event["choices"][0]
        self._finish = later_reason(self._finish, choice.get("finish_reason"))
        delta = dict(choice.get("delta") or {})
        for piece in delta.pop("tool_calls", None) or ():
            _accumulate(self._call_for(piece), piece)
        text = _text_of(delta.get("content")) or delta.get("refusal") or ""
        held, new = self._message.get("content"), delta.get("content")
        if isinstance(held, list) or isinstance(new, list):
            self._message["content"] = _joined_parts(held, delta.pop("content", None))
        _accumulate(self._message, delta)
        return text

    def body(self) -> Json | None:
        if self._finish is None and self._usage is None:
            return None
        message = {**self._message, "tool_calls": _without_repeats(self._calls)}
        choice = {"message": message, "finish_reason": self._finish}
        return {"choices": [choice], "usage": self._usage}

    def _call_for(self, piece: Json) -> Json:
        """Some servers put every call at index 0, so the index alone cannot tell them apart."""
        index, call_id = piece.get("index"), piece.get("id")
        call = self._open.get(index)
        if call is not None and call_id and call.get("id") not in (None, call_id):
            call = next((known for known in self._calls if known.get("id") == call_id), None)
        if call is None or _starts_again(call["function"], piece.get("function") or {}):
            call = {"function": {}}
            self._calls.append(call)
        self._open[index] = call
        return call


def _without_repeats(entries: list[Json]) -> list[Json]:
    """Some servers end a stream by sending each call again, whole. It is still one call.

    Equal calls are both meant only if their ids differ or, without ids, their indexes.
    """
    kept: list[Json] = []
    for entry in entries:
        if not any(_repeats(entry, earlier) for earlier in kept):
            kept.append(entry)
    return kept


def _repeats(entry: Json, earlier: Json) -> bool:
    label = "id" if entry.get("id") and earlier.get("id") else "index"
    new, old = entry["function"], earlier["function"]
    return (
        entry.get(label) == earlier.get(label)
        and new.get("name") == old.get("name")
        and read_arguments(new.get("arguments")) == read_arguments(old.get("arguments"))
    )


def _joined_parts(held: Any, new: Any) -> list[Json]:
    """Content may change between text and a list of parts in the middle of a stream."""
    parts = _as_parts(held)
    for part in _as_parts(new):
        is_plain_text = part.keys() == {"type", "text"}
        if is_plain_text and parts and parts[-1].get("type") == part["type"]:
            parts[-1] = parts[-1] | {"text": parts[-1]["text"] + part["text"]}
        else:
            parts.append(part)
    return parts


def _as_parts(content: Any) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _starts_again(so_far: Json, piece: Json) -> bool:
    """Whether a named piece with arguments of its own follows a call that is already whole."""
    if not (piece.get("name") and piece.get("arguments") and so_far.get("arguments")):
        return False
    try:
        return isinstance(so_far["arguments"], dict) or json.loads(so_far["arguments"]) is not None
    except ValueError:
        return False


def _accumulate(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        held = whole.get(key)
        if value is None:
            continue
        if isinstance(held, dict) and isinstance(value, dict):
            _accumulate(held, value)
        elif key in _LABELS:
            whole[key] = held or value
        elif isinstance(held, str | list) and type(held) is type(value):
            whole[key] = held + value  # type: ignore[operator]
        elif value or not held:
            whole[key] = value


def _resendable(fields: Json) -> Json:
    return {k: v for k, v in fields.items() if v is not None and k not in _OUTPUT_ONLY}


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def _usage(body: Json) -> Usage:
    usage = body.get("usage") or {}
    prompt = usage.get("prompt_tokens") or 0
    # Gemini counts thinking in the total only.
    output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return Usage(prompt, output, cached)
