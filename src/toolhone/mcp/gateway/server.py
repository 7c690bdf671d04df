"""The gateway: one pool of servers, a live catalog, and an endpoint for each caller."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence

from mcp.server.subscriptions import ServerEvent
from opentelemetry import trace

from toolhone.core.tool import Middleware
from toolhone.mcp.gateway.callers import Audience
from toolhone.mcp.gateway.catalog import LiveCatalog, ProfileName, Setup
from toolhone.mcp.gateway.endpoint import Endpoint
from toolhone.mcp.gateway.pool import Pool
from toolhone.mcp.tasks import Tasks

# Some clients give a server 10 s to greet them, and some never read a list twice. So a slow
# upstream may hold up the greeting for less than that, and the first lists for a little longer.
GREETING_SECONDS = 8.0
FIRST_LIST_SECONDS = 12.0


class Gateway:
    """Answers clients from catalogs that follow the plan and its servers.

    Args:
        read: Reads the sources from disk. It may block.
        callers: The profile of each caller, by name.
        started: The loop's time when the gateway's process started.
    """

    def __init__(
        self,
        read: Callable[[], Setup],
        callers: Mapping[str, ProfileName],
        audience: Audience,
        *,
        timeout: float,
        started: float,
        middleware: Sequence[Middleware] = (),
    ) -> None:
        self._ready_by = started + GREETING_SECONDS
        self._tasks = Tasks()
        self._pool = pool = Pool(audience, timeout)
        self.live = LiveCatalog(
            read, callers.values(), pool, timeout=timeout, middleware=middleware
        )
        lists_by = started + FIRST_LIST_SECONDS
        self.endpoints = {
            caller: Endpoint(caller, profile, self.live, pool, audience, lists_by=lists_by)
            for caller, profile in callers.items()
        }
        self.live.on_change = self._catch_up
        audience.on_listed = lambda: self._tasks.start(self._refresh())
        audience.on_event = self._pass_on

    async def open(self) -> None:
        await self.live.open(self._ready_by)
        self._tasks.start(self.live.follow_files())
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            # Nothing has set up OpenTelemetry, so the SDK's spans would only cost time.
            for endpoint in self.endpoints.values():
                endpoint.middleware.clear()

    def end_streams(self) -> None:
        for endpoint in self.endpoints.values():
            endpoint.end_streams()

    async def aclose(self) -> None:
        await self._tasks.cancel()
        await asyncio.gather(*(endpoint.aclose() for endpoint in self.endpoints.values()))
        await self._pool.aclose()

    async def _refresh(self) -> None:
        await self.live.refresh()
        if self.live.is_open:
            self._catch_up()  # A server may come back with the same tools and other instructions.

    def _catch_up(self) -> None:
        for endpoint in self.endpoints.values():
            endpoint.catch_up()

    async def _pass_on(self, source: str, event: ServerEvent) -> None:
        for endpoint in self.endpoints.values():
            await endpoint.pass_on(source, event)
