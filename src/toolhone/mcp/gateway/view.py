"""What the clients of one profile are served at one moment: a list of tools, and calls to them."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from mcp import MCPError, types
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from toolhone.core import Invocation, Proceed, ToolResult, ToolSpec
from toolhone.core.errors import NotSent, ToolError
from toolhone.core.jsontext import Json, to_json, to_text
from toolhone.core.loops import sure_to_stop
from toolhone.core.risk import Risk
from toolhone.core.router import operations_of
from toolhone.core.spec import UNPROMISED
from toolhone.core.tool import Middleware, Stage, host_timeout, progress_sink
from toolhone.execution import Executor
from toolhone.execution.lean.middleware import PAGE_SPEC
from toolhone.execution.lean.pages import PAGE_ARGUMENT, PAGE_TOOL, PageTerms, page_terms
from toolhone.layouts.call_tool import call_class
from toolhone.mcp.client.exchange import Deadline
from toolhone.mcp.client.tools import MissingCapability, ServerTool
from toolhone.mcp.client.upstream import Upstream
from toolhone.mcp.gateway.addresses import views_in, with_views
from toolhone.mcp.gateway.paging import page_asked, page_call
from toolhone.mcp.gateway.relay import Relay
from toolhone.mcp.gateway.repairs import remembering_writes
from toolhone.mcp.gateway.setup import Served
from toolhone.mcp.wire import text_of, well_formed
from toolhone.schema.faults import first_fault, without_faults
from toolhone.schema.validate import compile_schema

# Revisions are dates, so they sort as text.
_FIRST_WITH_BLOCK = {"audio": "2025-03-26", "resource_link": "2025-06-18"}
_FIRST_WITH_ANY_STRUCTURE = "2026-07-28"
_NO_STRUCTURE = (
    "The call itself succeeded, so do not repeat it. It is marked as an error only because its "
    "result does not fit the tool's output schema."
)

Listed = Mapping[str, Json]
"""A server's tools by name, as it lists them."""


