"""The LangChain tool that hands its calls to an executor."""

from __future__ import annotations

import sys
from typing import Any

from langchain_core.tools import BaseTool, ToolException
from pydantic import PrivateAttr

from toolhone.core import Json, Tool, ToolCall, ToolResult
from toolhone.execution import Executor
from toolhone.langchain.inbound import LangChainTool


class ExecutorTool(BaseTool):
    _own_name: str = PrivateAttr()
    _executor: Executor = PrivateAttr()
    _images: bool = PrivateAttr()

    @classmethod
    def of(cls, tool: Tool, function: Json, executor: Executor, images: bool) -> ExecutorTool:
        """`function` is the tool as OpenAI takes it, where an illegal name or key has an alias."""
        made = cls(
            name=function["name"],
            description=function["description"],
            args_schema=function["parameters"],
            metadata=tool.spec.hints.to_mcp() or None,
            return_direct=isinstance(tool.base, LangChainTool) and tool.base.native.return_direct,
            response_format="content_and_artifact",
            handle_tool_error=True,
        )
        made._own_name, made._executor, made._images = tool.spec.name, executor, images
        return made

    def _to_args_and_kwargs(
        self, tool_input: str | Json, tool_call_id: str | None
    ) -> tuple[tuple[Any, ...], Json]:
        # As keywords, parameters called `config` or `self` would collide with LangChain's own.
        return (ToolCall(tool_call_id or "", self._own_name, tool_input),), {}

    def _run(self, call: ToolCall) -> tuple[Any, Json | None]:
        return self._answer(self._executor.run([call])[0])

    async def _arun(self, call: ToolCall) -> tuple[Any, Json | None]:
        return self._answer((await self._executor.arun([call]))[0])

    def _answer(self, result: ToolResult) -> tuple[Any, Json | None]:
        if result.is_error:
            _resume_graph_control(result.exception)
            raise ToolException(result.text)
        # Wire data only: a checkpointer must be able to store the artifact.
        parts = {"structured": result.structured, "content": list(result.content) or None}
        artifact = {name: part for name, part in parts.items() if part is not None} or None
        pictures = [
            {"type": "image", "base64": block["data"], "mime_type": block["mimeType"]}
            for block in result.content
            if self._images and block.get("type") == "image"
        ]
        if pictures:
            return [{"type": "text", "text": result.text}, *pictures], artifact
        return result.text, artifact


def _resume_graph_control(error: BaseException | None) -> None:
    """LangGraph pauses by raising, and the executor took that for a failure."""
    errors = sys.modules.get("langgraph.errors")
    if errors is not None and isinstance(error, errors.GraphBubbleUp):
        raise error
