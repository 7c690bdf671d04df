"""A server as a subprocess: its pipes, and ending it with every process that it started."""

from __future__ import annotations

import asyncio
import atexit
import errno
import logging
import os
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import anyio
import psutil
from mcp import types

from toolhone.mcp.config import ServerConfig, inherited_variables
from toolhone.mcp.wire import (
    MAX_MESSAGE_BYTES,
    LineSplitter,
    MessageReader,
    MessageWriter,
    Oversized,
    as_message,
    encode,
    error_reply,
    id_of,
    parse_object,
    unreadable_reply,
)

_TERMINATE_GRACE = 0.75
_POLL_INTERVAL = 0.01
# Its stdin is a pipe from this process, so `read` returns when we die, even by SIGKILL.
_GUARD = 'read _; kill -s TERM -- "-$1" || exit; sleep 1; kill -s KILL -- "-$1"'

_EXIT_GRACE = 0.75
_LAST_OUTPUT_GRACE = 0.05
_MAX_LOGGED_BYTES = 16 * 1024
_TAIL_LINES = 12
_REPLY_ATTEMPTS = 8

logger = logging.getLogger("toolhone.mcp")


_running: set[ProcessTree] = set()


class ProcessTree:
    """A process that leads a session of its own, and all that descend from it."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._owner = os.getpid()
        self._seen: set[psutil.Process] = set()
        with suppress(psutil.Error):
            self._seen.add(psutil.Process(pid))
        self._guard = _start_guard(pid)
        _running.add(self)

    def members(self) -> set[psutil.Process]:
        """Those alive now. Call it before the leader exits, or descendants that left its session
        can no longer be traced to it."""
        found = {process for process in self._seen | _session(self._pid) if _alive(process)}
        self._seen = found | _descendants(found)
        return self._seen

    def release(self) -> None:
        """Stop guarding a tree that has ended, before its number can be given to another."""
        _running.discard(self)
        guard, self._guard = self._guard, None
        if guard is not None:
            guard.kill()
            guard.communicate()


def ending(processes: Iterable[psutil.Process]) -> Iterator[float]:
    """Terminate `processes`, then kill those that stay. Yields the seconds to sleep in between."""
    left = set(processes)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        left |= _descendants(left)
        for process in left:
            with suppress(psutil.Error):
                end(process)
        deadline = time.monotonic() + _TERMINATE_GRACE
        while (left := set(filter(_alive, left))) and time.monotonic() < deadline:
            yield _POLL_INTERVAL


@atexit.register
def end_all(others: Iterable[psutil.Process] = ()) -> None:
    """End every server that is still running, and `others`, without an event loop."""
    trees = [tree for tree in list(_running) if tree._owner == os.getpid()]
    for pause in ending(set(others).union(*(tree.members() for tree in trees))):
        time.sleep(pause)
    for tree in trees:
        tree.release()


def _start_guard(group: int) -> subprocess.Popen[bytes] | None:
    if sys.platform == "win32":
        return None
    try:
        return subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "toolhone-guard", str(group)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )
    except OSError:  # An image without a shell.
        return None


def _session(leader: int) -> set[psutil.Process]:
    members = set()
    if sys.platform != "win32":
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if pid and os.getsid(pid) == leader:
                    members.add(psutil.Process(pid))
    return members


def _descendants(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    found: set[psutil.Process] = set()
    for process in sorted(processes, key=lambda process: process.pid):
        if process not in found:
            with suppress(psutil.Error):
                found.update(process.children(recursive=True))
    return found


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


class ServerProcess(asyncio.SubprocessProtocol):
    """One run of a server's command. Afterwards it holds the exit code and the last output."""

    def __init__(self, config: ServerConfig, redact: Callable[[str], str]) -> None:
        self.exit_code: int | None = None
        self._config = config
        self._redact = redact
        self._stdout = asyncio.StreamReader(limit=1024 * 1024)
        self._stdout_open = True
        self._killing = False
        self._stderr = LineSplitter(_MAX_LOGGED_BYTES)
        self._tail: deque[bytes] = deque(maxlen=_TAIL_LINES)
        self._exited = asyncio.Event()
        self._tree: ProcessTree | None = None

    @property
    def output(self) -> str:
        """The last lines that it wrote apart from messages, without secrets."""
        return "\n".join(map(self._readable, self._tail))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[tuple[MessageReader, MessageWriter]]:
        try:
            with anyio.CancelScope(shield=True):
                await self._spawn()
            yield MessageReader(self._stdout, self._decode), MessageWriter(self._write)
        finally:
            if self._tree is not None:
                with anyio.CancelScope(shield=True):
                    await self._stop(self._tree)

    async def _spawn(self) -> None:
        config = self._config
        env = {**inherited_variables(), **config.env}
        if config.cwd is not None and not os.path.isdir(config.cwd):
            raise NotADirectoryError(errno.ENOTDIR, "no such folder", config.cwd)
        command = config.command or ""
        if sys.platform == "win32":  # Launchers such as npx are .cmd files there.
            command = shutil.which(command, path=env.get("PATH")) or command
        await asyncio.get_running_loop().subprocess_exec(
            lambda: self, command, *config.args, env=env, cwd=config.cwd, start_new_session=True
        )

    async def _stop(self, tree: ProcessTree) -> None:
        """Close stdin, wait, terminate, kill: its children too, even if it left by itself."""
        tree.members()
        try:
            self._stdin.close()
            await self.exit_within(_EXIT_GRACE)
        finally:
            self._killing = True
            for pause in ending(tree.members()):
                await asyncio.sleep(pause)
            tree.release()
            await self.exit_within(_EXIT_GRACE)
            self._transport.close()
            self._note("stderr", self._stderr.flush())

    async def exit_within(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._exited.wait()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._tree = ProcessTree(self._transport.get_pid())
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        # Lets the reader pause a server that writes faster than we read.
        self._stdout.set_transport(cast(Any, self._transport.get_pipe_transport(1)))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            for line in self._stderr.feed(data):
                self._note("stderr", line)
        elif self._stdout_open:
            self._stdout.feed_data(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd != 2:
            self._end_soon()

    def process_exited(self) -> None:
        # A child that inherited stdout keeps the pipe open, so its end cannot be waited for.
        self._exited.set()
        if not self._killing:
            self.exit_code = self._transport.get_returncode()
        self._end_soon()

    def _end_soon(self) -> None:
        asyncio.get_running_loop().call_later(_LAST_OUTPUT_GRACE, self._end_stdout)

    def _end_stdout(self) -> None:
        self._stdout_open = False
        self._stdout.feed_eof()

    def _write(self, message: types.JSONRPCMessage) -> None:
        # When stdin is gone the end of stdout follows, and fails every call that waits.
        if not self._stdin.is_closing():
            self._stdin.write(encode(message))

    def _decode(self, line: bytes | Oversized) -> types.JSONRPCMessage | None:
        if isinstance(line, Oversized):
            limit = MAX_MESSAGE_BYTES >> 20
            return self._refuse(line, f"its reply was above the limit of {limit} MiB; ask for less")
        data = parse_object(line) or _reply_after_noise(line)
        if data is not None:
            with suppress(ValueError):
                return as_message(data)
            if "jsonrpc" in data and "method" not in data:
                return self._refuse(data, "its reply was not valid JSON-RPC")
        elif ends := unreadable_reply(line):
            return self._refuse(ends, "its reply was nested too deeply to read, or was not JSON")
        self._note("stdout", line)
        return None

    def _refuse(self, reply: dict[str, Any] | Oversized, reason: str) -> types.JSONRPCError:
        logger.warning("%s: %s", self._config.name, reason)
        return error_reply(id_of(reply), types.INTERNAL_ERROR, reason)

    def _note(self, stream: str, line: bytes | Oversized) -> None:
        # A long line is left out whole: cutting it could leave half of a secret.
        if isinstance(line, Oversized) or len(line) > _MAX_LOGGED_BYTES:
            line = b"(a very long line)"
        if line.strip():
            self._tail.append(line)
            if logger.isEnabledFor(logging.INFO):
                logger.info("%s %s: %s", self._config.name, stream, self._readable(line))

    def _readable(self, line: bytes) -> str:
        return self._redact(line.decode(errors="replace").rstrip())[:500]


def _reply_after_noise(line: bytes) -> dict[str, Any] | None:
    """A reply that follows stray output, such as a print without a newline."""
    start = 0
    for _ in range(_REPLY_ATTEMPTS):
        if (start := line.find(b'{"', start + 1)) < 0:
            break
        data = parse_object(line[start:])
        if data is not None and "jsonrpc" in data and "method" not in data:
            return data
    return None
