"""A spec with a way to call it, and the call that is running now."""

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextvars import ContextVar, Token, copy_context
from dataclasses import dataclass, replace
from enum import IntEnum
from importlib import import_module
from types import MappingProxyType
from typing import Any, Protocol, TypeVar

from toolhone.core.call import Arguments, ToolResult, parse_arguments
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json
from toolhone.core.loops import run_blocking
from toolhone.core.spec import ToolSpec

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

    def catalogued(self, definition: object) -> "Tool": ...


class Execution:
    """One run of an operation's own code, which the threads and tasks that it starts share."""

    ended = False
    """It stays False after a timeout, since a plain function may still be running."""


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
    execution: Execution | None = None
    outer_guards: "tuple[Middleware, ...]" = ()
    """The policies and approvals of other executors whose tools led to this call."""
    outer_executors: tuple[Dispatcher, ...] = ()
    """Those executors, outermost first."""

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


class Stage(IntEnum):
    """Where a middleware belongs, outermost first. It declares that in a `stage` attribute.

    Those from `TRACE` to `GENERAL` run in the order given. Under a host that asks for approval,
    traces, policies and approvals go before the rest.
    """

    METRICS = 0
    """Sees every call as its caller does, refusals and page reads included."""
    RESULTS = 1
    """Turns what a model wrote into real arguments, and a result into what it reads."""
    TRACE = 2
    POLICY = 3
    APPROVAL = 4
    GENERAL = 5
    """Any middleware that declares no stage."""
    DEADLINE = 6
    """Counts only the operation's own time."""


def stage_of(layer: Middleware) -> Stage:
    declared = getattr(layer, "stage", None)
    return declared if isinstance(declared, Stage) else Stage.GENERAL


ProgressSink = Callable[[float, float | None, str | None], Awaitable[None]]


class _CurrentInvocation:
    """A context variable that a thread or a task forgets when the call that started it ends."""

    def __init__(self) -> None:
        self._variable: ContextVar[Invocation | None] = ContextVar("toolhone_call", default=None)

    def get(self) -> Invocation | None:
        running = self._variable.get()
        while running is not None and running.execution is not None and running.execution.ended:
            running = running.parent
        return running

    def set(self, invocation: Invocation | None) -> Token[Invocation | None]:
        return self._variable.set(invocation)

    def reset(self, token: Token[Invocation | None]) -> None:
        self._variable.reset(token)

    def outlived(self) -> bool:
        """Whether this code was started by a call that has ended."""
        return self._variable.get() is not None and self.get() is None


current_invocation = _CurrentInvocation()
progress_sink: ContextVar[ProgressSink | None] = ContextVar("toolhone_progress", default=None)
host_timeout: ContextVar[float | None] = ContextVar("toolhone_timeout", default=None)
"""The seconds that a host gives a call whose source sets no timeout."""
caller_name: ContextVar[str] = ContextVar("toolhone_caller", default="")
"""Who is calling, where a host serves several. Callers share no page, handle or cached result."""
conversation_id: ContextVar[str] = ContextVar("toolhone_conversation", default="")
"""Set by a host that runs conversations. It cannot tell whose each is, so they share no cache."""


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
        return await as_tool(tool).ainvoke(arguments)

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


class Tool(ABC):
    """What every kind of tool implements. To write one, use `@tool` or `BaseTool`."""

    spec: ToolSpec
    source: str = ""
    uses: Sequence["Tool | str"] = ()
    """The tools that this one declares it calls."""
    delegates: bool = False
    """True if it has no effect but through the tools it calls, which are approved one by one."""
    traits: Mapping[str, Any] = MappingProxyType({})
    """What its framework does by a tool's name, such as `return_direct`. Read it from `base`."""
    searches: bool = False
    """True for a layout's search, whose result lists `tools` by name."""
    reads_context: bool = False
    """True if its framework hands it more than the arguments. Read it from `base`."""
    times_itself: bool = False
    """True if it ends a call at its own timeout, or else `host_timeout`. Read it from `base`."""
    endpoint: str = ""
    """An API operation's method, path and credentials. Read it from `base`."""
    sends: str = ""
    """Where its arguments go in a request. Read it from `base`."""
    server: str = ""
    """The API's address, if its document chose that and not the user. Read it from `base`."""

    @property
    def original_name(self) -> str:
        """The name that its source gave it."""
        return self.base.spec.name

    @property
    def base(self) -> "Tool":
        """The tool as it was defined, under any relabelling."""
        return self

    @property
    def definition(self) -> object:
        """What other tools' code holds of it: `base`, or the framework's tool that it wraps."""
        return getattr(self.base, "native", self.base)

    def result_schema(self) -> Json | None:
        """The shape of its result, as far as that is known. Nothing is validated against it."""
        return self.spec.output_schema

    def revived(self, data: Any) -> Any:
        """A result that was stored as JSON, as the type that the tool returns."""
        return data

    @abstractmethod
    def prepare(self, arguments: Json) -> Any:
        """Validate, without side effects. Returns what `execute` takes, or raises ArgumentError."""

    @abstractmethod
    async def execute(self, prepared: Any) -> Any:
        """Do the work, and return a value or a `ToolResult`."""

    def invoke(self, arguments: Arguments = None) -> Any:
        """Validate and call. Returns the value or raises.

        Inside a running tool the call goes through that tool's executor.
        """
        return run_in_call(self.ainvoke(arguments))

    async def ainvoke(self, arguments: Arguments = None) -> Any:
        """The async form of `invoke`."""
        if (running := current_invocation.get()) is not None:
            return (await running.executor.dispatch(self, arguments, parent=running)).unwrap()
        value = await self.execute(self.prepare(parse_arguments(self.spec.name, arguments)))
        return value.unwrap() if isinstance(value, ToolResult) else value

    def relabelled(self, *, source: str | None = None, **changes: Any) -> "Tool":
        """The same tool under another source or with other spec fields, such as `name`."""
        spec = replace(self.spec, **changes) if changes else self.spec
        return _Relabelled(self.base, spec, self.source if source is None else source)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.spec.name}>"


# A framework's module and its class of tools, then our module and its converter.
_FRAMEWORKS = (
    ("langchain_core.tools.base", "BaseTool", "toolhone.langchain", "from_langchain"),
    ("pydantic_ai.tools", "Tool", "toolhone.pydantic_ai", "from_pydantic_ai"),
    ("agents.tool", "FunctionTool", "toolhone.openai_agents", "from_openai_agents"),
)


def as_tool(candidate: Any) -> Any:
    """A framework's tool as one of ours, and anything else as it is."""
    for theirs, kind, ours, converter in _FRAMEWORKS:
        # Nothing can be a framework's tool unless that framework has been imported.
        if isinstance(candidate, getattr(sys.modules.get(theirs), kind, ())):
            return getattr(import_module(ours), converter)(candidate)
    return candidate


class _Relabelled(Tool):
    def __init__(self, base: Tool, spec: ToolSpec, source: str) -> None:
        self._base, self.spec, self.source, self.uses = base, spec, source, base.uses
        self.delegates, self.searches = base.delegates, base.searches

    @property
    def base(self) -> Tool:
        return self._base

    def result_schema(self) -> Json | None:
        return self._base.result_schema()

    def prepare(self, arguments: Json) -> Any:
        return self._base.prepare(arguments)

    async def execute(self, prepared: Any) -> Any:
        return await self._base.execute(prepared)
