"""Tools that do no work of their own, and only pick the operations that do."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

from toolhone.core.call import ToolResult
from toolhone.core.errors import ArgumentError
from toolhone.core.jsontext import Json
from toolhone.core.loops import all_of
from toolhone.core.tool import Tool


class Target(NamedTuple):
    """Where a router sends a call."""

    tool: Tool
    arguments: Json
    label: str = ""
    """Names this target's part when one call has several."""


class Router(Tool):
    """A merged tool, a renamed view or a search layout's call tool.

    Middleware never sees a router, only the operations behind it, so policy holds under any name.
    """

    stands_for: Tool | None = None
    """The absorbed operation that it replaces, whose policy then holds too."""

    @property
    @abstractmethod
    def members(self) -> Sequence[Tool]:
        """Every tool that a call can go to."""

    @abstractmethod
    def select(self, arguments: Json) -> Sequence[Target]:
        """The targets of this call, whose own arguments are not checked yet. Raises ToolError."""

    def restricted(self, allowed: Callable[[Tool], bool]) -> "Router | None":
        """This router with only the allowed operations, or None if none is left."""
        return self if all(map(allowed, operations_of(self))) else None

    def explain(self, target: Target, error: ArgumentError) -> ArgumentError:
        """A target's complaint, in the names that the caller saw."""
        return error

    def prepare(self, arguments: Json) -> Sequence[Target]:
        targets = self.select(arguments)
        for target in targets:
            try:
                target.tool.prepare(target.arguments)
            except ArgumentError as error:
                raise self.explain(target, error) from None
        return targets

    async def execute(self, prepared: Sequence[Target]) -> ToolResult:
        return await self.deliver(prepared, _call_directly)

    async def deliver(
        self, targets: Sequence[Target], send: Callable[[Target], Awaitable[ToolResult]]
    ) -> ToolResult:
        """Send the call to its targets, and make one result of theirs."""
        if len(targets) == 1:
            results = [await send(targets[0])]
        else:
            results = await all_of(map(send, targets))
        for index, (target, result) in enumerate(zip(targets, results, strict=True)):
            error = result.exception
            if result.failure == "invalid_arguments" and isinstance(error, ArgumentError):
                results[index] = ToolResult.from_exception(self.explain(target, error))
        return self.combine(targets, results)

    def combine(self, targets: Sequence[Target], results: Sequence[ToolResult]) -> ToolResult:
        """One result from the targets'. A router that can pick several overrides this."""
        return results[0]

    def relabelled(self, *, source: str | None = None, **changes: Any) -> "Router":
        twin = copy(self)
        twin.spec = replace(self.spec, **changes)
        twin.source = self.source if source is None else source
        return twin


async def _call_directly(target: Target) -> ToolResult:
    try:
        value = await target.tool.execute(target.tool.prepare(target.arguments))
    except Exception as error:
        return ToolResult.from_exception(error)
    return value if isinstance(value, ToolResult) else ToolResult.of(value)


def operations_of(tool: Tool) -> list[Tool]:
    """The operations behind a tool: itself, unless it is a router."""
    if not isinstance(tool, Router):
        return [tool]
    behind = (operation for member in tool.members for operation in operations_of(member))
    return list({id(operation): operation for operation in behind}.values())


def resolve(tool: Tool, arguments: Json) -> list[Target]:
    """The operations that a call would run, with their arguments. Nothing is run."""
    if not isinstance(tool, Router):
        return [Target(tool, arguments)]
    return [
        final
        for target in tool.select(arguments)
        for final in resolve(target.tool, target.arguments)
    ]
