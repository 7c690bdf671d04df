"""Middleware for tools that hang, fail or cost too much to call twice.

Outermost first, the usual order is: Fallback, Cache, Retry, CircuitBreaker, ConcurrencyLimit,
Timeout. All of them take their time from the event loop's clock.
"""

import asyncio
import json
import logging
import math
import threading
from collections import Counter, deque
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from concurrent.futures import wait as wait_for
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, replace
from hashlib import sha256
from random import Random
from typing import Literal, NamedTuple, get_args

from cachetools import LRUCache

from toolhone.core.call import ToolResult
from toolhone.core.catalog import matches
from toolhone.core.errors import DefinitionError, Failure, NotSent, ToolError
from toolhone.core.loops import abandoned_threads, sure_to_stop
from toolhone.core.router import operations_of
from toolhone.core.tool import (
    Invocation,
    Proceed,
    Tool,
    caller_name,
    conversation_id,
    current_invocation,
)
from toolhone.execution.journal import (
    NO_FALLBACK,
    TOOK_EFFECT,
    is_repeatable,
    is_unsure,
    may_have_written,
)

Per = Literal["tool", "source"]

NO_ANSWER: tuple[Failure, ...] = ("timeout", "unavailable")
FAULTS: tuple[Failure, ...] = (*NO_ANSWER, "exception")

_held: ContextVar[tuple[object, ...]] = ContextVar("toolhone_slots", default=())

_log = logging.getLogger("toolhone.resilience")
# These never reached the tool, so they say nothing of its health.
_NOT_CALLED = ("invalid_arguments", "unknown_tool", "denied")

_Key = tuple[str, str, int, bytes]
# How long calls queue behind a function whose caller has gone, when no timeout says.
_PATIENCE_SECONDS = 30.0

_failed_already: ContextVar[tuple[Tool, ...]] = ContextVar("toolhone_fell_back", default=())

__all__ = ["Cache", "CircuitBreaker", "ConcurrencyLimit", "Fallback", "Retry", "Timeout"]


def scope_of(tool: Tool, per: Per) -> tuple[str, str]:
    """What shares a breaker or a limit. A tool without a source stands alone."""
    return tool.source, "" if per == "source" and tool.source else tool.spec.name


def check_positive(owner: str, **settings: float) -> None:
    for name, value in settings.items():
        if not value > 0:
            raise DefinitionError(f"{owner}: {name} must be above 0, not {value!r}.")


def checked_per(owner: str, per: Per) -> Per:
    if per not in get_args(Per):
        raise DefinitionError(f"{owner}: per must be 'tool' or 'source', not {per!r}.")
    return per


def checked_failures(owner: str, failures: Collection[Failure]) -> frozenset[Failure]:
    # Nothing may work round a refusal.
    known = [kind for kind in get_args(Failure) if kind != "denied"]
    if isinstance(failures, str) or any(kind not in known for kind in failures):
        raise DefinitionError(f"{owner}: 'on' must be a list of: {', '.join(known)}.")
    return frozenset(failures)


class Timeout:
    """Cancels a call after `seconds`. A plain function that has started still runs to its end."""

    def __init__(self, seconds: float) -> None:
        check_positive("Timeout", seconds=seconds)
        self._seconds = seconds

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        try:
            async with asyncio.timeout(self._seconds):
                return await sure_to_stop(proceed(invocation))
        except TimeoutError:
            message = f"{invocation.name} did not answer within {self._seconds:g} s."
            if not invocation.tool.spec.hints.read_only:
                message += " It may still take effect."
            raise ToolError(message, failure="timeout") from None


