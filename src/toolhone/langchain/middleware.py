"""A catalog as the middleware of LangChain's `create_agent`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage
from langgraph.prebuilt.tool_node import ToolCallRequest

from toolhone.adapter import Adapter, Approve, Declared, Tools
from toolhone.core.errors import DefinitionError
from toolhone.core.tool import Middleware
from toolhone.langchain.executor_tool import ExecutorTool
from toolhone.langchain.history import heard, under_new_names, under_old_names, with_text
from toolhone.langchain.inbound import LangChainTool
from toolhone.langchain.review import approver_for


class ToolhoneMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """Gives an agent the catalog's tools and old names, and each request its top k and precedents.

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
        self._declared = adapter.tools | adapter.old_names
        self.tools = [
            ExecutorTool.of(each, adapter, images=images, raises=True)
            for each in self._declared.values()
        ]
        self._images = images
        # An agent may still list these as its own, and the plan holds for them all the same.
        self._natives = {
            id(each.base.native): (each, each.base)
            for each in adapter.whole.uncurated
            if isinstance(each.base, LangChainTool)
        }
        self._ours = {each.name: each for each in self.tools}

    def wrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], ModelResponse[Any]],
    ) -> ModelResponse[Any]:
        said = heard(request.messages)
        shown, requests = self._adapter.shown(said), self._adapter.requests(said)
        return self._for_state(handler(self._for_model(request, shown, requests)))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        said = heard(request.messages)
        shown, requests = await self._adapter.ashown(said), await self._adapter.arequests(said)
        return self._for_state(await handler(self._for_model(request, shown, requests)))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        return handler(self._through_the_plan(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await handler(self._through_the_plan(request))

    def _through_the_plan(self, request: ToolCallRequest) -> ToolCallRequest:
        if id(request.tool) not in self._natives:
            return request
        operation, replaced = self._natives[id(request.tool)]
        declared = Declared(operation, request.tool_call["name"], "", {}, is_catalogs=True)
        ours = ExecutorTool.of(declared, self._adapter, images=self._images, raises=True)
        return request.override(tool=ours.in_place_of(replaced, request.runtime))

    def _for_model(
        self, request: ModelRequest[Any], shown: list[str], requests: dict[int, str]
    ) -> ModelRequest[Any]:
        ours: dict[str, Any] = {}
        others = []
        for tool in request.tools:
            if id(tool) in self._natives:
                name = self._natives[id(tool)][0].spec.name
                ours |= {name: self._ours[name]} if name in self._ours else {}
            elif isinstance(tool, dict) or tool.name not in self._declared:
                others.append(tool)
            elif isinstance(tool, ExecutorTool):
                ours[tool.name] = tool
            else:
                raise DefinitionError(
                    f"The catalog and the agent each have a different tool named '{tool.name}'. "
                    "Rename one, or take it out of tools=[...]."
                )
        messages = under_new_names(self._adapter, request.messages)
        for at, text in requests.items():
            content = with_text(messages[at].content, text)
            messages[at] = messages[at].model_copy(update={"content": content})
        tools = [*(ours[name] for name in shown if name in ours), *others]
        return request.override(tools=tools, messages=messages)

    def _for_state(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        result = [
            under_old_names(self._adapter, each) if isinstance(each, AIMessage) else each
            for each in response.result
        ]
        return replace(response, result=result)
