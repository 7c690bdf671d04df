"""The JSON data in a result: finding it, choosing its fields, and writing it in a format."""

import json
import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any, get_args

from toolhone.core.call import REPLY_HEADERS, ToolResult
from toolhone.core.errors import ArgumentError, Problem
from toolhone.core.jsontext import Json, to_json, to_text
from toolhone.core.router import operations_of
from toolhone.core.spec import count_tokens
from toolhone.core.tool import Tool
from toolhone.execution.lean.rules import TextFormat

_CHOICES = ["concise", "detailed"]
_NOTHING = object()

_XML_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def parse_data(text: str) -> Any:
    """The object or array that the text holds, or None."""
    if not text[:1000].lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(text.partition(REPLY_HEADERS)[0])
    except (ValueError, RecursionError):
        return None


def data_of(result: ToolResult) -> Any:
    """The result as an object or array, or None if it is plain text."""
    if (data := parse_data(result.text)) is not None:
        return data
    structured = result.structured
    if isinstance(structured, dict | list) and echo_key(result) is None:
        return structured
    return None


def echo_key(result: ToolResult) -> str | None:
    """The field of the structured part that only repeats the text, as in {"content": text}."""
    fields = result.structured.items() if isinstance(result.structured, dict) else ()
    return next((key for key, value in fields if value == result.text), None)


def exceeds(value: Any, characters: int) -> bool:
    """Whether the value's JSON is longer than about this. It stops reading once it knows."""
    pending = [value]
    while pending and characters >= 0:
        node = pending.pop()
        if isinstance(node, dict | list):
            characters -= 2 + len(node)
            if characters >= 0:
                pending += [*node, *node.values()] if isinstance(node, dict) else node
        else:
            characters -= len(node) + 2 if isinstance(node, str) else 4
    return characters < 0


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


def with_parameter(tool: Tool, name: str, schema: Json) -> tuple[Tool, str]:
    """The tool with one more optional parameter, and the free name that it got."""
    while any(name in each.spec.parameters for each in (tool, *operations_of(tool))):
        name = f"_{name}"
    properties = {"properties": tool.spec.parameters | {name: schema}}
    return tool.relabelled(input_schema=tool.spec.input_schema | properties), name


def with_choice(tool: Tool) -> tuple[Tool, str]:
    """The tool with a parameter that asks for a concise or a detailed result, and its name."""
    description = "concise (the default) gives the main fields, detailed all of them."
    choice = {"type": "string", "enum": _CHOICES, "description": description}
    return with_parameter(tool, "response_format", choice)


def take_choice(tool: str, arguments: Json, parameter: str) -> tuple[Json, bool]:
    """The operation's own arguments, and whether the caller wants every field."""
    own = dict(arguments)
    if (choice := own.pop(parameter, None)) not in (None, *_CHOICES):
        raise ArgumentError(tool, [Problem((parameter,), "must be 'concise' or 'detailed'")])
    return own, choice == "detailed"


def render(data: Any, format: TextFormat | None) -> str:
    if format == "markdown":
        return "\n".join(_markdown(data, "")).strip("\n")
    return _xml("result", data) if format == "xml" else to_json(data)


def format_costs(text: str) -> dict[str, int]:
    """The tokens that a JSON result takes in each format. Empty if the text is not JSON."""
    if (data := parse_data(text)) is None:
        return {}
    return {format: count_tokens(render(data, format)) for format in get_args(TextFormat)}


def _markdown(node: Any, indent: str) -> Iterator[str]:
    if _is_inline(node):
        yield indent + to_text(node)
    elif (rows := _as_rows(node)) is not None:
        yield from (indent + line for line in _table(rows))
    else:
        labelled = node.items() if isinstance(node, dict) else enumerate(node, 1)
        for label, value in labelled:
            if _is_inline(value):
                yield f"{indent}- {label}: " + to_text(value).replace("\n", f"\n{indent}  ")
            else:
                yield f"{indent}- {label}:"
                yield from _markdown(value, indent + "  ")


def _is_inline(node: Any) -> bool:
    if isinstance(node, list):
        return not any(isinstance(item, dict | list) for item in node)
    return not (isinstance(node, dict) and node)


def _as_rows(node: Any) -> list[dict[str, Any]] | None:
    """The records of a list that suits a table: several, with mostly the same fields."""
    if not isinstance(node, list) or len(node) < 2 or not all(type(item) is dict for item in node):
        return None
    rows = [dict(_flattened(item, "")) for item in node]
    columns = {column for row in rows for column in row}
    return rows if 0 < len(columns) * len(rows) <= 2 * sum(map(len, rows)) else None


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        # With dots in a key, two fields could flatten to one column.
        if isinstance(value, dict) and value and not any("." in each for each in record):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _table(rows: list[dict[str, Any]]) -> Iterator[str]:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    yield _table_line(columns)
    yield "|-" * len(columns) + "|"
    for row in rows:
        yield _table_line([row.get(column, "") for column in columns])


def _table_line(cells: list[Any]) -> str:
    texts = (to_text(cell).replace("|", "\\|") for cell in cells)
    return "|" + "|".join(re.sub(r"\r\n|[\r\n]", "<br>", text) for text in texts) + "|"


def _xml(key: str, node: Any) -> str:
    if isinstance(node, dict):
        inside = "".join(_xml(name, value) for name, value in node.items())
    elif isinstance(node, list):
        inside = "".join(_xml("item", item) for item in node)
    else:
        inside = "" if node is None else _xml_text(to_text(node), quote=False)
    if _XML_NAME.fullmatch(key):
        tag = opening = key
    else:
        tag, opening = "field", f'field name="{_xml_text(key, quote=True)}"'
    return f"<{opening}/>" if node is None else f"<{opening}>{inside}</{tag}>"


def _xml_text(text: str, *, quote: bool) -> str:
    return _NOT_IN_XML.sub("\ufffd", escape(text, quote))
