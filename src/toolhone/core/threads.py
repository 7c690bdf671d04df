"""Runs plain functions off the event loop.

The standard pool does not suit tools: it has few threads, a composite that waits for a nested
call can starve it, and a tool that hangs keeps the interpreter from exiting.
"""

import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Job = Callable[[], None]

MOST_THREADS = 256
_IDLE_SECONDS = 30
_in_worker = contextvars.ContextVar("toolhone_in_worker", default=False)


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
