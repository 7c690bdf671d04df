"""The few tools nearest to each request, and a search as the way out."""

from collections.abc import Iterable, Sequence

from toolhone.core import Catalog, Tool, ToolSpec
from toolhone.core.risk import Risk
from toolhone.layouts.call_tool import CallTool
from toolhone.layouts.kind import LayoutKind
from toolhone.layouts.own_tools import SEARCH_HINTS, object_schema, showing
from toolhone.layouts.picking import CALL_TOOL, cited_by, free_name, named
from toolhone.layouts.precedents import nearest_precedents
from toolhone.layouts.search_tool import SearchTool
from toolhone.search.finder import finder_of


class TopK(LayoutKind):
    name = "top-k"
    summary = "which shows the tools that are nearest to each request"
    stand_in = "search"

    def show(self, catalog: Catalog, query: str, in_use: Iterable[str]) -> Catalog:
        shown = named(catalog, catalog.layout.pinned)
        if len(catalog) <= len(shown) + catalog.layout.k:
            return showing(catalog, catalog.tools)
        shown += _top_k(catalog, query, shown)
        used = named(catalog, in_use)
        shown += [tool for tool in catalog if tool in used and tool not in shown] if used else []
        return showing(catalog, [*shown, *_way_out(catalog)])


KIND = TopK()


def _top_k(catalog: Catalog, query: str, pinned: Sequence[Tool]) -> list[Tool]:
    finder, k = finder_of(catalog), catalog.layout.k
    hits = (catalog[hit.name] for hit in finder.search(query, k + len(pinned)))
    cited = cited_by(catalog, nearest_precedents(catalog, query))
    ranked, cited = ([tool for tool in own if tool not in pinned] for own in (hits, cited))
    return [*ranked[:k], *(tool for tool in cited if tool not in ranked[:k])]


def _way_out(catalog: Catalog) -> list[Tool]:
    """Search and one call tool, in few words. In process, approval goes by operation anyway."""
    search, call = free_name("search_tools", catalog), free_name(CALL_TOOL, catalog)
    search_schema = object_schema({"query": {"type": "string"}}, "query")
    call_schema = object_schema(
        {"name": {"type": "string"}, "arguments": {"type": "object"}}, "name"
    )
    finding = ToolSpec(search, "Find more tools if none fits.", search_schema, hints=SEARCH_HINTS)
    calling = ToolSpec(call, "Run a tool that is not listed here.", call_schema)
    return [
        SearchTool(finding, catalog, finder_of(catalog), lambda _: call),
        CallTool(calling, catalog, Risk.DESTRUCTIVE, lambda _: call),
    ]
