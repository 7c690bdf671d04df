"""Search over a catalog, curated or not."""

import threading
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from toolhone.core import Catalog, Tool
from toolhone.core.catalog import Layout, Precedent
from toolhone.core.router import operations_of

if TYPE_CHECKING:
    from toolhone.search.index import Hit, SearchIndex
    from toolhone.search.solved import RequestIndex


class ToolFinder:
    """Ranks a catalog's tools. A merged tool scores as the best of its operations.

    The index is built on the first search, and uses `catalog.examples`.
    """

    def __init__(self, catalog: Catalog) -> None:
        catalog = catalog.for_model
        self._entries: dict[str, Tool] = {}
        self._owners: dict[str, str] = {}
        self._examples: dict[str, list[str]] = defaultdict(list)
        self._index: SearchIndex | None = None
        self._solved = catalog.solved
        self._requests: RequestIndex | None = None
        self._planned = catalog.layout.embedder
        self._building = threading.Lock()
        behind = [(found, tool) for tool in catalog for found in operations_of(tool)]
        # The tools come last: where one has an operation's name, what the model sees counts.
        for entry, owner in [*behind, *zip(catalog, catalog, strict=True)]:
            self._entries[entry.spec.name] = entry
            self._owners[entry.spec.name] = owner.spec.name
        self._surplus = len(self._entries) - len(catalog)
        # An absorbed operation's requests go to the tool that took its place.
        self._entry_of = {
            operation: operation if self._owners.get(operation) == route.tool else route.tool
            for operation, route in catalog.routes.items()
        }
        plain = [(name, text) for name, texts in catalog.examples.items() for text in texts]
        single = [(each.calls[0][0], each.request) for each in self._solved if len(each.calls) == 1]
        for operation, request in dict.fromkeys([*plain, *single]):
            if operation in self._entry_of:
                self._examples[self._entry_of[operation]].append(request)

    @cached_property
    def model(self) -> str:
        """The embedding model's name, or "none". Nothing is loaded to tell it."""
        from toolhone.search.documents import wording
        from toolhone.search.embedder import model_name

        described, _ = wording((tool.spec for tool in self._entries.values()), {})
        return model_name(described, (each.request for each in self._solved), planned=self._planned)

    @property
    def fixed_model(self) -> str | None:
        """`model`, or None where each request's language may still decide."""
        from toolhone.search.onnx_model import REPOSITORY

        return None if self.model == REPOSITORY and not self._planned else self.model

    @property
    def index(self) -> "SearchIndex":
        """The index of the operations, and of the tools that stand for them."""
        from toolhone.search.embedder import load_embedder
        from toolhone.search.index import SearchIndex

        with self._building:
            if self._index is None:
                tools = self._entries.values()
                self._index = SearchIndex(
                    (replace(tool.spec, output_schema=tool.result_schema()) for tool in tools),
                    self._examples,
                    embedder=load_embedder(self.model) if self.fixed_model else "default",
                    sequences=[each for each in self._answers() if len(each[1]) > 1],
                    sources={tool.spec.name: source_of(tool) for tool in tools},
                )
            return self._index

    def search(self, query: str, k: int = 5, *, source: str | None = None) -> "list[Hit]":
        """Up to `k` of the catalog's tools, best first, of one `source` or of all."""
        best: dict[str, Hit] = {}
        for hit in self.index.search(query, k + self._surplus, source=source):
            owner = self._owners[hit.name]
            best.setdefault(owner, hit._replace(name=owner))
        return list(best.values())[:k]

    def similar(self, request: str, count: int) -> list[Precedent]:
        """Up to `count` of the catalog's solved requests, nearest first."""
        if not self._solved or not request.strip():
            return []
        rows = self._request_index().nearest(request, count, self.index.asked_for(request))
        return [self._solved[row] for row in rows]

    def warm(self) -> None:
        """Build the indexes now. Their vectors stay on disk for other processes."""
        _ = self.index, self._request_index()

    def _request_index(self) -> "RequestIndex":
        from toolhone.search.embedder import load_embedder
        from toolhone.search.solved import RequestIndex

        with self._building:
            if self._requests is None:
                self._requests = RequestIndex(self._answers(), load_embedder(self.model))
            return self._requests

    def _answers(self) -> list[tuple[str, tuple[str, ...]]]:
        return [
            (each.request, tuple(self._entry_of[name] for name, _ in each.calls))
            for each in self._solved
        ]


def unmerged(catalog: Catalog) -> Catalog:
    """Its operations as the tools, to rank them with all that the catalog has learnt."""
    return Catalog(
        catalog.operations.values(),
        examples=catalog.examples,
        precedents=catalog.precedents,
        layout=Layout(embedder=catalog.layout.embedder),
    )


def source_of(tool: Tool) -> str:
    """A router has no source of its own, so it has its first operation's."""
    return tool.source or next((each.source for each in operations_of(tool)), "")


_finders: WeakKeyDictionary[Catalog, ToolFinder] = WeakKeyDictionary()


def finder_of(catalog: Catalog) -> ToolFinder:
    """The catalog's one finder, so that its index is built once."""
    catalog = catalog.for_model
    if catalog not in _finders:
        _finders[catalog] = ToolFinder(catalog)
    return _finders[catalog]


def share_finder(catalog: Catalog, twin: Catalog) -> None:
    """Let a catalog use the indexes of one with the same specs, routes and solved requests."""
    _finders[catalog] = finder_of(twin)
