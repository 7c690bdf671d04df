"""The gateway's clients, as its upstream servers see them between calls."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress

from mcp import types
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ServerEvent
from mcp.shared.subscriptions import ResourceUpdated, event_from_wire, event_to_notification
from pydantic import ValidationError

from toolhone.core import Json
from toolhone.mcp.client.downstream import Answers, Host, Questions
from toolhone.mcp.content import on_wire
from toolhone.mcp.gateway.callers import Callers, ask_session, loud_enough

_HANDSHAKE_SECONDS = 30.0
_ELICITATION = types.ClientCapabilities.model_validate({"elicitation": {"form": {}, "url": {}}})


class Audience(Host):
    """Given the one stdio client's first message, it speaks to servers in that client's era and
    with its capabilities, so that they behave as they would without the gateway."""

    def __init__(self, callers: Callers, opening: Json | None) -> None:
        self.bus = InMemorySubscriptionBus()
        self.on_listed: Callable[[], object] = lambda: None
        self.public_uri: Callable[[str, str], str] = lambda source, uri: uri
        self.prefers_handshake = opening is not None and opening.get("method") == "initialize"
        self.capabilities = _capabilities(opening, self.prefers_handshake)
        self._callers = callers
        self._session: asyncio.Future[ServerSession] = asyncio.Future()

    def greet(self, session: ServerSession) -> None:
        """Keep the session of a stdio client that has finished its handshake."""
        if not self._session.done():
            self._session.set_result(session)

    def listed(self, source: str) -> None:
        self.on_listed()

    async def ask(self, questions: Questions) -> Answers:
        if self.prefers_handshake:
            # Servers ask for roots as they start, which is before we have answered the client.
            await asyncio.wait([self._session], timeout=_HANDSHAKE_SECONDS)
        if not self._session.done():
            return await super().ask(questions)
        return await ask_session(self._session.result(), questions)

    async def notify(self, source: str, notification: types.ServerNotification) -> None:
        event = event_from_wire(notification.method, on_wire(notification).get("params"))
        if isinstance(event, ResourceUpdated):
            event = ResourceUpdated(self.public_uri(source, event.uri))
        if event is not None:
            await self.publish(event)
        elif isinstance(notification, types.LoggingMessageNotification):
            if loud_enough(notification.params.level, self._callers.log_level):
                await self._tell(notification)
        elif isinstance(notification, types.ElicitCompleteNotification):
            await self._tell(notification)

    async def publish(self, event: ServerEvent) -> None:
        await self.bus.publish(event)
        notification = event_to_notification(event, {})
        await self._tell(notification)

    async def _tell(self, notification: types.ServerNotification) -> None:
        if self._session.done():
            await self._session.result().send_notification(notification)


def _capabilities(opening: Json | None, handshake: bool) -> types.ClientCapabilities:
    with suppress(KeyError, TypeError, ValidationError):
        params = (opening or {})["params"]
        key = types.CLIENT_CAPABILITIES_META_KEY
        declared = params["capabilities"] if handshake else params["_meta"][key]
        capabilities = types.ClientCapabilities.model_validate(declared)
        # An old server asks for roots between calls, when a new client cannot be reached.
        return capabilities if handshake else capabilities.model_copy(update={"roots": None})
    return _ELICITATION
