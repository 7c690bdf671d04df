"""The gateway's upstream servers, which outlive each catalog that is built from them."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

from toolhone.core.catalog import Upstream as Closable
from toolhone.core.errors import ToolError
from toolhone.mcp.client.exchange import Host
from toolhone.mcp.client.upstream import StartError, Upstream
from toolhone.mcp.config import ServerConfig
from toolhone.mcp.tasks import Tasks

_SHORTEST_RETRY = 1.0
_PATIENCE_ON_DEMAND = 5.0
_IDLE_POLL_SECONDS = 0.1

logger = logging.getLogger("toolhone.mcp")


class Pool:
    """Starts each server once, and keeps trying those that did not start.

    Args:
        host_of: Who answers a server's questions, by its name.
    """

    def __init__(self, host_of: Callable[[str], Host]) -> None:
        self._host_of = host_of
        self._loop = asyncio.get_running_loop()
        self._first_attempts: dict[Upstream, asyncio.Task[None] | None] = {}
        self._retries: dict[Upstream, asyncio.Task[None]] = {}
        self._leaving: dict[Upstream, asyncio.Task[None]] = {}
        self._watchers: Counter[tuple[str, str]] = Counter()
        self._tasks = Tasks()
        self._last_demand = 0.0

    def __iter__(self) -> Iterator[Upstream]:
        return iter(list(self._first_attempts))

    def get(self, config: ServerConfig) -> Upstream:
        """The server with this config. A new one is idle until it is woken or called."""
        server = next((known for known in self if known.config == config), None)
        if server is None:
            server = Upstream(config, self._host_of(config.name), self._loop)
            self._first_attempts[server] = None
        return server

    def wake(self, servers: Iterable[Upstream]) -> None:
        for server in servers:
            if server in self._first_attempts and self._first_attempts[server] is None:
                self._first_attempts[server] = self._tasks.start(self._first_attempt(server))

    async def settle(self, servers: Iterable[Upstream], until: float | None = None) -> None:
        """Wait for those that are still on their first start, at most until that loop time."""
        attempts = filter(None, map(self._first_attempts.get, servers))
        starting = [attempt for attempt in attempts if not attempt.done()]
        patience = None if until is None else until - self._loop.time()
        if starting and (patience is None or patience > 0):
            await asyncio.wait(starting, timeout=patience)

    async def retry_now(self, servers: Iterable[Upstream]) -> None:
        """Someone is asking for a tool that is not here, so do not leave them to the backoff."""
        failed = list(filter(_worth_retrying, servers))
        if failed and self._loop.time() - self._last_demand > _SHORTEST_RETRY:
            attempts = [self._tasks.start(_attempt(server)) for server in failed]
            await asyncio.wait(attempts, timeout=_PATIENCE_ON_DEMAND)
            self._last_demand = self._loop.time()

    async def watch(self, source: str, uri: str, wanted: bool) -> None:
        """Count a client in or out of a resource's updates. The server hears the first and last."""
        self._watchers[source, uri] += 1 if wanted else -1
        if self._watchers[source, uri] <= 0:
            del self._watchers[source, uri]
        elif not wanted or self._watchers[source, uri] > 1:
            return
        for server in self:
            if server.name == source:
                await server.watch(uri, wanted)

    def retire(self, server: Upstream, calls: Collection[asyncio.Future[None]]) -> None:
        """Forget a server now, and stop it once these calls and its own requests have ended."""
        for task in filter(
            None, [self._first_attempts.pop(server), self._retries.pop(server, None)]
        ):
            task.cancel()
        self._leaving[server] = self._tasks.start(self._stop(server, calls))

    async def retired(self) -> None:
        if self._leaving:
            await asyncio.wait(self._leaving.values(), timeout=_PATIENCE_ON_DEMAND)

    def close_after(
        self, held: Iterable[Closable], calls: Collection[asyncio.Future[None]]
    ) -> None:
        """Close what is not a server of the pool, once these calls have ended."""

        async def close(connection: Closable) -> None:
            if calls:
                await asyncio.wait(calls)
            await connection.aclose()

        for connection in held:
            self._tasks.start(close(connection))

    async def aclose(self) -> None:
        await self._tasks.cancel()
        await asyncio.gather(*(server.aclose() for server in (*self, *self._leaving)))

    async def _stop(self, server: Upstream, calls: Collection[asyncio.Future[None]]) -> None:
        if calls:
            await asyncio.wait(calls)
        while server.latest is not None and server.latest.exchange:
            await asyncio.sleep(_IDLE_POLL_SECONDS)
        await server.aclose()
        del self._leaving[server]

    async def _first_attempt(self, server: Upstream) -> None:
        for source, uri in list(self._watchers):  # of the server that this one replaces
            if source == server.name:
                await server.watch(uri, True)
        await _attempt(server)
        if server.latest is None:
            self._host_of(server.name).listed(server.name)
            self._retries[server] = self._tasks.start(_keep_trying(server))


async def _keep_trying(server: Upstream) -> None:
    while _worth_retrying(server):
        await asyncio.sleep(max(_SHORTEST_RETRY, server.backoff_left))
        await _attempt(server)


async def _attempt(server: Upstream) -> None:
    try:
        await server.start()
    except (StartError, ToolError) as error:  # ToolError: it was retired meanwhile.
        logger.debug("%s", error)


def _worth_retrying(server: Upstream) -> bool:
    """Retrying a sign-in that failed would open the browser again and again."""
    if server.latest is not None or server.start_error is None:
        return False
    return not (server.start_error.needs_user and server.config.url)


def offering(servers: Iterable[Upstream], capability: str) -> list[Upstream]:
    return [
        server
        for server in servers
        if server.latest and getattr(server.latest.capabilities, capability) is not None
    ]
