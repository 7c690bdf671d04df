"""Nests middleware."""

from collections.abc import Sequence

from toolhone.core.call import ToolResult
from toolhone.core.context import Invocation, Middleware, Proceed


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
