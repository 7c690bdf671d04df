"""The served catalog, built again whenever a server joins or its tools change."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable

from mcp import MCPError, types
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from toolhone.core import Catalog, Invocation, Json, Proceed, ToolResult, ToolSpec
from toolhone.core.errors import InputError, SourceError, ToolError, ToolhoneError
from toolhone.core.jsontext import to_json, to_text
from toolhone.core.tool import progress_sink
from toolhone.execution import Executor
from toolhone.mcp.client.exchange import Deadline
from toolhone.mcp.client.tools import MissingCapability, ServerTool
from toolhone.mcp.config import ServerConfig
from toolhone.mcp.gateway.pool import Pool, why_absent
from toolhone.mcp.wire import text_of, well_formed
from toolhone.schema.validate import compile_schema

# Revisions are dates, so they sort as text.
_FIRST_WITH_BLOCK = {"audio": "2025-03-26", "resource_link": "2025-06-18"}
_FIRST_WITH_ANY_STRUCTURE = "2026-07-28"
_NO_STRUCTURE = (
    "The call itself succeeded, so do not repeat it. It is marked as an error only because its "
    "result does not fit the tool's output schema."
)

Connect = Callable[[ServerConfig], Awaitable[Catalog]]
Load = Callable[[Connect], Awaitable[Catalog]]
"""Builds the catalog to serve, reaching every live server through the function that it is given."""

logger = logging.getLogger("toolhone.mcp")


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


class LiveCatalog:
    view: View

    def __init__(self, load: Load, pool: Pool, timeout: float) -> None:
        self._load = load
        self._pool = pool
        self._timeout = timeout
        self._lock = asyncio.Lock()
        self._built_from: list[object] | None = None
        self._reported: set[str] = set()

    async def open(self) -> None:
        """Build it for the first time. Raises InputError if there is no hope of serving a tool."""
        async with self._lock:
            catalog, built_from = await self._build()
            hopeful = any(
                not (each.start_error and each.start_error.needs_user) for each in self._pool
            )
            if catalog.failures and not catalog.routes and not hopeful:
                raise InputError("\n".join(map(str, catalog.failures)))
            self._adopt(catalog, built_from)

    async def refresh(self) -> bool:
        """Catch up with the servers. Returns whether the list of tools changed."""
        async with self._lock:
            if not self.is_open or self._built_from == self._state():
                return False
            before = self.view
            try:
                catalog, built_from = await self._build()
                known = {each.source for each in before.catalog.failures}
                for failure in self._other_failures(catalog):
                    if failure.source not in known:
                        raise failure
            except ToolhoneError as error:
                self._built_from = self._state()
                logger.warning("The tools stay as they were; loading them again failed: %s", error)
                return False
            self._adopt(catalog, built_from)
            return self.view.listing != before.listing

    @property
    def is_open(self) -> bool:
        return self._built_from is not None

    @property
    def unavailable(self) -> list[SourceError]:
        return [*map(why_absent, self._pool.absent), *self._other_failures(self.view.catalog)]

    @property
    def instructions(self) -> str | None:
        """Each server's own, and which sources are missing."""
        parts = [
            f"## {upstream.name}\n{text.strip()}"
            for upstream in self._pool
            if upstream.latest is not None and (text := upstream.latest.session.instructions)
        ]
        # First, because clients cut long instructions short.
        return "\n\n".join(filter(None, [self.absence_note, *parts])) or None

    @property
    def absence_note(self) -> str:
        missing = [f"{error.source} ({error.problem[:200]})" for error in self.unavailable]
        if not missing:
            return ""
        return f"These sources are unavailable, so their tools are missing: {'; '.join(missing)}."

    async def _build(self) -> tuple[Catalog, list[object]]:
        # A server can change while the build waits for another, so note what the build was given.
        given: dict[int, object] = {}

        async def connect(config: ServerConfig) -> Catalog:
            try:
                return await self._pool.connect(config)
            finally:
                for position, upstream in enumerate(self._pool):
                    if upstream.name == config.name:
                        given[position] = self._state()[position]

        catalog = await self._load(connect)
        return catalog, [given.get(position, now) for position, now in enumerate(self._state())]

    def _state(self) -> list[object]:
        return [
            upstream.latest.tools if upstream.latest else why_absent(upstream).problem
            for upstream in self._pool
        ]

    def _other_failures(self, catalog: Catalog) -> list[SourceError]:
        servers = {upstream.name for upstream in self._pool}
        return [failure for failure in catalog.failures if failure.source not in servers]

    def _adopt(self, catalog: Catalog, built_from: list[object]) -> None:
        self.view, self._built_from = View(catalog, self._timeout), built_from
        problems = {f"{error.source}: {error.problem}": error for error in self.unavailable}
        for key, error in problems.items():
            if key not in self._reported:
                logger.warning("%s", error)
        self._reported = set(problems)
        sources = {operation.source for operation in catalog.operations.values()} - {""}
        logger.info("serving %d tools from %s", len(catalog), ", ".join(sorted(sources)) or "none")