class View:
    """A catalog that is ready to serve, and the innermost middleware of its calls.

    Args:
        servers: Those that the catalog was built on, each with the tools that it had then.
        catch_up: Gives the view that follows from what the servers list now.
    """

    stage = Stage.DEADLINE

    def __init__(
        self,
        served: Served,
        servers: Mapping[Upstream, Listed],
        relay: Relay,
        *,
        timeout: float,
        catch_up: Callable[[], Awaitable[View]],
        middleware: Sequence[Middleware] = (),
    ) -> None:
        self.catalog = catalog = served.catalog
        self.servers, self.preface, self._served = servers, served.preface, served
        self.notes = list(served.notes)
        """What had to be changed for clients to accept the list."""
        self._by_name = {server.name: server for server in servers}
        self.relay, self._timeout, self._catch_up = relay, timeout, catch_up
        for server in servers:
            relay.addresses.admit(server.name)
        self._for_apps = {spec.name for spec in served.listed.values() if not spec.for_model}
        self._known_as = {spec.name: name for name, spec in served.listed.items()}
        entries = map(self._listed, served.listed.values())
        self.listing = {entry["name"]: entry for entry in entries if entry is not None}
        self._address_views()
        self._list_page_tool()
        self.executor = Executor(catalog, [*middleware, self])

    def knows(self, name: str) -> bool:
        return name in self.listing or (name in self.catalog and name not in self._served.closed)

    async def call(self, name: str, arguments: Json | None, call_id: str) -> ToolResult:
        if name in self.catalog and not self.knows(name):
            return ToolResult.from_exception(self.catalog.unknown(name))
        given, known = arguments or {}, self._known_as.get(name, name)
        schema = self.listing.get(name, {}).get("inputSchema", {})
        if (page := page_asked(given, {} if name == PAGE_TOOL else schema)) is not None:
            arguments = {PAGE_ARGUMENT: page}  # Whatever else it holds, nothing runs.

        page_terms.set(
            PageTerms(partial(self._page_call, name, given, schema), self._served.overflow)
        )
        with remembering_writes():
            result = await self.executor.dispatch(known, arguments, call_id=call_id, called_as=name)
        self._list_page_tool()
        return result

    def _page_call(self, name: str, arguments: Json, schema: Json, page: str) -> tuple[str, Json]:
        try:
            reached = self.catalog.resolve(self._known_as.get(name, name), arguments)
            is_read = all(call_class(each.tool, guess=True) is Risk.READ for each in reached)
        except ToolError:  # It is the error that is long.
            is_read = False
        reader, following = page_call(name, arguments, schema if is_read else None, page)
        self.relay.lists_page_tool |= reader == PAGE_TOOL
        return reader, following

    def _list_page_tool(self) -> None:
        if self.relay.lists_page_tool and PAGE_TOOL not in self.listing:
            self.listing = self.listing | {PAGE_TOOL: PAGE_SPEC.to_mcp()}

    def tools(self, hosts_apps: bool | None) -> list[Json]:
        """Only a host of MCP Apps knows to keep an app's own tools from its model.

        A client that cannot say whether it is one gets them as their server marked them, unless
        most tools are left to search anyway.
        """
        if hosts_apps is None:
            hosts_apps = not any(tool.searches for tool in self.catalog)
        listed = self.listing.items()
        return [entry for name, entry in listed if hosts_apps or name not in self._for_apps]

    def may_use(self, server: Upstream, name: str, arguments: Json | None) -> bool:
        """Whether a call could reach the server. One to a pipeline or a function always could."""
        if server not in self.servers:
            return False
        try:
            targets = self.catalog.resolve(self._known_as.get(name, name), arguments)
        except ToolError:
            return False
        return any(self._by_name.get(each.tool.source, server) is server for each in targets)

    def reply(self, name: str, result: ToolResult, revision: str) -> Json:
        """A `tools/call` result for a client that speaks `revision`."""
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

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        tool = invocation.tool
        if (server := self._by_name.get(tool.source)) is None:
            if tool.base.times_itself:
                return await self._with_default_timeout(invocation, proceed)
            # Servers have a timeout of their own, and so do a pipeline's steps.
            timed = isinstance(tool.base, ServerTool) or tool.base.delegates
            return await (proceed(invocation) if timed else self._in_time(invocation, proceed))
        connection, own = server.ready, tool.original_name
        if connection is None or connection.tools.get(own) != self.servers[server].get(own):
            await self._confirm(server, invocation)
        result = await proceed(invocation)
        if result.content or result.meta:
            return await self.relay.with_public_addresses(server, result)
        return result

    async def _confirm(self, server: Upstream, invocation: Invocation) -> None:
        """Wait for a server that is starting, and see that the plan admits what it lists now."""
        await server.connected()
        now = await self._catch_up()
        offered = self.catalog.operations.keys() & invocation.chain()
        gone = offered - now.catalog.operations.keys()
        for name in gone & now.catalog.withheld.keys():
            raise NotSent(
                f"{now.catalog.unknown(name)} So the call was not sent.", failure="tool_error"
            )
        if server not in now.servers or gone:
            raise NotSent(
                f"The MCP server '{server.name}' has changed, and '{invocation.name}' is no longer "
                "offered as it was listed, so the call was not sent. List the tools again.",
                failure="tool_error",
            )

    async def _with_default_timeout(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        token = host_timeout.set(self._timeout)
        try:
            return await proceed(invocation)
        finally:
            host_timeout.reset(token)

    async def _in_time(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        deadline, outer = Deadline(self._timeout), progress_sink.get()

        async def progress(done: float, total: float | None, message: str | None) -> None:
            deadline.loop.call_soon_threadsafe(deadline.restart)
            if outer is not None:
                await outer(done, total, message)

        token = progress_sink.set(progress)
        try:
            async with deadline:
                return await sure_to_stop(proceed(invocation))
        except TimeoutError:
            raise ToolError(
                f"{invocation.name} timed out: no answer or progress in {self._timeout:g} s. It "
                "may still take effect. If it needs longer, raise the gateway's --timeout.",
                failure="timeout",
            ) from None
        finally:
            progress_sink.reset(token)

    def _listed(self, spec: ToolSpec) -> Json | None:
        """Clients and providers refuse a whole list for one schema that is not valid."""
        entry: Json = json.loads(well_formed(to_json(spec.to_mcp())))
        entry["inputSchema"].setdefault("type", "object")
        # Tasks are not forwarded, and older clients refuse any output schema but an object's.
        entry.pop("execution", None)
        output = entry.get("outputSchema", {})
        if (
            output.get("type") != "object"
            or UNPROMISED in output
            or first_fault(output) is not None
        ):
            entry.pop("outputSchema", None)
        valid, dropped = without_faults(entry["inputSchema"])
        if valid is None:
            self.notes.append(f"{spec.name} is not listed: its schema is not valid JSON Schema.")
            return None
        if dropped:
            places = ", ".join(dropped[:5])
            self.notes.append(f"{spec.name} is listed without {places}: not valid JSON Schema.")
            entry["inputSchema"] = {"type": "object"} | valid
        return entry

    def _address_views(self) -> None:
        shown = [
            (operation.source, entry)
            for name, entry in self.listing.items()
            if views_in(entry.get("_meta"))
            for operation in operations_of(self.catalog[self._known_as[name]])[:1]
            if operation.source in self._by_name
        ]
        used = {(source, uri) for source, entry in shown for uri in views_in(entry["_meta"])}
        users = Counter(uri for _, uri in used)
        for source, entry in shown:

            def public(uri: str, source: str = source) -> str:
                return self.relay.addresses.public(source, uri, users[uri] > 1)

            entry["_meta"] = with_views(entry["_meta"], public)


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
