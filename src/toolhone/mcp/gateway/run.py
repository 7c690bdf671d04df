"""Running the gateway until it is told to stop."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import psutil

from toolhone.mcp.config import DEFAULT_CALL_TIMEOUT
from toolhone.mcp.gateway.live import Load
from toolhone.mcp.gateway.log import unblocking_log
from toolhone.mcp.gateway.server import Gateway
from toolhone.mcp.gateway.shutdown import DRAIN_SECONDS, Shutdown
from toolhone.mcp.gateway.stdio import StdioClient, claim_stdio

if TYPE_CHECKING:
    from toolhone.mcp.gateway.http import HttpOptions

_OPENING_SECONDS = 0.5
_LONGEST_OWN_START = 4.0
_POLL_SECONDS = 0.02


def serve(
    load: Load, *, http: HttpOptions | None = None, timeout: float = DEFAULT_CALL_TIMEOUT
) -> None:
    """Serve on stdio, or on HTTP, until the client leaves or a signal comes.

    This takes over the process: its stdin and stdout, its signals and its children.
    """
    with unblocking_log():
        asyncio.run(_on_stdio(load, timeout) if http is None else _on_http(load, timeout, http))


async def _on_stdio(load: Load, timeout: float) -> None:
    shutdown = Shutdown()
    with shutdown.on_signals(), ExitStack() as undo:
        client = StdioClient(claim_stdio(), shutdown.request)
        undo.callback(client.close)
        opening = await client.opening(_OPENING_SECONDS)
        gateway = Gateway(load, timeout=timeout, started=_started(), stdio=True, opening=opening)

        async def work() -> None:
            await gateway.open()
            await gateway.run(*client.streams, gateway.create_initialization_options())

        # Waiting for the first build lets a bad source be reported even when stdin is empty.
        await _until_stopped(gateway, work(), shutdown, lambda: client.busy or not gateway.is_open)


async def _on_http(load: Load, timeout: float, options: HttpOptions) -> None:
    from toolhone.mcp.gateway.http import HttpListener, bind

    shutdown = Shutdown()
    with bind(options) as listening, shutdown.on_signals():
        gateway = Gateway(load, timeout=timeout, started=_started(), stdio=False, opening=None)
        listener = HttpListener(gateway, options, listening, DRAIN_SECONDS)

        async def work() -> None:
            await gateway.open()
            await listener.listen()

        def draining() -> bool:
            listener.should_exit = True
            return gateway.is_open

        await _until_stopped(gateway, work(), shutdown, draining)


async def _until_stopped(
    gateway: Gateway,
    work: Coroutine[Any, Any, None],
    shutdown: Shutdown,
    draining: Callable[[], bool],
) -> None:
    """Run `work`; after a request to stop, only while `draining` says so, and not for long."""
    working = asyncio.create_task(work)
    requested = asyncio.create_task(shutdown.requested.wait())
    try:
        await asyncio.wait([working, requested], return_when=asyncio.FIRST_COMPLETED)
        deadline = time.monotonic() + DRAIN_SECONDS
        gateway.end_streams()
        while not working.done() and draining() and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        if working.done():
            working.result()
    finally:
        working.cancel()
        requested.cancel()
        await asyncio.wait([working], timeout=0.1)  # Time to tell the servers of cancelled calls.
        await gateway.aclose()


def _started() -> float:
    """When this process started, in the loop's time: that is when a client starts counting."""
    age = time.time() - psutil.Process().create_time()
    return asyncio.get_running_loop().time() - min(max(age, 0.0), _LONGEST_OWN_START)
