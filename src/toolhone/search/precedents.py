"""Shows a model the solved requests that are nearest to a new one, with their calls."""

from collections.abc import Sequence

from toolhone.core import Catalog, Json
from toolhone.core.catalog import Precedent
from toolhone.core.jsontext import to_json
from toolhone.search.finder import finder_of


def nearest_precedents(catalog: Catalog, request: str) -> list[Precedent]:
    """`catalog.layout.precedents` of them, nearest first, under today's tool names.

    Give it the catalog as it is before `present`, with any policy applied.
    """
    if not catalog.layout.precedents or not request.strip():
        return []
    found = finder_of(catalog).similar(request, catalog.layout.precedents)
    return [_routed(catalog, precedent) for precedent in found]


def with_precedents(catalog: Catalog, request: str) -> str:
    """The user's message as the model should read it: the precedents, then the request."""
    lines = precedent_lines(nearest_precedents(catalog, request))
    if not lines:
        return request
    return "\n".join(["Similar requests, already solved:", *lines, "", f"Request: {request}"])


def precedent_lines(precedents: Sequence[Precedent]) -> list[str]:
    return [
        f"- {to_json(each.request)} → {', '.join(_written(*call) for call in each.calls)}"
        for each in precedents
    ]


def _routed(catalog: Catalog, precedent: Precedent) -> Precedent:
    routes = [(catalog.routes[name], arguments) for name, arguments in precedent.calls]
    calls = tuple((route.tool, route.arguments_for(arguments)) for route, arguments in routes)
    return Precedent(precedent.request, calls)


def _written(name: str, arguments: Json) -> str:
    return f"{name}({', '.join(f'{key}={to_json(value)}' for key, value in arguments.items())})"
