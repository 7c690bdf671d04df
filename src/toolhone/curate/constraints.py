"""Checks that every warning and constraint of an operation is still shown to the model."""

import re
from collections.abc import Iterator

from toolhone.core import Catalog, Json, ToolSpec
from toolhone.core.jsontext import to_json
from toolhone.schema.slim import without_unused_definitions
from toolhone.schema.walk import walk
from toolhone.text.sentences import constrains, sentences_of

_LIMITS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "format", "const"),
)
# A docstring's `name (type):` is layout; the note after it may move onto the parameter.
_LIST_HEAD = re.compile(r"^[ \t]*\w[\w ]*(?:\([^)\n]*\))?:(?=\s)", re.M)
# What `required` and `default` say too, and may be left to them.
_IN_THE_SCHEMA = re.compile(
    r"\(op[tc]ional\)|^Op[tc]ional\b|Op[tc]ional[;:]"
    r"|\((?:defaults?(?: to| is|:)?|por defecto:?) [^\s()]+\)"
    r"|\(\d+-\d+\)|(?<=\])\((?:ref|doc):[^()\s]*\)",
    re.I,
)


def lost_constraints(original: Catalog, curated: Catalog) -> dict[str, list[str]]:
    """By operation, the warnings, limits and allowed values that its tool no longer shows."""
    shown: dict[str, tuple[str, set[str]]] = {}
    lost = {}
    for tool in original:
        route = curated.routes.get(tool.spec.name)
        if route is None or (new := curated.get(route.tool)) is None or new.spec is tool.spec:
            continue
        if route.tool not in shown:
            shown[route.tool] = _words(" ".join(_texts(new.spec))), set(_limits(new.spec))
        text, limits = shown[route.tool]
        missing = [
            rule
            for rule in constraints_of(tool.spec)
            if rule not in limits and _words(rule) not in text
        ]
        if missing:
            lost[tool.spec.name] = missing
    return lost


def constraints_of(spec: ToolSpec) -> list[str]:
    """Its sentences that warn or limit, and its schema's limits, such as `maximum 50`."""
    sentences = (
        sentence
        for text in _texts(spec)
        for piece in _LIST_HEAD.split(text)
        for sentence in sentences_of(piece)
    )
    return list(dict.fromkeys([*filter(constrains, sentences), *_limits(spec)]))


def _nodes(spec: ToolSpec) -> Iterator[Json]:
    return walk(without_unused_definitions(spec.input_schema))


def _texts(spec: ToolSpec) -> Iterator[str]:
    yield spec.description
    yield from (n["description"] for n in _nodes(spec) if isinstance(n.get("description"), str))


def _limits(spec: ToolSpec) -> Iterator[str]:
    for node in _nodes(spec):
        for keyword in _LIMITS:
            if keyword in node and not (keyword.startswith("excl") and node[keyword] is False):
                bound = node[keyword] if keyword == "pattern" else to_json(node[keyword])
                yield f"{keyword} {bound}"
        if isinstance(node.get("enum"), list):
            yield from (f"value {to_json(value)}" for value in node["enum"])


def _words(text: str) -> str:
    """The words alone, so that neither wrapping nor punctuation counts as a loss."""
    return " ".join(["", *re.findall(r"\w+", _IN_THE_SCHEMA.sub("", text)), ""])
