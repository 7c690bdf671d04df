"""Shows a model the solved requests that are nearest to a new one, with their calls.

They stand in the user's message, after the tools and the system prompt, so prompt caches survive.
Other people wrote them, so each is quoted, on one line and of bounded length.
"""

from collections.abc import Sequence

from toolhone.core import Catalog, Tool
from toolhone.core.catalog import Precedent
from toolhone.core.jsontext import Json, to_json
from toolhone.core.spec import declaration
from toolhone.layouts import kind_of
from toolhone.layouts.picking import CALL_TOOL, free_name
from toolhone.search.finder import finder_of
from toolhone.text.language import Labels, language_of

_LONGEST_REQUEST = 240
_LONGEST_VALUE = 80
_LONGEST_SCRIPT = 1200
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


def after_precedents(
    catalog: Catalog, precedents: Sequence[Precedent], request: str, tools: Sequence[Tool] = ()
) -> str:
    """The user's message as the model should read it: unlisted tools, precedents, the request."""
    if not (precedents or tools):
        return request
    labels, lines = _labels(catalog), []
    if tools:
        lines += [labels.more_tools.format(free_name(CALL_TOOL, catalog))]
        lines += [*(declaration(tool.spec) for tool in tools), ""]
    if precedents:
        # A small model follows what it read last, so the nearest stands next to the request.
        lines += [labels.solved, *precedent_lines(catalog, precedents[::-1]), ""]
    return "\n".join([*lines, f"{labels.request} {request}"])


def precedent_lines(catalog: Catalog, precedents: Sequence[Precedent]) -> list[str]:
    no_tool = _labels(catalog).no_tool if not all(each.calls for each in precedents) else ""
    return [
        f"- {_quoted(each.request, _LONGEST_REQUEST)} → {_sequence(each) or no_tool}"
        for each in precedents
    ]


def _sequence(precedent: Precedent) -> str:
    if 0 < len(precedent.script) <= _LONGEST_SCRIPT:
        return to_json(precedent.script)
    calls = [_written(*call) for call in precedent.calls[:_MOST_CALLS]]
    return " → ".join([*calls, "…"] if len(precedent.calls) > _MOST_CALLS else calls)


def _labels(catalog: Catalog) -> Labels:
    step = len(catalog.solved) // _REQUESTS_THAT_TELL_THE_LANGUAGE + 1
    texts = [each.request for each in catalog.solved[::step]]
    texts = texts or [spec.description for spec in catalog.specs[:_REQUESTS_THAT_TELL_THE_LANGUAGE]]
    return language_of(texts).labels


def _routed(catalog: Catalog, precedent: Precedent) -> Precedent:
    calls: list[tuple[str, Json]] = []
    picked: list[str] = []
    for name, arguments in precedent.calls:
        route = catalog.routes[name]
        # An argument that has since been pinned or dropped must not be shown.
        offered = catalog[route.tool].spec.parameters
        given = route.fixed | route.arguments_for(arguments)
        given = {key: given[key] for key in given if key in offered}
        # A merged tool that takes several values answers in one call.
        several = [key for key, value in route.fixed.items() if isinstance(value, list)]
        if several and several == picked and calls[-1][0] == route.tool:
            key, earlier = several[0], calls[-1][1]
            shared = earlier.keys() & given.keys() - {key}
            if all(earlier[each] == given[each] for each in shared):
                values = list(dict.fromkeys([*earlier[key], *given[key]]))
                given = calls.pop()[1] | given | {key: values}
        calls.append((route.tool, given))
        picked = several
    return Precedent(precedent.request, tuple(calls), precedent.script * kind_of(catalog).scripted)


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
