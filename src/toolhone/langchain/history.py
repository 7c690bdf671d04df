"""A graph's messages: read for selection, kept under old names, and shown under today's.

The state holds each call as a call to its operation. So middleware, rules and checkpoints that
go by a tool's name see what they saw before the plan. The model's own words for the call are
kept beside it, and are what the model is shown again.
"""

from collections.abc import Sequence
from typing import Any, cast

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage

from toolhone.adapter import Adapter, Heard
from toolhone.core import Tool, ToolCall
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json
from toolhone.core.router import Router, Target, operations_of
from toolhone.execution.lean.pages import PAGE_ARGUMENT

_MADE = "toolhone_calls_v1"  # checkpoints store it


def messages_of(state: Any) -> list[AnyMessage]:
    found = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
    return found if isinstance(found, list) else []


def heard(messages: Sequence[AnyMessage]) -> list[Heard]:
    return [_heard(each) for each in messages]


def _heard(message: AnyMessage) -> Heard:
    if isinstance(message, AIMessage):
        calls = [ToolCall("", call["name"], call["args"]) for call in message.tool_calls]
        return Heard("assistant", str(message.text), calls)
    return Heard("user", str(message.text)) if isinstance(message, HumanMessage) else Heard("other")


def last_request_in(messages: Sequence[AnyMessage]) -> tuple[str | None, str]:
    """Its text and its id."""
    requests = (each for each in reversed(messages) if isinstance(each, HumanMessage))
    return next(((str(each.text), each.id or "") for each in requests), (None, ""))


def with_text(content: str | list[Any], text: str) -> str | list[Any]:
    """A message's content with other words. Its images and files stay."""
    if isinstance(content, str):
        return text
    media = [each for each in content if isinstance(each, dict) and each.get("type") != "text"]
    return [{"type": "text", "text": text}, *media]


def under_old_names(adapter: Adapter, message: AIMessage) -> AIMessage:
    """A reply as the state keeps it. A call to several operations becomes a call to each."""
    calls: list[Any] = []
    made: Json = {}
    for call in message.tool_calls:
        parts = _parts(adapter, call["name"], call["args"]) if call["id"] else []
        if not parts or parts == [(call["name"], call["args"])]:
            calls.append(call)
            continue
        for number, (name, arguments) in enumerate(parts, 1):
            call_id = f"{call['id']}_{number}" if number > 1 else str(call["id"])
            calls.append({**call, "id": call_id, "name": name, "args": arguments})
            shown = (call["name"], call["args"])
            if len(parts) > 1:
                shown = _routed(adapter, name, arguments)
            made[call_id] = {"name": shown[0], "args": shown[1]}
    if not made:
        return message
    metadata = message.response_metadata | {_MADE: made}
    return message.model_copy(update={"tool_calls": calls, "response_metadata": metadata})


def under_new_names(adapter: Adapter, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """The state's messages as the model should read them."""
    shown: list[AnyMessage] = []
    names: dict[str | None, str] = {}
    for each in messages:
        if isinstance(each, AIMessage):
            calls = [call | _made(adapter, each, call) for call in cast("Any", each.tool_calls)]
            names = {new["id"]: new["name"] for new in calls if new not in each.tool_calls}
            each = each.model_copy(update={"tool_calls": calls}) if names else each
        elif isinstance(each, ToolMessage) and each.tool_call_id in names:
            each = each.model_copy(update={"name": names[each.tool_call_id]})
        shown.append(each)
    return shown


def as_model_made_it(adapter: Adapter, call: ToolCall, messages: Sequence[AnyMessage]) -> ToolCall:
    """So that a trace, an approver and a page's note name the tool that the model knows."""
    reply = next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)
    stored = {"id": call.id, "name": call.name, "args": call.arguments}
    made = _made(adapter, reply, stored) if reply else {}
    return ToolCall(call.id, made["name"], made["args"]) if made else call


def _made(adapter: Adapter, reply: AIMessage, call: Json) -> Json:
    """The model's own name and arguments, unless the call or the plan has changed since."""
    made: Json = reply.response_metadata.get(_MADE, {}).get(call["id"], {})
    holds = made and _parts(adapter, made["name"], made["args"]) == [(call["name"], call["args"])]
    return made if holds else {}


def _parts(adapter: Adapter, name: str, arguments: Json) -> list[tuple[str, Json]]:
    """The calls under old names that do just what this one does. None, if it is not valid."""
    tool = adapter.executor.catalog.get(adapter.own_name(name))
    if not isinstance(tool, Router):
        return []
    try:
        parts = [
            (adapter.declared_name(target.tool.spec.name), target.arguments)
            for target in _unwrapped(adapter, tool, arguments)
        ]
        # A mistake must be explained in the names that the model saw.
        tool.prepare({key: value for key, value in arguments.items() if key != PAGE_ARGUMENT})
    except ToolError:
        return []
    same = [target for part in parts for target in adapter.targets(*part)]
    return parts if same == adapter.targets(name, arguments) else []


def _unwrapped(adapter: Adapter, tool: Tool, arguments: Json) -> list[Target]:
    # It stops above a pin, whose values are not for the state, and at an absorbed name.
    is_old = tool.spec.name in adapter.catalog.routes and len(operations_of(tool)) == 1
    if is_old or not isinstance(tool, Router):
        return [Target(tool, arguments)]
    chosen = tool.select(arguments)
    return [part for each in chosen for part in _unwrapped(adapter, each.tool, each.arguments)]


def _routed(adapter: Adapter, name: str, arguments: Json) -> tuple[str, Json]:
    route = adapter.catalog.routes[adapter.own_name(name)]
    return adapter.declared_name(route.tool), route.arguments_for(arguments)
