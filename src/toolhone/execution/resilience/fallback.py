"""Turns to another tool when one fails."""

from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import replace

from toolhone.core.call import ToolResult
from toolhone.core.context import Invocation, Proceed
from toolhone.core.errors import DefinitionError, Failure
from toolhone.core.router import operations_of
from toolhone.core.tool import Tool
from toolhone.execution.resilience.settings import FAULTS, checked_failures

_failed_already: ContextVar[tuple[Tool, ...]] = ContextVar("toolhone_fell_back", default=())


class Fallback:
    """Calls `tool` with the same arguments, through the executor, when a call fails.

    Args:
        tool: A tool, or its name in the executor's catalog.
        on: The kinds of failure to fall back from.
    """

    def __init__(self, tool: Tool | str, *, on: Collection[Failure] = FAULTS) -> None:
        if not isinstance(tool, Tool | str):
            raise DefinitionError(f"Fallback needs a tool or a tool's name, not {tool!r}.")
        self._tool, self._on = tool, checked_failures("Fallback", on)

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        result = await proceed(invocation)
        if result.failure not in self._on:
            return result
        failed = (*_failed_already.get(), invocation.tool)
        # Two tools may be each other's fallback.
        if any(map(self._leads_to, failed)):
            return result
        token = _failed_already.set(failed)
        try:
            second = await invocation.executor.dispatch(
                self._tool, invocation.arguments, parent=invocation
            )
        finally:
            _failed_already.reset(token)
        if not second.is_error:
            return second
        text = f"{result.text}\nIts fallback {second.name} failed too: {second.text}"
        return replace(result, text=text, content=())

    def _leads_to(self, operation: Tool) -> bool:
        if isinstance(self._tool, str):
            return self._tool in (operation.spec.name, operation.original_name)
        return any(each.base is operation.base for each in operations_of(self._tool))
