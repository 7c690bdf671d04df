"""The MCP server that clients talk to, in either era of the protocol."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import MCPError, types
from mcp.server import NotificationOptions, Server
from mcp.server.subscriptions import (
    ListenHandler,
    PromptsListChanged,
    ResourcesListChanged,
    ServerEvent,
    ToolsListChanged,
)
from opentelemetry import trace

from toolhone.core import Json
from toolhone.core.version import __version__
from toolhone.mcp.client.upstream import Upstream
from toolhone.mcp.gateway.callers import Audience, Callers, Context
from toolhone.mcp.gateway.catalog import LiveCatalog, Load
from toolhone.mcp.gateway.pool import Pool
from toolhone.mcp.gateway.relay import Directory, Relay, offering
from toolhone.mcp.tasks import Tasks
from toolhone.mcp.wire import on_wire

# Some clients give a server 10 s to greet them, and some never read a list twice. So a slow
# upstream may hold up the greeting for less than that, and the first lists for a little longer.
GREETING_SECONDS = 8.0
FIRST_LIST_SECONDS = 12.0
_LIST_EVENTS: dict[str, ServerEvent] = {
    "prompts": PromptsListChanged(),
    "resources": ResourcesListChanged(),
}
_COMPLETE: Json = {"resultType": "complete"}
_UNCACHED = {**_COMPLETE, "ttlMs": 0, "cacheScope": "private"}


class Gateway(Server[Any]):
    """Answers clients from a catalog that follows its upstream servers.

    Args:
        started: The loop's time when the gateway's process started.
        opening: The first message of the one client on stdio, if it has come.
    """

    def __init__(
        self, load: Load, *, timeout: float, started: float, stdio: bool, opening: Json | None
    ) -> None:
        super().__init__("toolhone", version=__version__, get_tool_input_schema=self._input_schema)
        self._stdio = stdio
        self._lists_by = started + FIRST_LIST_SECONDS
        self._tasks = Tasks()
        self._callers = Callers(one_client=stdio)
        self._audience = Audience(self._callers, opening)
        self._pool = Pool(self._audience, ready_by=started + GREETING_SECONDS, timeout=timeout)
        self._live = LiveCatalog(load, self._pool, timeout)
        self._relay = Relay(self._pool)
        self._listeners = ListenHandler(self._audience.bus)
        self._joined: set[Upstream] = set()
        self._audience.on_listed = lambda: self._tasks.start(self._refresh())
        self._audience.public_uri = self._relay.public_uri
        self._add_handlers()

    @property
    def is_open(self) -> bool:
        return self._live.is_open

    async def open(self) -> None:
        await self._live.open()
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            # No source has set up OpenTelemetry, so the SDK's spans would only cost time.
            self.middleware.clear()
        self._joined = set(self._pool) - set(self._pool.absent)
        self.instructions = self._live.instructions

    def end_streams(self) -> None:
        """End the requests that would otherwise never finish."""
        self._listeners.close()
        self._callers.close()

    async def aclose(self) -> None:
        self.end_streams()
        await self._tasks.cancel()
        await self._pool.aclose()

    def get_capabilities(
        self, notification_options: NotificationOptions | None = None, *args: Any, **kwargs: Any
    ) -> types.ServerCapabilities:
        """Offer what some server offers, or might once it joins."""
        # Stateless HTTP has no stream on which to tell an old client of a change.
        changes = NotificationOptions(self._stdio, self._stdio, self._stdio)
        capabilities = super().get_capabilities(changes, *args, **kwargs)
        for name in ("prompts", "resources", "completions", "logging"):
            if not self._pool.absent and not offering(self._pool, name):
                setattr(capabilities, name, None)
        return capabilities

    def _add_handlers(self) -> None:
        relay, paged = self._relay, types.PaginatedRequestParams
        requests: list[tuple[str, Any, Callable[[Context, Any], Awaitable[Any]]]] = [
            ("tools/list", paged, self._list_tools),
            ("tools/call", types.CallToolRequestParams, self._call_tool),
            ("prompts/list", paged, self._lister(relay.prompts)),
            ("prompts/get", types.GetPromptRequestParams, self._get_prompt),
            ("resources/list", paged, self._lister(relay.resources)),
            ("resources/templates/list", paged, self._lister(relay.templates)),
            ("resources/read", types.ReadResourceRequestParams, self._read_resource),
            ("resources/subscribe", types.SubscribeRequestParams, self._subscribe),
            ("resources/unsubscribe", types.UnsubscribeRequestParams, self._subscribe),
            ("subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen),
            ("completion/complete", types.CompleteRequestParams, self._complete),
            ("logging/setLevel", types.SetLevelRequestParams, self._set_level),
        ]
        for method, params_type, handler in requests:
            self.add_request_handler(method, params_type, handler)
        if self._stdio:
            plain = types.NotificationParams
            self.add_notification_handler("notifications/initialized", plain, self._greeted)
            self.add_notification_handler("notifications/roots/list_changed", plain, self._roots)

    async def _refresh(self) -> None:
        if await self._live.refresh():
            await self._audience.publish(ToolsListChanged())
        if not self._live.is_open:
            return
        self.instructions = self._live.instructions
        joined = set(self._pool) - set(self._pool.absent) - self._joined
        self._joined |= joined
        for capability, event in _LIST_EVENTS.items():
            if joined.intersection(offering(self._pool, capability)):
                await self._audience.publish(event)

    async def _caught_up(self) -> None:
        await self._pool.settle(self._lists_by)
        # In a task of its own, or a client's cancellation would leave a build half done.
        await asyncio.wait([self._tasks.start(self._refresh())])

    def _input_schema(self, name: str) -> Json | None:
        schema: Json | None = self._live.view.listing.get(name, {}).get("inputSchema")
        return schema

    async def _list_tools(self, ctx: Context, params: types.PaginatedRequestParams) -> Json:
        _refuse_cursor(params)
        await self._caught_up()
        return {**_UNCACHED, "tools": list(self._live.view.listing.values())}

    async def _call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> Json:
        if self._live.view.catalog.get(params.name) is None:
            await self._pool.retry_now()
            await self._caught_up()
        view = self._live.view
        if view.catalog.get(params.name) is None:
            text = f"{view.catalog.unknown(params.name)} {self._live.absence_note}"
            raise MCPError(types.INVALID_PARAMS, text.strip())

        def work() -> Awaitable[Json]:
            return view.call(
                params.name, params.arguments, str(ctx.request_id), ctx.protocol_version
            )

        return _COMPLETE | await self._callers.run(ctx, params, work)

    def _lister(self, directory: Directory) -> Callable[[Context, Any], Awaitable[Json]]:
        async def handle(ctx: Context, params: types.PaginatedRequestParams) -> Json:
            _refuse_cursor(params)
            await self._pool.settle(self._lists_by)
            return _UNCACHED | await directory.list()

        return handle

    async def _get_prompt(self, ctx: Context, params: types.GetPromptRequestParams) -> Json:
        return _COMPLETE | await self._callers.run(
            ctx, params, lambda: self._relay.get_prompt(params.name, params.arguments)
        )

    async def _read_resource(self, ctx: Context, params: types.ReadResourceRequestParams) -> Json:
        async def work() -> Json:
            return _UNCACHED | await self._relay.read_resource(params.uri)

        return await self._callers.run(ctx, params, work)

    async def _complete(self, ctx: Context, params: types.CompleteRequestParams) -> Json:
        return _COMPLETE | await self._relay.complete(on_wire(params))

    async def _subscribe(self, ctx: Context, params: types.SubscribeRequestParams) -> Json:
        if self._stdio:
            await self._relay.watch(params.uri, ctx.method == "resources/subscribe")
        return {}

    async def _listen(self, ctx: Context, params: types.SubscriptionsListenRequestParams) -> Any:
        watched = []
        try:
            for uri in params.notifications.resource_subscriptions or ():
                watched.append(uri)
                await self._relay.watch(uri, True)
            return await self._listeners(ctx, params)
        finally:
            for uri in watched:
                self._tasks.start(self._relay.watch(uri, False))

    async def _set_level(self, ctx: Context, params: types.SetLevelRequestParams) -> Json:
        if self._stdio:
            self._callers.log_level = params.level
            for server in offering(self._pool, "logging"):
                self._tasks.start(server.set_log_level(params.level))
        return {}

    async def _greeted(self, ctx: Context, params: types.NotificationParams) -> None:
        self._audience.greet(ctx.session)

    async def _roots(self, ctx: Context, params: types.NotificationParams) -> None:
        for server in self._pool:
            if server.latest is not None and not server.latest.modern:
                await server.latest.session.send_notification(types.RootsListChangedNotification())


def _refuse_cursor(params: types.PaginatedRequestParams) -> None:
    if params.cursor:
        raise MCPError(types.INVALID_PARAMS, "Unknown cursor: this list comes in one page")
