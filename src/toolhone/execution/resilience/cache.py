"""Remembers the results of read-only tools for a while."""

import asyncio
import json
import threading
from collections import OrderedDict
from copy import deepcopy
from hashlib import sha256
from typing import NamedTuple

from toolhone.core.call import ToolResult
from toolhone.core.context import Invocation, Proceed
from toolhone.core.tool import Tool
from toolhone.execution.resilience.settings import check_positive

_Key = tuple[int, bytes]


class _Entry(NamedTuple):
    result: ToolResult
    expires: float
    size: int
    tool: Tool
    """Held so that no other tool can get its id."""


class Cache:
    """Answers a repeated call to a tool that is declared read-only. Errors are not kept.

    Args:
        ttl: Seconds for which a result is good.
        max_entries: Beyond this many results, the least recently used go.
        max_chars: The same, for the total size of the results.
    """

    def __init__(
        self, ttl: float = 60.0, *, max_entries: int = 1024, max_chars: int = 32_000_000
    ) -> None:
        check_positive("Cache", ttl=ttl, max_entries=max_entries, max_chars=max_chars)
        self._ttl, self._max_entries, self._max_chars = ttl, max_entries, max_chars
        self._entries: OrderedDict[_Key, _Entry] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()  # calls may come from several event loops

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        if not invocation.tool.spec.hints.read_only or (key := _key(invocation)) is None:
            return await proceed(invocation)
        now = asyncio.get_running_loop().time
        # Copies go in and out, so that a caller who changes a value changes only its own.
        if (kept := self._find(key, now())) is not None:
            return deepcopy(kept)
        result = await proceed(invocation)
        size = len(result.text) + sum(len(str(block)) for block in result.content)
        if not result.is_error and size <= self._max_chars:
            try:
                copy = deepcopy(result)
            except Exception:  # such as an open file or a generator, which is good only once
                return result
            self._keep(key, _Entry(copy, now() + self._ttl, size, invocation.tool.base))
        return result

    def _find(self, key: _Key, now: float) -> ToolResult | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None or entry.expires <= now:
                self._drop(key)
                return None
            self._entries.move_to_end(key)
            return entry.result

    def _keep(self, key: _Key, entry: _Entry) -> None:
        with self._lock:
            self._drop(key)
            self._entries[key] = entry
            self._size += entry.size
            while len(self._entries) > self._max_entries or self._size > self._max_chars:
                self._drop(next(iter(self._entries)))

    def _drop(self, key: _Key) -> None:
        if (entry := self._entries.pop(key, None)) is not None:
            self._size -= entry.size


def _key(invocation: Invocation) -> _Key | None:
    """None for arguments that are not JSON, whose text could make two calls look alike."""
    try:
        text = json.dumps(invocation.arguments, sort_keys=True)
    except (TypeError, ValueError, RecursionError):
        return None
    return id(invocation.tool.base), sha256(text.encode()).digest()
