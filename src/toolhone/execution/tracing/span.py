"""One tool call or agent run, and trace files of them.

A file is JSON Lines, one finished span to a line, so children come before their parent.
"""

import json
import logging
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Literal

from toolhone.core.errors import InputError, Problem
from toolhone.core.jsontext import Json, to_json
from toolhone.files.text import read_lines

TRACE_VERSION = 1
_OPENING = '{"version":'
_FIRST_BYTES = f'{_OPENING}{TRACE_VERSION},"kind":"'.encode()  # all that a kill may have left
_REMEDY = "Give a file that --trace or a Tracer wrote."
_log = logging.getLogger("toolhone")


@dataclass(slots=True, kw_only=True)
class Span:
    """A tool call or an agent run. The last five fields are None unless they were recorded."""

    kind: Literal["tool", "agent"] = "tool"
    name: str
    """The operation or the agent."""
    span_id: str
    parent_id: str | None = None
    trace_id: str = ""
    """Shared by a top-level span and all that ran under it."""
    session: str = ""
    """Shared by all that one tracer saw, such as a gateway's calls."""
    caller: str = ""
    """Who called, where a host serves several. Each has a `session` of its own."""
    request_id: str = ""
    """Shared by the top-level calls that answer one request, where no agent span holds them."""
    conversation: str = ""
    """Shared by the requests of one conversation, where the host can tell."""
    start: float
    """Seconds since the epoch."""
    seconds: float = 0.0
    failure: str | None = None
    called_as: str | None = None
    """The name that the caller used, if another, such as a merged tool's."""
    source: str = ""
    call_id: str = ""
    turn: int | None = None
    """The model reply that made the call, from 1 in each request. For an agent, how many it had."""
    result_tokens: int = 0
    inputs_from: tuple[str, ...] = ()
    """The earlier calls of the same caller whose results held one of this call's arguments."""
    search: Json | None = None
    """For a search for tools: the names `found`, and whether any `fits`."""
    usage: Json | None = None
    """For an agent: its `model`, and the tokens of its `system` prompt and of its `answer`. Over
    all its own model calls, the provider's count of `input`, `output` and `cached` tokens."""
    history: tuple[tuple[str, str], ...] = ()
    """The role and text of the last few messages before the request."""
    prompt: str | None = None
    arguments: Json | None = None
    result: str | None = None
    error: str | None = None

    @property
    def is_error(self) -> bool:
        return self.failure is not None

    def to_json(self) -> Json:
        values = ((name, getattr(self, name)) for name in _FIELDS)
        return {name: value for name, value in values if value not in (None, "", ())}


_FIELDS = tuple(field.name for field in fields(Span))
_PAUSE_SECONDS = 300


def follows_a_pause(last: Span, call: Span) -> bool:
    return call.start - last.start - last.seconds > _PAUSE_SECONDS


def bursts(calls: Iterable[Span]) -> list[list[Span]]:
    """A client's calls, cut where it was silent for so long that another request has begun."""
    found: list[list[Span]] = []
    for call in calls:
        last = found[-1][-1] if found else None
        if last is None or follows_a_pause(last, call):
            found.append([])
        found[-1].append(call)
    return found


def sibling_groups(spans: Iterable[Span]) -> dict[str, list[Span]]:
    """Each caller's tool calls in the order they started, by its span id, request or session."""
    groups: dict[str, list[Span]] = {}
    for span in sorted(spans, key=lambda span: span.start):
        if span.kind == "tool":
            groups.setdefault(span.parent_id or span.request_id or span.session, []).append(span)
    return groups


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
        try:
            yield span_in(fields)
        except (ValueError, NewerTrace) as error:
            remedy = "Upgrade toolhone." if isinstance(error, NewerTrace) else _REMEDY
            raise InputError(str(error), path=path, line=number, remedy=remedy) from None


class NewerTrace(Exception):
    """A later release wrote it."""


def span_in(fields: Any) -> Span:
    """Raises ValueError, or NewerTrace."""
    from pydantic import ValidationError

    version = fields.get("version") if isinstance(fields, dict) else None
    if not isinstance(version, int):
        raise ValueError("is not a span: it has no version")
    if version > TRACE_VERSION:
        reads = f"this toolhone reads version {TRACE_VERSION}"
        raise NewerTrace(f"is a version {version} trace, and {reads}")
    try:
        span: Span = _span_adapter().validate_python(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"is not a span ({Problem(first['loc'], first['msg'])})") from None
    if not math.isfinite(span.start + span.seconds):
        raise ValueError("is not a span (start and seconds must be finite)")
    return span


@cache
def _span_adapter() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Span)
