"""Runs a framework's tool that no run of that framework called, as a task's own calls are."""

import sys
from collections.abc import Awaitable, Callable
from typing import Any

from toolhone.adapter.tools import FrameworkCall, FrameworkTool, handed_over
from toolhone.core import Tool, ToolCall
from toolhone.core.tool import current_invocation

_MOST_INTERRUPTS = 10

Execute = Callable[[FrameworkCall], Awaitable[Any]]


async def executed(tool: Tool, prepared: Any, environment: Any) -> Any:
    """Whatever asks for approval gets it, since the environment is there to be changed.

    The environment's `context` is the run's context or deps, and its `resume` answers an interrupt.
    """
    base = tool.base
    if not isinstance(base, FrameworkTool) or base.handed() is not None:
        return await tool.execute(prepared)

    async def execute(handed: FrameworkCall) -> Any:
        running = current_invocation.get()
        handed.approved, handed.outer = True, running.parent if running else None
        token = handed_over.set(handed)
        try:
            return await tool.execute(prepared)
        finally:
            handed_over.reset(token)

    call, context = ToolCall("task", base.spec.name), getattr(environment, "context", None)
    if base.framework in _CONTEXTS:
        return await execute(
            FrameworkCall(base.framework, call, _CONTEXTS[base.framework](context))
        )
    if "langgraph" not in sys.modules:  # then no tool can be using it
        return await tool.execute(prepared)
    return await _in_a_graph(execute, call, context, getattr(environment, "resume", True))


def _run_context(deps: Any) -> Any:
    from pydantic_ai import RunContext, RunUsage
    from pydantic_ai.models.test import TestModel

    return RunContext(deps=deps, model=TestModel(), usage=RunUsage())


def _tool_context(context: Any) -> Any:
    from agents.tool_context import ToolContext

    return ToolContext(context, tool_name="task", tool_call_id="task", tool_arguments="{}")


_CONTEXTS = {"pydantic-ai": _run_context, "openai-agents": _tool_context}


async def _in_a_graph(execute: Execute, call: ToolCall, context: Any, resume: Any) -> Any:
    from langchain_core.messages import AIMessage
    from langchain_core.tools import tool
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, ToolRuntime
    from langgraph.store.memory import InMemoryStore
    from langgraph.types import Command

    from toolhone.langchain.inbound import LangChainCall

    results = []

    @tool(description="Gets the runtime that a ToolNode makes.")
    async def carrier(runtime: ToolRuntime[Any, Any]) -> str:
        results.append(
            await execute(LangChainCall("LangGraph", call, runtime, config=runtime.config))
        )
        return ""

    builder: Any = StateGraph(MessagesState).add_node(ToolNode([carrier], handle_tool_errors=False))
    graph = builder.add_edge(START, "tools").compile(InMemorySaver(), store=InMemoryStore())
    step: Any = {
        "messages": [AIMessage("", tool_calls=[{"id": "task", "name": "carrier", "args": {}}])]
    }
    for _ in range(_MOST_INTERRUPTS):
        await graph.ainvoke(step, {"configurable": {"thread_id": "task"}}, context=context)
        if results:
            return results[0]
        step = Command(resume=resume)
    raise RuntimeError(f"{call.name} went on interrupting")
