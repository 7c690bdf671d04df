"""Our tools as LangChain's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from toolhone.core import Catalog, Middleware, Tool
from toolhone.core.errors import require_extra
from toolhone.execution.approval import Approval, Approver
from toolhone.execution.supervised import supervised_executor
from toolhone.schema import export_tools

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool


def to_langchain(
    tools: Catalog | Iterable[Tool] | Tool,
    *,
    approve: Approver | None = None,
    middleware: Sequence[Middleware] = (),
    query: str | None = None,
    images: bool = False,
) -> list[BaseTool]:
    """A list for `bind_tools`, `ToolNode` or `create_agent`.

    Calls go through an executor, so the catalog's routes, policy and limits hold. A failure is a
    `ToolMessage` with the status `error`, which the model can read.

    Args:
        approve: Asked before each operation that is not declared read-only. It may call
            LangGraph's `interrupt`.
        middleware: Wraps every operation, outside the catalog's own.
        query: The user's request, for a catalog in the top-k layout.
        images: Show the model the images in results. Chat Completions refuses them.
    """
    require_extra("langchain_core", "langchain")
    from toolhone.langchain.executor_tool import ExecutorTool

    catalog = Catalog.of([tools] if isinstance(tools, Tool) else tools)
    if catalog.layout.kind != "flat":
        from toolhone.search import present

        catalog = present(catalog, query)
    approvals: list[Middleware] = [Approval(approve)] if approve else []
    executor = supervised_executor(catalog, [*approvals, *middleware])
    pairs = zip(catalog, export_tools(catalog.specs, "openai"), strict=True)
    return [ExecutorTool.of(tool, entry["function"], executor, images) for tool, entry in pairs]
