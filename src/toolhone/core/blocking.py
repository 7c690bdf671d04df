"""Runs async code for blocking callers, including those inside a running loop.

Blocking calls share one background loop, so connections opened by one serve the next.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from toolhone.core.errors import ToolhoneError

T = TypeVar("T")
Loop = asyncio.AbstractEventLoop

_CLEANUP_SECONDS = 10
_lock = threading.Lock()
_shared: dict[int, Loop] = {}  # by process id: a forked child has no loop thread
_blocked: set[Loop] = set()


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
