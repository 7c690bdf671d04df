"""Stateless Streamable HTTP, with the routes that an operator needs beside it."""

from __future__ import annotations

import ipaddress
import logging
import os
import re
import secrets
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from prometheus_client import make_asgi_app
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from toolhone.core.errors import InputError
from toolhone.mcp.gateway.metrics import Metrics
from toolhone.mcp.gateway.server import Gateway
from toolhone.mcp.wire import MAX_MESSAGE_BYTES

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")

logger = logging.getLogger("toolhone.mcp")


@dataclass(frozen=True)
class Token:
    """A bearer token, whose it is, and the profile that they are served."""

    value: str = field(repr=False)
    caller: str = ""
    profile: str | None = None


@dataclass(frozen=True)
class HttpOptions:
    """If there are `tokens`, every request needs one. `origins` adds to those on loopback."""

    port: int
    host: str = "127.0.0.1"
    tokens: Sequence[Token] = ()
    origins: Sequence[str] = ()


def bind(options: HttpOptions) -> socket.socket:
    """Take the port before any server is started, so that a mistake costs nothing."""
    host = "127.0.0.1" if options.host == "localhost" else options.host.strip("[]")
    if not options.tokens and not _is_loopback(host):
        raise InputError(
            f"serving on '{options.host}' would let other machines call these tools",
            remedy="Set TOOLHONE_TOKEN to a long random value, which clients must then send as "
            "'Authorization: Bearer ...', or give each --caller a token.",
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, options.port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        problem = f"cannot listen on {options.host} port {options.port}: {error}"
        raise InputError(problem, remedy="Choose another --http port or --host.") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class HttpListener(uvicorn.Server):
    """Serves /mcp, /health and /metrics until `should_exit` is set."""

    def __init__(
        self,
        gateway: Gateway,
        metrics: Metrics,
        options: HttpOptions,
        listening: socket.socket,
        grace: int,
    ) -> None:
        address, port = listening.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        self._url = f"http://{host}:{port}/mcp"
        self._socket = listening
        self._tokens = options.tokens
        self._live = gateway.live
        self._parts = {each.caller: each.part for each in gateway.endpoints}
        self._metrics = {
            caller: make_asgi_app(metrics.seen_by(caller, partial(self._states, caller)))
            for caller in self._parts
        }
        names = [name + port for name in {*_LOOPBACK_NAMES, host} for port in ("", ":*")]
        local = [f"{scheme}://{name}" for scheme in ("http", "https") for name in names]
        security = TransportSecuritySettings(
            allowed_hosts=names,
            allowed_origins=[*local, *options.origins],
            # The Host check stops DNS rebinding, as a token does; proxies use names of their own.
            validate_host=not options.tokens,
        )
        self._security = TransportSecurityMiddleware(security)
        self._managers = {
            endpoint.caller: StreamableHTTPSessionManager(
                endpoint,
                stateless=True,
                security_settings=security,
                max_request_body_size=MAX_MESSAGE_BYTES,
            )
            for endpoint in gateway.endpoints
        }
        config = uvicorn.Config(
            _with_cors(self._handle, options.origins),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=grace,
            # Longer than load balancers keep idle connections, or they would reuse a closed one.
            timeout_keep_alive=75,
        )
        super().__init__(config)

    async def listen(self) -> None:
        async with AsyncExitStack() as running:
            for manager in self._managers.values():
                await running.enter_async_context(manager.run())
            logger.info("listening on %s", self._url)
            await self.serve([self._socket])

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The gateway handles them.

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].rstrip("/")
        answer: ASGIApp
        if path == "/health":
            # Always "ok": a server that is down is no reason to take the others out of service.
            states = self._states(self._caller(scope))
            servers = {name: {"state": state} for name, state in states.items()}
            plan = "stale" if self._live.is_stale else "current"
            answer = JSONResponse({"status": "ok", "plan": plan, "servers": servers})
        elif path not in ("/mcp", "/metrics"):
            answer = JSONResponse({"error": "The MCP endpoint is /mcp."}, 404)
        elif (caller := self._caller(scope)) is None:
            text = "Send the gateway's token as 'Authorization: Bearer ...'."
            answer = JSONResponse({"error": text}, 401, {"WWW-Authenticate": "Bearer"})
        elif path == "/metrics":
            answer = await self._security.validate_request(Request(scope)) or self._metrics[caller]
        else:
            answer = self._managers[caller].handle_request
        await answer(scope, receive, send)

    def _states(self, caller: str | None) -> Mapping[str, str]:
        """The token that has no name is the operator's. A caller sees its own servers."""
        if not caller:
            return {} if caller is None else self._live.states
        view = self._live.view(self._parts[caller])
        own = {server.name for server in view.servers} | {e.source for e in view.catalog.failures}
        return {name: state for name, state in self._live.states.items() if name in own}

    def _caller(self, scope: Scope) -> str | None:
        """The name on the request's token, or None if it has no good one."""
        if not self._tokens:
            return ""
        scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        callers = [
            token.caller
            for token in self._tokens
            if secrets.compare_digest(given.strip(), os.fsencode(token.value))
        ]
        return callers[0] if callers and scheme.lower() == b"bearer" else None


def _with_cors(app: ASGIApp, origins: Sequence[str]) -> ASGIApp:
    """Lets pages of these origins call from a browser. Each is matched as the SDK matches it."""
    patterns = []
    for origin in map(str.lower, origins):
        if origin.endswith("://*") and origin not in ("http://*", "https://*"):
            patterns.append(re.escape(origin[:-1]) + ".+")
        elif origin.endswith(":*"):
            patterns.append(re.escape(origin[:-1]) + r"\d+")
        else:
            patterns.append(re.escape(origin))
    if not patterns:
        return app
    return CORSMiddleware(
        app,
        allow_origin_regex="|".join(patterns),
        allow_methods=["GET", "POST", "DELETE"],
        allow_headers=["*"],  # A tool may ask for any Mcp-Param-* header.
        allow_private_network=True,
        expose_headers=["WWW-Authenticate", "Mcp-Protocol-Version"],
    )
