"""Nests middleware, and applies it to some operations only."""

from collections.abc import Mapping, Sequence

from toolhone.core.call import ToolResult
from toolhone.core.tool import Invocation, Middleware, Proceed
from toolhone.execution.policy import matches


def chained(middleware: Sequence[Middleware], innermost: Proceed) -> Proceed:
    """`innermost` inside each layer, the first outermost. What a layer raises becomes a result."""
    for layer in reversed(middleware):
        innermost = _wrapped(layer, innermost)
    return innermost


def _wrapped(layer: Middleware, inner: Proceed) -> Proceed:
    async def proceed(invocation: Invocation) -> ToolResult:
        try:
            return await layer(invocation, inner)
        except Exception as error:
            return ToolResult.from_exception(error, invocation.call_id, invocation.called_as)

    return proceed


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
