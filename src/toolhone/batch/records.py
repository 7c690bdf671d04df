"""A batch's input records, and the output file of their rows, which is also its only checkpoint.

Rows are appended in the input's order, so whatever survives a kill is a prefix of the whole.
"""

import asyncio
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from toolhone.compose.step import DEGRADED
from toolhone.core.call import ToolResult
from toolhone.core.errors import Failure, InputError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.secrets import redact
from toolhone.core.tool import Dispatcher
from toolhone.files.text import LONGEST_LINE, alone_with, read_lines, writing

_QUOTED_CHARACTERS = 1000

BATCH_VERSION = 1

_IN_DOUBT = (
    "An earlier run stopped during this call. It may have taken effect, so it was not repeated."
)
_NOT_OURS = "is not a row that 'toolhone run' wrote"
_START_AGAIN = "Choose another output, or delete this one to start again."


class Record(NamedTuple):
    """One line of the input. A line that cannot be used has a `problem`, and its text as input."""

    line: int
    input: Json | str
    problem: str | None = None


class Sent:
    """The last input line whose write may have been made, in a file beside the output."""

    def __init__(self, output: str | Path) -> None:
        self._output = Path(output).resolve()
        self._path = self._output.with_name(f".{self._output.name}.sent")
        self._resumes = self._output.exists()

    def once(self, records: Iterator[Record]) -> Iterator[Record]:
        """The records, of which those that a run before this one began are not called again."""
        with _writing(self._output):
            had = self._resumes and self._path.exists()
            last = int(self._path.read_bytes() or 0) if had else 0
            with self._path.open("r+b" if had else "wb", buffering=0) as file:
                for record in records:
                    if record.line > last:
                        file.seek(0)
                        file.write(b"%20d" % record.line)
                    elif record.problem is None:
                        record = record._replace(problem=_IN_DOUBT)
                    yield record

    def forget(self) -> None:
        with suppress(OSError):
            self._path.unlink()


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


class Row(NamedTuple):
    data: bytes
    """One line of JSON, with its newline."""
    is_error: bool


async def process(
    executor: Dispatcher, tool: str, record: Record, job: "asyncio.Task[Any] | None" = None
) -> Row:
    """The record's row. A cancellation that does not come from `job` is the tool's failure."""
    # Written out before the call, since a tool may change its arguments.
    head = to_json(
        {"version": BATCH_VERSION, "tool": tool, "line": record.line, "input": record.input}
    )
    if record.problem is None:
        try:
            result = await executor.dispatch(tool, record.input, call_id=f"line-{record.line}")
        except asyncio.CancelledError as error:
            if job is None or job.cancelling():
                raise
            result = ToolResult.from_exception(error)
    else:
        failure: Failure = "unavailable" if record.problem == _IN_DOUBT else "invalid_arguments"
        result = ToolResult(text=record.problem, failure=failure)
    try:
        tail = _strict_json(_outcome(result))
    except (ValueError, TypeError, RecursionError) as error:
        result = ToolResult(text=f"Its result is not JSON: {error}", failure="exception")
        tail = to_json(_outcome(result))
    return Row(f"{head[:-1]},{tail[1:]}\n".encode(errors="backslashreplace"), result.is_error)


def _outcome(result: ToolResult) -> Json:
    if result.is_error:
        return {"is_error": True, "failure": result.failure, "error": redact(result.text)}
    outcome = {"is_error": False, "value": result.value}
    if result.value is None and result.text not in ("", "null"):
        outcome["value"] = result.text
    degraded = (result.meta or {}).get(DEGRADED)
    return outcome | {"degraded": degraded} if degraded else outcome


def _strict_json(value: Json) -> str:
    """NaN and infinities become null, since other JSON readers refuse them."""
    text = to_json(value)
    if "NaN" in text or "Infinity" in text:
        return to_json(json.loads(text, parse_constant=lambda _: None))
    return text


@contextmanager
def open_output(path: str | Path) -> Iterator[BinaryIO]:
    """The file for reading and appending, locked until it is closed or the process dies."""
    if Path(path).exists() and not Path(path).is_file():
        raise InputError("is not a file", path=path, remedy="A job resumes from its output.")
    with ExitStack() as held:
        with writing(path):
            held.enter_context(alone_with(path, wait=0))
            file = open(path, "a+b")  # noqa: SIM115 (only the opening is bad input)
        try:
            yield file
            with _writing(path):
                os.fsync(file.fileno())
        finally:
            with suppress(OSError):  # closing tries again the write that has been reported
                file.close()


def append(file: BinaryIO, path: str | Path, rows: Sequence[Row]) -> None:
    with _writing(path):
        file.write(b"".join(row.data for row in rows))
        file.flush()


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot be written ({error.strerror}), so the run stopped",
            path=path,
            remedy="Make room and run the same command again. It keeps the rows that were written.",
        ) from None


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
