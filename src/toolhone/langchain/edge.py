"""The plan, applied between the last middleware and the model.

Every middleware, before ours or after it, then sees operations and never the plan's names.
"""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from typing import Any, Self

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from toolhone.adapter.adapter import Adapter, Turn
from toolhone.adapter.tools import Declared
from toolhone.core.jsontext import Json
from toolhone.core.tool import run_in_call
from toolhone.langchain.executor_tool import ExecutorTool
from toolhone.langchain.history import as_reply, for_host, for_model, heard, ids_of, messages_of

_CACHE_MARK = "cache_control"


class PlannedRequest(ModelRequest[Any]):
    """A request whose model applies the plan, also after a middleware has chosen another."""

    @classmethod
    def of(cls, request: ModelRequest[Any], edge: "Edge", model: Any) -> Self:
        given = {each.name: getattr(request, each.name) for each in fields(request)}
        # A copy of the same class, since middleware asks which provider it is.
        twin = _copy(model)
        vars(twin)["bind_tools"] = partial(edge.bind, model, request)
        planned = cls(**given | {"model": twin})
        vars(planned).update(edge=edge, unplanned=model)
        return planned

    def override(self, **overrides: Any) -> Self:
        model = overrides.get("model", self.model)
        if model is self.model:
            model = vars(self)["unplanned"]
        elif isinstance(vars(model).get("bind_tools"), partial):  # a changed copy of ours
            model = _copy(model)
            del vars(model)["bind_tools"]
        return self.of(super().override(**overrides), vars(self)["edge"], model)


def _copy(model: Any) -> Any:
    twin = model.model_copy() if isinstance(model, BaseModel) else object.__new__(type(model))
    vars(twin).update(vars(model))
    return twin


class Edge:
    """`unlisted` names the tools that the agent holds and the plan withholds."""

    def __init__(self, adapter: Adapter, unlisted: set[str]) -> None:
        self.adapter, self._ours = adapter, {*adapter.operations, *unlisted}
        self._shown: dict[str, tuple[Declared, BaseTool]] = {}

    def is_ours(self, tool: object) -> bool:
        return isinstance(tool, BaseTool) and tool.name in self._ours

    def bind(
        self, model: Any, request: ModelRequest[Any], tools: Sequence[Any], **settings: Any
    ) -> Any:
        if not any(map(self.is_ours, tools)):
            return model.bind_tools(tools, **settings)
        return _Bound(self, model, request, tools, settings)

    def tools(self, turn: Turn, given: Sequence[Any], forced: object) -> list[Any]:
        held = {tool.name: tool for tool in given if self.is_ours(tool)}
        shown = [self._tool(each, held.get(each.name)) for each in turn.tools]
        if isinstance(forced, str) and forced in held and all(t.name != forced for t in shown):
            shown.append(held[forced])
        # The mark that ends a cached prefix belongs on whichever tool is the last.
        mark = (list(held.values())[-1].extras or {}).get(_CACHE_MARK)
        if mark and shown and not any(_CACHE_MARK in (each.extras or ()) for each in shown):
            extras = (shown[-1].extras or {}) | {_CACHE_MARK: mark}
            shown[-1] = shown[-1].model_copy(update={"extras": extras})
        first = next(at for at, tool in enumerate(given) if self.is_ours(tool))
        return [*given[:first], *shown, *(t for t in given[first:] if not self.is_ours(t))]

    def _tool(self, declared: Declared, held: BaseTool | None) -> BaseTool:
        operation = self.adapter.operations.get(declared.name)
        if isinstance(held, ExecutorTool) and operation and operation.tool is declared.tool:
            return held  # with whatever a middleware has changed
        known, tool = self._shown.get(declared.name, (None, None))
        if tool is None or known is not declared:
            tool = ExecutorTool.of(declared, self.adapter, images=False, raises=True)
            self._shown[declared.name] = declared, tool
        return tool


class _Bound(Runnable[list[BaseMessage], AIMessage]):
    def __init__(
        self,
        edge: Edge,
        model: Any,
        request: ModelRequest[Any],
        tools: Sequence[Any],
        settings: Json,
    ) -> None:
        self._edge, self._model, self._request = edge, model, request
        self._tools, self._settings = tools, settings

    def invoke(
        self, input: list[BaseMessage], config: RunnableConfig | None = None, **more: Any
    ) -> AIMessage:
        turn = run_in_call(self._turn(input, config))
        if turn.reply is not None:
            return as_reply(turn.reply)
        return for_host(turn, self._bound(turn).invoke(for_model(turn, input), config, **more))

    async def ainvoke(
        self, input: list[BaseMessage], config: RunnableConfig | None = None, **more: Any
    ) -> AIMessage:
        turn = await self._turn(input, config)
        if turn.reply is not None:
            return as_reply(turn.reply)
        reply = await self._bound(turn).ainvoke(for_model(turn, input), config, **more)
        return for_host(turn, reply)

    async def _turn(self, messages: list[BaseMessage], config: RunnableConfig | None) -> Turn:
        stored = messages_of(self._request.state)
        prompt = messages[:1] if self._request.system_message else []
        return await self._edge.adapter.turn(
            heard(messages),
            {tool.name for tool in self._tools if self._edge.is_ours(tool)},
            stored=heard([*prompt, *stored]),
            may_finish=self._request.response_format is None,
            **ids_of(stored, ensure_config(config)),
        )

    def _bound(self, turn: Turn) -> Any:
        tools = self._edge.tools(turn, self._tools, self._settings.get("tool_choice"))
        return self._model.bind_tools(tools, **self._settings) if tools else self._model