class ConcurrencyLimit:
    """Lets `limit` calls run at once. The others wait their turn, in order.

    A plain function that timed out keeps its slot until it ends. Once such functions have held
    every slot for another timeout's length, calls fail rather than wait.

    Args:
        per: Whether each tool has the limit, or all the tools of a source share it.
    """

    def __init__(self, limit: int, *, per: Per = "tool") -> None:
        check_positive("ConcurrencyLimit", limit=limit)
        self._limit, self._per = limit, checked_per("ConcurrencyLimit", per)
        # Queues rather than asyncio's semaphore, since calls may come from several event loops.
        self._running: dict[tuple[str, str], int] = {}
        self._stuck: Counter[tuple[str, str]] = Counter()
        self._waiting: dict[tuple[str, str], deque[Future[None]]] = {}
        self._lock = threading.Lock()

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        scope = scope_of(invocation.tool, self._per)
        # A nested call shares its caller's slot, or a full house of callers would wait for ever.
        shares = (self, scope) in _held.get() and not current_invocation.outlived()
        if shares or (self._per == "source" and invocation.tool.delegates):
            return await proceed(invocation)
        await self._acquire(scope)
        token = _held.set((*_held.get(), (self, scope)))
        started, patience = invocation.loop.time(), _PATIENCE_SECONDS
        with abandoned_threads() as running_on:
            try:
                result = await proceed(invocation)
                if result.failure == "timeout":
                    patience = invocation.loop.time() - started
                return result
            finally:
                if all(function.done() for function in running_on):
                    self._release(scope)
                else:
                    threading.Thread(
                        target=self._release_after,
                        args=(scope, running_on, patience),
                        name="toolhone-slot",
                        daemon=True,
                    ).start()
                _held.reset(token)

    def _release_after(
        self, scope: tuple[str, str], functions: Sequence[Future[None]], patience: float
    ) -> None:
        if wait_for(functions, patience).not_done:
            with self._lock:
                self._stuck[scope] += 1
                if self._stuck[scope] >= self._limit:
                    for turn in self._waiting.pop(scope, ()):
                        if turn.set_running_or_notify_cancel():
                            turn.set_exception(_still_busy(scope))
            wait_for(functions)
            with self._lock:
                self._stuck[scope] -= 1
        self._release(scope)

    async def _acquire(self, scope: tuple[str, str]) -> None:
        with self._lock:
            if self._stuck[scope] >= self._limit:
                raise _still_busy(scope)
            if (running := self._running.get(scope, 0)) < self._limit:
                self._running[scope] = running + 1
                return
            turn: Future[None] = Future()
            self._waiting.setdefault(scope, deque()).append(turn)
        try:
            await asyncio.wrap_future(turn)
        except asyncio.CancelledError:
            if not turn.cancel() and not turn.exception():  # the slot was handed over just before
                self._release(scope)
            raise

    def _release(self, scope: tuple[str, str]) -> None:
        with self._lock:
            waiting = self._waiting.get(scope)
            while waiting:
                if (turn := waiting.popleft()).set_running_or_notify_cancel():
                    turn.set_result(None)
                    return
            self._waiting.pop(scope, None)
            self._running[scope] -= 1
            if not self._running[scope]:
                del self._running[scope]


def _still_busy(scope: tuple[str, str]) -> ToolError:
    return NotSent(
        f"{_label(scope)} is still busy with an earlier call that was given up, so it was not "
        "called. Try again later, or do without it.",
        failure="unavailable",
    )


class CircuitOpen(NotSent):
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
        ceiling, was_unsure = min(self._delay, self._max_delay), False
        for _ in range(self._attempts - 1):
            if result.failure not in self._on or isinstance(result.exception, CircuitOpen):
                break
            if (asked := getattr(result.exception, "retry_after", 0)) > self._max_delay:
                break
            wait = max(asked, self._random.uniform(ceiling / 2, ceiling))
            _log.info("Retrying %s in %.2f s (%s).", invocation.name, wait, result.failure)
            await asyncio.sleep(wait)
            was_unsure |= is_unsure(result)
            result = await proceed(invocation)
            ceiling = min(ceiling * 2, self._max_delay)
        # A second DELETE finds nothing to delete.
        if was_unsure and result.is_error and not invocation.tool.spec.hints.read_only:
            note = "" if TOOK_EFFECT in result.text else f"\nAn earlier attempt may {TOOK_EFFECT}."
            return replace(result, text=result.text + note, content=())
        return result


class _Entry(NamedTuple):
    result: ToolResult
    expires: float
    size: int
    tool: Tool
    """Held so that no other tool can get its id."""


