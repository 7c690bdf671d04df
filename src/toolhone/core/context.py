"""The call that is running now, and the executor that runs it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from toolhone.core.blocking import run_blocking
from toolhone.core.call import Arguments, ToolResult
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json

if TYPE_CHECKING:
    from toolhone.core.tool import Tool

T = TypeVar("T")


class Dispatcher(Protocol):
    """The executor, as a running tool sees it."""

    async def dispatch(
        self,
        tool: "Tool | str",
        arguments: Arguments = None,
        *,
        call_id: str = "",
        parent: "Invocation | None" = None,
    ) -> ToolResult: ...


@dataclass(slots=True, eq=False)
class Invocation:
    """One operation about to run. Middleware may pass on a changed copy."""

    tool: "Tool"
    arguments: Json
    """As the caller gave them, not validated yet."""
    call_id: str
    called_as: str
    """The name that the caller used, such as a merged tool's."""
    parent: "Invocation | None"
    """The running tool that made this call. None for a call from a model or a client."""
    depth: int
    executor: Dispatcher
    loop: asyncio.AbstractEventLoop

    @property
    def name(self) -> str:
        return self.tool.spec.name

    def chain(self) -> list[str]:
        """The names of the running tools, outermost first."""
        names = []
        link: Invocation | None = self
        while link is not None:
            names.append(link.name)
            link = link.parent
        return names[::-1]


Proceed = Callable[[Invocation], Awaitable[ToolResult]]
Middleware = Callable[[Invocation, Proceed], Awaitable[ToolResult]]
"""Wraps every operation. `proceed` gives failures as results; a middleware may also raise."""

ProgressSink = Callable[[float, float | None, str | None], Awaitable[None]]

current_invocation: ContextVar[Invocation | None] = ContextVar("toolhone_call", default=None)
progress_sink: ContextVar[ProgressSink | None] = ContextVar("toolhone_progress", default=None)


def run_in_call(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine, on the loop of the running call if there is one."""
    running = current_invocation.get()
    return run_blocking(coroutine, running.loop if running else None)


class Context:
    """Given to a tool's parameter of this type, which the model never sees.

    It stays tied to its call in any thread, also one that the tool starts itself.
    """

    def __init__(self) -> None:
        self._invocation = current_invocation.get()
        self._sink = progress_sink.get()
        self._variables = copy_context()

    @property
    def call_id(self) -> str:
        return self._invocation.call_id if self._invocation else ""

    async def acall(self, tool: "Tool | str", arguments: Arguments = None) -> Any:
        """Call another tool, or one of the catalog's by name. Returns its value or raises."""
        if (running := self._invocation) is not None:
            return (await running.executor.dispatch(tool, arguments, parent=running)).unwrap()
        if isinstance(tool, str):
            message = f"'{tool}' can be called by name only from a tool that an Executor runs."
            raise ToolError(message, failure="unknown_tool")
        return await tool.ainvoke(arguments)

    def call(self, tool: "Tool | str", arguments: Arguments = None) -> Any:
        """The blocking form of `acall`."""
        return self._wait_for(self.acall(tool, arguments))

    async def aprogress(
        self, done: float, total: float | None = None, message: str | None = None
    ) -> None:
        """Tell the caller how far the work is, if it asked to know."""
        if self._sink is not None:
            await self._sink(done, total, message)

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """The blocking form of `aprogress`."""
        if self._sink is not None:
            self._wait_for(self.aprogress(done, total, message))

    def _wait_for(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        loop = self._invocation.loop if self._invocation else None
        # A thread that the tool started has none of the call's context variables.
        inherited = current_invocation.get() is not None
        variables = copy_context() if inherited else self._variables.copy()
        return variables.run(run_blocking, coroutine, loop)
