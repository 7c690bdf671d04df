"""A server that is kept running: started once, and started again after it ends."""

from __future__ import annotations

import asyncio
import logging
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx2
from mcp import MCPError, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from toolhone.core.errors import Failure, NotSent, SourceError, ToolError
from toolhone.core.loops import run_on
from toolhone.core.secrets import redactor
from toolhone.mcp.client.connection import Approach, Connection
from toolhone.mcp.client.diagnosis import (
    Diagnosis,
    describe,
    diagnose_start,
    how_it_ended,
    quoted,
    root_cause,
)
from toolhone.mcp.client.exchange import Host
from toolhone.mcp.client.process import ServerProcess
from toolhone.mcp.client.remote import RemoteServer
from toolhone.mcp.config import DEFAULT_CALL_TIMEOUT, ServerConfig
from toolhone.mcp.tasks import Tasks

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 30.0
_LONGEST_WAIT_FOR_BACKOFF = 2.0
_STABLE_SECONDS = 30.0
_SHORTEST_HEALTH_CHECK = 5.0

logger = logging.getLogger("toolhone.mcp")


class StartError(SourceError):
    """A server did not start."""

    def __init__(self, source: str, diagnosis: Diagnosis, redact: Callable[[str], str]) -> None:
        super().__init__(redact(diagnosis.problem), source=source, remedy=diagnosis.advice)
        self.needs_user = diagnosis.needs_user


class Starter:
    """Remembers the approach that worked, so that a restart takes one attempt."""

    def __init__(self, config: ServerConfig, host: Host, redact: Callable[[str], str]) -> None:
        self._config = config
        self._host = host
        self._redact = redact
        self._approach: Approach | None = None

    async def start(self) -> Connection:
        sse = self._config.transport == "sse"
        approach = self._approach or Approach(sse or self._host.prefers_handshake, sse)
        failures: list[Diagnosis] = []
        while True:
            connection = Connection(self._config, self._host, approach, self._redact)
            try:
                await connection.open()
            except Exception as error:
                failures.append(diagnose_start(self._config, connection.server, error))
                other = self._fallback(approach, connection, error)
                if other is None or len(failures) > 1:
                    # The first transport is the likelier one, unless the second got further.
                    best = failures[-1 if self._config.command or failures[-1].needs_user else 0]
                    raise StartError(self._config.name, best, self._redact) from None
                approach = other
            else:
                self._approach = approach
                return connection

    def _fallback(self, tried: Approach, failed: Connection, error: Exception) -> Approach | None:
        if isinstance(failed.server, RemoteServer):
            refused = failed.server.status in (400, 404, 405)
            return Approach(True, sse=True) if refused and self._config.transport is None else None
        # Some servers exit when the first message is not the one that their era starts with.
        if self._approach is None and isinstance(root_cause(error), ConnectionClosedError):
            return Approach(not tried.handshake_first, sse=False)
        return None


