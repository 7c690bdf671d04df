"""The gateway: one pool of servers, a live catalog, and an endpoint for each caller or entry."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence

from mcp.server.subscriptions import ServerEvent
from opentelemetry import trace

from toolhone.core.errors import InputError
from toolhone.core.tool import Middleware
from toolhone.mcp.gateway.callers import Audience
from toolhone.mcp.gateway.catalog import LiveCatalog
from toolhone.mcp.gateway.endpoint import Endpoint
from toolhone.mcp.gateway.pool import Pool
from toolhone.mcp.gateway.setup import Part, Setup
from toolhone.mcp.tasks import Tasks

# Some clients give a server 10 s to greet them, and some never read a list twice. So a slow
# upstream may hold up the greeting for less than that, and the first lists for a little longer.
GREETING_SECONDS = 8.0
FIRST_LIST_SECONDS = 12.0
_BETWEEN_ENTRIES = 1.0
_POLL_SECONDS = 0.02


class Gateway:
    """Answers clients from catalogs that follow the plan and its servers.

    Args:
        read: Reads the sources from disk. It may block.
        is_lazy: A server that a lock knows starts only when it is needed.
    """

    def __init__(
        self,
        read: Callable[[], Setup],
        *,
        is_lazy: bool = False,
        middleware: Sequence[Middleware] = (),
    ) -> None:
        self._tasks = Tasks()
        self._pool = Pool(self._host_of)
        self.live = LiveCatalog(read, self._pool, is_lazy=is_lazy, middleware=middleware)
        self.live.on_change = self._catch_up
        self.endpoints: list[Endpoint] = []
        self._audience = Audience(one_client=False)

    def add(self, caller: str, part: Part, audience: Audience, started: float) -> Endpoint:
        """It can answer once `open` has returned.

        Args:
            started: The loop's time when its client began to wait.
        """
        self.live.want(part, started + GREETING_SECONDS)
        lists_by = started + FIRST_LIST_SECONDS
        endpoint = Endpoint(caller, part, self.live, self._pool, audience, lists_by=lists_by)
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            # Nothing has set up OpenTelemetry, so the SDK's spans would only cost time.
            endpoint.middleware.clear()
        self.endpoints.append(endpoint)
        self._audience = audience
        audience.on_listed = lambda: self._tasks.start(self._refresh())
        audience.on_event = self._pass_on
        return endpoint

    async def open(self) -> None:
        """Serve all that was added. Raises InputError if there is no hope of serving a tool."""
        was_open = await self.live.open()
        self._catch_up()
        if not was_open:
            self._tasks.start(self.live.follow_files())

    async def gathered(self) -> None:
        """Wait while a client is still starting entries. Some read a list only once."""
        expected, loop = set((await self.live.setup()).entries), asyncio.get_running_loop()
        missing, until = None, 0.0
        while now := expected - {each.part.entry for each in self.endpoints}:
            if now != missing:
                missing, until = now, loop.time() + _BETWEEN_ENTRIES
            elif loop.time() > until:
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def remove(self, endpoint: Endpoint) -> None:
        self.endpoints.remove(endpoint)
        if all(each.part != endpoint.part for each in self.endpoints):
            self.live.drop(endpoint.part)
        await endpoint.aclose()

    async def let_go(self) -> None:
        """Stop the servers whose entries have gone."""
        try:
            if self.live.is_open and self.endpoints:
                await self.live.open()
        except InputError:  # Whoever is joining with the mistake reports it.
            return
        await self._pool.retired()

    def end_streams(self) -> None:
        for endpoint in self.endpoints:
            endpoint.end_streams()

    async def aclose(self) -> None:
        await self._tasks.cancel()
        await asyncio.gather(*(endpoint.aclose() for endpoint in self.endpoints))
        await self._pool.aclose()

    def _host_of(self, source: str) -> Audience:
        own = (each.audience for each in self.endpoints if each.part.entry == source)
        return next(own, self._audience)

    async def _refresh(self) -> None:
        await self.live.refresh()
        self._catch_up()  # A server may come back with the same tools and other instructions.

    def _catch_up(self) -> None:
        for endpoint in self.endpoints:
            if self.live.serves(endpoint.part):
                endpoint.catch_up()

    async def _pass_on(self, source: str, event: ServerEvent) -> None:
        for endpoint in list(self.endpoints):
            await endpoint.pass_on(source, event)
