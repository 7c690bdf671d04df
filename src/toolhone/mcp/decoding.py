"""Reading one line of JSON-RPC from a peer that may not write it well."""

from __future__ import annotations

import json
import re
from typing import Any

from mcp import types
from pydantic_core import from_json

from toolhone.mcp.framing import Oversized

_ID_FIRST = re.compile(rb'\s*\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*(\d+|"[\w.:-]+")\s*,')
_ID_LAST = re.compile(rb'"id"\s*:\s*(\d+|"[\w.:-]+")\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$')
_SURROGATE = re.compile("[\ud800-\udfff]")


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
