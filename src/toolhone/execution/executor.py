"""The one path by which tools are called."""

import asyncio
import operator
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, overload
from uuid import uuid4

from toolhone.core.call import Arguments, ToolCall, ToolResult, parse_arguments
from toolhone.core.catalog import Catalog
from toolhone.core.errors import ArgumentError, DefinitionError, ToolError, UnknownTool
from toolhone.core.jsontext import Json
from toolhone.core.loops import stops_the_caller
from toolhone.core.router import Router, Target, operations_of
from toolhone.core.spec import ToolSpec
from toolhone.core.tool import (
    Execution,
    Invocation,
    Middleware,
    Proceed,
    Stage,
    Tool,
    as_tool,
    caller_name,
    conversation_id,
    current_invocation,
    run_in_call,
    stage_of,
)
from toolhone.execution.approval import Turns, answers_go_by_order
from toolhone.execution.call_shapes import read_call
from toolhone.execution.langchain_calls import follow_langchain
from toolhone.execution.middleware import chained, in_stages
from toolhone.execution.policy import Policy, denying_by_any_name
from toolhone.execution.threads import follow_threads

DEFAULT_MAX_DEPTH = 32
# Nested awaits share one Python stack, and a task starts a new one.
_LEVELS_PER_TASK = 16
_GUARDS = (Stage.POLICY, Stage.APPROVAL)

_Call = Callable[[], Coroutine[Any, Any, ToolResult]]


