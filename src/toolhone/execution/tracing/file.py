"""Trace files: JSON Lines, one finished span to a line, so children come before their parent."""

import json
import logging
import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from toolhone.core.errors import InputError, Problem
from toolhone.core.jsontext import to_json
from toolhone.execution.tracing.span import Span
from toolhone.files.lines import read_lines

TRACE_VERSION = 1
_OPENING = '{"version":'
_FIRST_BYTES = f'{_OPENING}{TRACE_VERSION},"kind":"'.encode()  # all that a kill may have left
_REMEDY = "Give a file that --trace or a Tracer wrote."
_log = logging.getLogger("toolhone")


class TraceFile:
    """Appends spans, each in one write, so that several processes can share the file."""

    def __init__(self, path: str | Path) -> None:
        self._path = Path(path).absolute()
        self._warned = False
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._append(b"" if self._ends_a_line() else b"\n")
        except OSError as error:
            problem = f"cannot be written ({error.strerror})"
            raise InputError(problem, path=path, remedy="Choose another path.") from None

    def _ends_a_line(self) -> bool:
        if not self._path.is_file() or not self._path.stat().st_size:
            return True
        with self._path.open("rb") as file:
            head = file.read(4096)
            if b'"span_id"' not in head and not _FIRST_BYTES.startswith(head[: len(_FIRST_BYTES)]):
                remedy = "Choose another path for the trace."
                raise InputError("exists and is not a trace", path=self._path, remedy=remedy)
            file.seek(-1, os.SEEK_END)
            return file.read() == b"\n"

    def _append(self, data: bytes) -> None:
        # Opened for each span: nothing needs closing, and a rotated file is made anew.
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, data)
        finally:
            os.close(descriptor)

    def __call__(self, span: Span) -> None:
        line = to_json({"version": TRACE_VERSION} | span.to_json())
        try:
            self._append(f"{line}\n".encode(errors="backslashreplace"))
        except OSError as error:
            if not self._warned:
                _log.warning("Spans are being lost: %s: %s", self._path, error.strerror)
            self._warned = True


def read_trace(path: str | Path) -> Iterator[Span]:
    """The spans of a trace file, in the order they ended. Raises InputError."""
    for number, text in read_lines(path):
        try:
            fields = json.loads(text or "")
        except (ValueError, RecursionError):
            if text and _OPENING.startswith(text[: len(_OPENING)]) and text != "{":
                _log.warning("%s:%d: left out a span that was cut short.", path, number)
                continue
            raise InputError("is not JSON", path=path, line=number, remedy=_REMEDY) from None
        yield _span(fields, path, number)


def _span(fields: Any, path: str | Path, line: int) -> Span:
    from pydantic import ValidationError

    version = fields.get("version") if isinstance(fields, dict) else None
    if not isinstance(version, int):
        raise InputError("is not a span: it has no version", path=path, line=line, remedy=_REMEDY)
    if version > TRACE_VERSION:
        problem = f"is a version {version} trace, and this toolhone reads version {TRACE_VERSION}"
        raise InputError(problem, path=path, line=line, remedy="Upgrade toolhone.")
    try:
        span: Span = _span_adapter().validate_python(fields)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"is not a span ({Problem(first['loc'], first['msg'])})"
        raise InputError(problem, path=path, line=line, remedy=_REMEDY) from None
    if not math.isfinite(span.start + span.seconds):
        problem = "is not a span (start and seconds must be finite)"
        raise InputError(problem, path=path, line=line, remedy=_REMEDY)
    return span


@cache
def _span_adapter() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Span)
