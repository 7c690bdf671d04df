"""The gateway's upstream servers, which outlive each catalog that is built from them."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterator
from dataclasses import replace

from toolhone.core import Catalog
from toolhone.core.errors import SourceError
from toolhone.mcp.client.exchange import Host
from toolhone.mcp.client.tools import tools_of
from toolhone.mcp.client.upstream import StartError, Upstream
from toolhone.mcp.config import ServerConfig
from toolhone.mcp.tasks import Tasks

_SHORTEST_RETRY = 1.0
_PATIENCE_ON_DEMAND = 5.0

logger = logging.getLogger("toolhone.mcp")


class Pool:
    """Starts each server once, and keeps trying those that did not start.

    Args:
        ready_by: The loop's time after which `connect` no longer waits for a slow server.
        timeout: The call timeout of servers whose config gives none.
    """

    def __init__(self, host: Host, *, ready_by: float, timeout: float) -> None:
        self._host = host
        self._ready_by = ready_by
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._first_attempts: dict[Upstream, asyncio.Task[None]] = {}
        self._tasks = Tasks()
        self._last_demand = 0.0

    def __iter__(self) -> Iterator[Upstream]:
        return iter(list(self._first_attempts))

    @property
    def absent(self) -> list[Upstream]:
        """The servers that have never started, and so have no tools in the catalog."""
        return [upstream for upstream in self if upstream.latest is None]

    async def connect(self, config: ServerConfig) -> Catalog:
        """Like `toolhone.mcp.connect`, but the connection stays the pool's."""
        config = replace(config, call_timeout=config.call_timeout or self._timeout)
        upstream = next((known for known in self if known.config == config), None)
        if upstream is None:
            upstream = Upstream(config, self._host, self._loop)
            self._first_attempts[upstream] = self._tasks.start(self._first_attempt(upstream))
        if not (attempt := self._first_attempts[upstream]).done():
            patience = max(0.0, self._ready_by - self._loop.time())
            await asyncio.wait([attempt], timeout=None if config.required else patience)
        if upstream.latest is None:
            raise why_absent(upstream)
        return Catalog(tools_of(upstream, upstream.latest.tools.values()))

    async def settle(self, until: float) -> None:
        """Wait for the servers that are still on their first start."""
        starting = [attempt for attempt in self._first_attempts.values() if not attempt.done()]
        if starting and (patience := until - self._loop.time()) > 0:
            await asyncio.wait(starting, timeout=patience)

    async def retry_now(self) -> None:
        """Someone is asking for a tool that is not here, so do not leave them to the backoff."""
        failed = [upstream for upstream in self.absent if _worth_retrying(upstream)]
        if failed and self._loop.time() - self._last_demand > _SHORTEST_RETRY:
            attempts = [self._tasks.start(self._attempt(upstream)) for upstream in failed]
            await asyncio.wait(attempts, timeout=_PATIENCE_ON_DEMAND)
            self._last_demand = self._loop.time()

    async def aclose(self) -> None:
        await self._tasks.cancel()
        await asyncio.gather(*(upstream.aclose() for upstream in self))

    async def _first_attempt(self, upstream: Upstream) -> None:
        await self._attempt(upstream)
        if upstream.latest is None:
            self._host.listed(upstream.name)
            self._tasks.start(self._keep_trying(upstream))

    async def _keep_trying(self, upstream: Upstream) -> None:
        while upstream.latest is None and _worth_retrying(upstream):
            await asyncio.sleep(max(_SHORTEST_RETRY, upstream.backoff_left))
            await self._attempt(upstream)

    async def _attempt(self, upstream: Upstream) -> None:
        try:
            await upstream.start()
        except StartError as error:
            logger.debug("%s", error)


def why_absent(upstream: Upstream) -> SourceError:
    return upstream.start_error or SourceError(
        "it has not answered yet", source=upstream.name, remedy="Its tools are added when it does."
    )


def _worth_retrying(upstream: Upstream) -> bool:
    """Retrying a sign-in that failed would open the browser again and again."""
    error = upstream.start_error
    return error is not None and not (error.needs_user and upstream.config.url)
