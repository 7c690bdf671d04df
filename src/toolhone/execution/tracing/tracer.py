"""The middleware that makes spans, and what it records of arguments and results."""

import json
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from cachetools import LRUCache

from toolhone.core.call import ToolResult
from toolhone.core.errors import control_flow_in
from toolhone.core.jsontext import Json, to_json
from toolhone.core.secrets import REDACTED, is_secret_name, redact
from toolhone.core.spec import count_tokens
from toolhone.core.tool import (
    Invocation,
    Middleware,
    Proceed,
    Stage,
    caller_name,
    current_invocation,
)
from toolhone.execution.tracing.lineage import Lineage, outline
from toolhone.execution.tracing.span import Span, TraceFile

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

LONGEST_TEXT = 20_000
_SAMPLE = 40_000
_MARGIN = 4096
_MOST_CALLERS = 64
_MESSAGES_KEPT, _LONGEST_MESSAGE = 4, 1_000

History = Sequence[tuple[str, str]]

_log = logging.getLogger("toolhone.trace")


def recorded_text(text: str) -> str:
    """The text without secrets, cut to a bounded size."""
    # Redacted before the final cut, which could otherwise leave half of a secret.
    kept = redact(text[: LONGEST_TEXT + _MARGIN])
    if len(text) <= LONGEST_TEXT:
        return kept
    return f"{kept[:LONGEST_TEXT]}… [{len(text):,} characters in all]"


def recorded_arguments(arguments: Json) -> Json | None:
    """A copy as plain JSON without secrets, or None if they cannot be written as JSON."""
    try:
        copy: Json = _cleaned(json.loads(to_json(arguments), parse_constant=str))
    except (ValueError, TypeError, RecursionError):
        return None
    return copy


def _cleaned(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _cleaned(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item, name) for item in value]
    if not isinstance(value, str):
        return value
    # A parameter called just `key` names a record far more often than a credential.
    return REDACTED if name != "key" and is_secret_name(name) else recorded_text(value)


def tokens_in(text: str) -> int:
    """Exact up to 40,000 characters, and beyond that scaled from the first 40,000."""
    sample = text[:_SAMPLE].encode(errors="replace").decode()
    return round(count_tokens(sample) * len(text) / len(sample)) if text else 0


class _Open(NamedTuple):
    tracer: "Tracer"
    span: Span
    lineage: Lineage
    outer: "_Open | None"


class _Request(NamedTuple):
    text: str = ""
    id: str = ""
    turn: int | None = None
    conversation: str = ""
    history: History = ()
    program: str = ""


_innermost: ContextVar[_Open | None] = ContextVar("toolhone_span", default=None)
_request: ContextVar[_Request] = ContextVar("toolhone_request", default=_Request())  # noqa: B039


@contextmanager
def answering(
    request: str | None,
    request_id: str,
    *,
    turn: int | None = None,
    conversation: str = "",
    history: History = (),
    program: str = "",
) -> Iterator[None]:
    """Ties the calls in the block to a request, for a host whose own loop makes them.

    Args:
        program: Names a run of a pipeline or a script, whose calls and whose end come one by one.
    """
    token = _request.set(_Request(request or "", request_id, turn, conversation, history, program))
    try:
        yield
    finally:
        _request.reset(token)


