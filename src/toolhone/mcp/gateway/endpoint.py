"""The MCP server that one caller's clients talk to, in either era of the protocol."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from mcp import MCPError, types
from mcp.server import NotificationOptions, Server
from mcp.server.apps import client_supports_apps
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ResourcesListChanged,
    ServerEvent,
    ToolsListChanged,
)
from mcp.shared.subscriptions import ResourceUpdated, event_to_notification

from toolhone.core.jsontext import Json
from toolhone.core.version import __version__
from toolhone.mcp.client.upstream import Upstream
from toolhone.mcp.gateway.callers import Audience, Callers, Context
from toolhone.mcp.gateway.catalog import LiveCatalog
from toolhone.mcp.gateway.pool import Pool, offering
from toolhone.mcp.gateway.relay import Directory
from toolhone.mcp.gateway.setup import Part
from toolhone.mcp.tasks import Tasks
from toolhone.mcp.wire import on_wire

_LIST_EVENTS: dict[str, ServerEvent] = {
    "prompts": PromptsListChanged(),
    "resources": ResourcesListChanged(),
}
_COMPLETE: Json = {"resultType": "complete"}
_UNCACHED = {**_COMPLETE, "ttlMs": 0, "cacheScope": "private"}


class Endpoint(Server[Any]):
    """Answers from one part. Subscriptions and calls that wait for an answer are its own.

    Args:
        caller: The name of its token, or "" if that has none.
        lists_by: The loop's time after which a list no longer waits for a slow server.
    """

    def __init__(
        self,
        caller: str,
        part: Part,
        live: LiveCatalog,
        pool: Pool,
        audience: Audience,
        *,
        lists_by: float,
    ) -> None:
        super().__init__(
            part.entry or "toolhone", version=__version__, get_tool_input_schema=self._input_schema
        )
        self.caller, self.part, self.audience = caller, part, audience
        self._live, self._pool = live, pool
        self._lists_by = lists_by
        self._stdio = audience.one_client
        self._tasks = Tasks()
        self._relay = live.relays[part]
        self._callers = Callers(caller, audience)
        self._bus = InMemorySubscriptionBus()
        self._listeners = ListenHandler(self._bus)
        self._listing: dict[str, Json] | None = None
        self._offering: dict[str, list[Upstream]] = {}
        self._add_handlers()

    @property
    def _servers(self) -> Sequence[Upstream]:
        return self._relay.servers

    def catch_up(self) -> None:
        """Tell the clients which lists have changed since the last time."""
        self.instructions = self._live.instructions(self.part)
        listing = self._live.view(self.part).listing
        offers = {kind: offering(self._servers, kind) for kind in _LIST_EVENTS}
        if self._listing is not None:
            events = [_LIST_EVENTS[kind] for kind in offers if offers[kind] != self._offering[kind]]
            if listing != self._listing:
                events.append(ToolsListChanged())
            for event in events:
                self._tasks.start(self._publish(event))
        self._listing, self._offering = listing, offers

    async def pass_on(self, source: str, event: ServerEvent) -> None:
        """A server's news, if this profile has that server."""
        server = next((each for each in self._servers if each.name == source), None)
        if server is not None and isinstance(event, ResourceUpdated):
            for uri in self._relay.updated(server, event.uri):
                await self._publish(ResourceUpdated(uri))
        elif server is not None:
            self._relay.forget_lists()
            await self._publish(event)

    def end_streams(self) -> None:
        """End the requests that would otherwise never finish."""
        self._listeners.close()
        self._callers.close()

    async def aclose(self) -> None:
        self.end_streams()
        await self._tasks.cancel()

    def get_capabilities(
        self, notification_options: NotificationOptions | None = None, *args: Any, **kwargs: Any
    ) -> types.ServerCapabilities:
        """Offer what some server offers, or might once it joins."""
        # Stateless HTTP has no stream on which to tell an old client of a change.
        changes = NotificationOptions(self._stdio, self._stdio, self._stdio)
        capabilities = super().get_capabilities(changes, *args, **kwargs)
        idle = [server for server in self._servers if server.latest is None]
        for name in ("prompts", "resources", "completions", "logging"):
            is_coming = any(
                name not in _LIST_EVENTS or self._live.offers(server, name) is not None
                for server in idle
            )
            if not (is_coming or offering(self._servers, name)):
                setattr(capabilities, name, None)
        return capabilities

    def _add_handlers(self) -> None:
        relay, paged = self._relay, types.PaginatedRequestParams
        requests: list[tuple[str, Any, Callable[[Context, Any], Awaitable[Any]]]] = [
            ("tools/list", paged, self._list_tools),
            ("tools/call", types.CallToolRequestParams, self._call_tool),
            ("prompts/list", paged, self._lister(relay.prompts, "prompts")),
            ("prompts/get", types.GetPromptRequestParams, self._get_prompt),
            ("resources/list", paged, self._lister(relay.resources, "resources")),
            ("resources/templates/list", paged, self._lister(relay.templates, "resources")),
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

    async def _publish(self, event: ServerEvent) -> None:
        await self._bus.publish(event)
        await self.audience.tell(event_to_notification(event, {}))

    async def _tools_known(self) -> None:
        await self._pool.settle(self._live.unlisted(self.part), self._lists_by)
        # In a task of its own, or a client's cancellation would leave a build half done.
        await asyncio.wait([self._tasks.start(self._live.refresh())])

    async def _servers_started(self, kind: str) -> None:
        """A lock holds no prompts and no resources, only whether a server has any."""
        self._pool.wake(each for each in self._servers if self._live.offers(each, kind))
        # One that is woken only now has had no time yet.
        until = None if self.part.entry else self._lists_by
        await self._pool.settle(self._servers, until)

    def _input_schema(self, name: str) -> Json | None:
        listing = self._live.view(self.part).listing
        schema: Json | None = listing.get(name, {}).get("inputSchema")
        return schema

    async def _list_tools(self, ctx: Context, params: types.PaginatedRequestParams) -> Json:
        _refuse_cursor(params)
        await self._tools_known()
        # Over stateless HTTP an old client's capabilities are gone after its greeting.
        hosts_apps = None if ctx.session.client_capabilities is None else client_supports_apps(ctx)
        return {**_UNCACHED, "tools": self._live.view(self.part).tools(hosts_apps)}

    async def _call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> Json:
        live, part, name = self._live, self.part, params.name

        async def work() -> Json:
            if not live.view(part).knows(name):
                await self._pool.retry_now(self._servers)
                await self._tools_known()
            view = live.view(part)
            # An unknown name is dispatched too, so that traces and metrics have it.
            call_id, revision = str(ctx.request_id), ctx.protocol_version
            reply = await live.call(part, name, params.arguments, call_id, revision)
            if not view.knows(name):
                text = f"{view.catalog.unknown(name, [*view.listing])} {live.absence_note(part)}"
                raise MCPError(types.INVALID_PARAMS, text.strip())
            return reply

        return _COMPLETE | await self._callers.run(ctx, params, work)

    def _lister(self, directory: Directory, kind: str) -> Callable[[Context, Any], Awaitable[Json]]:
        async def handle(ctx: Context, params: types.PaginatedRequestParams) -> Json:
            _refuse_cursor(params)
            await self._servers_started(kind)
            return _UNCACHED | await directory.list(self._servers)

        return handle

    async def _get_prompt(self, ctx: Context, params: types.GetPromptRequestParams) -> Json:
        await self._servers_started("prompts")
        return _COMPLETE | await self._callers.run(
            ctx, params, lambda: self._relay.get_prompt(params.name, params.arguments)
        )

    async def _read_resource(self, ctx: Context, params: types.ReadResourceRequestParams) -> Json:
        async def work() -> Json:
            self._pool.wake(self._servers)  # It may have what no list shows, such as an app's view.
            await self._servers_started("resources")
            return _UNCACHED | await self._relay.read_resource(params.uri)

        return await self._callers.run(ctx, params, work)

    async def _complete(self, ctx: Context, params: types.CompleteRequestParams) -> Json:
        return _COMPLETE | await self._relay.complete(on_wire(params))

    async def _subscribe(self, ctx: Context, params: types.SubscribeRequestParams) -> Json:
        if self._stdio:
            await self._servers_started("resources")
            await self._relay.watch(params.uri, ctx.method == "resources/subscribe")
        return {}

    async def _listen(self, ctx: Context, params: types.SubscriptionsListenRequestParams) -> Any:
        watched = []
        try:
            for uri in params.notifications.resource_subscriptions or ():
                await self._servers_started("resources")
                watched.append(uri)
                await self._relay.watch(uri, True)
            return await self._listeners(ctx, params)
        finally:
            for uri in watched:
                self._tasks.start(self._relay.watch(uri, False))

    async def _set_level(self, ctx: Context, params: types.SetLevelRequestParams) -> Json:
        if self._stdio:
            self.audience.log_level = params.level
            for server in self._servers:
                self._tasks.start(self._pass_on_level(server))
        return {}

    async def _pass_on_level(self, server: Upstream) -> None:
        await self._pool.settle([server])
        if offering([server], "logging"):
            await server.set_log_level(self.audience.log_level)

    async def _greeted(self, ctx: Context, params: types.NotificationParams) -> None:
        self.audience.greet(ctx.session)

    async def _roots(self, ctx: Context, params: types.NotificationParams) -> None:
        for server in self._servers:
            if server.latest is not None and not server.latest.modern:
                await server.latest.session.send_notification(types.RootsListChangedNotification())


def _refuse_cursor(params: types.PaginatedRequestParams) -> None:
    if params.cursor:
        raise MCPError(types.INVALID_PARAMS, "Unknown cursor: this list comes in one page")
