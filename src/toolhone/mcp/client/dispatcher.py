"""The SDK's dispatcher, made to report its end and to forgive common departures from the spec."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import Any

from mcp import types
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

from toolhone.mcp.client.downstream import current_caller
from toolhone.mcp.content import on_wire

logger = logging.getLogger("toolhone.mcp")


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
