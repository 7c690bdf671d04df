"""The pinned tools, and a search for the rest."""

from collections.abc import Iterable

from toolhone.core import Catalog, Hints, Tool, ToolSpec
from toolhone.core.risk import Risk
from toolhone.layouts.call_tool import CallTool, call_class
from toolhone.layouts.kind import LayoutKind
from toolhone.layouts.overview import overview
from toolhone.layouts.own_tools import SEARCH_HINTS, object_schema, showing
from toolhone.layouts.picking import free_name, named
from toolhone.layouts.search_tool import MOST_RESULTS, SearchTool
from toolhone.search.finder import finder_of

_SEARCH_DESCRIPTION = (
    "Find the tools for a task. Most tools are not listed, so search before you say that "
    "something cannot be done. Returns each tool's name, input schema and `call_with`, the tool "
    "that runs it."
)
_SEARCH_PARAMETERS = {
    "query": {"type": "string", "description": "The task in plain words, or tools' names."},
    "limit": {"type": "integer", "description": f"How many tools, at most {MOST_RESULTS}."},
}
_SOURCE_PARAMETER = {
    "source": {"type": "string", "description": "Only its tools. With no query, lists them all."}
}
_CALL_PARAMETERS = {
    "name": {"type": "string", "description": "The name of the tool that was found."},
    "arguments": {"type": "object", "description": "Its arguments.", "additionalProperties": True},
}
_LOOKUP_TOOL = "call_lookup_tool"
_CALL_TOOLS = {
    Risk.READ: ("call_read_tool", "only reads", Hints(read_only=True)),
    # It also takes tools that declare nothing, so it cannot promise that it destroys nothing.
    Risk.WRITE: ("call_write_tool", "may create or change things", Hints(read_only=False)),
    Risk.DESTRUCTIVE: (
        "call_destructive_tool",
        "may delete or overwrite things",
        Hints(read_only=False, destructive=True),
    ),
}


class Search(LayoutKind):
    name = "search"
    summary = "in which a model looks tools up when it needs them"

    def show(self, catalog: Catalog, query: str, in_use: Iterable[str]) -> Catalog:
        return showing(catalog, [*_search_layout(catalog), *named(catalog, catalog.layout.pinned)])


KIND = Search()


def caller_of(tool: Tool, catalog: Catalog) -> str:
    """The name of the call tool that runs it."""
    is_lookup = catalog.layout.target == "mcp" and _is_lookup(tool)
    return free_name(_LOOKUP_TOOL if is_lookup else _CALL_TOOLS[call_class(tool)][0], catalog)


def _is_lookup(tool: Tool) -> bool:
    """Whether it seems only to read, and does not declare that."""
    return call_class(tool) is not Risk.READ and call_class(tool, guess=True) is Risk.READ


def _search_layout(catalog: Catalog) -> list[Tool]:
    def caller(tool: Tool) -> str:
        return catalog.layout.direct.get(tool.spec.name) or caller_of(tool, catalog)

    search = free_name("search_tools", catalog)
    description, schema = _SEARCH_DESCRIPTION, object_schema(_SEARCH_PARAMETERS, "query")
    if sources := overview(catalog):
        description += f" Sources, and what their tools are about: {sources}."
        schema = {"type": "object", "properties": _SEARCH_PARAMETERS | _SOURCE_PARAMETER}
    spec = ToolSpec(search, description, schema, hints=SEARCH_HINTS)
    tools: list[Tool] = [SearchTool(spec, catalog, finder_of(catalog), caller, precedents=True)]
    # An empty class keeps its tool, for a server may join later; a read-only policy is for good.
    read_only = any(getattr(middleware, "read_only", False) for middleware in catalog.middleware)
    for risk in [Risk.READ] if read_only else Risk:
        name, effect, hints = _CALL_TOOLS[risk]
        description = f"Run a tool that {search} found and that {effect}."
        schema = object_schema(_CALL_PARAMETERS, "name")
        spec = ToolSpec(free_name(name, catalog), description, schema, hints=hints)
        tools.append(CallTool(spec, catalog, risk, caller))
    # An MCP client allows a tool by its name, so allowing these must not allow the writes.
    if catalog.layout.target == "mcp" and any(map(_is_lookup, catalog)):
        description = f"Run a tool that {search} found and that seems only to read."
        spec = ToolSpec(free_name(_LOOKUP_TOOL, catalog), description, schema)
        tools.append(CallTool(spec, catalog, Risk.READ, caller, guess=True))
    return tools
