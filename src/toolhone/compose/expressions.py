"""JMESPath between the steps of a declared pipeline."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature

from toolhone.core.errors import ToolError, did_you_mean
from toolhone.core.jsontext import to_json

Reference = tuple[str, ...]
"""A name in scope, then the key read from it, or "[]" for any other look inside."""
_Node = Mapping[str, Any]

# In these the first child reads the scope, and the others read what the first one found.
_LOOKS_INSIDE = {
    "subexpression", "index_expression", "projection", "value_projection", "filter_projection",
    "flatten",
}  # fmt: skip


class _Functions(Functions):
    """For servers that answer in text, and to stop where a result is not as expected."""

    @signature({"types": []})
    def _func_from_json(self, text: Any) -> Any:
        return json.loads(text) if isinstance(text, str) else text

    @signature({"types": ["string"]})
    def _func_lines(self, text: str) -> list[str]:
        return [line.strip() for line in text.splitlines() if line.strip()]

    @signature({"types": ["string"]}, {"types": ["string"]})
    def _func_split(self, text: str, separator: str) -> list[str]:
        return text.split(separator)

    @signature({"types": []})
    def _func_only(self, items: Any) -> Any:
        if isinstance(items, list) and len(items) == 1:
            return items[0]
        found = f"{len(items)} items" if isinstance(items, list) else "no list"
        raise ValueError(f"it needs exactly one item, and found {found}: {to_json(items)}")

    @signature({"types": []})
    def _func_given(self, value: Any) -> Any:
        if value is None:
            raise ValueError("the result has no such value")
        return value


_OPTIONS = jmespath.Options(custom_functions=_Functions())


class Expression:
    """A checked JMESPath expression. Raises ValueError for one that could never run."""

    def __init__(self, text: str) -> None:
        self._text = text
        try:
            self._compiled = jmespath.compile(text)
            _check_functions(self._compiled.parsed)
            self.references = list(_references(self._compiled.parsed))
        except (JMESPathError, RecursionError) as error:
            reason = str(error).splitlines()[0].removesuffix(", for expression:").rstrip(":")
            raise ValueError(f"'{text}' is not valid JMESPath ({reason})") from None
        whole = {reference[0] for reference in self.references if len(reference) == 1}
        self._opened = {reference[0] for reference in self.references} - whole

    def __call__(self, scope: Mapping[str, Any]) -> Any:
        values = dict(scope)
        for name in self._opened:
            # Looking inside text can only mean the JSON that it holds.
            if isinstance(values.get(name), str):
                with suppress(ValueError):
                    values[name] = json.loads(values[name])
        try:
            return self._compiled.search(values, _OPTIONS)
        except (ValueError, TypeError) as error:
            raise ToolError(f"'{self._text}' failed: {str(error)[:300]}") from None


def _references(node: _Node, inside: Reference = ()) -> Iterator[Reference]:
    kind, children = node["type"], node["children"]
    if kind == "field":
        yield (node["value"], *inside)
    elif kind in _LOOKS_INSIDE:
        by_key = kind == "subexpression" and children[1]["type"] == "field"
        yield from _references(children[0], (children[1]["value"] if by_key else "[]",))
    elif kind == "pipe":
        yield from _references(children[0])
    elif kind not in ("expref", "slice"):
        for child in children:
            yield from _references(child)


def _check_functions(node: _Node) -> None:
    if node["type"] == "function_expression":
        name, table = node["value"], _Functions.FUNCTION_TABLE
        if name not in table:
            raise ValueError(f"there is no function '{name}'. {did_you_mean(name, table)}".strip())
        parameters, given = table[name]["signature"], len(node["children"])
        variadic = bool(parameters and parameters[-1].get("variadic"))
        if given < len(parameters) or (given > len(parameters) and not variadic):
            raise ValueError(f"{name}() takes {len(parameters)} arguments, not {given}")
    for child in node["children"]:
        if isinstance(child, dict):
            _check_functions(child)
