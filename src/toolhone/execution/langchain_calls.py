"""Sends the LangChain tools that a running tool calls through that tool's executor.

LangChain's callbacks can watch a call but cannot wrap one, so `BaseTool.run` and `arun` are
wrapped. Outside a tool's call the wrappers change nothing.
"""

import sys
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any

from toolhone.core.call import ToolResult
from toolhone.core.jsontext import Json, to_text
from toolhone.core.loops import in_thread
from toolhone.core.tool import Execution, Invocation, Tool, current_invocation, run_in_call

_MODULE = "langchain_core.tools.base"
_entered: ContextVar[Execution | None] = ContextVar("toolhone_langchain", default=None)


def follow_langchain() -> None:
    if (base := getattr(sys.modules.get(_MODULE), "BaseTool", None)) is not None:
        _wrap(base)


@cache
def _wrap(base: Any) -> None:
    run, arun = base.run, base.arun

    @wraps(run)
    def run_in_executor(native: Any, tool_input: Any, *args: Any, **options: Any) -> Any:
        def call(given: Any) -> Any:
            return run_in_executor(native, given, *args, **options)

        if (running := _supervising(native)) is None:
            return run(native, tool_input, *args, **options)
        if not _is_start_of(running, native):
            return run_in_call(_dispatch(running, native, tool_input, partial(in_thread, call)))
        token = _entered.set(running.execution)
        try:
            return run(native, tool_input, *args, **options)
        finally:
            _entered.reset(token)

    @wraps(arun)
    async def arun_in_executor(native: Any, tool_input: Any, *args: Any, **options: Any) -> Any:
        async def call(given: Any) -> Any:
            return await arun_in_executor(native, given, *args, **options)

        if (running := _supervising(native)) is None:
            return await arun(native, tool_input, *args, **options)
        if not _is_start_of(running, native):
            return await _dispatch(running, native, tool_input, call)
        token = _entered.set(running.execution)
        try:
            return await arun(native, tool_input, *args, **options)
        finally:
            _entered.reset(token)

    base.run, base.arun = run_in_executor, arun_in_executor


def _supervising(native: object) -> Invocation | None:
    # A tool that we exported goes to an executor by itself.
    return None if type(native).__module__.startswith("toolhone.") else current_invocation.get()


def _is_start_of(running: Invocation, native: object) -> bool:
    """Whether this is the executor's own call of the tool, and not the tool calling itself."""
    return running.tool.definition is native and _entered.get() is not running.execution


async def _dispatch(
    running: Invocation, native: Any, given: Any, call: Callable[[Any], Awaitable[Any]]
) -> Any:
    nested = _NestedCall(running.executor.catalogued(native), given, call)
    result = await running.executor.dispatch(nested, nested.arguments, parent=running)
    return result.unwrap()


class _NestedCall(Tool):
    """The catalog's tool to middleware, which runs as the code that called it asked."""

    def __init__(self, known: Tool, given: Any, call: Callable[[Any], Awaitable[Any]]) -> None:
        self.spec, self.source, self._known = known.spec, known.source, known
        self._given, self._call = given, call
        parameters = known.spec.parameters
        self.arguments: Json
        if not isinstance(given, dict):
            self.arguments = {next(iter(parameters), "input"): given}
        else:
            # Injected state is not for an approver or a trace to see.
            injected: frozenset[str] = getattr(known.definition, "_injected_args_keys", frozenset())
            declared = getattr(getattr(known.definition, "args_schema", None), "model_fields", ())
            hidden = {*injected, *declared} - parameters.keys()
            self.arguments = {name: value for name, value in given.items() if name not in hidden}

    @property
    def base(self) -> Tool:
        return self._known.base

    def prepare(self, arguments: Json) -> Any:
        """LangChain validates, so that its caller gets the errors that it expects."""
        if arguments == self.arguments:
            return self._given
        given = self._given if isinstance(self._given, dict) else {}
        return {name: given[name] for name in given.keys() - self.arguments.keys()} | arguments

    async def execute(self, prepared: Any) -> ToolResult:
        output = await self._call(prepared)
        return ToolResult(text=to_text(getattr(output, "content", output)), value=output)
