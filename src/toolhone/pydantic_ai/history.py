"""A run's messages: kept under the operations' names, and shown under the plan's."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pydantic_ai as pai
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart
from pydantic_ai.tools import RunContext

from toolhone.adapter.adapter import Turn
from toolhone.adapter.tools import Heard, beside
from toolhone.core import ToolCall
from toolhone.core.call import parse_arguments
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json, to_json

MADE = "toolhone_calls_v1"  # stored histories hold it


def call_of(part: ToolCallPart) -> ToolCall:
    with suppress(ToolError):
        return ToolCall(part.tool_call_id, part.tool_name, parse_arguments("", part.args))
    return ToolCall(part.tool_call_id, part.tool_name, part.args)


def as_part(part: ToolCallPart, call: ToolCall) -> ToolCallPart:
    arguments: Any = to_json(call.arguments) if isinstance(part.args, str) else call.arguments
    item_id = part.id if call.id == part.tool_call_id else None
    return replace(part, tool_name=call.name, args=arguments, tool_call_id=call.id, id=item_id)


def for_model(turn: Turn, messages: Sequence[ModelMessage], run_id: str | None) -> list[Any]:
    prompts, shown = _prompts(messages, run_id), []
    names: dict[str, str] = {}
    for at, message in enumerate(messages):
        parts: Any = []
        part: Any
        for part in message.parts:
            if (key := getattr(part, "tool_call_id", "")) in turn.hidden:
                continue
            if isinstance(part, ToolCallPart):
                part = as_part(part, turn.calls[at, key]) if (at, key) in turn.calls else part
                names[key] = part.tool_name
            elif at in turn.requests and part is prompts[at]:
                text, is_text = turn.requests[at], isinstance(part.content, str)
                part = replace(part, content=text if is_text else [*part.content, beside(text)])
            elif key in names and part.tool_name:
                part = replace(part, tool_name=names[key])
            if (result := turn.results.get((at, key))) is not None:
                outcome = "failed" if result.is_error else "success"
                part = replace(part, content=result.text, outcome=outcome)
            parts.append(part)
        if parts or not message.parts:
            shown.append(message if parts == message.parts else replace(message, parts=parts))
    # Only the last request holds this step's instructions.
    if (instructions := getattr(messages[-1], "instructions", None)) is not None:
        shown[-1] = replace(shown[-1], instructions=instructions)
    return shown


def conversation_of(ctx: RunContext[Any]) -> list[Heard]:
    heard = heard_in(ctx.messages, ctx.run_id)
    # Tools may be asked for before the run's prompt has joined its messages.
    if ctx.prompt and not any(each.run_id == ctx.run_id for each in ctx.messages):
        heard.append(Heard("user", _text_of(ctx.prompt)))
    return heard


def heard_in(messages: Sequence[ModelMessage], run_id: str | None) -> list[Heard]:
    prompts, heard = _prompts(messages, run_id), []
    for at, message in enumerate(messages):
        if isinstance(message, ModelResponse):
            calls, made = map(call_of, message.tool_calls), (message.metadata or {}).get(MADE, {})
            heard.append(Heard("assistant", message.text or "", list(calls), made=made))
            continue
        answers = {
            part.tool_call_id: part.content
            if isinstance(part.content, str)
            else to_json(part.content)
            for part in message.parts
            if isinstance(part, pai.ToolReturnPart | pai.RetryPromptPart)
        }
        text = _text_of(prompts[at].content) if at in prompts else ""
        heard.append(Heard("user" if at in prompts else "tool", text, answers=answers))
    return heard


def _prompts(messages: Sequence[ModelMessage], run_id: str | None) -> dict[int, pai.UserPromptPart]:
    """The user's own words, by their message's place.

    A tool's extra content is a user's part too, so beside results only a run's first counts.
    """
    found = {}
    for at, message in enumerate(messages):
        said = [part for part in message.parts if isinstance(part, pai.UserPromptPart)]
        after = messages[at + 1].run_id if at + 1 < len(messages) else run_id
        begins = at == 0 or messages[at - 1].run_id != after
        if said and (begins or not any(isinstance(p, pai.ToolReturnPart) for p in message.parts)):
            found[at] = said[-1]
    return found


def _text_of(content: str | Sequence[Any]) -> str:
    items = [content] if isinstance(content, str) else content
    texts = (each.content if isinstance(each, pai.TextContent) else each for each in items)
    return "\n".join(text for text in texts if isinstance(text, str))


def ids_of(ctx: RunContext[Any]) -> Json:
    """A request has the id of the run that began it: a run that resumes it has another."""
    at = max(_prompts(ctx.messages, ctx.run_id), default=-1)
    replies = (each.run_id for each in ctx.messages[at + 1 :] if isinstance(each, ModelResponse))
    request_id = next(replies, None) or ctx.run_id or ""
    return {"conversation": ctx.conversation_id or "", "request_id": request_id}
