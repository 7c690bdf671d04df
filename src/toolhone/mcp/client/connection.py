"""One life of a server, from its start to its end, owned by a task of its own."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import anyio
from mcp import ClientSession, MCPError, types
from mcp.client.subscriptions import SubscriptionLost, listen
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

from toolhone.core.errors import nearest
from toolhone.core.version import __version__
from toolhone.mcp.client.exchange import Deadline, Exchange, Host
from toolhone.mcp.client.process import ServerProcess
from toolhone.mcp.client.remote import RemoteServer
from toolhone.mcp.client.session import LenientDispatcher, all_pages, negotiate
from toolhone.mcp.config import DEFAULT_STARTUP_TIMEOUT, ServerConfig
from toolhone.mcp.tasks import Tasks
from toolhone.mcp.wire import on_wire

_RELIST_SECONDS = 10.0
_RELIST_PAUSE = 0.2
_RELISTEN_PAUSE = 5.0
_GLANCE_SECONDS = 2.0
_LISTS = {
    "prompts": [("prompts/list", "prompts")],
    "resources": [
        ("resources/list", "resources"),
        ("resources/templates/list", "resourceTemplates"),
    ],
}

logger = logging.getLogger("toolhone.mcp")


@dataclass(frozen=True)
class Approach:
    """How to open a connection."""

    handshake_first: bool
    sse: bool


class Connection:
    """The SDK's contexts must be left by the task that entered them, so one task does both."""

    session: ClientSession

    def __init__(
        self, config: ServerConfig, host: Host, approach: Approach, redact: Callable[[str], str]
    ) -> None:
        self.tools: dict[str, dict[str, Any]] = {}
        self.listed = asyncio.Event()
        self.ended = asyncio.Event()
        self.exchange = Exchange(config.name, host)
        self.tasks = Tasks()
        self.server = (
            ServerProcess(config, redact)
            if config.command
            else RemoteServer(config, self._paused, sse=approach.sse)
        )
        self._config = config
        self._host = host
        self._approach = approach
        self._startup = Deadline(config.startup_timeout or DEFAULT_STARTUP_TIMEOUT)
        self._scope = anyio.CancelScope()
        self._opened: asyncio.Future[None] = asyncio.Future()
        self._stale = asyncio.Event()
        self._watched: dict[str, asyncio.Task[None]] = {}
        self._error: BaseException | None = None

    @property
    def modern(self) -> bool:
        return self.session.discover_result is not None

    @property
    def capabilities(self) -> types.ServerCapabilities:
        return self.session.server_capabilities or types.ServerCapabilities()

    async def open(self) -> None:
        """Start the server and list its tools, or raise with nothing left running."""
        self._owner = asyncio.create_task(self._live())
        try:
            async with self._startup:
                await asyncio.wait([self._opened, self._owner], return_when=asyncio.FIRST_COMPLETED)
            if not self._opened.done():
                raise self._error or ConnectionClosedError(types.CONNECTION_CLOSED, "closed")
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Returns when no process of the server is left."""
        self.ended.set()
        self._scope.cancel()
        await asyncio.wait([self._owner])

    async def wound_up(self, seconds: float) -> None:
        """Give a connection that has ended a moment to collect the exit code and last output."""
        await asyncio.wait([self._owner], timeout=seconds)

    async def _live(self) -> None:
        try:
            with self._scope:
                async with self.server.running() as streams, self._session_on(streams) as session:
                    self.session = session
                    await self._serve()
        except Exception as error:
            self._error = error
        finally:
            self._end()
            await self.tasks.cancel()

    def _session_on(self, streams: tuple[Any, Any]) -> ClientSession:
        return ClientSession(
            dispatcher=LenientDispatcher(streams, self._config.name, self._end),
            client_info=types.Implementation(name="toolhone", version=__version__),
            message_handler=self._on_message,
            validate_tool_results=False,
            **self.exchange.callbacks(),
        )

    def _end(self) -> None:
        self.ended.set()
        self.listed.set()  # Releases the calls that wait for a listing.

    async def _serve(self) -> None:
        stdio = isinstance(self.server, ServerProcess)
        await negotiate(self.session, handshake_first=self._approach.handshake_first, stdio=stdio)
        await self._list_tools()
        self.listed.set()
        self._opened.set_result(None)
        self.tasks.start(self._keep_listed())
        if self.modern and any((changes := self._announced_changes()).values()):
            self.tasks.start(self._listen(changes))
        await self.ended.wait()

    def _announced_changes(self) -> dict[str, bool]:
        return {
            f"{kind}_list_changed": bool(capability and capability.list_changed)
            for kind in ("tools", "prompts", "resources")
            for capability in [getattr(self.capabilities, kind)]
        }

    async def _list_tools(self) -> None:
        async def page(params: dict[str, Any]) -> dict[str, Any]:
            cursor = types.PaginatedRequestParams(**params) if params else None
            return on_wire(await self.session.list_tools(params=cursor))

        try:
            tools = await all_pages(page, "tools", self._config.name)
        except MCPError as error:
            # Some servers have tools and do not declare them, so all are asked.
            if self.capabilities.tools is not None or isinstance(error, ConnectionClosedError):
                raise
            tools = []
        self.tools = {tool["name"]: tool for tool in tools if self._config.offers(tool["name"])}
        # A client's config may name a tool that the server has dropped, so nothing is withheld.
        for rule in set(self._config.disabled_tools) - {tool["name"] for tool in tools}:
            for name in nearest(rule, self.tools, 1, cutoff=0.9):
                text = "%s: '%s' is switched off and is no tool. '%s' is still on."
                logger.warning(text, self._config.name, rule, name)

    async def offers(self) -> dict[str, bool]:
        """Of prompts and resources, the kinds that it declares, and whether it may list any."""

        async def lists_any(method: str, key: str) -> bool:
            try:
                page = await self.exchange.request(self.session, method, {}, _GLANCE_SECONDS)
            except MCPError as error:
                return error.code != types.METHOD_NOT_FOUND
            except (TimeoutError, ValidationError):
                return True
            return bool(page.get(key) or page.get("nextCursor"))

        return {
            kind: any(await asyncio.gather(*(lists_any(*each) for each in lists)))
            for kind, lists in _LISTS.items()
            if getattr(self.capabilities, kind) is not None
        }

    async def _keep_listed(self) -> None:
        while await self._stale.wait():
            self._stale.clear()
            try:
                async with asyncio.timeout(_RELIST_SECONDS):
                    await self._list_tools()
            except (MCPError, TimeoutError, ValidationError):
                logger.warning("%s: its tools changed, and it did not list them", self._config.name)
            finally:
                self.listed.set()
            self._host.listed(self._config.name)
            await asyncio.sleep(_RELIST_PAUSE)

    async def _listen(self, wanted: Mapping[str, Any]) -> None:
        """Hold a stream open for a new server's news, which arrives in `_on_message`."""
        with suppress(MCPError):  # It refuses, although it declared the capability.
            while True:
                with suppress(SubscriptionLost, ConnectionClosedError):
                    async with listen(self.session, **wanted) as events:
                        async for _ in events:
                            pass
                await asyncio.sleep(_RELISTEN_PAUSE)
                self._stale.set()

    async def watch(self, uri: str, wanted: bool, timeout: float) -> None:
        """Start or stop asking for a resource's updates."""
        if not self.modern:
            method = "resources/subscribe" if wanted else "resources/unsubscribe"
            await self.exchange.request(self.session, method, {"uri": uri}, timeout)
        elif wanted and uri not in self._watched:
            self._watched[uri] = self.tasks.start(self._listen({"resource_subscriptions": [uri]}))
        elif not wanted and uri in self._watched:
            self._watched.pop(uri).cancel()

    async def _on_message(self, message: types.ServerNotification | Exception) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.listed.clear()
            self._stale.set()
        elif not isinstance(
            message, Exception | types.ProgressNotification | types.LoggingMessageNotification
        ):
            await self._host.notify(self._config.name, message)

    @contextmanager
    def _paused(self) -> Iterator[None]:
        with self._startup.paused(), self.exchange.paused():
            yield
