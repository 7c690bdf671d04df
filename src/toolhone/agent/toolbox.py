"""Which tools a run is shown, and the middleware that its calls pass through."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from toolhone.agent.conversation import Conversation
from toolhone.core import Catalog, Middleware, Route, Tool
from toolhone.core.context import current_invocation
from toolhone.core.errors import DefinitionError
from toolhone.core.threads import in_thread
from toolhone.execution import Executor
from toolhone.execution.supervised import supervised_executor

Tools: TypeAlias = Catalog | Iterable[Tool | Catalog | Callable[..., Any]]


def gather_tools(tools: Tools) -> Catalog:
    """One catalog. Tools listed beside a catalog join it, and are shown in every layout."""
    if isinstance(tools, Catalog):
        return tools
    if isinstance(tools, str | Tool):
        raise DefinitionError("Give tools as a list, or as the catalog that load(SOURCE) returns.")
    given = list(tools)
    catalogs = [each for each in given if isinstance(each, Catalog)]
    loose = [_as_tool(each) for each in given if not isinstance(each, Catalog)]
    if len(catalogs) > 1:
        raise DefinitionError("An agent takes one catalog. Load the sources together: load(a, b).")
    if not catalogs:
        return Catalog(loose)
    catalog, names = catalogs[0], [tool.spec.name for tool in loose]
    return catalog.replace(
        tools=[*catalog, *loose],
        routes=catalog.routes | {name: Route(name) for name in names},
        layout=replace(catalog.layout, pinned=(*catalog.layout.pinned, *names)),
    )


def _as_tool(candidate: Any) -> Any:
    # Whatever is neither a tool nor a function is left for Catalog to refuse, with the remedy.
    if isinstance(candidate, Tool) or not callable(candidate) or hasattr(candidate, "ainvoke"):
        return candidate
    from toolhone.functions import tool

    return tool(candidate)


async def open_conversation(
    catalog: Catalog, earlier: Conversation, fresh: Conversation
) -> tuple[Catalog, Conversation]:
    """The callable catalog, and `fresh` with the earlier messages and the tools to show."""
    messages = [*earlier.messages, *fresh.messages]
    if catalog.layout.kind != "flat":
        from toolhone.search import present

        catalog = await in_thread(present, catalog, fresh.request or earlier.request)
    same_agent = (earlier.agent, earlier.system) == (fresh.agent, fresh.system)
    if same_agent and earlier.tools and all(spec.name in catalog for spec in earlier.tools):
        return catalog, replace(fresh, messages=messages, tools=earlier.tools)
    if earlier.system != fresh.system or earlier.tools != catalog.specs:
        # Reasoning that was signed under another prompt or tool list would be refused.
        messages = [message.without_native() for message in messages]
    return catalog, replace(fresh, messages=messages, tools=catalog.specs)


def make_executor(
    catalog: Catalog, middleware: Sequence[Middleware], approvals: Sequence[Middleware]
) -> Executor:
    """An agent that a tool starts is under that tool's middleware, like any nested call."""
    running = current_invocation.get()
    inherited = getattr(running.executor, "middleware", ()) if running else ()
    return supervised_executor(catalog, (*inherited, *approvals, *middleware))
