"""Stops calling a tool that keeps failing to answer."""

import asyncio
import logging
import math
import threading
from collections.abc import Collection
from dataclasses import dataclass

from toolhone.core.call import ToolResult
from toolhone.core.context import Invocation, Proceed
from toolhone.core.errors import Failure, ToolError
from toolhone.execution.resilience.settings import (
    NO_ANSWER,
    Per,
    check_positive,
    checked_failures,
    checked_per,
    scope_of,
)

_log = logging.getLogger("toolhone")
# These never reached the tool, so they say nothing of its health.
_NOT_CALLED = ("invalid_arguments", "unknown_tool", "denied")


class CircuitOpen(ToolError):
    """The breaker refused a call without making it."""


@dataclass
class _Circuit:
    failures: int = 0
    open_until: float | None = None
    probing: bool = False


class CircuitBreaker:
    """Fails calls at once after `failures` in a row, then lets one through to test the tool.

    A tool that answers with an error is healthy: only timeouts and lost connections count.

    Args:
        reset_after: Seconds until the circuit is half open. If the trial call gets an answer the
            circuit closes, and otherwise it opens again.
        per: Whether each tool has a circuit, or all the tools of a source share one.
        on: The kinds of failure that count.
    """

    def __init__(
        self,
        failures: int = 5,
        *,
        reset_after: float = 30.0,
        per: Per = "tool",
        on: Collection[Failure] = NO_ANSWER,
    ) -> None:
        check_positive("CircuitBreaker", failures=failures, reset_after=reset_after)
        self._threshold, self._reset_after = failures, reset_after
        self._per = checked_per("CircuitBreaker", per)
        self._on = checked_failures("CircuitBreaker", on)
        self._unhealthy: dict[tuple[str, str], _Circuit] = {}
        self._lock = threading.Lock()  # calls may come from several event loops

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        scope, now = scope_of(invocation.tool, self._per), asyncio.get_running_loop().time
        with self._lock:
            probed = self._admit(scope, now())
        try:
            result = await proceed(invocation)
            if result.failure not in _NOT_CALLED and not isinstance(result.exception, CircuitOpen):
                with self._lock:
                    self._record(scope, result.failure in self._on, probed is not None, now())
            return result
        finally:
            if probed is not None:
                probed.probing = False

    def _admit(self, scope: tuple[str, str], now: float) -> _Circuit | None:
        """Raises while the circuit is open. Returns it if this call is its trial."""
        circuit = self._unhealthy.get(scope)
        if circuit is None or circuit.open_until is None:
            return None
        if circuit.probing or now < circuit.open_until:
            wait = max(1, math.ceil(circuit.open_until - now))
            raise CircuitOpen(
                f"{_label(scope)} failed {circuit.failures} times in a row, so it was not called. "
                f"Try again in {wait} s, or do without it.",
                failure="unavailable",
            )
        circuit.probing = True
        return circuit

    def _record(self, scope: tuple[str, str], failed: bool, trial: bool, now: float) -> None:
        circuit = self._unhealthy.get(scope) or _Circuit()
        if circuit.open_until is not None and not trial:
            return  # it started before the circuit opened
        if not failed:
            self._unhealthy.pop(scope, None)
            return
        self._unhealthy[scope] = circuit
        circuit.failures += 1
        if circuit.failures >= self._threshold:
            circuit.open_until = now + self._reset_after
            _log.warning("%s keeps failing; pausing it for %g s.", _label(scope), self._reset_after)


def _label(scope: tuple[str, str]) -> str:
    source, name = scope
    return name or f"The source '{source}'"
