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
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from toolhone.core.errors import ToolError, ToolhoneError

T = TypeVar("T")
Loop = asyncio.AbstractEventLoop

_CLEANUP_SECONDS = 10
_SECONDS_TO_STOP = 1.0
_lock = threading.Lock()
_shared: dict[int, Loop] = {}  # by process id: a forked child has no loop thread
_blocked: set[Loop] = set()
_processes: WeakKeyDictionary[Loop, int] = WeakKeyDictionary()

_Job = Callable[[], None]

MOST_THREADS = 256
_MOST_ABANDONED = 2048
_IDLE_SECONDS = 30
_watchers: contextvars.ContextVar[tuple[list[Future[None]], ...]] = contextvars.ContextVar(
    "toolhone_abandoned", default=()
)
_in_worker = contextvars.ContextVar("toolhone_in_worker", default=False)
_chosen: contextvars.ContextVar["OneThread | None"] = contextvars.ContextVar(
    "toolhone_thread", default=None
)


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
        if (
            prefer is not None
            and prefer.is_running()
            and prefer not in _blocked
            and not left_by_fork(prefer)
        ):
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
    if left_by_fork(loop):
        coroutine.close()
        raise ToolError(
            "This connection was opened before the process forked, and belongs to the parent. "
            "Load the catalog in each worker, after the fork.",
            failure="unavailable",
        )
    if loop is asyncio.get_running_loop():
        return await coroutine
    if loop in _blocked or not loop.is_running():
        coroutine.close()
        raise ToolhoneError(
            "This connection's event loop is closed, or is waiting for this blocking call. "
            "In async code, await the async form (arun, ainvoke, aclose)."
        )
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))


def left_by_fork(loop: Loop) -> bool:
    """Whether the loop is a parent process's. In a child it looks alive, and runs nothing."""
    return _processes.setdefault(loop, os.getpid()) != os.getpid()


def stops_the_caller(error: BaseException) -> bool:
    """Whether the running task is being stopped, as against code in it having failed.

    A tool can let out `SystemExit`, or the `CancelledError` of a task of its own.
    """
    if not isinstance(error, asyncio.CancelledError):
        return isinstance(error, KeyboardInterrupt)
    task = asyncio.current_task()
    return task is None or task.cancelling() > 0


async def sure_to_stop(work: Awaitable[T]) -> T:
    """Await code that may ignore a cancellation. After a moment to clean up, it is left behind."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        task.cancel()
        await asyncio.wait([task], timeout=_SECONDS_TO_STOP)
        if not task.done():
            finished: Future[None] = Future()
            task.add_done_callback(lambda _: finished.set_result(None))
            _report_abandoned(finished)
            raise
    return task.result()


async def all_of(works: Iterable[Awaitable[T]]) -> list[T]:
    """Await them at once. If one raises, the others end first, so that none runs on unseen."""
    results = []
    for outcome in await asyncio.gather(*works, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


def _start_loop() -> Loop:
    loop = asyncio.new_event_loop()
    _processes[loop] = os.getpid()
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
        self._most = MOST_THREADS

    def submit(self, job: _Job, *, nested: bool) -> None:
        with self._lock:
            if self._idle:
                self._idle.pop().put(job)
                return
            # A nested call never queues: the threads ahead of it may be waiting for it.
            if self._threads >= self._most and not nested:
                self._waiting.append(job)
                return
            self._threads += 1
        self._start(job)

    def abandon(self, finished: Future[None]) -> None:
        """Stop counting a thread that nobody waits for, so that hung functions starve no other."""
        with self._lock:
            if self._most >= MOST_THREADS + _MOST_ABANDONED:
                return
            self._most += 1
            job = self._waiting.popleft() if self._waiting else None
            if job is not None:
                self._threads += 1
        finished.add_done_callback(self._count_again)
        if job is not None:
            self._start(job)

    def _count_again(self, finished: Future[None]) -> None:
        with self._lock:
            self._most -= 1

    def _start(self, job: _Job) -> None:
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
                if self._waiting and self._threads <= self._most:
                    inbox.put(self._waiting.popleft())
                elif self._waiting:  # a thread started over the limit, for a nested call
                    self._threads -= 1
                    return
                else:
                    self._idle.append(inbox)


class OneThread:
    """Runs functions in order on one thread, for objects that are not safe in several."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._start()

    @contextmanager
    def chosen(self) -> Iterator[None]:
        """In the block `in_thread` uses it, but not for what its functions start in turn."""
        token = _chosen.set(self)
        try:
            yield
        finally:
            _chosen.reset(token)

    def submit(self, job: _Job, *, nested: bool) -> None:
        self._jobs.put(job)

    def abandon(self, finished: Future[None]) -> None:
        self._start()  # so that a function that hangs holds up no other

    def close(self) -> None:
        self._jobs.put(None)

    def _start(self) -> None:
        threading.Thread(target=self._work, name="toolhone-tool", daemon=True).start()

    def _work(self) -> None:
        for job in iter(self._jobs.get, None):
            job()
        self.close()


@cache
def _pool_of(process: int, own: bool) -> _Pool:
    return _Pool()


async def in_thread(function: Callable[..., T], /, *args: Any) -> T:
    """Call `function` in a worker thread, with a copy of the caller's context variables.

    Cancelling stops the wait. A function that has started runs to its end.
    """
    return await _in_pool(_chosen.get() or _pool_of(os.getpid(), False), function, args)


async def in_own_thread(function: Callable[..., T], /, *args: Any) -> T:
    """`in_thread` for toolhone's own work, in threads that users' functions cannot use up."""
    return await _in_pool(_pool_of(os.getpid(), True), function, args)


@contextmanager
def abandoned_threads() -> Iterator[list[Future[None]]]:
    """Collects the end of each function that runs on after a wait in the block was cancelled."""
    found: list[Future[None]] = []
    token = _watchers.set((*_watchers.get(), found))
    try:
        yield found
    finally:
        _watchers.reset(token)


def _report_abandoned(finished: Future[None]) -> None:
    for found in _watchers.get():
        found.append(finished)


async def _in_pool(pool: _Pool | OneThread, function: Callable[..., T], args: tuple[Any, ...]) -> T:
    loop = asyncio.get_running_loop()
    finished: Future[None] = Future()
    future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    context = contextvars.copy_context()

    def deliver(value: object, error: BaseException | None) -> None:
        if not future.done():
            future.set_result((value, error))

    def job() -> None:
        if future.cancelled() or not finished.set_running_or_notify_cancel():
            return
        context.run(_in_worker.set, True)
        if _chosen in context:
            context.run(_chosen.set, None)
        value, error = None, None
        try:
            value = context.run(function, *args)
        except BaseException as raised:
            error = raised
        finished.set_result(None)
        with suppress(RuntimeError):  # the loop closed while the function ran
            loop.call_soon_threadsafe(deliver, value, error)

    pool.submit(job, nested=_in_worker.get())
    value: T
    try:
        value, error = await future
    except asyncio.CancelledError:
        if not finished.cancel():
            pool.abandon(finished)
            _report_abandoned(finished)
        raise
    if error is not None:
        raise error
    return value
