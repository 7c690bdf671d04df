"""Crosses between blocking and async code, in both directions.

Blocking calls share one background loop, so connections opened by one serve the next.

Plain functions get threads of their own, since the standard pool does not suit tools: it has few
threads, a composite that waits for a nested call can starve it, and a tool that hangs keeps the
interpreter from exiting.
"""

import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from toolhone.core.errors import ToolhoneError

T = TypeVar("T")
Loop = asyncio.AbstractEventLoop

_CLEANUP_SECONDS = 10
_lock = threading.Lock()
_shared: dict[int, Loop] = {}  # by process id: a forked child has no loop thread
_blocked: set[Loop] = set()

_Job = Callable[[], None]

MOST_THREADS = 256
_IDLE_SECONDS = 30
_in_worker = contextvars.ContextVar("toolhone_in_worker", default=False)


def background_loop() -> Loop:
    """The loop that blocking calls run on, started on first use."""
    with _lock:
        if (loop := _shared.get(os.getpid())) is None:
            loop = _shared[os.getpid()] = _start_loop()
        return loop


def run_blocking(coroutine: Coroutine[Any, Any, T], prefer: Loop | None = None) -> T:
    """Wait for a coroutine, which sees the caller's context variables. Ctrl-C cancels it."""
    own = asyncio._get_running_loop()
    if own is not None:
        _blocked.add(own)
    try:
        if prefer is not None and prefer.is_running() and prefer not in _blocked:
            return _wait_for(coroutine, prefer)
        if (shared := background_loop()) not in _blocked:
            return _wait_for(coroutine, shared)
        spare = _start_loop()
        try:
            return _wait_for(coroutine, spare)
        finally:
            spare.call_soon_threadsafe(spare.stop)
    finally:
        if own is not None:
            _blocked.discard(own)


async def run_on(loop: Loop, coroutine: Coroutine[Any, Any, T]) -> T:
    """Await a coroutine on the loop that owns the connection it uses."""
    if loop is asyncio.get_running_loop():
        return await coroutine
    if loop in _blocked or not loop.is_running():
        coroutine.close()
        raise ToolhoneError(
            "This connection's event loop is closed, or is waiting for this blocking call. "
            "In async code, await the async form (arun, ainvoke, aclose)."
        )
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))


def _start_loop() -> Loop:
    loop = asyncio.new_event_loop()
    started = threading.Event()

    def serve() -> None:
        loop.call_soon(started.set)
        try:
            loop.run_forever()
        finally:
            loop.close()

    threading.Thread(target=serve, name="toolhone-loop", daemon=True).start()
    started.wait()
    return loop


def _wait_for(coroutine: Coroutine[Any, Any, T], loop: Loop) -> T:
    outcome: Future[T] = Future()
    cancels: list[Callable[[], object]] = []

    async def settle() -> None:
        # SystemExit, left to escape, would stop the shared loop.
        try:
            outcome.set_result(await coroutine)
        except BaseException as error:
            outcome.set_exception(error)

    loop.call_soon_threadsafe(lambda: cancels.append(loop.create_task(settle()).cancel))
    try:
        return outcome.result()
    except BaseException:
        if not outcome.done():
            loop.call_soon_threadsafe(lambda: cancels[0]())
            wait([outcome], _CLEANUP_SECONDS)
        raise


class _Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[SimpleQueue[_Job]] = []
        self._waiting: deque[_Job] = deque()
        self._threads = 0

    def submit(self, job: _Job, *, nested: bool) -> None:
        with self._lock:
            if self._idle:
                self._idle.pop().put(job)
                return
            # A nested call never queues: the threads ahead of it may be waiting for it.
            if self._threads >= MOST_THREADS and not nested:
                self._waiting.append(job)
                return
            self._threads += 1
        inbox: SimpleQueue[_Job] = SimpleQueue()
        inbox.put(job)
        threading.Thread(target=self._work, args=[inbox], name="toolhone-tool", daemon=True).start()

    def _work(self, inbox: SimpleQueue[_Job]) -> None:
        while True:
            try:
                inbox.get(timeout=_IDLE_SECONDS)()
            except Empty:
                with self._lock:
                    if inbox in self._idle:
                        self._idle.remove(inbox)
                        self._threads -= 1
                        return
                continue
            with self._lock:
                if self._waiting and self._threads <= MOST_THREADS:
                    inbox.put(self._waiting.popleft())
                elif self._waiting:  # a thread started over the limit, for a nested call
                    self._threads -= 1
                    return
                else:
                    self._idle.append(inbox)


@cache
def _pool_of(process: int) -> _Pool:
    return _Pool()


async def in_thread(function: Callable[..., T], /, *args: Any) -> T:
    """Call `function` in a worker thread, with a copy of the caller's context variables.

    Cancelling stops the wait. A function that has started runs to its end.
    """
    loop = asyncio.get_running_loop()
    future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    context = contextvars.copy_context()

    def deliver(value: object, error: BaseException | None) -> None:
        if not future.done():
            future.set_result((value, error))

    def job() -> None:
        if future.cancelled():
            return
        context.run(_in_worker.set, True)
        value, error = None, None
        try:
            value = context.run(function, *args)
        except BaseException as raised:
            error = raised
        with suppress(RuntimeError):  # the loop closed while the function ran
            loop.call_soon_threadsafe(deliver, value, error)

    _pool_of(os.getpid()).submit(job, nested=_in_worker.get())
    value: T
    value, error = await future
    if error is not None:
        raise error
    return value
