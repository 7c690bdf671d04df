"""Stateless Streamable HTTP."""

from __future__ import annotations

import ipaddress
import logging
import secrets
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import uvicorn
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from toolhone.core.errors import InputError
from toolhone.mcp.wire import MAX_MESSAGE_BYTES

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")

logger = logging.getLogger("toolhone.mcp")


@dataclass(frozen=True)
class HttpOptions:
    """`token`, if given, is demanded of every request. `origins` adds to those on loopback."""

    port: int
    host: str = "127.0.0.1"
    token: str | None = field(default=None, repr=False)
    origins: Sequence[str] = ()


def bind(options: HttpOptions) -> socket.socket:
    """Take the port before any server is started, so that a mistake costs nothing."""
    host = "127.0.0.1" if options.host == "localhost" else options.host.strip("[]")
    if not options.token and not _is_loopback(host):
        raise InputError(
            f"serving on '{options.host}' would let other machines call these tools",
            remedy="Set TOOLHONE_TOKEN to a long random value, which clients must then send as "
            "'Authorization: Bearer ...'.",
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
    """Serves /mcp, and /health for a load balancer, until `should_exit` is set."""

    def __init__(
        self, server: Server[Any], options: HttpOptions, listening: socket.socket, grace: int
    ) -> None:
        address, port = listening.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        self._url = f"http://{host}:{port}/mcp"
        self._socket = listening
        self._token = options.token
        names = [name + port for name in {*_LOOPBACK_NAMES, host} for port in ("", ":*")]
        local = [f"{scheme}://{name}" for scheme in ("http", "https") for name in names]
        security = TransportSecuritySettings(
            allowed_hosts=names,
            allowed_origins=[*local, *options.origins],
            # The Host check stops DNS rebinding, as a token does; proxies use names of their own.
            validate_host=not options.token,
        )
        self._manager = StreamableHTTPSessionManager(
            server,
            stateless=True,
            security_settings=security,
            max_request_body_size=MAX_MESSAGE_BYTES,
        )
        config = uvicorn.Config(
            self._handle,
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
        async with self._manager.run():
            logger.info("listening on %s", self._url)
            await self.serve([self._socket])

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The gateway handles them.

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].rstrip("/")
        response: Response
        if path == "/health":
            response = JSONResponse({"status": "ok"})
        elif path != "/mcp":
            response = JSONResponse({"error": "The MCP endpoint is /mcp."}, 404)
        elif not self._authorised(scope):
            text = "Send the gateway's token as 'Authorization: Bearer ...'."
            response = JSONResponse({"error": text}, 401, {"WWW-Authenticate": "Bearer"})
        else:
            return await self._manager.handle_request(scope, receive, send)
        return await response(scope, receive, send)

    def _authorised(self, scope: Scope) -> bool:
        if not self._token:
            return True
        scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and secrets.compare_digest(
            given.strip(), self._token.encode()
        )
