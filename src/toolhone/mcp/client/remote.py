"""A server at a URL, over Streamable HTTP or legacy SSE."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from toolhone.mcp.client.oauth import Pause, auth_for
from toolhone.mcp.config import ServerConfig
from toolhone.mcp.framing import MAX_MESSAGE_BYTES

# Calls have their own deadline, and an idle event stream is not a fault.
_TIMEOUT = httpx2.Timeout(30, read=None, pool=None)
# Each call holds a connection, so a limit would queue quick calls behind ones that hang.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=64)


class RemoteServer:
    """One connection to a URL. It keeps the last refusal's status, which the SDK's errors lose."""

    def __init__(self, config: ServerConfig, pause: Pause, *, sse: bool) -> None:
        self.status: int | None = None
        self._config = config
        self._pause = pause
        self._sse = sse

    @asynccontextmanager
    async def running(self) -> AsyncIterator[tuple[Any, Any]]:
        url = self._config.url or ""
        if self._sse:
            async with sse_client(
                url, httpx_client_factory=self._http, max_sse_event_size=MAX_MESSAGE_BYTES
            ) as streams:
                yield streams
            return
        async with (
            self._http() as http,
            streamable_http_client(
                url,
                http_client=http,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def _http(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=dict(self._config.headers),
            auth=auth_for(self._config, self._pause),
            timeout=_TIMEOUT,
            limits=_LIMITS,
            event_hooks={"response": [self._record]},
        )

    async def _record(self, response: httpx2.Response) -> None:
        if self._sse or response.request.method == "POST":
            self.status = response.status_code if response.is_error else None
