"""Applies middleware to some operations only."""

from collections.abc import Mapping, Sequence

from toolhone.core.call import ToolResult
from toolhone.core.context import Invocation, Middleware, Proceed
from toolhone.execution.chain import chained
from toolhone.execution.policy import matches


class PerTool:
    """Middleware chosen by name or glob: `PerTool({"fetch_*": [Retry(), Timeout(5)]})`.

    An operation gets the middleware of every entry that matches it, in order.
    """

    def __init__(self, middleware: Mapping[str, Sequence[Middleware]]) -> None:
        self._by_pattern = dict(middleware)

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        layers = [
            layer
            for pattern, listed in self._by_pattern.items()
            if matches(invocation.tool, pattern)
            for layer in listed
        ]
        return await chained(layers, proceed)(invocation)
