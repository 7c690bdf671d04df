"""Runs the gateway until it is told to stop, then stops it within five seconds."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from logging.handlers import QueueHandler, QueueListener
from queue import Full, Queue
from typing import TYPE_CHECKING, Any

import psutil

from toolhone.core.errors import InputError
from toolhone.mcp.client.process import end_all
from toolhone.mcp.gateway.callers import Audience
from toolhone.mcp.gateway.hub import Hub
from toolhone.mcp.gateway.server import Gateway
from toolhone.mcp.gateway.setup import Part, Setup
from toolhone.mcp.gateway.stdio import StdioClient, claim_stdio

if TYPE_CHECKING:
    from toolhone.mcp.gateway.http import HttpOptions

_MOST_WAITING = 2000

DRAIN_SECONDS = 2
_ORDERLY_SECONDS = 3.8

_LONGEST_READING = 60
_OPENING_SECONDS = 0.5
_LONGEST_OWN_START = 4.0
_POLL_SECONDS = 0.02


class _DroppingHandler(QueueHandler):
    def prepare(self, record: logging.LogRecord) -> logging.LogRecord:
        return record  # It stays in this process, so the real handlers can format it.

    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(Full):
            super().enqueue(record)


class _LogWriter(QueueListener):
    def handle(self, record: logging.LogRecord) -> None:
        for handler in self.handlers:
            with suppress(OSError, ValueError):  # stderr is closed
                handler.handle(record)

    def stop_within(self, seconds: float) -> None:
        """`stop` alone would wait for ever on a stderr that nobody reads."""

        def stop() -> None:
            with suppress(Full):
                self.stop()

        stopping = threading.Thread(target=stop, name="toolhone-log", daemon=True)
        stopping.start()
        stopping.join(seconds)


@contextmanager
def unblocking_log() -> Iterator[None]:
    """Write toolhone's log from a thread, and drop what does not fit.

    A client that never reads our stderr would otherwise block the loop once the pipe is full.
    """
    logger = logging.getLogger("toolhone")
    own, propagate, level = logger.handlers, logger.propagate, logger.level
    records: Queue[logging.LogRecord] = Queue(_MOST_WAITING)
    writer = _LogWriter(records, *(own or logging.getLogger().handlers))
    writer.start()
    logger.handlers, logger.propagate = [_DroppingHandler(records)], False
    logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
    try:
        yield
    finally:
        logger.handlers, logger.propagate = own, propagate
        logger.setLevel(level)
        writer.stop_within(0.2)


class Shutdown:
    """Asks the loop to stop. If a tool has blocked the loop, a thread ends the process instead."""

    def __init__(self) -> None:
        self.requested = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._finished = threading.Event()
        self._asked = False
        self.exit_code = 0
        """What the process ends with if the thread has to end it."""

    def request(self, *_: object) -> None:
        """Safe in any thread, and in a signal handler."""
        if not self._asked:
            self._asked = True
            threading.Thread(target=self._enforce, name="toolhone-shutdown", daemon=True).start()
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self.requested.set)

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Handle signals in the block, and leave no child process after it."""
        with ExitStack() as undo:
            undo.callback(self._finished.set)
            for name in ("SIGINT", "SIGTERM", "SIGHUP"):
                number = getattr(signal, name, None)
                # Under nohup, SIGHUP is ignored on purpose.
                if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
                    undo.callback(signal.signal, number, signal.signal(number, self.request))
            undo.callback(_end_children)
            yield

    def _enforce(self) -> None:
        if not self._finished.wait(_ORDERLY_SECONDS):
            _end_children()
            os._exit(self.exit_code)


def _end_children() -> None:
    """Servers, and what Python tools started, but not a browser that was opened for a sign-in."""
    ours = []
    for child in psutil.Process().children(recursive=True):
        with suppress(OSError):
            if sys.platform == "win32" or os.getsid(child.pid) == os.getsid(0):
                ours.append(child)
    end_all(ours)


def serve(
    read: Callable[[], Setup],
    part: Part,
    *,
    http: HttpOptions | None = None,
    fronts: socket.socket | None = None,
    on_greeting: Callable[[str], object] = lambda _: None,
    on_flags: Callable[[Sequence[str]], object] = lambda _: None,
) -> None:
    """Serve on stdio, on HTTP or for fronts, until the client leaves or a signal comes.

    This takes over the process: its stdin and stdout, its signals and its children.

    Args:
        on_greeting: Is told the client's name, before anything is read.
        on_flags: Is told the command line of the fronts' client.
    """
    with unblocking_log():
        if http is not None:
            asyncio.run(_on_http(read, part, http))
        elif fronts is not None:
            asyncio.run(_for_fronts(read, part, fronts, on_flags))
        else:
            asyncio.run(_on_stdio(read, part, on_greeting))


