"""Turns a record into its row of the output."""

import json
from typing import NamedTuple

from toolhone.batch.records import Record
from toolhone.compose.runs import DEGRADED
from toolhone.core.call import ToolResult
from toolhone.core.context import Dispatcher
from toolhone.core.jsontext import Json, to_json
from toolhone.core.secrets import redact

BATCH_VERSION = 1


class Row(NamedTuple):
    data: bytes
    """One line of JSON, with its newline."""
    is_error: bool


async def process(executor: Dispatcher, tool: str, record: Record) -> Row:
    # Written out before the call, since a tool may change its arguments.
    head = to_json(
        {"version": BATCH_VERSION, "tool": tool, "line": record.line, "input": record.input}
    )
    if record.problem is None:
        result = await executor.dispatch(tool, record.input, call_id=f"line-{record.line}")
    else:
        result = ToolResult(text=record.problem, failure="invalid_arguments")
    try:
        tail = _strict_json(_outcome(result))
    except (ValueError, TypeError, RecursionError) as error:
        result = ToolResult(text=f"Its result is not JSON: {error}", failure="exception")
        tail = to_json(_outcome(result))
    return Row(f"{head[:-1]},{tail[1:]}\n".encode(errors="backslashreplace"), result.is_error)


def _outcome(result: ToolResult) -> Json:
    if result.is_error:
        return {"is_error": True, "failure": result.failure, "error": redact(result.text)}
    outcome = {"is_error": False, "value": result.value}
    if result.value is None and result.text not in ("", "null"):
        outcome["value"] = result.text
    degraded = (result.meta or {}).get(DEGRADED)
    return outcome | {"degraded": degraded} if degraded else outcome


def _strict_json(value: Json) -> str:
    """NaN and infinities become null, since other JSON readers refuse them."""
    text = to_json(value)
    if "NaN" in text or "Infinity" in text:
        return to_json(json.loads(text, parse_constant=lambda _: None))
    return text