class Cache:
    """Answers a repeated call to a tool that is declared read-only. Errors are not kept.

    A tool may find its user anywhere, so a result stays within its conversation and its caller.

    Args:
        ttl: Seconds for which a result is good.
        max_entries: Beyond this many results, the least recently used go.
        max_chars: The same, for the total size of the results.
    """

    def __init__(
        self, ttl: float = 60.0, *, max_entries: int = 1024, max_chars: int = 32_000_000
    ) -> None:
        check_positive("Cache", ttl=ttl, max_entries=max_entries, max_chars=max_chars)
        self._ttl, self._max_entries, self._max_chars = ttl, max_entries, max_chars
        self._entries: LRUCache[_Key, _Entry] = LRUCache(max_chars, lambda entry: entry.size)
        self._lock = threading.Lock()  # calls may come from several event loops

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        repeats = invocation.tool.spec.hints.read_only and not invocation.tool.base.reads_context
        if not repeats or (key := _key(invocation)) is None:
            return await proceed(invocation)
        now = asyncio.get_running_loop().time
        # Copies go in and out, so that a caller who changes a value changes only its own.
        if (kept := self._find(key, now())) is not None:
            return deepcopy(kept)
        result = await proceed(invocation)
        size = len(result.text) + sum(len(str(block)) for block in result.content)
        if not result.is_error and size <= self._max_chars:
            try:
                copy = deepcopy(result)
            except Exception:  # such as an open file or a generator, which is good only once
                return result
            self._keep(key, _Entry(copy, now() + self._ttl, size, invocation.tool.base))
        return result

    def _find(self, key: _Key, now: float) -> ToolResult | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None or entry.expires <= now:
                self._entries.pop(key, None)
                return None
            return entry.result

    def _keep(self, key: _Key, entry: _Entry) -> None:
        with self._lock:
            self._entries[key] = entry
            if len(self._entries) > self._max_entries:
                self._entries.popitem()


def _key(invocation: Invocation) -> _Key | None:
    """None for arguments that are not JSON, whose text could make two calls look alike."""
    try:
        text = json.dumps(invocation.arguments, sort_keys=True)
    except (TypeError, ValueError, RecursionError):
        return None
    return (
        caller_name.get(),
        conversation_id.get(),
        id(invocation.tool.base),
        sha256(text.encode()).digest(),
    )


class Fallback:
    """Calls `tool` with the same arguments, through the executor, when a call fails.

    A write that may have happened, as after a timeout, is not handed to another write.

    Args:
        tool: A tool, or its name in the executor's catalog.
        on: The kinds of failure to fall back from.
    """

    def __init__(self, tool: Tool | str, *, on: Collection[Failure] = FAULTS) -> None:
        if not isinstance(tool, Tool | str):
            raise DefinitionError(f"Fallback needs a tool or a tool's name, not {tool!r}.")
        self._tool, self._on = tool, checked_failures("Fallback", on)

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        result = await proceed(invocation)
        if result.failure not in self._on:
            return result
        if may_have_written(invocation.tool.spec, result) and not self._only_reads(invocation):
            return replace(result, text=f"{result.text}\n{NO_FALLBACK}", content=())
        failed = (*_failed_already.get(), invocation.tool)
        # Two tools may be each other's fallback.
        if any(map(self._leads_to, failed)):
            return result
        token = _failed_already.set(failed)
        try:
            second = await invocation.executor.dispatch(
                self._tool, invocation.arguments, parent=invocation
            )
        finally:
            _failed_already.reset(token)
        if not second.is_error:
            return second
        text = f"{result.text}\nIts fallback {second.name} failed too: {second.text}"
        return replace(result, text=text, content=())

    def _only_reads(self, invocation: Invocation) -> bool:
        tool = self._tool
        found = (
            getattr(invocation.executor, "catalog", {}).get(tool) if isinstance(tool, str) else tool
        )
        return bool(found and found.spec.hints.read_only)

    def _leads_to(self, operation: Tool) -> bool:
        if isinstance(self._tool, str):
            return matches(operation, self._tool)
        return any(each.base is operation.base for each in operations_of(self._tool))
