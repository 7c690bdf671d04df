"""Cuts a list result to its first items, and lets a model ask for more."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from toolhone.core.errors import ArgumentError, Problem
from toolhone.core.jsontext import Json
from toolhone.core.tool import Tool
from toolhone.execution.lean.formats import with_parameter


class Cut(NamedTuple):
    data: Any
    total: int


def with_top_k(tool: Tool, defaults: Sequence[int | None]) -> tuple[Tool, str]:
    """The tool with a parameter for the count, and its name. `defaults` are its operations'."""
    from toolhone.text.language import language_of

    language = language_of([tool.spec.name, tool.spec.description])
    schema = {"type": "integer", "minimum": 1, "description": language.sentences.how_many}
    shared = {"default": defaults[0]} if len(set(defaults)) == 1 else {}
    return with_parameter(tool, "top_k", schema | shared)


def take_top_k(tool: str, arguments: Json, parameter: str) -> tuple[Json, int | None]:
    """The operation's own arguments, and the count if the caller gave one."""
    own = dict(arguments)
    if (given := own.pop(parameter, None)) is None:
        return own, None
    digits = str(given).strip().removesuffix(".0")  # models also write "5" and 5.0
    if not digits.isdecimal() or not (count := int(digits[:18])):
        raise ArgumentError(tool, [Problem((parameter,), "must be a whole number above 0")])
    return own, count


def first_items(data: Any, count: int) -> Cut | None:
    """A list, or an object with only one list, cut to `count` items. None if nothing goes."""
    if isinstance(data, list):
        return Cut(data[:count], len(data)) if len(data) > count else None
    fields = data.items() if isinstance(data, dict) else ()
    # An empty list beside the results, such as `errors`, is no second candidate.
    keys = [key for key, value in fields if isinstance(value, list) and value]
    if len(keys) != 1 or (cut := first_items(data[keys[0]], count)) is None:
        return None
    return Cut(data | {keys[0]: cut.data}, cut.total)


def with_note(data: Any, count: int, total: int, parameter: str) -> Json:
    note = f"{total - count:,} of {total:,} items. To see more, raise {parameter}."
    is_open = isinstance(data, dict) and "left_out" not in data
    return {**(data if is_open else {"items": data}), "left_out": note}
