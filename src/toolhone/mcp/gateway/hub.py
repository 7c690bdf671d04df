"""The process that serves all of a client's entries for a plan. Its fronts are in `cli/front`."""

from __future__ import annotations

import asyncio
import json
import os
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from toolhone.core.errors import InputError, ToolhoneError
from toolhone.core.loops import in_own_thread
from toolhone.core.secrets import redact
from toolhone.mcp.gateway.server import Gateway
from toolhone.mcp.gateway.setup import Part, ProfileName
from toolhone.mcp.gateway.stdio import StdioClient
from toolhone.mcp.tasks import Tasks

_ADMITTED, _REFUSED = b"+", b"-"
_HELLO_SECONDS = 10.0


class _Front(NamedTuple):
    source: str
    env: dict[str, str]
    flags: list[str]
    files: list[int]
    """Its stdin, stdout and stderr."""


class Hub:
    """Serves each front on that front's own stdio, and calls `on_empty` when the last has left.

    Args:
        attend: Serves one client until it leaves or the event is set.
        on_flags: Is told the client's command line.
    """

    def __init__(
        self,
        listener: socket.socket,
        gateway: Gateway,
        profile: ProfileName,
        attend: Callable[[StdioClient, Part, asyncio.Event], Awaitable[None]],
        *,
        on_flags: Callable[[Sequence[str]], object],
        on_empty: Callable[[], object],
    ) -> None:
        self._listener, self._gateway, self._profile = listener, gateway, profile
        self._attend, self._on_flags, self._on_empty = attend, on_flags, on_empty
        self._tasks = Tasks()
        self._leaving: dict[socket.socket, asyncio.Event] = {}
        self._is_closing = False
        self._logs: list[int] = []
        self._last: list[tuple[socket.socket, int]] = []

    @property
    def busy(self) -> bool:
        return bool(self._leaving)

    async def listen(self) -> None:
        self._listener.setblocking(False)
        while True:
            connection, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            if self._is_closing:  # Its front starts another process.
                connection.close()
            else:
                self._leaving[connection] = asyncio.Event()
                self._tasks.start(self._host(connection))

    def send_away(self) -> None:
        if not self._is_closing:  # Later, the path may be another process's.
            self._is_closing = True
            with suppress(OSError):
                os.unlink(self._listener.getsockname())
        for leaving in self._leaving.values():
            leaving.set()

    def close(self) -> None:
        """The last front ends only now, when no server is left."""
        for connection, code in self._last:
            _dismiss(connection, code)

    async def _host(self, connection: socket.socket) -> None:
        code: int | None = None
        try:
            with suppress(OSError, ValueError):  # The front has gone.
                front = await in_own_thread(_hello, connection)
                code = await self._serve(front, connection)
        finally:
            del self._leaving[connection]
            if self._leaving:
                await self._gateway.let_go()
                _dismiss(connection, code)
            else:
                self._last += [] if code is None else [(connection, code)]
                self._on_empty()

    async def _serve(self, front: _Front, connection: socket.socket) -> int | None:
        stdin, stdout, stderr = front.files
        self._logs.append(stderr)
        self._follow_log()
        try:
            if not await self._admits(front):
                os.close(stdin)
                os.close(stdout)
                connection.sendall(_REFUSED)
                return None
            connection.sendall(_ADMITTED)
            await self._attended(front, connection)
        except ToolhoneError as error:
            os.write(stderr, f"error: {redact(str(error))}\n".encode(errors="replace"))
            return 2
        finally:
            self._logs.remove(stderr)
            self._follow_log()
            os.close(stderr)
        return 0

    async def _attended(self, front: _Front, connection: socket.socket) -> None:
        loop, leaving = asyncio.get_running_loop(), self._leaving[connection]

        def leave() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(leaving.set)

        def front_is_gone() -> None:  # It sends nothing more, so this is the end of its socket.
            loop.remove_reader(connection)
            leaving.set()

        loop.add_reader(connection, front_is_gone)
        client = StdioClient((front.files[0], front.files[1]), leave)
        try:
            await self._attend(client, Part(self._profile, front.source), leaving)
        finally:
            loop.remove_reader(connection)
            await in_own_thread(client.close)

    async def _admits(self, front: _Front) -> bool:
        """Whether its source would get here what it would get in a process of the front's own."""
        for name, value in front.env.items():
            if value and not os.environ.get(name):
                os.environ[name] = value
        self._on_flags(front.flags)
        try:
            read = (await self._gateway.live.setup()).variables(front.source)
        except InputError:
            return False
        return all(front.env.get(name, "") == os.environ.get(name, "") for name in read)

    def _follow_log(self) -> None:
        """The log, and whatever a tool prints, goes to the oldest entry that is still here."""
        for number in (1, 2) if self._logs else ():
            os.dup2(self._logs[0], number)


def _hello(connection: socket.socket) -> _Front:
    connection.settimeout(_HELLO_SECONDS)
    size, files, _, _ = socket.recv_fds(connection, 4, 3)
    for file in files:
        os.set_inheritable(file, False)
    with connection.makefile("rb") as stream:
        return _Front(**json.loads(stream.read(int.from_bytes(size))), files=files)


def _dismiss(connection: socket.socket, code: int | None) -> None:
    with suppress(OSError), connection:
        connection.sendall(b"" if code is None else f"{code}\n".encode())
