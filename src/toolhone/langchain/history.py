"""A graph's messages: kept under the operations' names, and shown under the plan's."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from toolhone.adapter.adapter import Turn
from toolhone.adapter.tools import Heard, beside
from toolhone.core import ToolCall
from toolhone.core.jsontext import Json, to_json

_MADE = "toolhone_calls_v1"  # checkpoints store it


def messages_of(state: Any) -> list[BaseMessage]:
    found = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
    return found if isinstance(found, list) else []


def heard(messages: Sequence[BaseMessage]) -> list[Heard]:
    return [_heard(each) for each in messages]


def _heard(message: BaseMessage) -> Heard:
    if isinstance(message, AIMessage):
        calls = [
            ToolCall(call["id"] or "", call["name"], call["args"]) for call in message.tool_calls
        ]
        made = message.response_metadata.get(_MADE, {})
        return Heard("assistant", str(message.text), calls, made=made)
    if isinstance(message, ToolMessage):
        return Heard("tool", answers={message.tool_call_id: str(message.text)})
    return Heard("user", str(message.text)) if isinstance(message, HumanMessage) else Heard("other")


def ids_of(messages: Sequence[BaseMessage], config: Any) -> Json:
    """Those of the conversation and of its last request."""
    asked = [each.id or "" for each in messages if isinstance(each, HumanMessage)] or [""]
    thread = (config.get("configurable") or {}).get("thread_id")
    return {"conversation": "" if thread is None else str(thread), "request_id": asked[-1]}


def with_text(content: str | list[Any], text: str) -> str | list[Any]:
    """A result's content with other words. Its images and files stay."""
    if isinstance(content, str):
        return text
    media = [each for each in content if isinstance(each, dict) and each.get("type") != "text"]
    return [{"type": "text", "text": text}, *media]


def as_reply(reply: Heard) -> AIMessage:
    return AIMessage(reply.text, tool_calls=[_as_dict(call) for call in reply.calls])


def for_host(turn: Turn, message: AIMessage) -> AIMessage:
    """A reply as the state keeps it, with the model's own words for each call beside it."""
    calls: list[Any] = []
    made: Json = {}
    for call in message.tool_calls:
        if not call["id"]:
            calls.append(call)
            continue
        parts, words = turn.inward(ToolCall(call["id"], call["name"], call["args"]))
        calls += [{**call, **_as_dict(part)} for part in parts]
        made |= words
    if calls == message.tool_calls:
        return message
    metadata = message.response_metadata | ({_MADE: made} if made else {})
    return message.model_copy(update={"tool_calls": calls, "response_metadata": metadata})


def for_model(turn: Turn, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    shown = []
    names: dict[str, str] = {}
    for at, each in enumerate(messages):
        changes: Json = {}
        if isinstance(each, AIMessage):
            if each.tool_calls and all(call["id"] in turn.hidden for call in each.tool_calls):
                continue
            ids = [call["id"] or "" for call in each.tool_calls]
            calls = {key: turn.calls[at, key] for key in ids if (at, key) in turn.calls}
            names = {key: call.name for key, call in calls.items()}
            changes = _with_calls(each, calls) if calls else {}
        elif isinstance(each, ToolMessage):
            if each.tool_call_id in turn.hidden:
                continue
            if each.tool_call_id in names:
                changes["name"] = names[each.tool_call_id]
            if (result := turn.results.get((at, each.tool_call_id))) is not None:
                changes |= {
                    "content": result.text,
                    "status": "error" if result.is_error else "success",
                }
        elif (text := turn.requests.get(at)) is not None:
            added = {"type": "text", "text": beside(text)}
            changes["content"] = text if isinstance(each.content, str) else [*each.content, added]
        shown.append(each.model_copy(update=changes) if changes else each)
    return shown


def _with_calls(message: AIMessage, calls: dict[str, ToolCall]) -> Json:
    """Providers repeat a call among the content blocks, and some send that copy back."""

    def block(given: Any) -> Any:
        call = (
            calls.get(str(given.get("call_id") or given.get("id")))
            if isinstance(given, dict)
            else None
        )
        if call is None:
            return given
        forms = {
            "arguments": to_json(call.arguments),
            "input": call.arguments,
            "args": call.arguments,
        }
        return given | {"name": call.name} | {key: forms[key] for key in forms if key in given}

    listed = [
        {**call, **_as_dict(calls[call["id"]])} if call["id"] in calls else call
        for call in message.tool_calls
    ]
    content = message.content
    return {
        "tool_calls": listed,
        "content": content if isinstance(content, str) else [*map(block, content)],
    }


def _as_dict(call: ToolCall) -> Any:
    return {"id": call.id, "name": call.name, "args": call.arguments, "type": "tool_call"}
