"""One tool call or agent run, as a trace holds it."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Literal

from toolhone.core.jsontext import Json


@dataclass(slots=True, kw_only=True)
class Span:
    """A tool call or an agent run. The last four fields are None unless they were recorded."""

    kind: Literal["tool", "agent"] = "tool"
    name: str
    """The operation or the agent."""
    span_id: str
    parent_id: str | None = None
    trace_id: str = ""
    """Shared by a top-level span and all that ran under it."""
    session: str = ""
    """Shared by all that one tracer saw, such as a gateway's calls."""
    start: float
    """Seconds since the epoch."""
    seconds: float = 0.0
    failure: str | None = None
    called_as: str | None = None
    """The name that the caller used, if another, such as a merged tool's."""
    source: str = ""
    call_id: str = ""
    turn: int | None = None
    """Under an agent, the model reply that made the call, from 1. For an agent, how many it had."""
    result_tokens: int = 0
    inputs_from: tuple[str, ...] = ()
    """The earlier calls of the same caller whose results held one of this call's arguments."""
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


def bursts(calls: Iterable[Span]) -> list[list[Span]]:
    """A client's calls, cut where it was silent for so long that another request has begun."""
    found: list[list[Span]] = []
    for call in calls:
        last = found[-1][-1] if found else None
        if last is None or call.start - last.start - last.seconds > _PAUSE_SECONDS:
            found.append([])
        found[-1].append(call)
    return found


def sibling_groups(spans: Iterable[Span]) -> dict[str, list[Span]]:
    """Each caller's tool calls in the order they started, by its span id or else its session."""
    groups: dict[str, list[Span]] = {}
    for span in sorted(spans, key=lambda span: span.start):
        if span.kind == "tool":
            groups.setdefault(span.parent_id or span.session, []).append(span)
    return groups
