"""Keeps the chosen fields of a result, and lets a model ask for all of them."""

from collections.abc import Sequence
from typing import Any

from toolhone.core.errors import ArgumentError, Problem
from toolhone.core.jsontext import Json
from toolhone.core.router import operations_of
from toolhone.core.tool import Tool

_CHOICES = ["concise", "detailed"]
_NOTHING = object()


def select_fields(data: Any, paths: Sequence[str]) -> Any:
    """The data with only these paths, in its own shape. A path passes through lists.

    If no path matches, the data comes back whole: an empty answer would hide an error message.
    """
    kept = _select(data, [path.split(".") for path in paths])
    return data if kept is _NOTHING else kept


def _select(node: Any, paths: list[list[str]]) -> Any:
    if not all(paths) or node is None or node == []:
        return node
    if isinstance(node, list):
        items = [_select(item, paths) for item in node]
        if all(item is _NOTHING for item in items):
            return _NOTHING
        return [{} if item is _NOTHING else item for item in items]
    kept = {}
    for key, value in node.items() if isinstance(node, dict) else ():
        rests = [rest for path in paths if (rest := _after(key, path)) is not None]
        if rests and (child := _select(value, rests)) is not _NOTHING:
            kept[key] = child
    return kept or _NOTHING


def _after(key: str, path: list[str]) -> list[str] | None:
    """The rest of the path once it has entered this key, which may hold dots itself."""
    if path[0] in (key, "*"):
        return path[1:]
    if "." in key and path[: len(steps := key.split("."))] == steps:
        return path[len(steps) :]
    return None


def with_choice(tool: Tool) -> tuple[Tool, str]:
    """The tool with a parameter that asks for a concise or a detailed result, and its name."""
    parameter = "response_format"
    while any(parameter in each.spec.parameters for each in (tool, *operations_of(tool))):
        parameter = f"_{parameter}"
    choice = {
        "type": "string",
        "enum": _CHOICES,
        "description": "concise (the default) gives the main fields, detailed all of them.",
    }
    schema = tool.spec.input_schema | {"properties": tool.spec.parameters | {parameter: choice}}
    return tool.relabelled(input_schema=schema), parameter


def take_choice(tool: str, arguments: Json, parameter: str) -> tuple[Json, bool]:
    """The operation's own arguments, and whether the caller wants every field."""
    own = dict(arguments)
    if (choice := own.pop(parameter, None)) not in (None, *_CHOICES):
        raise ArgumentError(tool, [Problem((parameter,), "must be 'concise' or 'detailed'")])
    return own, choice == "detailed"
