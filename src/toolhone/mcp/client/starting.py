"""Opening a connection to a server whose era and transport are not known yet."""

from __future__ import annotations

from collections.abc import Callable

from mcp.shared.exceptions import ConnectionClosedError

from toolhone.core.errors import SourceError
from toolhone.mcp.client.connection import Approach, Connection
from toolhone.mcp.client.diagnosis import Diagnosis, diagnose_start, root_cause
from toolhone.mcp.client.downstream import Host
from toolhone.mcp.client.remote import RemoteServer
from toolhone.mcp.config import ServerConfig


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
