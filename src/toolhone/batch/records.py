"""The records of an input file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.files.lines import LONGEST_LINE, read_lines

_QUOTED_CHARACTERS = 1000


class Record(NamedTuple):
    """One line of the input. A line that cannot be used has a `problem`, and its text as input."""

    line: int
    input: Json | str
    problem: str | None = None


def read_records(path: str | Path) -> Iterator[Record]:
    for line, text in read_lines(path):
        if text is None:
            yield Record(line, "", f"The line is over {LONGEST_LINE >> 20} MiB.")
        else:
            yield _record(line, text)


def _record(line: int, text: str) -> Record:
    try:
        value = _decode(text)
    except (ValueError, RecursionError) as error:
        reason = error.msg if isinstance(error, json.JSONDecodeError) else error
        return Record(line, text[:_QUOTED_CHARACTERS], f"The line is not valid JSON ({reason}).")
    if not isinstance(value, dict):
        return Record(line, text[:_QUOTED_CHARACTERS], "The line is not a JSON object.")
    return Record(line, value)


def _refuse(constant: str) -> None:
    raise ValueError(f"it holds {constant}")


def _finite(text: str) -> float:
    if (number := float(text)) in (float("inf"), float("-inf")):
        _refuse(text)
    return number


_decode = json.JSONDecoder(parse_constant=_refuse, parse_float=_finite).decode


def count_records(path: str | Path) -> int | None:
    """How many records there are; None for a pipe, which can be read only once.

    A file without a single good record is in another format, and is refused whole.
    """
    if Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir()):
        return None
    count = sum(1 for _ in read_lines(path))
    first = next(read_records(path), None)
    is_array = first is not None and isinstance(first.input, str) and first.input == "["
    if first is not None and (is_array or all(each.problem for each in read_records(path))):
        raise InputError(
            "is not JSON Lines",
            path=path,
            line=first.line,
            remedy="Put one JSON object of arguments on each line (from an array: jq -c '.[]').",
        )
    return count