class Executor:
    """Runs calls to a set of tools. A failure becomes an error result, never an exception.

    Only a framework's own signal, such as LangGraph's interrupt, is raised to the caller.

    Args:
        tools: Tools or a catalog.
        middleware: Wraps every operation, outermost first, outside the catalog's own.
        max_depth: How deep tools may call tools before the chain is stopped.
    """

    def __init__(
        self,
        tools: Catalog | Iterable[Tool],
        middleware: Sequence[Middleware] = (),
        *,
        max_depth: int = DEFAULT_MAX_DEPTH,
    ) -> None:
        self.catalog = Catalog.of(tools)
        self._given = (*middleware, *self.catalog.middleware)
        self.middleware = tuple(
            denying_by_any_name(layer, self.catalog) if isinstance(layer, Policy) else layer
            for layer in self._given
        )
        self._guards = [layer for layer in self.middleware if stage_of(layer) in _GUARDS]
        self._asks = Stage.APPROVAL in map(stage_of, self._guards)
        self._max_depth = max_depth
        self._as_catalogued: dict[int, Tool] | None = None
        self._proceed = _chain(self.middleware)
        if self.middleware:
            follow_threads()

    @overload
    def run(self, calls: Iterable[ToolCall]) -> list[ToolResult]: ...
    @overload
    def run(self, calls: Iterable[object]) -> list[Any]: ...
    def run(self, calls: Iterable[object]) -> list[Any]:
        """The blocking form of `arun`."""
        return run_in_call(self.arun(calls))

    @overload
    async def arun(self, calls: Iterable[ToolCall]) -> list[ToolResult]: ...
    @overload
    async def arun(self, calls: Iterable[object]) -> list[Any]: ...
    async def arun(self, calls: Iterable[object]) -> list[Any]:
        """Run the calls at once, and give their results in the same order.

        A `ToolCall` gives a `ToolResult`. A LangChain, OpenAI or Anthropic call gives the
        message or block that answers it there.
        """
        if isinstance(calls, ToolCall | Mapping | str):
            raise TypeError("Give a list of calls, even for one: run([call]).")
        read = [(call, None) if type(call) is ToolCall else read_call(call) for call in calls]
        parent = current_invocation.get()
        # A task each, so that one call's context variables never reach another.
        start = asyncio.get_running_loop().create_task
        take = self.turns(len(read))
        works = (
            partial(self.dispatch, call.name, call.arguments, call_id=call.id, parent=parent)
            for call, _ in read
        )
        with for_one_user():
            tasks = [start(take(work)) for work in works]
        # With return_exceptions, a cancelled gather waits for every task to finish.
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        answers = []
        for (call, answer), outcome in zip(read, outcomes, strict=True):
            if not isinstance(outcome, ToolResult):
                outcome = ToolResult.from_exception(outcome, call.id, call.name)
            answers.append(outcome if answer is None else answer(outcome))
        return answers

    def turns(self, count: int) -> "Callable[[_Call], Coroutine[Any, Any, ToolResult]]":
        """What to start each of `count` parallel calls with, in a task of its own."""
        in_order = self._asks and count > 1 and answers_go_by_order(self)
        return Turns(self, count).take if in_order else operator.call

    async def dispatch(
        self,
        tool: Tool | str,
        arguments: Arguments = None,
        *,
        call_id: str = "",
        parent: Invocation | None = None,
        called_as: str = "",
    ) -> ToolResult:
        """Run one call in the current task. `tool` need not be in the catalog.

        Args:
            called_as: The name that the model used, where a host has changed it since.
        """
        found = self.catalog.get(tool) if isinstance(tool, str) else self.catalogued(tool)
        name = tool if isinstance(tool, str) else (found or tool).spec.name
        parsed: Json = {}
        try:
            if found is None:
                with suppress(ArgumentError):  # in a trace, they tell what was wanted
                    parsed = parse_arguments(name, arguments)
                raise self.catalog.unknown(name)
            parsed = parse_arguments(name, arguments)
            if parent is not None and parent.depth + 1 >= self._max_depth:
                raise _too_deep([*parent.chain(), name])
        except ToolError as error:
            found = _Refused(name, error)
        name = called_as or name
        if isinstance(found, Router):
            work: Awaitable[ToolResult] = self._route(found, parsed, call_id, name, parent)
        else:
            work = self._start(found, parsed, call_id, name, parent)
        if parent is not None and (parent.depth + 1) % _LEVELS_PER_TASK == 0:
            work = asyncio.ensure_future(work)
        result = await work
        if result.call_id == call_id and result.name == name:
            return result
        return replace(result, call_id=call_id, name=name)

    async def _route(
        self, tool: Tool, arguments: Json, call_id: str, name: str, parent: Invocation | None
    ) -> ToolResult:
        async def send(target: Target) -> ToolResult:
            return await self._route(target.tool, target.arguments, call_id, name, parent)

        if isinstance(tool, Router):
            try:
                if tool.stands_for is not None:
                    self._require_allowed(tool.stands_for)
                targets = tool.select(arguments)
            except ToolError as error:
                # A trace should show the name that was asked for, and not the call tool's.
                asked = error.name if isinstance(error, UnknownTool) else tool.spec.name
                tool = _Refused(asked, error)
            else:
                if self._asks and len(targets) > 1:
                    take = Turns(self, len(targets)).take
                    return await tool.deliver(targets, lambda each: take(partial(send, each)))
                return await tool.deliver(targets, send)
        return await self._start(tool, arguments, call_id, name, parent)

    def _start(
        self, tool: Tool, arguments: Json, call_id: str, name: str, parent: Invocation | None
    ) -> Awaitable[ToolResult]:
        depth = 0 if parent is None else parent.depth + 1
        loop = asyncio.get_running_loop()
        invocation = Invocation(tool, arguments, call_id, name, parent, depth, self, loop)
        if parent is None or (parent.executor is self and not parent.outer_executors):
            return self._proceed(invocation)
        callers = parent.outer_executors
        invocation.outer_executors = (
            callers if parent.executor is self else (*callers, parent.executor)
        )
        if tool.base is tool:
            # The callers' rules know it by the name, the source and the hints in their catalog.
            known = (caller.catalogued(tool) for caller in invocation.outer_executors)
            invocation.tool = next((each for each in known if each is not tool), tool)
        invocation.outer_guards = outer = self._outer_guards(parent)
        return (_chain([*outer, *self.middleware]) if outer else self._proceed)(invocation)

    def _require_allowed(self, absorbed: Tool) -> None:
        """No middleware sees an absorbed operation, since its calls go to the survivor."""
        for layer in self._guards:
            if isinstance(layer, Policy):
                layer.require(operations_of(absorbed)[0])

    def _outer_guards(self, parent: Invocation) -> tuple[Middleware, ...]:
        """A tool that makes an executor of its own stays under its callers' policy and approval."""
        if parent.executor is self or not isinstance(parent.executor, Executor):
            return parent.outer_guards
        own = (*self._given, *self._guards)
        outer = (*parent.outer_guards, *parent.executor._guards)
        return tuple(layer for layer in outer if layer not in own)

    def catalogued(self, definition: object) -> Tool:
        """A composite holds a tool as it was defined; policy knows it by its catalog name."""
        if self._as_catalogued is None:
            self._as_catalogued = {
                id(defined): operation
                for operation in self.catalog.versions
                for defined in (operation.base, operation.definition)
            }
        found = self._as_catalogued.get(id(definition))
        if found is None and isinstance(definition, Tool) and definition.base is definition:
            found = self._as_catalogued.get(id(definition.definition))
        tool = found or as_tool(definition)
        if not isinstance(tool, Tool):
            raise DefinitionError(f"{definition!r:.200} is neither a tool nor a tool's name.")
        return tool