class Upstream:
    """The one connection to a server. Its methods, `aclose` apart, must run on `loop`."""

    def __init__(self, config: ServerConfig, host: Host, loop: asyncio.AbstractEventLoop) -> None:
        self.config = config
        self.name = config.name
        self.loop = loop
        self.timeout = config.call_timeout or DEFAULT_CALL_TIMEOUT
        self.latest: Connection | None = None
        """The last connection that opened. It may have ended."""
        self.start_error: StartError | None = None
        self.offers: dict[str, bool] | None = None
        """What `Connection.offers` gave, if it was asked."""
        self._watched: set[str] = set()
        self._host = host
        self._redact = redactor(
            [*config.env.items(), *config.headers.items()],
            [config.url or "", *config.args],
            config.oauth if isinstance(config.oauth, dict) else None,
        )
        self._starter = Starter(config, host, self._redact)
        self._tasks = Tasks()
        self._starting: asyncio.Task[None] | None = None
        self._checking: asyncio.Task[None] | None = None
        self._failures = 0
        self._not_before = 0.0
        self._closed = False

    @property
    def backoff_left(self) -> float:
        return max(0.0, self._not_before - self.loop.time())

    @property
    def ready(self) -> Connection | None:
        """The connection, if it is open and its tools are up to date."""
        latest = self.latest
        return latest if latest and latest.listed.is_set() and not latest.ended.is_set() else None

    @property
    def instructions(self) -> str:
        return (self.latest.session.instructions or "").strip() if self.latest else ""

    async def start(self) -> Connection:
        """The open connection, starting the server now if need be. Raises StartError."""
        if self.latest is None or self.latest.ended.is_set():
            if (self._starting is None or self._starting.done()) and not self._closed:
                self._starting = self._tasks.start(self._start())
            if self._starting is not None:
                await asyncio.wait([self._starting])  # One caller's cancellation must not stop it.
        if self.latest is not None and self.start_error is None and not self._closed:
            return self.latest
        if self.start_error is None or self._closed:
            raise self._unsent("has been closed. Load the catalog again to use it.")
        raise self.start_error.with_traceback(None)

    async def request(
        self,
        method: str,
        params: dict[str, Any],
        check: Callable[[Connection], None] | None = None,
    ) -> dict[str, Any]:
        """Raises MCPError if the server refuses, and ToolError if it gives no usable answer.

        `check` sees the connection, with its current tools, just before the request is sent.
        """
        try:
            return await self._request(method, params, check)
        except SessionNotFoundError:
            # The server turned the request away unread, so sending it again repeats nothing.
            return await self._request(method, params, check)

    async def watch(self, uri: str, wanted: bool) -> None:
        """Ask for a resource's updates, also after a restart, or stop. A server may refuse."""
        (self._watched.add if wanted else self._watched.discard)(uri)
        if self.latest is not None:
            with suppress(MCPError, TimeoutError, ValidationError, OAuthError):
                await self.latest.watch(uri, wanted, self.timeout)

    async def set_log_level(self, level: str) -> None:
        """Only an old server keeps a level; a new one reads it from each request."""
        if self.latest is not None and not self.latest.modern:
            with suppress(MCPError, ToolError):
                await self.request("logging/setLevel", {"level": level})

    async def aclose(self) -> None:
        """Stop the server. It can be called from any task or loop, and more than once."""
        if not self.loop.is_closed():
            await run_on(self.loop, self._close())

    async def _close(self) -> None:
        self._closed = True
        await self._tasks.cancel()
        if self.latest is not None:
            await self.latest.close()

    async def _start(self) -> None:
        if self.latest is not None:
            await self.latest.close()  # Its children may hold a port or a lock.
        try:
            connection = self.latest = await self._starter.start()
        except StartError as error:
            self.start_error = error
            self._back_off()
            return
        self.start_error = None
        self._tasks.start(self._mourn(connection))
        for uri in self._watched:
            connection.tasks.start(self.watch(uri, True))
        self._host.listed(self.name)

    async def _mourn(self, connection: Connection) -> None:
        started = self.loop.time()
        await connection.ended.wait()
        if self.loop.time() - started > _STABLE_SECONDS:
            self._failures = 0
        self._back_off()
        await connection.wound_up(_SHORTEST_HEALTH_CHECK)
        ended = how_it_ended(connection.server)
        logger.warning("%s %s; the next call to it will reconnect", self.name, ended)

    def _back_off(self) -> None:
        """The first restart is immediate; after that the delay doubles until a call is answered."""
        delay = _FIRST_BACKOFF * 2 ** min(self._failures - 1, 10) if self._failures else 0
        self._not_before = self.loop.time() + min(delay, _LONGEST_BACKOFF)
        self._failures += 1

    async def connected(self) -> Connection:
        """Wait until it is ready, starting it again if its backoff allows. Raises ToolError."""
        if self.latest is None or self.latest.ended.is_set():
            if (wait := self.backoff_left) > _LONGEST_WAIT_FOR_BACKOFF:
                why = f" ({self.start_error.problem})" if self.start_error else ""
                raise self._unsent(f"keeps failing{why}. Try again in {math.ceil(wait)} s.")
            await asyncio.sleep(wait)
        try:
            connection = await self.start()
        except StartError as error:
            failed = "did not start" if self.latest is None else "could not be restarted"
            raise self._unsent(f"{failed}: {error.problem}. {error.remedy}") from None
        await connection.listed.wait()
        return connection

    async def _request(
        self, method: str, params: dict[str, Any], check: Callable[[Connection], None] | None
    ) -> dict[str, Any]:
        connection = self.ready or await self.connected()
        if check is not None:
            check(connection)
        try:
            result = await connection.exchange.request(
                connection.session, method, params, self.timeout
            )
        except TimeoutError:
            raise self._timed_out(connection) from None
        except ConnectionClosedError as error:
            raise await self._lost(connection, error) from None
        except MCPError as error:
            raise self._refusal(connection, error) from None
        except (ValidationError, OAuthError) as error:
            raise self._error(f"failed: {describe(error)}") from None
        self._failures = 0
        return result

    def _timed_out(self, connection: Connection) -> ToolError:
        if self._checking is None or self._checking.done():
            self._checking = connection.tasks.start(self._end_if_stuck(connection))
        return self._error(
            f"timed out: no answer or progress in {self.timeout:g} s. The call was cancelled, but "
            "it may have taken effect. If it needs longer, raise the server's `call_timeout` in "
            "the plan, or its `tool_timeout_sec` in an MCP config.",
            "timeout",
        )

    async def _end_if_stuck(self, connection: Connection) -> None:
        """One slow call is no reason to lose a server's state; answering nothing at all is."""
        patience = max(self.timeout, _SHORTEST_HEALTH_CHECK)
        asked = self.loop.time()
        with suppress(MCPError, ValidationError, OAuthError):
            await connection.session.send_request(types.ListToolsRequest(), types.Result, patience)
            return
        silent = connection.exchange.last_heard < asked and self.loop.time() - asked >= patience
        if silent:
            logger.warning("%s has stopped answering, and is being shut down", self.name)
            connection.ended.set()

    async def _lost(self, connection: Connection, error: ConnectionClosedError) -> ToolError:
        cause, server = root_cause(error), connection.server
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            connection.ended.set()
            return self._unsent(f"could not be reached ({describe(cause)}). Nothing was sent.")
        if not connection.exchange:  # Over HTTP, other calls have streams of their own.
            connection.ended.set()
        if isinstance(server, ServerProcess):
            await server.exit_within(0.5)
        output = server.output if isinstance(server, ServerProcess) else ""
        return self._error(
            f"{how_it_ended(server)} during the call. The call was not repeated, and may or may "
            f"not have taken effect. The next call reconnects.{quoted(output)}"
        )

    def _refusal(self, connection: Connection, error: MCPError) -> Exception:
        status = connection.server.status if isinstance(connection.server, RemoteServer) else None
        # Servers on the TypeScript SDK answer 400, not 404, for a session that they have lost.
        forgot = status == 400 and "session id" in error.message.lower().replace("-", " ")
        if forgot or isinstance(error, SessionNotFoundError):
            connection.ended.set()
            return SessionNotFoundError(error.code, error.message)
        if status is not None and (status in (401, 403, 429) or status >= 500):
            return self._error(f"answered HTTP {status}: {error.message}")
        self._failures = 0
        return error

    def _unsent(self, what: str) -> NotSent:
        return NotSent(str(self._error(what)))

    def _error(self, what: str, failure: Failure = "unavailable") -> ToolError:
        return ToolError(f"The MCP server '{self.name}' {self._redact(what)}", failure=failure)
