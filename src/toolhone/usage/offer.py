"""What a catalog puts before a model in one host, and what finding the rest costs."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from toolhone.clients.client import Client
from toolhone.compose.pipeline import PipelineTool
from toolhone.core import Catalog, Tool
from toolhone.core.jsontext import to_json
from toolhone.execution.tracing.tracer import tokens_in
from toolhone.layouts import kind_of, present, without_request
from toolhone.layouts.precedents import precedent_lines
from toolhone.layouts.search_tool import SearchTool
from toolhone.search.finder import source_of
from toolhone.usage.bill import definition_tokens

# A deferring client's own search loads this many definitions.
_HOST_RESULTS = 5
_MEASURED = 40
_FOREIGN_TOOL_TOKENS = 250


class Listing(NamedTuple):
    """A tool list. `key` is equal for lists that share a prompt cache."""

    tokens: int
    tools: frozenset[str]
    key: Hashable = None


class Trim(NamedTuple):
    """A rule for results: the share of their tokens that is left, and the size of a page."""

    share: float = 1.0
    page: int = 0


def pipelines_of(catalog: Catalog) -> dict[str, tuple[str, ...]]:
    """Those that a plan added, each with the operations that it calls."""
    added = (tool for tool in catalog if tool.spec.name not in catalog.uncurated)
    return {
        tool.spec.name: tuple(
            each if isinstance(each, str) else each.spec.name for each in tool.base.uses
        )
        for tool in added
        if isinstance(tool.base, PipelineTool) and tool.base.uses
    }


class Offer:
    """
    Args:
        client: The MCP client that runs it, if one does.
        trims: By operation.
    """

    def __init__(
        self,
        catalog: Catalog,
        client: Client | None = None,
        trims: Mapping[str, Trim] | None = None,
    ) -> None:
        sees_request = client is None and catalog.layout.target == "agent"
        self.catalog = (catalog if sees_request else without_request(catalog)).for_model
        self.client, self.trims, self._sees_request = client, trims or {}, sees_request
        self.defers = bool(client and client.defers_tools) and kind_of(self.catalog).shows_all
        self.per_request = kind_of(self.catalog).per_request
        self.pipelines = pipelines_of(self.catalog)
        self._listings: dict[str, Listing] = {}
        self._sizes: dict[str, int] = {}

    def tool_for(self, operation: str) -> str | None:
        """None for a tool of the host's own, or of another catalog."""
        route = self.catalog.routes.get(operation)
        return route.tool if route else None

    def listing(self, request: str = "") -> Listing:
        request = request if self.per_request else ""
        if request not in self._listings:
            self._listings[request] = self._listed(present(self.catalog, request))
        return self._listings[request]

    def _listed(self, shown: Catalog) -> Listing:
        client, specs = self.client, shown.specs
        if client is not None and client.defers_tools:
            # It gets a layout's own tools whole, and only the names of the rest.
            own = [spec for spec in specs if spec.name not in self.catalog]
            line = client.deferred([(source_of(tool), tool.spec.name) for tool in self.catalog])
            return Listing(definition_tokens(own) + tokens_in(line), frozenset())
        if self._search and not self._sees_request:
            from toolhone.serving.exposure import as_served

            # Each server's entry also lists its writes in brief, for the client's rules to see.
            specs = tuple(as_served(self.catalog, client or Client()).values())
        names = frozenset(shown.names if self._search else self.catalog.names)
        return Listing(definition_tokens(specs), names, names if self.per_request else None)

    @cached_property
    def _search(self) -> SearchTool | None:
        shown = () if kind_of(self.catalog).shows_all else present(self.catalog)
        return next((tool for tool in shown if isinstance(tool, SearchTool)), None)

    def found_tokens(self, name: str) -> int:
        """What a search gives for one tool."""
        if name not in self._sizes:
            tool = self.catalog.get(self.tool_for(name) or name)
            self._sizes[name] = _FOREIGN_TOOL_TOKENS if tool is None else self._entry(tool)
        return self._sizes[name]

    def _entry(self, tool: Tool) -> int:
        if self._search is None:
            return definition_tokens([tool.spec])
        return tokens_in(to_json(self._search.entry(tool)))

    def search_tokens(self, name: str) -> int:
        """What a search for this tool gives: it, and others that are typical of its source."""
        mean = self._typical[source_of(self.catalog[name])]
        results = self.catalog.layout.k if self._search else _HOST_RESULTS
        return round(self.found_tokens(name) + mean * (min(results, len(self.catalog)) - 1))

    @cached_property
    def _typical(self) -> dict[str, float]:
        by_source = defaultdict(list)
        for tool in self.catalog:
            by_source[source_of(tool)].append(tool.spec.name)
        return {
            source: fmean(map(self.found_tokens, names[:: len(names) // _MEASURED + 1]))
            for source, names in by_source.items()
        }

    @cached_property
    def precedent_tokens(self) -> int:
        """What stands before each request."""
        solved, count = self.catalog.solved, self.catalog.layout.precedents
        if not (solved and count and self._sees_request):
            return 0
        sample = solved[:: len(solved) // _MEASURED + 1]
        mean = fmean(map(tokens_in, precedent_lines(self.catalog, sample))) + 1
        return round(mean * min(count, len(solved))) + 12
