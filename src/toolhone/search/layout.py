"""What a model is shown of a catalog: all of it, the top k for a request, or a search tool."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from toolhone.core import (
    Catalog,
    Hints,
    Invocation,
    Json,
    Layout,
    Proceed,
    Risk,
    Tool,
    ToolResult,
    ToolSpec,
)
from toolhone.search.call_tool import CallTool, call_class
from toolhone.search.finder import ToolFinder
from toolhone.search.search_tool import MOST_RESULTS, SearchTool

# Nothing here may depend on the catalog's contents: a changed word empties prompt caches.
_SEARCH_HINTS = Hints(read_only=True, idempotent=True, open_world=False)
_SEARCH_DESCRIPTION = (
    "Find the tools for a task. Most tools are not listed, so search before you say that "
    "something cannot be done. Returns each tool's name, input schema and `call_with`, the tool "
    "that runs it."
)
_SEARCH_PARAMETERS = {
    "query": {"type": "string", "description": "The task in plain words, or a tool's name."},
    "limit": {"type": "integer", "description": f"How many tools, at most {MOST_RESULTS}."},
}
_CALL_PARAMETERS = {
    "name": {"type": "string", "description": "The name of the tool that was found."},
    "arguments": {"type": "object", "description": "Its arguments.", "additionalProperties": True},
}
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

_finders: WeakKeyDictionary[Catalog, ToolFinder] = WeakKeyDictionary()


def present(catalog: Catalog, query: str | None = None) -> Catalog:
    """The tools that a model sees under `catalog.layout`. Every other name stays callable.

    Top k needs the request: without one it gives the search layout. Apply any policy first,
    since search offers whatever the given catalog holds.
    """
    layout = catalog.layout
    if layout.kind == "flat":
        return catalog
    shown = _pinned(catalog)
    if layout.kind == "top-k" and query and query.strip():
        if len(catalog) <= len(shown) + layout.k:
            return _showing(catalog, catalog.tools)
        hits = _finder(catalog).search(query, layout.k + len(shown))
        best = [catalog[hit.name] for hit in hits if catalog[hit.name] not in shown]
        return _showing(catalog, [*shown, *best[: layout.k], *_way_out(catalog)])
    return _showing(catalog, [*_search_layout(catalog), *shown])


def _search_layout(catalog: Catalog) -> list[Tool]:
    def caller(tool: Tool) -> str:
        return _free(_CALL_TOOLS[call_class(tool)][0], catalog)

    search = _free("search_tools", catalog)
    schema = _schema(_SEARCH_PARAMETERS, "query")
    spec = ToolSpec(search, _SEARCH_DESCRIPTION, schema, hints=_SEARCH_HINTS)
    tools: list[Tool] = [SearchTool(spec, catalog, _finder(catalog), caller)]
    # An empty class keeps its tool, for a server may join later; a read-only policy is for good.
    read_only = any(getattr(middleware, "read_only", False) for middleware in catalog.middleware)
    for risk in [Risk.READ] if read_only else Risk:
        name, effect, hints = _CALL_TOOLS[risk]
        description = f"Run a tool that {search} found and that {effect}."
        schema = _schema(_CALL_PARAMETERS, "name")
        spec = ToolSpec(_free(name, catalog), description, schema, hints=hints)
        tools.append(CallTool(spec, catalog, risk, caller))
    return tools


def _way_out(catalog: Catalog) -> list[Tool]:
    """Search and one call tool, in few words. In process, approval goes by operation anyway."""
    search, call = _free("search_tools", catalog), _free("call_tool", catalog)
    search_schema = _schema({"query": {"type": "string"}}, "query")
    call_schema = _schema({"name": {"type": "string"}, "arguments": {"type": "object"}}, "name")
    finding = ToolSpec(search, "Find more tools if none fits.", search_schema, hints=_SEARCH_HINTS)
    calling = ToolSpec(call, f"Run a tool found by {search}.", call_schema)
    return [
        SearchTool(finding, catalog, _finder(catalog), lambda _: call),
        CallTool(calling, catalog, Risk.DESTRUCTIVE, lambda _: call),
    ]


def _showing(catalog: Catalog, shown: Sequence[Tool]) -> Catalog:
    return catalog.replace(
        tools=shown,
        aliases=catalog.aliases | dict(zip(catalog.names, catalog, strict=True)),
        layout=Layout(),
        middleware=(_answer_searches, *catalog.middleware) if catalog.middleware else (),
    )


async def _answer_searches(invocation: Invocation, proceed: Proceed) -> ToolResult:
    """Keeps the catalog's own middleware off the search tool.

    An allow list does not name it, and a cap on results would cut a schema in half.
    """
    tool = invocation.tool
    if not isinstance(tool, SearchTool):
        return await proceed(invocation)
    return ToolResult.of(await tool.execute(tool.prepare(invocation.arguments)))


def _pinned(catalog: Catalog) -> list[Tool]:
    """A pin may name an operation that was merged or renamed, or one that a policy removed."""
    tools = dict(zip(catalog.names, catalog, strict=True))
    routed = {name: route.tool for name, route in catalog.routes.items() if name not in tools}
    names = dict.fromkeys(routed.get(name, name) for name in catalog.layout.pinned)
    return [tools[name] for name in names if name in tools]


def _finder(catalog: Catalog) -> ToolFinder:
    if catalog not in _finders:
        _finders[catalog] = ToolFinder(catalog)
    return _finders[catalog]


def _free(name: str, catalog: Catalog) -> str:
    return _free(f"toolhone_{name}", catalog) if name in catalog else name


def _schema(parameters: Json, required: str) -> Json:
    return {"type": "object", "properties": parameters, "required": [required]}
