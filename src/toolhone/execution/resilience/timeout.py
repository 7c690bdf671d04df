"""Stops waiting for a call that takes too long."""

import asyncio

from toolhone.core.call import ToolResult
from toolhone.core.context import Invocation, Proceed
from toolhone.core.errors import ToolError
from toolhone.execution.resilience.settings import check_positive


class Timeout:
    """Cancels a call after `seconds`. A plain function that has started still runs to its end."""

    def __init__(self, seconds: float) -> None:
        check_positive("Timeout", seconds=seconds)
        self._seconds = seconds

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        try:
            async with asyncio.timeout(self._seconds):
                return await proceed(invocation)
        except TimeoutError:
            message = f"{invocation.name} did not answer within {self._seconds:g} s."
            if not invocation.tool.spec.hints.read_only:
                message += " It may still take effect."
            raise ToolError(message, failure="timeout") from None
