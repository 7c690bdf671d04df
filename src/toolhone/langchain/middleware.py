"""A catalog as the middleware of LangChain's `create_agent`."""

import gc
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    HumanInTheLoopMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallLimitMiddleware,
)
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from toolhone.adapter.adapter import Adapter
from toolhone.adapter.tools import Approve, Declared, Tools
from toolhone.core.errors import DefinitionError
from toolhone.core.tool import Middleware
from toolhone.langchain.edge import Edge, PlannedRequest
from toolhone.langchain.executor_tool import ExecutorTool
from toolhone.langchain.inbound import LangChainTool
from toolhone.langchain.pause import approver_for


class ToolhoneMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """Gives an agent the catalog's operations, and shows its model the plan.

    Args:
        approve: Asked before each operation that is not declared read-only. It may call
            LangGraph's `interrupt`, which is what `pause` does.
        middleware: Wraps every operation, outside the catalog's own.
        images: Show the model the images in the results of tools that are not LangChain's.
    """

    def __init__(
        self,
        catalog: Tools,
        *,
        approve: Approve = None,
        middleware: Sequence[Middleware] = (),
        images: bool = False,
    ) -> None:
        self._adapter = adapter = Adapter(catalog, approver_for(approve), middleware)
        self._images = images
        self._tools: Sequence[BaseTool] = list(map(self._tool, adapter.operations.values()))
        # An agent may still list these as its own, and the plan holds for them all the same.
        self._natives = {
            id(each.base.native): (each, each.base)
            for each in adapter.whole.uncurated
            if isinstance(each.base, LangChainTool)
        }
        self._edge = Edge(adapter, {own.native.name for _, own in self._natives.values()})

    @property
    def tools(self) -> Sequence[BaseTool]:
        """`create_agent` reads this, so an agent with a rule that cannot match is never built."""
        # LangChain shows a middleware none of the others. The caller's own list holds them.
        holders = gc.get_referrers(self) if self._adapter.stand_ins() else ()
        for other in (each for held in holders if type(held) in (list, tuple) for each in held):
            if issubclass(type(other), HumanInTheLoopMiddleware):
                self._adapter.require_operations(type(other).__name__, other.interrupt_on)
            elif issubclass(type(other), ToolCallLimitMiddleware):
                self._adapter.require_operations(type(other).__name__, [other.tool_name])
        return self._tools

    @tools.setter
    def tools(self, tools: Sequence[BaseTool]) -> None:
        self._tools = tools

    def wrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], ModelResponse[Any]],
    ) -> ModelResponse[Any]:
        return handler(self._planned(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(self._planned(request))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        return handler(self._through_the_plan(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await handler(self._through_the_plan(request))

    def _tool(self, declared: Declared) -> ExecutorTool:
        return ExecutorTool.of(declared, self._adapter, images=self._images, raises=True)

    def _planned(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        for tool in request.tools:
            is_known = isinstance(tool, dict | ExecutorTool) or id(tool) in self._natives
            name = getattr(tool, "name", "")
            if not is_known and (name in self._adapter.operations or name in self._adapter.others):
                raise DefinitionError(
                    f"The catalog and the agent each have a different tool named '{name}'. "
                    "Rename one, or take it out of tools=[...]."
                )
        return PlannedRequest.of(request, self._edge, request.model)

    def _through_the_plan(self, request: ToolCallRequest) -> ToolCallRequest:
        name, hidden = request.tool_call["name"], frozenset[str]()
        if id(request.tool) in self._natives:
            operation, replaced = self._natives[id(request.tool)]
            declared, hidden = Declared(operation, name, "", {}, is_catalogs=True), replaced.hidden
        elif request.tool is None and name in self._adapter.others:
            declared = self._adapter.others[name]
        else:
            return request
        return request.override(tool=self._tool(declared).in_place_of(hidden, request.runtime))
