"""Our tools as LangChain's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from toolhone.adapter.adapter import Adapter
from toolhone.adapter.tools import Approve, Tools
from toolhone.core.errors import DefinitionError, require_extra
from toolhone.core.tool import Middleware
from toolhone.execution.journal import Program

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

_REMEDY = "Give create_agent middleware=[ToolhoneMiddleware(catalog)] instead."


def to_langchain(
    tools: Tools,
    *,
    approve: Approve = None,
    middleware: Sequence[Middleware] = (),
    query: str | None = None,
    images: bool = False,
    unguarded: bool = False,
) -> list[BaseTool]:
    """A list for `bind_tools` and `ToolNode`.

    Calls go through an executor, so the catalog's routes, policy and limits hold. A failure is a
    `ToolMessage` with the status `error`, which the model can read.

    Args:
        approve: Asked before each operation that is not declared read-only. It may call
            LangGraph's `interrupt`, which is what `pause` does.
        middleware: Wraps every operation, outside the catalog's own.
        query: The user's request, for a catalog in the top-k layout.
        images: Show the model the images in results. Chat Completions refuses them.
        unguarded: Nothing in the graph goes by a tool's name, so the list may hold merged tools,
            call tools and programs.
    """
    require_extra("langchain_core", "langchain")
    require_extra("langgraph.prebuilt", "langchain")
    from toolhone.langchain.executor_tool import ExecutorTool
    from toolhone.langchain.pause import approver_for

    adapter = Adapter(tools, approver_for(approve), middleware, at_edge=False, query=query or None)
    adapter.require_no_edge("to_langchain", _REMEDY, unguarded)
    if approve == "pause" and any(isinstance(t.base, Program) for t in adapter.reachable()):
        raise DefinitionError(
            f"In a plain list, a pause would repeat a program's writes. {_REMEDY}"
        )
    return [ExecutorTool.of(t, adapter, images=images, raises=False) for t in adapter.view.shown()]
