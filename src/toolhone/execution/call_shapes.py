"""Reads other libraries' tool calls, and answers each in its own shape."""

from collections.abc import Callable, Mapping
from typing import Any

from toolhone.core.call import ToolCall, ToolResult
from toolhone.core.jsontext import Json

Answer = Callable[[ToolResult], Any]


def read_call(call: object) -> tuple[ToolCall, Answer | None]:
    """A call given as a dict or an SDK's object, and the way to answer it."""
    if isinstance(call, ToolCall):
        return call, None
    fields = call.model_dump() if hasattr(call, "model_dump") else call
    if isinstance(fields, Mapping):
        call_id, name = str(fields.get("id") or ""), str(fields.get("name") or "")
        if isinstance(function := fields.get("function"), Mapping):
            name = str(function.get("name") or "")
            return ToolCall(call_id, name, function.get("arguments")), _chat_message
        if "call_id" in fields:
            return ToolCall(fields["call_id"], name, fields.get("arguments")), _responses_item
        if fields.get("type") == "tool_use" or (name and "input" in fields):
            return ToolCall(call_id, name, fields.get("input")), _anthropic_block
        if "args" in fields:
            return ToolCall(call_id, name, fields["args"]), _langchain_message
        if name:
            return ToolCall(call_id, name, fields.get("arguments")), None
    raise TypeError(
        f"{call!r:.200} is not a tool call. Give a ToolCall, a LangChain call (name, args, id), "
        "an Anthropic tool_use block or an OpenAI tool call."
    )


def _chat_message(result: ToolResult) -> Json:
    return {"role": "tool", "tool_call_id": result.call_id, "content": result.flagged_text}


def _responses_item(result: ToolResult) -> Json:
    text = result.flagged_text
    return {"type": "function_call_output", "call_id": result.call_id, "output": text}


def _anthropic_block(result: ToolResult) -> Json:
    return {
        "type": "tool_result",
        "tool_use_id": result.call_id,
        "content": result.text or ("The tool failed." if result.is_error else ""),
        "is_error": result.is_error,
    }


def _langchain_message(result: ToolResult) -> Any:
    """A `ToolMessage`, or without LangChain the dict that it reads as one."""
    fields: Json = {
        "content": result.text,
        "tool_call_id": result.call_id,
        "name": result.name,
        "status": "error" if result.is_error else "success",
    }
    try:
        from langchain_core.messages import ToolMessage
    except ImportError:
        return {"role": "tool", **fields}
    return ToolMessage(**fields)
