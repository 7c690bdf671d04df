"""A server at a URL, over Streamable HTTP or legacy SSE, with the SDK's OAuth flow."""

from __future__ import annotations

import os
import sys
import webbrowser
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx2
from mcp.client import oauth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from toolhone.mcp.config import ServerConfig
from toolhone.mcp.wire import MAX_MESSAGE_BYTES

Pause = Callable[[], AbstractContextManager[object]]

# Calls have their own deadline, and an idle event stream is not a fault.
_TIMEOUT = httpx2.Timeout(30, read=None, pool=None)
# Each call holds a connection, so a limit would queue quick calls behind ones that hang.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=64)


def token_folder() -> Path:
    """Where tokens are kept. The SDK's store lets only the user read it."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state, "toolhone", "oauth")


def auth_for(config: ServerConfig, pause: Pause) -> httpx2.Auth | None:
    """`pause` stops the timeouts while the user is in the browser."""
    url = httpx2.URL(config.url or "")
    has_credentials = url.userinfo or any(key.lower() == "authorization" for key in config.headers)
    if config.oauth is False or (config.oauth is None and has_credentials):
        return None

    async def sign_in(auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
        if not _someone_can_sign_in():
            raise oauth.AuthorizationRequiredError(
                "it asks you to sign in, and there is no browser or terminal here"
            )
        with pause():
            await oauth.authorize_in_browser(auth, challenge)

    options = config.oauth if isinstance(config.oauth, Mapping) else {}
    app = oauth.OAuthApp(
        "toolhone",
        store=_Tokens(),
        authorization_handler=sign_in,
        server_settings={config.url or "": _settings(options)},
        steps=_OwnClient(options) if options.get("client_id") else None,
    )
    return app.auth(config.url or "", user_id="local")


class _Tokens(oauth.FileOAuthStore):
    """Reads without creating the file, so that open servers work from a read-only home."""

    def __init__(self) -> None:
        self._folder = token_folder()
        super().__init__(self._folder, encryption_key=None)

    async def get(self, key: oauth.StoreKey) -> str | None:
        return await super().get(key) if os.path.isdir(self._folder) else None


class _OwnClient(oauth.OAuthSteps):
    """Clients' configs give a client id without its issuer, which is known after discovery."""

    def __init__(self, options: Mapping[str, str | int]) -> None:
        self._options = options

    async def get_client(
        self, ctx: oauth.StepContext, discovery: oauth.Discovery, scopes: Sequence[str], /
    ) -> oauth.RegisteredClient:
        secret = self._options.get("client_secret")
        return oauth.RegisteredClient(
            issuer=discovery.authorization_server.issuer,
            client_id=str(self._options["client_id"]),
            client_secret=str(secret) if secret else None,
        )


def _settings(options: Mapping[str, str | int]) -> oauth.ServerSettings:
    settings = oauth.ServerSettings(scopes=str(options.get("scope", "")).split() or None)
    if options.get("callback_port") or options.get("redirect_uri"):
        # The address that people register for Claude Code, whose configs have this key.
        uri = str(
            options.get("redirect_uri") or f"http://localhost:{options['callback_port']}/callback"
        )
        settings = replace(settings, redirect_uri=uri, allow_fixed_redirect_uri=True)
    return settings


def _someone_can_sign_in() -> bool:
    try:
        webbrowser.get()
    except webbrowser.Error:
        return sys.stderr is not None and sys.stderr.isatty()
    return True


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