@contextmanager
def for_one_user() -> Iterator[None]:
    """Where no host says whose calls these are, they share a cache with no others."""
    is_known = conversation_id.get() or caller_name.get() or current_invocation.get()
    token = conversation_id.set(conversation_id.get() if is_known else uuid4().hex)
    try:
        yield
    finally:
        conversation_id.reset(token)


def _chain(middleware: Sequence[Middleware]) -> Proceed:
    layers = in_stages(middleware)
    asking = [at for at, layer in enumerate(layers) if stage_of(layer) is Stage.APPROVAL]
    # Waiting inside a limit or a timeout could block the others, so such calls go one by one.
    if asking and all(stage_of(layer) < Stage.GENERAL for layer in layers[: asking[-1]]):
        layers.insert(asking[-1] + 1, Turns.wait_for_the_rest)
    return chained(layers, _execute)


async def _execute(invocation: Invocation) -> ToolResult:
    tool, call_id, name = invocation.tool, invocation.call_id, invocation.called_as
    try:
        prepared = tool.prepare(invocation.arguments)
    except BaseException as error:
        if stops_the_caller(error):
            raise
        return ToolResult.from_exception(error, call_id, name)
    follow_langchain()
    if invocation.execution is not None:  # a retry: the first attempt may still be running
        invocation = replace(invocation)
    execution = invocation.execution = Execution()
    token = current_invocation.set(invocation)
    try:
        value = await tool.execute(prepared)
        execution.ended = True
        return value if type(value) is ToolResult else ToolResult.of(value, call_id, name)
    except BaseException as error:
        if stops_the_caller(error):
            raise
        execution.ended = True
        result = ToolResult.from_exception(error, call_id, name)
        if result.failure == "invalid_arguments" and isinstance(error, ArgumentError):
            # It came from a nested call: this caller's own arguments were valid.
            result.failure = "tool_error"
        return result
    finally:
        current_invocation.reset(token)


def _too_deep(chain: list[str]) -> ToolError:
    shown = chain if len(chain) <= 12 else [*chain[:6], "...", *chain[-5:]]
    return ToolError(
        f"Stopped at the depth limit of {len(chain) - 1} nested calls: {' -> '.join(shown)}. "
        "Break the recursion, or raise the executor's max_depth."
    )


class _Refused(Tool):
    """Stands in for a call that cannot be made, so that middleware such as a trace sees it."""

    def __init__(self, name: str, error: ToolError) -> None:
        self.spec, self._error = ToolSpec(name), error

    def prepare(self, arguments: Json) -> Any:
        raise self._error

    async def execute(self, prepared: Any) -> Any:
        raise self._error
