"""The client on this process's stdin and stdout.

The SDK's `stdio_server` fails the calls in flight when stdin ends, holds the process while stdin
stays open, and leaves a line that is not JSON unanswered. Nor can its first message be looked at.
"""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from mcp import types

from toolhone.mcp.wire import (
    MAX_MESSAGE_BYTES,
    MessageReader,
    MessageWriter,
    Oversized,
    as_message,
    encode,
    error_reply,
    id_of,
    parse_object,
)

_READ_BYTES = 64 * 1024


def claim_stdio() -> tuple[int, int]:
    """Move the protocol to private descriptors, for good.

    From here on, whatever this process or its children print goes to stderr, and they read an
    empty stdin.
    """
    wire = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return wire


class StdioClient:
    """Threads do the reading and writing: they work on any kind of file, a client that stops
    reading cannot block the loop, and the end of input is seen even when a tool blocks it."""

    def __init__(self, wire: tuple[int, int], on_gone: Callable[[], None]) -> None:
        self._input, self._output = wire
        self._on_gone = on_gone
        self._loop = asyncio.get_running_loop()
        self._received = asyncio.StreamReader()
        self._to_send: SimpleQueue[bytes | None] = SimpleQueue()
        self._opening: asyncio.Future[bytes] = asyncio.Future()
        self._unanswered: set[types.RequestId | None] = set()
        self._unread = False
        self.streams = MessageReader(self._received, self._decode), MessageWriter(self._write)
        self._sender = threading.Thread(target=self._send_all, name="toolhone-stdout", daemon=True)
        self._sender.start()
        threading.Thread(target=self._receive_all, name="toolhone-stdin", daemon=True).start()

    async def opening(self, patience: float) -> dict[str, Any] | None:
        """A look at the first message, if it comes in time. It is still served."""
        await asyncio.wait([self._opening], timeout=patience)
        return parse_object(self._opening.result()) if self._opening.done() else None

    @property
    def busy(self) -> bool:
        """Whether the client still waits for an answer."""
        return self._unread or bool(self._unanswered)

    def close(self) -> None:
        self._to_send.put(None)
        self._sender.join(0.5)

    def _receive_all(self) -> None:
        with suppress(OSError, RuntimeError):  # RuntimeError: the loop has closed.
            while chunk := os.read(self._input, _READ_BYTES):
                self._loop.call_soon_threadsafe(self._feed, chunk)
            self._loop.call_soon_threadsafe(self._feed, b"\n")
        os.close(self._input)
        self._on_gone()

    def _feed(self, chunk: bytes) -> None:
        if not self._opening.done():
            self._opening.set_result(chunk.partition(b"\n")[0])
        self._unread = self._unread or not chunk.isspace()
        self._received.feed_data(chunk)

    def _send_all(self) -> None:
        try:
            while (data := self._to_send.get()) is not None:
                rest = memoryview(data)
                while rest:
                    rest = rest[os.write(self._output, rest) :]
        except OSError:
            self._on_gone()
        finally:
            os.close(self._output)

    def _write(self, message: types.JSONRPCMessage) -> None:
        self._to_send.put(encode(message))
        if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
            self._unanswered.discard(message.id)

    def _decode(self, line: bytes | Oversized) -> types.JSONRPCMessage | None:
        self._unread = False
        if isinstance(line, Oversized):
            text = f"The message is above the limit of {MAX_MESSAGE_BYTES >> 20} MiB"
            self._write(error_reply(id_of(line), types.INVALID_REQUEST, text))
        elif (data := parse_object(line)) is not None:
            try:
                return self._tracked(as_message(data))
            except ValueError:
                request_id = id_of(data) if "method" in data else None
                self._write(error_reply(request_id, types.INVALID_REQUEST, "Invalid request"))
        elif line.strip():
            text = "Parse error: send one JSON object on each line"
            self._write(error_reply(None, types.PARSE_ERROR, text))
        return None

    def _tracked(self, message: types.JSONRPCMessage) -> types.JSONRPCMessage:
        if isinstance(message, types.JSONRPCRequest) and message.method != "subscriptions/listen":
            self._unanswered.add(message.id)
        elif getattr(message, "method", None) == "notifications/cancelled":
            params = getattr(message, "params", None) or {}
            self._unanswered.discard(id_of({"id": params.get("requestId")}))
        return message
