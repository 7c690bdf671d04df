"""The tool with which a model finds the others."""

from collections.abc import Callable

from toolhone.core import Catalog, Json, Tool, ToolSpec
from toolhone.core.threads import in_thread
from toolhone.schema import SchemaTool
from toolhone.search.finder import ToolFinder

MOST_RESULTS = 20
_NO_FIT = "No tool is a close match. Try other words, or tell the user that it cannot be done."


class SearchTool(SchemaTool):
    """Returns `{"tools": [spec, ...]}`; each spec names the tool to call it with."""

    def __init__(
        self, spec: ToolSpec, catalog: Catalog, finder: ToolFinder, caller: Callable[[Tool], str]
    ) -> None:
        super().__init__(spec)
        self._catalog, self._finder, self._caller = catalog, finder, caller

    async def execute(self, prepared: Json) -> Json:
        limit = prepared.get("limit")
        if not isinstance(limit, int):
            limit = self._catalog.layout.k
        return await in_thread(self._answer, prepared["query"], max(1, min(limit, MOST_RESULTS)))

    def _answer(self, query: str, limit: int) -> Json:
        found = [self._catalog[hit.name] for hit in self._finder.search(query, limit)]
        answer: Json = {"tools": [self._entry(tool) for tool in found]}
        return answer if self._finder.index.fits(query) else {"note": _NO_FIT} | answer

    def _entry(self, tool: Tool) -> Json:
        spec = tool.spec
        # Icons and `_meta` are for clients, and would only cost a model tokens.
        fields = {key: value for key, value in spec.to_mcp().items() if key not in spec.extra}
        return {"name": spec.name, "call_with": self._caller(tool)} | fields