class Tracer:
    """Middleware that makes a span of every call. Put it first, so that it sees refusals too.

    Args:
        file: A JSON Lines file to append to, which `toolhone trace` reads.
        log: Log each span to `toolhone.trace` at INFO, with its fields in the record's `span`.
        otel: Emit OpenTelemetry spans, through the global provider or the one given.
        on_span: Called with each finished span.
        record: Also keep prompts, arguments, results and error messages, less known secrets.
    """

    stage = Stage.TRACE

    def __init__(
        self,
        file: str | Path | None = None,
        *,
        log: bool = False,
        otel: "bool | TracerProvider" = False,
        on_span: Callable[[Span], object] | None = None,
        record: bool = False,
    ) -> None:
        sinks = (None if file is None else TraceFile(file), _log_span if log else None, on_span)
        self._sinks = [sink for sink in sinks if sink is not None]
        self._otel = None
        if otel is not False:
            from toolhone.execution.tracing.otel import OpenTelemetry

            self._otel = OpenTelemetry(None if otel is True else otel)
        self._record = record
        self._session = os.urandom(8).hex()
        self._top_level: LRUCache[str, Lineage] = LRUCache(_MOST_CALLERS)
        self._lock = threading.Lock()
        tokens_in(".")  # loads the vocabulary now, which would stall the first call

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        parent = self._parent()
        span = self._new_span(invocation.name, parent)
        siblings = parent.lineage if parent else self._lineage_of(span.caller)
        if parent is None:
            request = _request.get()
            span.request_id, span.turn = request.id, request.turn
            self._describe(span, request)
            if request.program:
                span.trace_id = sha256(request.program.encode()).hexdigest()[:32]
                if invocation.parent is None:
                    span.span_id = span.trace_id[:16]
                else:
                    span.parent_id, span.turn = span.trace_id[:16], None
        elif parent.span.kind == "agent":
            span.turn = parent.span.turn
        span.source, span.call_id = invocation.tool.source, invocation.call_id
        if invocation.called_as != invocation.name:
            span.called_as = invocation.called_as[:200]
        span.conversation = parent.span.conversation if parent else span.conversation
        span.inputs_from = siblings.origins(invocation.arguments, span.turn)
        if self._record:
            span.arguments = recorded_arguments(invocation.arguments)
        given = outline(invocation.arguments)
        with self._opened(span, given):
            result = await proceed(invocation)
            span.failure, span.result_tokens = result.failure, tokens_in(result.text)
            if not result.is_error:
                siblings.remember(span, given, result.text)
                if invocation.tool.searches and isinstance(answer := result.value, dict):
                    found = [tool["name"] for tool in answer["tools"]]
                    span.search = {"found": found, "fits": bool(found) and "note" not in answer}
            if self._record:
                setattr(span, "error" if result.is_error else "result", recorded_text(result.text))
        return result

    def _describe(self, span: Span, request: _Request) -> None:
        span.conversation = request.conversation
        if self._record and request.text:
            span.prompt = recorded_text(request.text)
            said = [
                each for each in request.history if each[0] in ("user", "assistant") and each[1]
            ]
            span.history = tuple(
                (role, recorded_text(text)[-_LONGEST_MESSAGE:])
                for role, text in said[-_MESSAGES_KEPT:]
            )

    @contextmanager
    def _agent(self, name: str, request: _Request) -> Iterator[Span]:
        span = self._new_span(name, self._parent())
        span.kind = "agent"
        self._describe(span, request)
        with self._opened(span, request.text):
            yield span

    def _parent(self) -> _Open | None:
        each = _innermost.get()
        while each is not None and each.tracer is not self:
            each = each.outer
        has_ended = each is not None and each.span.seconds > 0
        return None if has_ended and current_invocation.outlived() else each

    def _lineage_of(self, caller: str) -> Lineage:
        with self._lock:
            return self._top_level.get(caller) or self._top_level.setdefault(caller, Lineage())

    def _new_span(self, name: str, parent: _Open | None) -> Span:
        session = self._session
        if caller := caller_name.get():
            session = sha256(f"{session}{caller}".encode(errors="replace")).hexdigest()[:16]
        return Span(
            name=name[:200],
            span_id=os.urandom(8).hex(),
            parent_id=parent.span.span_id if parent else None,
            trace_id=parent.span.trace_id if parent else os.urandom(16).hex(),
            session=session,
            caller=caller,
            start=time.time(),
        )

    @contextmanager
    def _opened(self, span: Span, known: str) -> Iterator[None]:
        token = _innermost.set(_Open(self, span, Lineage(known), _innermost.get()))
        started = time.perf_counter()
        with self._otel.around(span) if self._otel else nullcontext():
            try:
                yield
            except BaseException as error:
                raised = "exception" if isinstance(error, Exception) else "cancelled"
                span.failure = span.failure or ("paused" if control_flow_in(error) else raised)
                raise
            finally:
                span.seconds = round(time.perf_counter() - started, 6)
                _innermost.reset(token)
                self._emit(span)

    def _emit(self, span: Span) -> None:
        for sink in self._sinks:
            try:
                sink(span)
            except Exception:  # a call that worked must not fail over its trace
                _log.exception("A span of %s could not be written.", span.name)


@contextmanager
def agent_span(
    name: str,
    prompt: str | None,
    middleware: Sequence[Middleware],
    *,
    conversation: str = "",
    history: History = (),
) -> Iterator[Span]:
    """Makes an agent's run the parent of its calls, if the middleware holds a `Tracer`.

    Set the span's `turn` before each turn's calls, and at the end its `usage` and any `failure`.
    """
    tracer = next((layer for layer in middleware if isinstance(layer, Tracer)), None)
    if tracer is None:
        yield Span(kind="agent", name=name, span_id="", start=0.0)
        return
    with tracer._agent(name, _Request(prompt or "", "", None, conversation, history)) as span:
        yield span


def _log_span(span: Span) -> None:
    outcome, milliseconds = span.failure or "ok", span.seconds * 1000
    extra = {"span": span.to_json()}
    _log.info("%s %s: %s in %.1f ms", span.kind, span.name, outcome, milliseconds, extra=extra)
