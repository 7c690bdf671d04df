"""Newline-delimited JSON-RPC over a byte stream, as the SDK's stream pair.

The SDK's own stdio transports have no size limit, lose a reply that follows stray output on the
same line, and leave the children of a server alive, so both directions are built on this instead.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import anyio
from mcp import types
from mcp.shared.message import SessionMessage

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
_CHUNK_BYTES = 1024 * 1024
_EDGE_BYTES = 200


@dataclass(frozen=True)
class Oversized:
    """What is kept of a line above the limit: its two ends, where the request id may be."""

    head: bytes
    tail: bytes


class LineSplitter:
    """Cuts chunks into lines in linear time, never holding much more than `limit` bytes."""

    def __init__(self, limit: int = MAX_MESSAGE_BYTES) -> None:
        self._limit = limit
        self._parts: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes | Oversized]:
        *ends, rest = chunk.split(b"\n")
        lines = []
        for end in ends:
            self._add(end)
            lines.append(self.flush())
        if rest:
            self._add(rest)
        return lines

    def flush(self) -> bytes | Oversized:
        """Take the line so far."""
        parts, size = self._parts, self._size
        self._parts, self._size = [], 0
        return Oversized(*parts) if size > self._limit else b"".join(parts)

    def _add(self, part: bytes) -> None:
        self._parts.append(part)
        self._size += len(part)
        if self._size > self._limit:
            line = b"".join(self._parts)
            self._parts = [line[:_EDGE_BYTES], line[-_EDGE_BYTES:]]


class _Stream:
    async def aclose(self) -> None:
        """The owner of the pipe closes it."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


class MessageReader(_Stream):
    """Messages from `source`. `decode` returns None for a line that is to be skipped."""

    def __init__(
        self,
        source: asyncio.StreamReader,
        decode: Callable[[bytes | Oversized], types.JSONRPCMessage | None],
    ) -> None:
        self._source = source
        self._decode = decode
        self._splitter = LineSplitter()
        self._lines: deque[bytes | Oversized] = deque()

    async def receive(self) -> SessionMessage | Exception:
        while True:
            while self._lines:
                if (message := self._decode(self._lines.popleft())) is not None:
                    return SessionMessage(message)
            if chunk := await self._source.read(_CHUNK_BYTES):
                self._lines.extend(self._splitter.feed(chunk))
            elif last := self._splitter.flush():
                self._lines.append(last)
            else:
                raise anyio.EndOfStream

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage | Exception:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None


class MessageWriter(_Stream):
    """Hands each message to `write`, which must not block."""

    def __init__(self, write: Callable[[types.JSONRPCMessage], None]) -> None:
        self._write = write

    async def send(self, item: SessionMessage, /) -> None:
        self._write(item.message)


def encode(message: types.JSONRPCMessage) -> bytes:
    return message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"


def error_reply(request_id: types.RequestId | None, code: int, text: str) -> types.JSONRPCError:
    error = types.ErrorData(code=code, message=text)
    return types.JSONRPCError(jsonrpc="2.0", id=request_id, error=error)
