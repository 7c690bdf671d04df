"""A server's tools as a catalog."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from mcp import MCPError, types
from pydantic_core import from_json

from toolhone.core import Catalog, ToolResult, ToolSpec
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.loops import background_loop, run_on
from toolhone.core.secrets import redact
from toolhone.mcp.client.connection import Connection
from toolhone.mcp.client.exchange import Host
from toolhone.mcp.client.upstream import Upstream
from toolhone.mcp.config import ServerConfig
from toolhone.mcp.wire import own_meta, text_of
from toolhone.schema.admit import normalise
from toolhone.schema.validate import SchemaTool

_WORD = re.compile(r"-?\d+\.\d+|-?\d+\b|\w+")


async def connect(config: ServerConfig) -> Catalog:
    """Start or reach a server, and return its tools. Closing the catalog stops it.

    The tools work from any thread or event loop. If the server dies, the calls in flight fail and
    the next one starts it again.

    Raises:
        SourceError: The server did not start. Nothing is left running.
    """
    # Not the caller's loop, which may end, or block, while the catalog is still in use.
    upstream = Upstream(config, Host(), background_loop())
    try:
        connection = await run_on(upstream.loop, upstream.start())
        upstream.offers = await run_on(upstream.loop, connection.offers())
    except BaseException:
        await upstream.aclose()
        raise
    return Catalog(tools_of(upstream, connection.tools.values()), upstreams=[upstream])


def tools_of(upstream: Upstream, listed: Iterable[Json]) -> list[ServerTool]:
    return [ServerTool(upstream, entry) for entry in listed]


class MissingCapability(ToolError):
    """The server needs something of the client, such as sampling, that it does not offer."""

    def __init__(self, message: str, data: object = None) -> None:
        super().__init__(message)
        self.data = data


class ServerTool(SchemaTool):
    """A tool of a live MCP server. Its value is the structured content, or else the text."""

    def __init__(self, upstream: Upstream, listed: Json) -> None:
        super().__init__(ToolSpec.from_mcp(listed), upstream.name)
        self._upstream = upstream
        self._listed = listed

    async def execute(self, prepared: Json) -> ToolResult:
        upstream, params = self._upstream, {"name": self.spec.name, "arguments": prepared}
        try:
            reply = await run_on(
                upstream.loop, upstream.request("tools/call", params, self._check_unchanged)
            )
        except MCPError as error:
            details = f" {to_json(error.data)}" if error.data else ""
            text = f"The MCP server '{upstream.name}' gave error {error.code}: {error}{details}"
            if error.code == types.MISSING_REQUIRED_CLIENT_CAPABILITY:
                raise MissingCapability(redact(text), error.data) from None
            raise ToolError(redact(text)) from None
        except ValueError as error:
            if "depth exceeded" not in str(error):  # pydantic has no class for it
                raise
            raise ToolError(
                f"The MCP server '{upstream.name}' ran the call, but its result is nested too "
                "deeply to be read. Ask for less."
            ) from None
        return _result_of(reply)

    def _check_unchanged(self, connection: Connection) -> None:
        """Arguments were checked, and policy applied, against the tool as it was when loaded."""
        current = connection.tools.get(self.spec.name)
        if current is self._listed:
            return
        if current is not None:
            now = ToolSpec.from_mcp(current)
            # A lock holds the schema in its standard form.
            same_schema = normalise(now.input_schema) == normalise(self.spec.input_schema)
            if same_schema and now.hints == self.spec.hints:
                self._listed = current
                return
        change = "no longer has" if current is None else "has changed the definition of"
        raise ToolError(
            f"The MCP server '{self.source}' {change} '{self.spec.name}', so the call was not "
            "sent. List or load the tools again.",
            failure="tool_error",
        )


def _result_of(reply: Json) -> ToolResult:
    blocks, structured = reply["content"], reply.get("structuredContent")
    failed = bool(reply.get("isError"))
    if failed:
        blocks = [{**b, "text": redact(b["text"])} if b["type"] == "text" else b for b in blocks]
    text = text_of(blocks)
    only_text = len(blocks) == 1 and blocks[0].keys() == {"type", "text"}
    if structured is not None and not _repeats(blocks, text, structured):
        data = redact(to_json(structured)) if failed else to_json(structured)
        text, only_text = f"{text}\n{data}" if text else data, False
    return ToolResult(
        text=text or ("The tool failed, and gave no reason." if failed else ""),
        value=text if structured is None else structured,
        failure="tool_error" if failed else None,
        content=() if only_text else tuple(blocks),
        structured=structured,
        meta=own_meta(reply.get("_meta")) or None,
    )


def _repeats(blocks: list[Json], text: str, structured: object) -> bool:
    """Whether the blocks give every value of the structured content, as they are meant to.

    Where they only sum it up, a model that reads text has to be given the data too.
    """
    if not blocks:
        return False
    forms = [_parsed(block["text"]) for block in blocks if block["type"] == "text"]
    # Servers wrap a value that is no object, as in {"result": ...}.
    wrapped = list(structured.values()) if isinstance(structured, dict) else None
    if structured in forms or wrapped in (forms, [forms], [text]):
        return True
    given = {*_values([blocks, forms]), *_WORD.findall(text)}
    position = 0
    for value in _values(structured):
        if value not in given:
            if _WORD.fullmatch(value):  # 1 is not told by "10"
                return False
            # Values mostly come in order, which keeps this linear.
            if (found := text.find(value, position)) < 0 and (found := text.find(value)) < 0:
                return False
            position = found
    return True


def _parsed(text: str) -> object:
    try:
        return from_json(text)
    except ValueError:
        return text


def _values(data: object) -> Iterator[str]:
    """Each value in order, as text. A null says nothing."""
    left = [data]
    while left:
        value = left.pop()
        if value and isinstance(value, dict | list):
            left += reversed(value.values() if isinstance(value, dict) else value)
        elif value is not None:
            yield value if isinstance(value, str) else to_json(value)
