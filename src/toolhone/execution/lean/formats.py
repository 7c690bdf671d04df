"""Writes JSON data as compact JSON, Markdown or XML."""

import re
from collections.abc import Iterator
from html import escape
from typing import Any, get_args

from toolhone.core.jsontext import to_json, to_text
from toolhone.core.tokens import count_tokens
from toolhone.execution.lean.data import parse_data
from toolhone.execution.lean.rules import TextFormat

_XML_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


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
