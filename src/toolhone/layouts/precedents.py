"""Shows a model the solved requests that are nearest to a new one, with their calls.

They stand in the user's message, after the tools and the system prompt, so prompt caches survive.
Other people wrote them, so each is quoted, on one line and of bounded length.
"""

from collections.abc import Sequence

from toolhone.core import Catalog
from toolhone.core.catalog import Precedent
from toolhone.core.jsontext import Json, to_json
from toolhone.search.finder import finder_of
from toolhone.text.language import Labels, language_of

_LONGEST_REQUEST = 240
_LONGEST_VALUE = 80
_MOST_CALLS = 16
_REQUESTS_THAT_TELL_THE_LANGUAGE = 40


def nearest_precedents(catalog: Catalog, request: str) -> list[Precedent]:
    """`catalog.layout.precedents` of them, nearest first, under today's tool names.

    Give it the catalog as it is before `present`, with any policy applied.
    """
    if not (catalog.layout.precedents and catalog.solved and request.strip()):
        return []
    found = finder_of(catalog).similar(request, catalog.layout.precedents)
    return [_routed(catalog, precedent) for precedent in found]


def after_precedents(catalog: Catalog, precedents: Sequence[Precedent], request: str) -> str:
    """The user's message as the model should read it: the precedents, then the request."""
    if not precedents:
        return request
    labels = _labels(catalog)
    lines = precedent_lines(catalog, precedents)
    return "\n".join([labels.solved, *lines, "", f"{labels.request} {request}"])


def precedent_lines(catalog: Catalog, precedents: Sequence[Precedent]) -> list[str]:
    no_tool = _labels(catalog).no_tool if not all(each.calls for each in precedents) else ""
    return [
        f"- {_quoted(each.request, _LONGEST_REQUEST)} → {_sequence(each) or no_tool}"
        for each in precedents
    ]


def _sequence(precedent: Precedent) -> str:
    calls = [_written(*call) for call in precedent.calls[:_MOST_CALLS]]
    return " → ".join([*calls, "…"] if len(precedent.calls) > _MOST_CALLS else calls)


def _labels(catalog: Catalog) -> Labels:
    step = len(catalog.solved) // _REQUESTS_THAT_TELL_THE_LANGUAGE + 1
    return language_of(each.request for each in catalog.solved[::step]).labels


def _routed(catalog: Catalog, precedent: Precedent) -> Precedent:
    calls = []
    for name, arguments in precedent.calls:
        route = catalog.routes[name]
        # An argument that has since been pinned or dropped must not be shown.
        offered = catalog[route.tool].spec.parameters
        given = route.fixed | route.arguments_for(arguments)
        calls.append((route.tool, {key: given[key] for key in given if key in offered}))
    return Precedent(precedent.request, tuple(calls))


def _written(name: str, arguments: Json) -> str:
    # Empty brackets would suggest that the tool takes nothing.
    values = ", ".join(f"{key}={_value(value)}" for key, value in arguments.items())
    return f"{name}({values})" if values else name


def _value(value: object) -> str:
    if isinstance(value, str):
        return _quoted(value, _LONGEST_VALUE)
    text = " ".join(to_json(value).split())
    return text if len(text) <= _LONGEST_VALUE else "…"


def _quoted(text: str, longest: int) -> str:
    line = " ".join(text.split())
    return to_json(line if len(line) <= longest else f"{line[:longest]}…")
