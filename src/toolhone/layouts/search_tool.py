"""The tool by which a model finds the others, or lists those of one source."""

from collections.abc import Callable, Sequence

from toolhone.core import Catalog, Tool, ToolSpec
from toolhone.core.errors import ToolError, nearest
from toolhone.core.jsontext import Json
from toolhone.core.loops import in_own_thread
from toolhone.core.spec import UNPROMISED
from toolhone.layouts.overview import tools_by_source, topics
from toolhone.layouts.picking import cited_by, top_k
from toolhone.layouts.precedents import nearest_precedents, precedent_lines
from toolhone.schema.validate import SchemaTool
from toolhone.search.finder import ToolFinder, source_of
from toolhone.text.sentences import summary_of

MOST_RESULTS = 20
_MOST_LISTED = 100
_NO_FIT = "No tool is a close match. Try other words, or tell the user that it cannot be done."
_ABSENT = (
    "Nothing fits well: no tool here mentions {}. If the task needs that, tell the user that it "
    "cannot be done."
)


class SearchTool(SchemaTool):
    """Returns `{"tools": [spec, ...]}`; each spec names its source and the tool to call it with.

    Args:
        precedents: Give the nearest with the results, for a host that never sees the request.
    """

    searches = True

    def __init__(
        self,
        spec: ToolSpec,
        catalog: Catalog,
        finder: ToolFinder,
        caller: Callable[[Tool], str],
        *,
        precedents: bool = False,
    ) -> None:
        super().__init__(spec)
        self._catalog, self._finder, self._caller = catalog, finder, caller
        self._precedents = precedents

    @property
    def findable(self) -> Sequence[ToolSpec]:
        return self._catalog.specs

    async def execute(self, prepared: Json) -> Json:
        query, limit, source = (prepared.get(key) for key in ("query", "limit", "source"))
        source = self._source(source) if isinstance(source, str) and source.strip() else None
        if not (query or "").strip():
            return await in_own_thread(self._listing, source)
        limit = limit if isinstance(limit, int) else self._catalog.layout.k
        return await in_own_thread(self._found, query, limit, source)

    def _source(self, given: str) -> str:
        sources = tools_by_source(self._catalog)
        alike = [name for name in sources if name.casefold() == given.strip().casefold()]
        if not alike:
            known = list(sources) if len(sources) <= _MOST_LISTED else nearest(given, sources, 5, 0)
            advice = f"Give one of {', '.join(known)}, or none." if known else "Leave it out."
            raise ToolError(
                f"There is no source named '{given[:100]}'. {advice}", failure="invalid_arguments"
            )
        source = given if given in alike else alike[0]
        if not sources[source]:
            raise ToolError(f"{source} is not available now, so its tools are missing.")
        return source

    def _found(self, query: str, limit: int, source: str | None) -> Json:
        catalog, index = self._catalog, self._finder.index
        # Whoever asks for tools by name gets them all.
        firm = min(max(len(index.named_in(query)), 1), MOST_RESULTS)
        limit = min(max(limit, firm), MOST_RESULTS)
        ranked = [catalog[hit.name] for hit in self._finder.search(query, limit, source=source)]
        solved = [
            each
            for each in (nearest_precedents(catalog, query) if self._precedents else ())
            if all(source in (None, source_of(tool)) for tool in cited_by(catalog, [each]))
        ]
        # A precedent is of no use without its tools' schemas, and those must keep to the limit.
        while len(tools := top_k(ranked, cited_by(catalog, solved), limit, firm=firm)) > limit:
            solved.pop()
        answer: Json = {}
        if not index.fits(query, source=source):
            absent = index.absent_services(query)
            answer["note"] = _ABSENT.format(" or ".join(absent)) if absent else _NO_FIT
        answer["tools"] = list(map(self.entry, tools))
        return answer | {"solved_requests": precedent_lines(catalog, solved)} if solved else answer

    def entry(self, tool: Tool) -> Json:
        spec = tool.spec
        origin = {"source": source} if (source := source_of(tool)) else {}
        # Icons and `_meta` are for clients, and would only cost a model tokens.
        fields = {key: value for key, value in spec.to_mcp().items() if key not in spec.extra}
        # An API's description of a reply is often ten times the size of the rest.
        if UNPROMISED in (spec.output_schema or ()):
            del fields["outputSchema"]
        return {"name": spec.name, **origin, "call_with": self._caller(tool)} | fields

    def _listing(self, source: str | None) -> Json:
        """A source's tools without their schemas, or else the sources."""
        sources = tools_by_source(self._catalog)
        if source is None and len(sources) > 1:
            rows = [
                {"source": name, "tools": len(tools), "about": topics(name, tools)}
                for name, tools in sources.items()
            ]
            return {"tools": [], "sources": rows}
        tools = self._catalog.tools if source is None else sources[source]
        listed = [
            {"name": each.spec.name, "summary": summary_of(each.spec.description)} for each in tools
        ]
        more = f" {len(tools) - _MOST_LISTED} more are not listed: give a query to find them."
        advice = f"Search by name for a tool's schema.{more if len(tools) > _MOST_LISTED else ''}"
        return {"tools": listed[:_MOST_LISTED], "next": advice}