async def _on_stdio(
    read: Callable[[], Setup], part: Part, on_greeting: Callable[[str], object]
) -> None:
    shutdown, under_way = Shutdown(), threading.Event()

    def on_gone() -> None:
        # Until a server starts there is none to end, and a bad source must still be reported.
        under_way.wait(_LONGEST_READING)
        shutdown.request()

    with shutdown.on_signals(), ExitStack() as undo:
        client = StdioClient(claim_stdio(), on_gone)
        undo.callback(client.close)
        audience = Audience(one_client=True, opening=await client.opening(_OPENING_SECONDS))
        on_greeting(audience.client_name)
        gateway = Gateway(read, is_lazy=part.entry is not None)
        gateway.live.on_server = under_way.set
        endpoint = gateway.add("", part, audience, _started())

        async def work() -> None:
            await _opened(gateway, part)
            under_way.set()
            await endpoint.run(*client.streams, endpoint.create_initialization_options())

        def draining() -> bool:
            # Waiting for the first build lets a bad source be reported even when stdin is empty.
            return client.busy or not gateway.live.is_open

        await _until_stopped(gateway, work(), shutdown, draining)


async def _opened(gateway: Gateway, part: Part) -> None:
    """Raises InputError for an entry that the plan lacks, or whose required source has failed."""
    setup = await gateway.live.setup()
    if part.entry is not None:
        setup.variables(part.entry)
    await gateway.open()
    for error in gateway.live.view(part).catalog.failures:
        if error.source == part.entry and setup.is_required(error.source):
            raise error


async def _for_fronts(
    read: Callable[[], Setup],
    first: Part,
    listener: socket.socket,
    on_flags: Callable[[Sequence[str]], object],
) -> None:
    shutdown, gateway = Shutdown(), Gateway(read, is_lazy=True)

    async def attend(client: StdioClient, part: Part, leaving: asyncio.Event) -> None:
        audience = Audience(one_client=True, opening=await client.opening(_OPENING_SECONDS))
        since = asyncio.get_running_loop().time() if gateway.live.is_open else _started()
        endpoint = gateway.add("", part, audience, since)

        async def work() -> None:
            if part.entry not in (await gateway.live.setup()).entries:  # It spans the others.
                await gateway.gathered()
            # Shielded, since other entries may be waiting for the same build.
            await asyncio.shield(_opened(gateway, part))
            await endpoint.run(*client.streams, endpoint.create_initialization_options())

        try:
            await _until(leaving, work(), endpoint.end_streams, lambda: client.busy)
        finally:
            await gateway.remove(endpoint)

    def draining() -> bool:
        hub.send_away()
        return hub.busy

    sys.stdout = sys.stderr
    hub = Hub(
        listener, gateway, first.profile, attend, on_flags=on_flags, on_empty=shutdown.request
    )
    with ExitStack() as undo:
        undo.callback(hub.close)
        undo.callback(hub.send_away)
        with shutdown.on_signals():
            await _until_stopped(gateway, hub.listen(), shutdown, draining)


async def _on_http(read: Callable[[], Setup], part: Part, options: HttpOptions) -> None:
    from toolhone.mcp.gateway.http import HttpListener, bind
    from toolhone.mcp.gateway.metrics import Metrics

    shutdown = Shutdown()
    with bind(options) as listening, shutdown.on_signals():
        metrics, audience = Metrics(), Audience(one_client=False)
        gateway = Gateway(read, middleware=[metrics])
        profiles = {token.caller: token.profile for token in options.tokens} or {"": part.profile}
        for caller, profile in profiles.items():
            gateway.add(caller, Part(profile, part.entry), audience, _started())
        metrics.follow(gateway.live)
        listener = HttpListener(gateway, metrics, options, listening, DRAIN_SECONDS)

        async def work() -> None:
            await _opened(gateway, gateway.endpoints[0].part)
            await listener.listen()

        def draining() -> bool:
            listener.should_exit = True
            return gateway.live.is_open

        await _until_stopped(gateway, work(), shutdown, draining)


async def _until_stopped(
    gateway: Gateway,
    work: Coroutine[Any, Any, None],
    shutdown: Shutdown,
    draining: Callable[[], bool],
) -> None:
    try:
        await _until(shutdown.requested, work, gateway.end_streams, draining)
    except Exception as error:
        shutdown.exit_code = 2 if isinstance(error, InputError) else 1
        raise
    finally:
        await gateway.aclose()


async def _until(
    stop: asyncio.Event,
    work: Coroutine[Any, Any, None],
    end_streams: Callable[[], None],
    draining: Callable[[], bool],
) -> None:
    """Run `work`; after a request to stop, only while `draining` says so, and not for long."""
    working, requested = asyncio.create_task(work), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([working, requested], return_when=asyncio.FIRST_COMPLETED)
        deadline = time.monotonic() + DRAIN_SECONDS
        end_streams()
        while not working.done() and draining() and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        if working.done():
            working.result()
    finally:
        working.cancel()
        requested.cancel()
        await asyncio.wait([working], timeout=0.1)  # Time to tell the servers of cancelled calls.


def _started() -> float:
    """When this process started, in the loop's time: that is when a client starts counting."""
    age = time.time() - psutil.Process().create_time()
    return asyncio.get_running_loop().time() - min(max(age, 0.0), _LONGEST_OWN_START)
