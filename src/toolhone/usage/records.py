"""The JSON objects in a log file, one at a time, however the file holds them."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from pathlib import Path
from typing import Any

from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.files.text import open_text, read_lines
from toolhone.usage.readers.dialects import is_message
from toolhone.usage.readers.opencode import database_records

# Rotation adds a number or a date.
_NAME = re.compile(r"\.(?:jsonl?|ndjson)(?:[._-]\d[\d._-]*)?$|\.(?:db|gz)$", re.I)
_LINES_THAT_TELL = 5
# The lists that exports wrap their records in, by the document's first key.
_LISTS = {key: f"{key}.item" for key in ("data", "runs", "spans", "traces", "conversations")} | {
    "resourceSpans": "resourceSpans.item.scopeSpans.item.spans.item"
}


def files_in(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if _NAME.search(path.name))
    return sorted(path for path in found if path.is_file())


def records_in(path: Path) -> Iterator[tuple[int | None, Json | None]]:
    """Each with its line, if it has one. None stands for what cannot be read."""
    if path.suffix == ".db" and path.is_file():
        yield from zip(repeat(None), database_records(path))
        return
    # A pipe can be read only once.
    opening = islice(read_lines(path), _LINES_THAT_TELL if path.is_file() else 0)
    if _is_a_document([text for _, text in opening]):
        yield from zip(repeat(None), _objects(_streamed(path)))
        return
    for line, text in read_lines(path):
        value = _loaded(text)
        if isinstance(value, list) and value and is_message(value[0]):
            yield line, {"messages": value}
        else:
            yield from zip(repeat(line), _objects(_unwrapped(value)))


def _is_a_document(lines: list[str | None]) -> bool:
    """Whether it is spread over lines, or on one that is too long to hold."""
    if not lines or lines[0] is None:
        return bool(lines)
    if _loaded(lines[0]) is not None or not lines[0].startswith(("{", "[")):
        return False
    # A line that was cut short is followed by whole ones.
    return len(lines[0]) == 1 or not any(isinstance(_loaded(each), dict) for each in lines[1:])


def _loaded(text: str | None) -> Any:
    try:
        return json.loads(text or "")
    except (ValueError, RecursionError):
        return None


def _first_key(value: Json) -> str:
    key = next(iter(value), "")
    return key if _LISTS.get(key) == f"{key}.item" else ""


def _unwrapped(value: Any) -> list[Any]:
    inner = value.get(_first_key(value)) if isinstance(value, dict) else value
    return inner if isinstance(inner, list) else [value]


def _objects(values: Iterable[Any]) -> Iterator[Json | None]:
    for value in values:
        if isinstance(value, list):
            yield {"messages": value}
        else:
            yield value if isinstance(value, dict) else None


def _streamed(path: Path) -> Iterator[Any]:
    import ijson

    try:
        with open_text(path) as text:
            opening = list(islice(ijson.basic_parse(_Utf8(text), buf_size=256), 3))
        kinds = [kind for kind, _ in opening]
        wraps = kinds == ["start_map", "map_key", "start_array"]
        prefix = "item" if kinds[0] == "start_array" else _LISTS.get(opening[1][1], "") * wraps
        with open_text(path) as text:
            yield from ijson.items(_Utf8(text), prefix, multiple_values=True, use_float=True)
    except InputError:
        raise
    except (ijson.JSONError, ValueError, OverflowError):
        yield None


class _Utf8:
    def __init__(self, text: Any) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        return codecs.encode(self._text.read(size), errors="replace")
