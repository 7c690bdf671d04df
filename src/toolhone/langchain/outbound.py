"""Our tools as LangChain's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from toolhone.adapter import Adapter, Approve, Tools
from toolhone.core.errors import require_extra
from toolhone.core.tool import Middleware

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool


def to_langchain(
    tools: Tools,
    *,
    approve: Approve = None,
    middleware: Sequence[Middleware] = (),
    query: str | None = None,
    images: bool = False,
) -> list[BaseTool]:
    """A list for `bind_tools`, `ToolNode` or `create_agent`.

    Calls go through an executor, so the catalog's routes, policy and limits hold. A failure is a
    `ToolMessage` with the status `error`, which the model can read.

    Args:
        approve: Asked before each operation that is not declared read-only. It may call
            LangGraph's `interrupt`, which is what `pause` does.
        middleware: Wraps every operation, outside the catalog's own.
        query: The user's request, for a catalog in the top-k layout.
        images: Show the model the images in results. Chat Completions refuses them.
    """
    require_extra("langchain_core", "langchain")
    require_extra("langgraph.prebuilt", "langchain")
    from toolhone.langchain.executor_tool import ExecutorTool
    from toolhone.langchain.review import approver_for

    adapter = Adapter(tools, approver_for(approve), middleware, query=query, per_turn=False)
    declared = adapter.tools.values()
    return [ExecutorTool.of(each, adapter, images=images, raises=False) for each in declared]
