"""A catalog as the middleware of LangChain's `create_agent`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage

from toolhone.adapter import Adapter, Approve, Tools
from toolhone.core import Middleware
from toolhone.core.errors import DefinitionError
from toolhone.langchain.executor_tool import ExecutorTool
from toolhone.langchain.history import heard, under_new_names, under_old_names, with_text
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

    def _for_model(
        self, request: ModelRequest[Any], shown: list[str], requests: dict[int, str]
    ) -> ModelRequest[Any]:
        ours, others = {}, []
        for tool in request.tools:
            if isinstance(tool, dict) or tool.name not in self._declared:
                others.append(tool)
            elif isinstance(tool, ExecutorTool):
                ours[tool.name] = tool
            else:
                raise DefinitionError(
                    f"'{tool.name}' is in both the catalog and the agent's own tools, where the "
                    "plan's policy would not hold. Take it out of tools=[...]."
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
