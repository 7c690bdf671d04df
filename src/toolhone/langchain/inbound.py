"""A LangChain tool as one of ours."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, TypeGuard

from toolhone.core import Hints, Json, Tool, ToolResult, ToolSpec
from toolhone.core.errors import DefinitionError, ToolError
from toolhone.core.loops import in_thread
from toolhone.core.tool import current_invocation
from toolhone.schema import SchemaTool

if TYPE_CHECKING:
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import BaseTool


def is_langchain_tool(candidate: object) -> TypeGuard[BaseTool]:
    # Nothing can be a LangChain tool unless LangChain has been imported.
    module = sys.modules.get("langchain_core.tools.base")
    return module is not None and isinstance(candidate, module.BaseTool)


def from_langchain(tool: BaseTool) -> Tool:
    """A tool with the schema that LangChain shows a model, run by LangChain.

    Risk hints are read from its `metadata`, under MCP's names such as `readOnlyHint`.
    """
    if not is_langchain_tool(tool):
        raise DefinitionError(f"{tool!r:.200} is not an instance of LangChain's BaseTool.")
    return LangChainTool(tool)


class LangChainTool(SchemaTool):
    def __init__(self, native: BaseTool) -> None:
        from langchain_core.utils.function_calling import convert_to_openai_function

        schema = convert_to_openai_function(native).get("parameters") or {}
        schema = {"type": "object", "properties": {}} | schema
        hints = Hints.from_mcp(native.metadata or {})
        super().__init__(ToolSpec(native.name, native.description, schema, hints=hints))
        self.native = native
        self._is_async = _has_async_form(native)
        self._from_graph, wants_call_id = _injected_parameters(native)
        # Only a full call yields a status or an artifact; bare arguments keep the Python value.
        self._needs_full_call = bool(
            wants_call_id
            or native.handle_tool_error
            or native.handle_validation_error
            or native.response_format != "content"
        )

    async def execute(self, prepared: Json) -> Any:
        from langchain_core.messages import ToolMessage
        from langchain_core.tools import ToolException

        if self._from_graph:
            raise ToolError(
                f"{self.spec.name} needs {', '.join(self._from_graph)} from a LangGraph run. "
                "Give this tool to the graph itself, not through toolhone.",
                failure="unavailable",
            )
        request = self._request(dict(prepared))
        try:
            # LangChain's own thread pool is too small for a wide turn of blocking tools.
            output = await (
                self.native.ainvoke(request)
                if self._is_async
                else in_thread(self.native.invoke, request)
            )
        except ToolException as error:
            raise ToolError(str(error)) from error
        return _result(output) if isinstance(output, ToolMessage) else output

    def _request(self, arguments: Json) -> Json:
        if not self._needs_full_call and arguments.get("type") != "tool_call":
            return arguments
        running = current_invocation.get()
        call_id = (running.call_id if running else "") or "call"
        return {"type": "tool_call", "name": self.native.name, "args": arguments, "id": call_id}


def _has_async_form(native: BaseTool) -> bool:
    from langchain_core.tools import BaseTool

    if hasattr(native, "coroutine"):
        return native.coroutine is not None
    return type(native)._arun is not BaseTool._arun


def _injected_parameters(native: BaseTool) -> tuple[list[str], bool]:
    """The required parameters that only a graph can fill, and whether one takes the call's id."""
    from langchain_core.tools import InjectedToolCallId

    if isinstance(native.args_schema, dict):
        return [], False
    fields = getattr(native.get_input_schema(), "model_fields", {})
    shown = getattr(native.tool_call_schema, "model_fields", fields)
    hidden = {name: field for name, field in fields.items() if name not in shown}
    call_ids = {
        name
        for name, field in hidden.items()
        if any(m is InjectedToolCallId or isinstance(m, InjectedToolCallId) for m in field.metadata)
    }
    required = [name for name, field in hidden.items() if field.is_required()]
    return [name for name in required if name not in call_ids], bool(call_ids)


def _result(message: ToolMessage) -> ToolResult:
    blocks: list[Any] = [] if isinstance(message.content, str) else list(message.content_blocks)
    images = [
        {"type": "image", "data": block["base64"], "mimeType": block.get("mime_type")}
        for block in blocks
        if block["type"] == "image" and "base64" in block
    ]
    text = str(message.text)
    return ToolResult(
        text=text,
        value=text if message.artifact is None else message.artifact,
        failure="tool_error" if message.status == "error" else None,
        content=({"type": "text", "text": text}, *images) if images else (),
    )
