"""Checks that what an operation's documentation says is still shown to the model.

It compares words, and knows nothing of how an edit rewrote them.
"""

import re
from collections.abc import Iterator, Set

from toolhone.core import Catalog, ToolSpec
from toolhone.core.jsontext import Json, to_json
from toolhone.schema.slim import without_unused_definitions
from toolhone.schema.walk import walk
from toolhone.text.sentences import constrains, sentences_of

_LIMITS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "format", "const"),
)
# A heading or a docstring's `name (type):` is layout; the note after it may move elsewhere.
_LIST_HEAD = re.compile(r"^[ \t]*[^\W\d]\w*(?: ?\([^)\n]*\))?:(?=\s)", re.M)
_WORD = re.compile(r"\w+(?:-\w+)*")


def lost_constraints(original: Catalog, curated: Catalog) -> dict[str, list[str]]:
    """By operation, the sentences, limits and allowed values that its tool no longer shows.

    Only a description's first sentence may be put in other words, unless it warns or limits.
    """
    shown: dict[str, tuple[str, set[str]]] = {}
    names = {tool.original_name for tool in original}
    lost = {}
    for tool in original:
        route = curated.routes.get(tool.spec.name)
        if route is None or (new := curated.get(route.tool)) is None or new.spec is tool.spec:
            continue
        if route.tool not in shown:
            words = _WORD.findall(" ".join(_texts(new.spec)))
            shown[route.tool] = f" {' '.join(words)} ", set(_limits(new.spec))
        text, limits = shown[route.tool]
        missing = [each for each in _statements(tool.spec) if not _is_said(each, text, names)]
        unmet = (limit for limit in _limits(tool.spec, text) if limit not in limits)
        missing += [limit for limit in unmet if not _is_said(limit, text, set())]
        if missing:
            lost[tool.spec.name] = list(dict.fromkeys(missing))
    return lost


def _statements(spec: ToolSpec) -> list[str]:
    sentences = [
        sentence
        for text in _texts(spec)
        for piece in _LIST_HEAD.split(text)
        for sentence in sentences_of(piece)
    ]
    reworded = spec.description.strip() and sentences and not constrains(sentences[0])
    return sentences[1:] if reworded else sentences


def _is_said(sentence: str, text: str, names: Set[str]) -> bool:
    """Neither wrapping nor punctuation counts as a loss, nor a new name for a tool."""
    words = _WORD.findall(sentence)
    if f" {' '.join(words)} " in text or not words:
        return True
    pattern = " ".join(r"\S+(?: \S+){0,4}?" if word in names else re.escape(word) for word in words)
    return not names.isdisjoint(words) and re.search(f" {pattern} ", text) is not None


def _nodes(spec: ToolSpec) -> Iterator[Json]:
    return walk(without_unused_definitions(spec.input_schema))


def _texts(spec: ToolSpec) -> Iterator[str]:
    yield spec.description
    yield from (n["description"] for n in _nodes(spec) if isinstance(n.get("description"), str))


def _limits(spec: ToolSpec, said: str = "") -> Iterator[str]:
    """Less each list of values that is `said`, as it is beside a member that takes any value."""
    for node in _nodes(spec):
        for keyword in _LIMITS:
            if keyword in node and not (keyword.startswith("excl") and node[keyword] is False):
                bound = node[keyword] if keyword == "pattern" else to_json(node[keyword])
                yield f"{keyword} {bound}"
        values = node.get("enum")
        if isinstance(values, list) and not _is_said(f"enum {to_json(values)}", said, set()):
            yield from (f"value {to_json(value)}" for value in values)
