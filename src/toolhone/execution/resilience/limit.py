"""Bounds how many calls run at once."""

import asyncio
import threading
from collections import deque
from concurrent.futures import Future
from contextvars import ContextVar

from toolhone.core.call import ToolResult
from toolhone.core.context import Invocation, Proceed
from toolhone.execution.resilience.settings import Per, check_positive, checked_per, scope_of

_held: ContextVar[tuple[object, ...]] = ContextVar("toolhone_slots", default=())


class ConcurrencyLimit:
    """Lets `limit` calls run at once. The others wait their turn, in order.

    Args:
        per: Whether each tool has the limit, or all the tools of a source share it.
    """

    def __init__(self, limit: int, *, per: Per = "tool") -> None:
        check_positive("ConcurrencyLimit", limit=limit)
        self._limit, self._per = limit, checked_per("ConcurrencyLimit", per)
        # Queues rather than asyncio's semaphore, since calls may come from several event loops.
        self._running: dict[tuple[str, str], int] = {}
        self._waiting: dict[tuple[str, str], deque[Future[None]]] = {}
        self._lock = threading.Lock()

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        scope = scope_of(invocation.tool, self._per)
        # A nested call shares its caller's slot, or a full house of callers would wait for ever.
        if (self, scope) in _held.get() or (self._per == "source" and invocation.tool.delegates):
            return await proceed(invocation)
        await self._acquire(scope)
        token = _held.set((*_held.get(), (self, scope)))
        try:
            return await proceed(invocation)
        finally:
            self._release(scope)
            _held.reset(token)

    async def _acquire(self, scope: tuple[str, str]) -> None:
        with self._lock:
            if (running := self._running.get(scope, 0)) < self._limit:
                self._running[scope] = running + 1
                return
            turn: Future[None] = Future()
            self._waiting.setdefault(scope, deque()).append(turn)
        try:
            await asyncio.wrap_future(turn)
        except asyncio.CancelledError:
            if not turn.cancel():  # the slot was handed over just before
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
