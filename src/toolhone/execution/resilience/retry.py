"""Makes a failed call again."""

import asyncio
import logging
from collections.abc import Collection
from random import Random

from toolhone.core.call import ToolResult
from toolhone.core.context import Invocation, Proceed
from toolhone.core.errors import Failure
from toolhone.core.spec import ToolSpec
from toolhone.execution.resilience.breaker import CircuitOpen
from toolhone.execution.resilience.settings import FAULTS, check_positive, checked_failures

_log = logging.getLogger("toolhone")


def is_repeatable(spec: ToolSpec) -> bool:
    return bool(spec.hints.read_only or spec.hints.idempotent)


class Retry:
    """Retries a tool that is declared read-only or idempotent, with backoff and jitter.

    Args:
        attempts: How many calls to make at most, the first included.
        delay: The first wait, in seconds. It doubles each time, up to `max_delay`, and each
            wait is shortened at random by up to half.
        on: The kinds of failure to retry.
        unsafe: Retry any tool, though its effect may then happen twice.
    """

    def __init__(
        self,
        attempts: int = 3,
        *,
        delay: float = 0.5,
        max_delay: float = 30.0,
        on: Collection[Failure] = FAULTS,
        unsafe: bool = False,
    ) -> None:
        check_positive("Retry", attempts=attempts, delay=delay, max_delay=max_delay)
        self._attempts, self._delay, self._max_delay = attempts, delay, max_delay
        self._on, self._unsafe = checked_failures("Retry", on), unsafe
        self._random = Random()  # its own, so that a user's seed cannot put retries in step

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        result = await proceed(invocation)
        if not (self._unsafe or is_repeatable(invocation.tool.spec)):
            return result
        ceiling = min(self._delay, self._max_delay)
        for _ in range(self._attempts - 1):
            if result.failure not in self._on or isinstance(result.exception, CircuitOpen):
                break
            wait = self._random.uniform(ceiling / 2, ceiling)
            _log.info("Retrying %s in %.2f s (%s).", invocation.name, wait, result.failure)
            await asyncio.sleep(wait)
            result = await proceed(invocation)
            ceiling = min(ceiling * 2, self._max_delay)
        return result
