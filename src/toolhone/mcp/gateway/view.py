"""One build of the served catalog: what clients list, and how their calls run."""

from __future__ import annotations

import json

from mcp import MCPError, types
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from toolhone.core import Catalog, Invocation, Json, Proceed, ToolResult, ToolSpec
from toolhone.core.context import progress_sink
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import to_json, to_text
from toolhone.execution import Executor
from toolhone.mcp.client.deadline import Deadline
from toolhone.mcp.client.tools import MissingCapability, ServerTool
from toolhone.mcp.content import text_of
from toolhone.mcp.decoding import well_formed
from toolhone.schema.validation import compile_schema

# Revisions are dates, so they sort as text.
_FIRST_WITH_BLOCK = {"audio": "2025-03-26", "resource_link": "2025-06-18"}
_FIRST_WITH_ANY_STRUCTURE = "2026-07-28"
_NO_STRUCTURE = (
    "The call itself succeeded, so do not repeat it. It is marked as an error only because its "
    "result does not fit the tool's output schema."
)


class View:
    def __init__(self, catalog: Catalog, timeout: float) -> None:
        self.catalog = catalog
        self.listing = {spec.name: _listed(spec) for spec in catalog.specs}
        self._timeout = timeout
        self._executor = Executor(catalog.replace(middleware=(*catalog.middleware, self._in_time)))

    async def call(self, name: str, arguments: Json | None, call_id: str, revision: str) -> Json:
        """A `tools/call` result for a client that speaks `revision`."""
        result = await self._executor.dispatch(name, arguments, call_id=call_id)
        if isinstance(result.exception, MissingCapability) and revision in MODERN_PROTOCOL_VERSIONS:
            code = types.MISSING_REQUIRED_CLIENT_CAPABILITY
            raise MCPError(code, result.text, result.exception.data)
        blocks = [_block_for(revision, block) for block in result.content] or [_text(result.text)]
        reply: Json = {"content": blocks, "isError": result.is_error}
        structured = result.structured
        schema = self.listing.get(name, {}).get("outputSchema")
        if schema is not None and structured is None and not result.is_error:
            structured = _conforming(result, schema)
            if structured is None:
                # Clients throw away a success that lacks its structure, text and all.
                reply = {"content": [*blocks, _text(_NO_STRUCTURE)], "isError": True}
        allowed = isinstance(structured, dict) or revision >= _FIRST_WITH_ANY_STRUCTURE
        if structured is not None and allowed:
            reply["structuredContent"] = structured
        if result.meta:
            reply["_meta"] = result.meta
        return reply

    async def _in_time(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        """The timeout of Python tools. Servers have their own, and so do a pipeline's steps."""
        if isinstance(invocation.tool.base, ServerTool) or invocation.tool.base.delegates:
            return await proceed(invocation)
        deadline, outer = Deadline(self._timeout), progress_sink.get()

        async def progress(done: float, total: float | None, message: str | None) -> None:
            deadline.loop.call_soon_threadsafe(deadline.restart)
            if outer is not None:
                await outer(done, total, message)

        token = progress_sink.set(progress)
        try:
            async with deadline:
                return await proceed(invocation)
        except TimeoutError:
            raise ToolError(
                f"{invocation.name} timed out: no answer or progress in {self._timeout:g} s. It "
                "may still take effect. If it needs longer, raise the gateway's --timeout.",
                failure="timeout",
            ) from None
        finally:
            progress_sink.reset(token)


def _listed(spec: ToolSpec) -> Json:
    entry: Json = json.loads(well_formed(to_json(spec.to_mcp())))
    entry["inputSchema"].setdefault("type", "object")
    # Tasks are not forwarded, and older clients refuse any output schema but an object's.
    entry.pop("execution", None)
    if entry.get("outputSchema", {}).get("type") != "object":
        entry.pop("outputSchema", None)
    return entry


def _text(text: str) -> Json:
    return {"type": "text", "text": text if text.isascii() else well_formed(text)}


def _block_for(revision: str, block: Json) -> Json:
    known = revision >= _FIRST_WITH_BLOCK.get(block["type"], "")
    return block if known else _text(text_of([block]))


def _conforming(result: ToolResult, schema: Json) -> Json | None:
    """A Python tool's value as structured content, unless its text had to be cut short."""
    if to_text(result.value) != result.text:
        return None
    plain = json.loads(well_formed(to_json(result.value)))
    try:
        return plain if isinstance(plain, dict) and compile_schema(schema).is_valid(plain) else None
    except ValueError:
        return None
