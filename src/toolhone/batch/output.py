"""The output file, which is also the job's only checkpoint.

Rows are appended in the input's order, so whatever survives a kill is a prefix of the whole.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from toolhone.batch.records import Record
from toolhone.batch.rows import BATCH_VERSION
from toolhone.core.errors import InputError
from toolhone.core.jsontext import to_json

_NOT_OURS = "is not a row that 'toolhone run' wrote"
_START_AGAIN = "Choose another output, or delete this one to start again."


@contextmanager
def open_output(path: str | Path) -> Iterator[BinaryIO]:
    """The file for reading and appending, locked until it is closed or the process dies."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise InputError("is not a file", path=path, remedy="A job resumes from its output.")
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        file = open(path, "a+b")  # noqa: SIM115 (only the opening is bad input)
    except OSError as error:
        problem = f"cannot be written ({error.strerror})"
        raise InputError(problem, path=path, remedy="Choose another path.") from None
    with file:
        _lock(file, path)
        yield file
        file.flush()
        os.fsync(file.fileno())


def _lock(file: BinaryIO, path: str | Path) -> None:
    if sys.platform == "win32":
        return
    import fcntl

    try:
        # Unlike flock, this lock does not live on in a process that a tool has forked.
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        remedy = "Wait for it, or choose another output."
        raise InputError("another run is writing to it", path=path, remedy=remedy) from None


def finished_rows(
    file: BinaryIO, path: str | Path, tool: str, records: Iterator[Record]
) -> Iterator[bool]:
    """Whether each earlier row is an error. Takes their records, and drops a half-written row."""
    file.seek(0)
    end = 0
    for number, data in enumerate(file, 1):
        if not data.endswith(b"\n") and _could_start_a_row(data, tool):
            file.truncate(end)
            break
        row = _parsed(data, path, number)
        if problem := _mismatch(row, tool, next(records, None)):
            raise InputError(problem, path=path, line=number, remedy=_START_AGAIN)
        end += len(data)
        yield bool(row["is_error"])
    file.seek(0, os.SEEK_END)


def _could_start_a_row(data: bytes, tool: str) -> bool:
    opening = to_json({"version": BATCH_VERSION, "tool": tool})[:-1].encode()
    return opening.startswith(data[: len(opening)])


def _parsed(data: bytes, path: str | Path, number: int) -> Any:
    try:
        row = json.loads(data)
    except ValueError:
        row = None
    version = row.get("version") if isinstance(row, dict) and data.endswith(b"\n") else None
    if isinstance(version, int) and version > BATCH_VERSION:
        problem = f"is in format {version}, and this toolhone reads up to {BATCH_VERSION}"
        raise InputError(problem, path=path, line=number, remedy="Upgrade toolhone.")
    if version is None or not row.keys() >= {"tool", "line", "input", "is_error"}:
        raise InputError(_NOT_OURS, path=path, line=number, remedy=_START_AGAIN)
    return row


def _mismatch(row: Any, tool: str, record: Record | None) -> str | None:
    if row["tool"] != tool:
        return f"holds the results of '{row['tool']}', not '{tool}'"
    if record is None:
        return "has more rows than the input has records"
    if row["line"] != record.line or row["input"] != record.input:
        return f"was written for another input: line {record.line} of the input has changed"
    return None
