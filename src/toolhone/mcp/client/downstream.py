"""Whoever stands behind a connection: where a server's questions, logs and news go."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, Protocol

from mcp import MCPError, types

Questions = Mapping[str, types.InputRequest]
Answers = Mapping[str, types.InputResponse]


class Caller(Protocol):
    """The request on whose behalf a server is being called."""

    @property
    def client(self) -> object:
        """The same object for all requests that are known to come from one client."""

    @property
    def meta(self) -> Mapping[str, Any]:
        """Entries for the `_meta` of each request made for it."""

    @property
    def capabilities(self) -> types.ClientCapabilities:
        """What it can be asked for."""

    async def ask(self, questions: Questions) -> Answers: ...

    async def log(self, params: types.LoggingMessageNotificationParams) -> None: ...


current_caller: ContextVar[Caller | None] = ContextVar("toolhone_mcp_caller", default=None)


class Host:
    """The program that holds the connections. This one, the library, answers no questions."""

    capabilities = types.ClientCapabilities()
    prefers_handshake = False

    async def ask(self, questions: Questions) -> Answers:
        """Answer questions that cannot be traced to one call."""
        raise MCPError(types.INVALID_REQUEST, "it asked for input, and no one here can give it")

    async def notify(self, source: str, notification: types.ServerNotification) -> None:
        """Take a notification that belongs to no call."""

    def listed(self, source: str) -> None:
        """Learn that a server has started, or that its list of tools has been read again."""
