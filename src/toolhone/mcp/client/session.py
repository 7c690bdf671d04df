"""Speaking to a server of either era: the handshake, lenient dispatch and lists in pages."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from mcp import ClientSession, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

from toolhone.core.jsontext import to_json
from toolhone.mcp.client.exchange import current_caller
from toolhone.mcp.wire import on_wire

logger = logging.getLogger("toolhone")

# Some old servers never answer a method that they do not know. Giving up early is safe: a new
# server that was only slow refuses the handshake that follows, and is then asked again.
_STDIO_PROBE_SECONDS = 2.0

_MAX_ITEMS = 100_000
_MAX_PAGES = 5000


class LenientDispatcher(JSONRPCDispatcher):
    """Left alone, the SDK refuses a whole listing for one malformed tool."""

    def __init__(self, streams: tuple[Any, Any], source: str, on_end: Callable[[], None]) -> None:
        super().__init__(*streams)
        self._source = source
        self._on_end = on_end

    async def run(self, *args: Any, **kwargs: Any) -> None:
        try:
            await super().run(*args, **kwargs)
        finally:
            self._on_end()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, *args: Any, **kwargs: Any
    ) -> dict[str, Any]:
        result = await super().send_raw_request(method, _for_caller(params), *args, **kwargs)
        complete = result.get("resultType") in (None, "complete")
        if complete and method in ("tools/call", "tools/list"):
            result = _without_nulls(result)
            result["resultType"] = "complete"
            if method == "tools/call":
                result.setdefault("content", [])
            elif isinstance(result.get("tools"), list):
                result["tools"] = [tool for tool in map(self._usable, result["tools"]) if tool]
                result = {"ttlMs": 0, "cacheScope": "private", **result}
        return result

    def _usable(self, tool: object) -> dict[str, Any] | None:
        listed = _without_nulls(tool) if isinstance(tool, dict) else {}
        schema = listed.setdefault("inputSchema", {})
        if isinstance(schema, dict):
            schema = listed["inputSchema"] = _without_nulls(schema)
            schema.setdefault("type", "object")
        # Newer revisions allow any output schema, so one that the older refuse is only dropped.
        without_output = {key: value for key, value in listed.items() if key != "outputSchema"}
        for candidate in (listed, without_output):
            if (fault := _fault(candidate)) is None:
                return candidate
        name = listed.get("name", "(unnamed)")
        logger.warning("%s: the tool %r is left out: %s", self._source, name, fault)
        return None


def _for_caller(params: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """A new server takes capabilities with each request, so it can be told the real client's."""
    caller, key = current_caller.get(), types.CLIENT_CAPABILITIES_META_KEY
    if caller is None or not params or key not in params.get("_meta", ()):
        return params
    return {**params, "_meta": {**params["_meta"], key: on_wire(caller.capabilities)}}


def _fault(tool: dict[str, Any]) -> str | None:
    try:
        validate_server_result("tools/list", "2025-11-25", {"tools": [tool]})
        types.Tool.model_validate(tool, by_name=False)
    except ValidationError as error:
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc'][2:] or first['loc']))}: {first['msg']}"
    return None


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


async def negotiate(session: ClientSession, *, handshake_first: bool, stdio: bool) -> None:
    """Try `server/discover` and `initialize`, in the order given, until one is accepted.

    The SDK's `negotiate_auto` always probes first, and waits 10 s for a server that ignores the
    probe, which is all the time that some clients give the gateway.
    """
    if not handshake_first and await _discovered(session, _STDIO_PROBE_SECONDS if stdio else None):
        return
    try:
        await session.initialize()
    except ConnectionClosedError:
        raise
    except MCPError:
        if not await _discovered(session, None):
            raise


async def _discovered(session: ClientSession, patience: float | None) -> bool:
    try:
        async with asyncio.timeout(patience):
            await session.discover()
    except ConnectionClosedError:
        raise
    except (MCPError, TimeoutError, ValidationError, RuntimeError):
        # RuntimeError: it answered, but lists only revisions that use the handshake.
        return False
    return True


async def all_pages(
    fetch: Callable[[dict[str, Any]], Awaitable[dict[str, Any]]], key: str, source: str
) -> list[dict[str, Any]]:
    """Only a missing cursor ends the list: an empty string is a cursor like any other.

    A server that mismanages its cursors keeps what it has listed, with a warning.
    """
    items: dict[str, dict[str, Any]] = {}
    seen: set[str] = set()
    params: dict[str, Any] = {}
    while True:
        try:
            page = await fetch(params)
        except MCPError as error:
            # Some servers end on an empty cursor, and then refuse it.
            if params.get("cursor") != "" or isinstance(error, ConnectionClosedError):
                raise
            problem = "it refused its own empty cursor"
            break
        before = len(items)
        items |= {to_json(item): item for item in page[key]}
        if (cursor := page.get("nextCursor")) is None:
            return list(items.values())
        if cursor in seen or (page[key] and len(items) == before):
            problem = "its pages repeat"
            break
        if len(items) > _MAX_ITEMS or len(seen) > _MAX_PAGES:
            problem = "its pages never end"
            break
        seen.add(cursor)
        params = {"cursor": cursor}
    logger.warning(
        "%s: %s, so its list of %s may be incomplete; the %d read so far are kept",
        *(source, problem, key, len(items)),
    )
    return list(items.values())
