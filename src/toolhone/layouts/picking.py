"""The few tools for a request: the best by rank, and those that its precedents call."""

from collections.abc import Iterable, Sequence

from toolhone.core import Catalog, Tool
from toolhone.core.catalog import Precedent

CALL_TOOL = "call_tool"


def top_k(ranked: Sequence[Tool], cited: Sequence[Tool], k: int, *, firm: int = 1) -> list[Tool]:
    """Best first. The cited tools take the last places, or more, but never the first `firm`."""
    sure = {tool.spec.name for tool in (*ranked[:firm], *cited)}
    others = [tool.spec.name for tool in ranked if tool.spec.name not in sure]
    kept = sure | set(others[: max(k - len(sure), 0)])
    by_name = {tool.spec.name: tool for tool in (*ranked[:k], *cited)}
    return [tool for name, tool in by_name.items() if name in kept]


def cited_by(catalog: Catalog, precedents: Iterable[Precedent]) -> list[Tool]:
    return named(catalog, (name for each in precedents for name, _ in each.calls))


def named(catalog: Catalog, names: Iterable[str]) -> list[Tool]:
    """A name may be of an operation that was merged or renamed, or one that a policy removed."""
    listed, routes = set(catalog.names), catalog.routes
    today = (name if name in listed or name not in routes else routes[name].tool for name in names)
    return [catalog[name] for name in dict.fromkeys(today) if name in listed]


def free_name(name: str, catalog: Catalog) -> str:
    """For a layout's own tool."""
    return free_name(f"toolhone_{name}", catalog) if name in catalog else name
