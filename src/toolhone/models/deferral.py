"""The providers' own deferral: a search loads tools that the model then calls directly.

It changes only what goes over the wire. The history holds an ordinary search and its result, so
a saved conversation goes on with any model.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from toolhone.core import ToolResult, ToolSpec
from toolhone.core.jsontext import Json
from toolhone.models.wire import Exporter, Offer

_SEARCH_DESCRIPTION = (
    "Find the tools for a task. Most tools are not listed, so search before you say that "
    "something cannot be done. The tools that it finds can then be called directly."
)


class Shown(NamedTuple):
    """The tools of one request."""

    offer: Offer
    definitions: list[Json]
    """Those that the model sees from the start."""
    deferred: Mapping[str, Json] = {}
    """The others, by their own names."""
    search: str | None = None

    def found_by(self, result: ToolResult) -> list[Json]:
        """The deferred definitions that this result loads: none, unless it is a search's."""
        if result.name != self.search or result.is_error:
            return []
        try:
            names = [entry["name"] for entry in json.loads(result.text)["tools"]]
        except (ValueError, LookupError, TypeError):  # middleware has rewritten it
            return []
        return [self.deferred[name] for name in names if name in self.deferred]


class Deferral:
    """A layout's search tool, the call tools that deferral makes needless, and what it finds."""

    def __init__(self, search: str, callers: Collection[str], findable: Sequence[ToolSpec]) -> None:
        self.search = search
        self._callers, self._findable = callers, findable
        self._last: tuple[tuple[ToolSpec, ...], Shown] | None = None

    def shown(self, tools: Sequence[ToolSpec], exporter: Exporter) -> Shown:
        specs = tuple(tools)
        if self._last is None or self._last[0] != specs:
            self._last = specs, self._split(specs, exporter)
        return self._last[1]

    def _split(self, tools: Sequence[ToolSpec], exporter: Exporter) -> Shown:
        loaded = [
            replace(spec, description=_SEARCH_DESCRIPTION) if spec.name == self.search else spec
            for spec in tools
            if spec.name not in self._callers
        ]
        names = {spec.name for spec in loaded}
        hidden = [spec for spec in self._findable if spec.name not in names]
        # Exported together, so that no two get the same name on the wire.
        offer = exporter.offer([*loaded, *hidden])
        deferred = {
            spec.name: definition | {"defer_loading": True}
            for spec, definition in zip(hidden, offer.definitions[len(loaded) :], strict=True)
        }
        return Shown(offer, offer.definitions[: len(loaded)], deferred, self.search)
