"""MCP messages in wire form, and newline-delimited JSON-RPC from peers that may not write it well.

The SDK's own stdio transports have no size limit, lose a reply that follows stray output on the
same line, and leave the children of a server alive, so both directions are built on this instead.
"""

from __future__ import annotations

import asyncio
import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import anyio
from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import BaseModel
from pydantic_core import from_json

from toolhone.core.jsontext import Json

_PROTOCOL_PREFIX = "io.modelcontextprotocol/"

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
_CHUNK_BYTES = 1024 * 1024
_EDGE_BYTES = 200

_ID_FIRST = re.compile(rb'\s*\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*(\d+|"[\w.:-]+")\s*,')
_ID_LAST = re.compile(rb'"id"\s*:\s*(\d+|"[\w.:-]+")\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$')
_REPLY_START = re.compile(rb'\s*\{(?:\s*"(?:jsonrpc|id)"\s*:[^,]+,)*\s*"(?:result|error)"\s*:')
_SURROGATE = re.compile("[\ud800-\udfff]")


def on_wire(model: BaseModel) -> Json:
    return model.model_dump(by_alias=True, mode="json", exclude_none=True)


def text_of(blocks: Iterable[Json]) -> str:
    """Content blocks as a model without other senses reads them."""
    return "\n".join(map(_block_text, blocks))


def _block_text(block: Json) -> str:
    inner = block.get("resource", block)
    if "text" in inner:
        return str(inner["text"])
    facts = filter(None, (inner.get(key) for key in ("name", "uri", "mimeType", "description")))
    return f"[{block['type'].replace('_', ' ')}: {', '.join(facts)}]"


def own_meta(meta: Mapping[str, Any] | None) -> Json:
    """A message's `_meta` without the entries that belong to one connection."""
    return {
        key: value
        for key, value in (meta or {}).items()
        if key != "progressToken" and not key.startswith(_PROTOCOL_PREFIX)
    }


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


def parse_object(line: bytes) -> dict[str, Any] | None:
    """The JSON object on `line`, with undecodable text replaced by U+FFFD; None if it has none."""
    try:
        value = from_json(line, cache_strings="keys")
    except ValueError:
        try:
            # JavaScript servers that cut a string inside an emoji send half a surrogate pair.
            value = json.loads(line.decode("utf-8-sig", "replace"))
            value = json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None


def unreadable_reply(line: bytes) -> Oversized | None:
    """The ends of a line that did not parse, if they show that it answers a request."""
    ends = Oversized(line[:_EDGE_BYTES], line[-_EDGE_BYTES:])
    is_reply = _REPLY_START.match(ends.head) and b'"jsonrpc"' in ends.head + ends.tail
    return ends if is_reply and id_of(ends) is not None else None


def well_formed(text: str) -> str:
    """`text` without the lone surrogates that UTF-8 cannot carry."""
    return _SURROGATE.sub("\ufffd", text)


def as_message(data: dict[str, Any]) -> types.JSONRPCMessage:
    """Raises ValueError if `data` is not a JSON-RPC message."""
    if "method" in data:
        kind = types.JSONRPCNotification if data.get("id") is None else types.JSONRPCRequest
        return kind.model_validate(data)
    if data.get("error") is not None:
        return types.JSONRPCError.model_validate(data)
    return types.JSONRPCResponse.model_validate(data)


def id_of(data: dict[str, Any] | Oversized) -> types.RequestId | None:
    """The id of a message that could not be used, so that its request can still be settled."""
    if isinstance(data, Oversized):
        found = _ID_FIRST.match(data.head) or _ID_LAST.search(data.tail)
        value = found and from_json(found[1])
    else:
        value = data.get("id")
    return value if isinstance(value, int | str) and not isinstance(value, bool) else None
