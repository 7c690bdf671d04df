"""Keeps what descriptions say of other tools true: their names, and which one to use instead."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from toolhone.core.catalog import Catalog, Route
from toolhone.core.jsontext import Json, to_json
from toolhone.core.risk import risk_of
from toolhone.core.tool import Tool
from toolhone.plan.edits import Describe, Merge
from toolhone.plan.merging.tool import MergedTool
from toolhone.plan.model import Plan
from toolhone.plan.operations import View
from toolhone.schema.walk import transform
from toolhone.text.language import language_of
from toolhone.text.sentences import closed, followed_by, mentions, summary_of

_LONGEST_QUOTE = 100
# A plain word such as "search" is a name only in quotes or before a bracket.
_NAME = re.compile(
    r"(?P<quote>[`'\"])(?P<quoted>[\w-]+)(?:\(\))?(?P=quote)"
    r"|(?<![\w./-])(?P<bare>[\w-]*\w)(?P<brackets>\(\))?(?![\w(/-])"
)
_COMPOUND = re.compile(r"\w[_-]\w|[a-z][A-Z]")


def with_current_names(tools: Mapping[str, Tool], routes: Mapping[str, Route]) -> dict[str, Tool]:
    """The operations, each speaking of the others of its source as a model must now call them."""
    spelt: dict[str, dict[str, str]] = {}
    for name, route in routes.items():
        if name in tools and route.tool != (old := tools[name].original_name):
            spelt.setdefault(tools[name].source, {})[old] = _call(route)
    return {name: _reworded(tool, spelt.get(tool.source)) for name, tool in tools.items()}


def explained_anew(edit: Merge, routes: Mapping[str, Route]) -> Merge:
    """The merge, with the call that replaces each old name in its explanations."""
    if not edit.explain:
        return edit
    in_use = {*edit.members, *(route.tool for route in routes.values())}
    reword = _rewording({old: _call(route) for old, route in routes.items() if old not in in_use})
    explain = {value: reword(text) for value, text in edit.explain.items()}
    return edit if explain == edit.explain else edit.model_copy(update={"explain": explain})


def _reworded(tool: Tool, spelt: Mapping[str, str] | None) -> Tool:
    spec = tool.spec
    if not spelt:
        return tool
    schema_text = to_json(spec.input_schema)
    names = {
        old: new
        for old, new in spelt.items()
        # Its own parameters and their values may be named like tools.
        if (old in spec.description or old in schema_text) and f'"{old}"' not in schema_text
    }
    if not names:
        return tool
    reword = _rewording(names)

    def reword_note(node: Json) -> Json:
        note: Any = node.get("description")
        return node | {"description": reword(note)} if isinstance(note, str) else node

    description, schema = reword(spec.description), transform(spec.input_schema, reword_note)
    reworded = replace(spec, description=description, input_schema=schema)
    # A risk class may be guessed from these words, and must not change with them.
    if reworded == spec or risk_of(reworded) != risk_of(spec):
        return tool
    return tool.relabelled(description=description, input_schema=schema)


def _rewording(spelt: Mapping[str, str]) -> Callable[[str], str]:
    def current(found: re.Match[str]) -> str:
        if found["quoted"] in spelt and (found["quote"] == "`" or _COMPOUND.search(found[0])):
            return f"`{spelt[found['quoted']]}`"
        if found["bare"] in spelt and (found["brackets"] or _COMPOUND.search(found[0])):
            return spelt[found["bare"]]
        return found[0]

    return lambda text: _NAME.sub(current, text)


def stale_mentions(text: str, curated: Catalog, earlier: Iterable[str] = ()) -> dict[str, str]:
    """The tools that a text names and a model is no longer shown, each with what to say instead.

    `earlier` are the names that an earlier plan gave.
    """
    known = {tool.original_name: tool.spec.name for tool in curated.uncurated}
    known |= {name: name for name in (*earlier, *curated.uncurated.names)}
    stale, shown = {}, set(curated.names)
    for found in _NAME.finditer(text):
        name = found["quoted"] or found["bare"]
        if name in known and (found["quoted"] or found["brackets"] or _COMPOUND.search(name)):
            route = curated.routes.get(known[name])
            if name not in shown:
                stale[name] = _call(route) if route else ""
    return stale


def stale_warnings(stale: Mapping[str, str]) -> list[str]:
    return [
        f"The system prompt names {name}, which " + (f"is now {call}." if call else "is gone.")
        for name, call in stale.items()
    ]


def _call(route: Route) -> str:
    fixed = ", ".join(f"{key}={to_json(value)}" for key, value in route.fixed.items())
    return f"{route.tool}({fixed})" if fixed else route.tool


def pointing_edits(plan: Plan) -> list[Describe | Merge]:
    return [edit for edit in plan.edits if isinstance(edit, Describe | Merge) and edit.neighbour]


def with_neighbours(plan: Plan, shown: Mapping[str, Tool]) -> dict[str, Tool]:
    """The tools by name, each pointing to its neighbour's. `shown` has each operation's tool."""
    tools = {tool.spec.name: tool for tool in shown.values()}
    edits = pointing_edits(plan)
    openings = Counter(summary_of(tool.spec.description) for tool in tools.values() if edits)
    for edit in edits:
        own = next((shown[name] for name in edit.operations if name in shown), None)
        other = shown.get(edit.neighbour or "")
        if own is None or other is None or other is own:
            continue
        # A sentence that opens several descriptions says nothing of this one.
        theirs = other.spec.description if openings[summary_of(other.spec.description)] == 1 else ""
        text = pointing_to(own.spec.description, other.spec.name, theirs)
        if isinstance(edit, Describe) and not isinstance(own, MergedTool):
            # A view, so that the neighbour's words sway neither its ranking nor its risk class.
            tools[own.spec.name] = View(replace(own.spec, description=text), own)
        elif (
            isinstance(edit, Merge) and isinstance(own, MergedTool) and own.spec.name == edit.merge
        ):
            tools[own.spec.name] = own.relabelled(description=text)
    return tools


def pointing_to(description: str, neighbour: str, theirs: str) -> str:
    """The description, then when not to use the tool: where `neighbour` is meant.

    The neighbour's first sentence is quoted whole, or not at all.
    """
    if mentions(description, neighbour) and not neighbour.isalpha():
        return description
    language, summary = language_of([description], language_of([theirs])), summary_of(theirs)
    if 0 < len(summary) <= _LONGEST_QUOTE and language_of([summary], language) is language:
        neighbour = f"{neighbour} ({language.quote(closed(summary))})"
    return followed_by(description, language.sentences.not_for.format(neighbour))
