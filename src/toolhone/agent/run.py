"""What a run of an agent gives back, and the events on the way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from toolhone.agent.conversation import Conversation
from toolhone.core import ToolCall, ToolResult
from toolhone.core.jsontext import Json
from toolhone.models import ModelError, Reply, Usage

StopKind = Literal[
    "answered",
    "ended",
    "turn_limit",
    "call_limit",
    "token_limit",
    "repeated_failure",
    "truncated",
    "refused",
    "no_answer",
    "unknown_stop",
    "model_error",
    "cancelled",
]


@dataclass(frozen=True)
class AgentRun:
    """The outcome of one run. Its counts leave out the `nested` runs, which have their own."""

    agent: str
    text: str
    """The text of the model's last reply."""
    stop: StopKind
    reason: str
    """Why it stopped, as a sentence."""
    value: Any
    """What a tool gave to `end_run`."""
    conversation: Conversation = field(repr=False)
    model_calls: int
    tool_calls: int
    errors: int
    """The tool calls that failed."""
    usage: Usage
    started: float = field(repr=False)
    """A `time.perf_counter()` reading, for comparing runs that overlap."""
    seconds: float
    nested: tuple[AgentRun, ...] = field(default=(), repr=False)
    """The runs that this one's tools started."""

    @property
    def ok(self) -> bool:
        return self.stop in ("answered", "ended")

    def to_json(self) -> Json:
        """The report, without the transcript."""
        plain = ("agent", "text", "stop", "reason", "model_calls", "tool_calls", "errors")
        return {name: getattr(self, name) for name in plain} | {
            "usage": asdict(self.usage),
            "seconds": round(self.seconds, 3),
            "nested": [run.to_json() for run in self.nested],
        }


class RunFailed(ModelError):
    """The model failed during a run. Continue `run.conversation`, and no tool runs twice."""

    def __init__(self, cause: ModelError, run: AgentRun) -> None:
        super().__init__(str(cause), status=cause.status, retryable=cause.retryable)
        self.run = run

    def __reduce__(self) -> tuple[object, ...]:
        return ModelError, self.args, {"status": self.status, "retryable": self.retryable}


@dataclass(frozen=True, slots=True)
class TextDelta:
    """A piece of the model's text, as it arrives."""

    agent: str
    text: str


@dataclass(frozen=True, slots=True)
class ModelReplied:
    agent: str
    reply: Reply


@dataclass(frozen=True, slots=True)
class CallStarted:
    agent: str
    call: ToolCall


@dataclass(frozen=True, slots=True)
class CallFinished:
    """Comes as soon as the call ends, so not always in the order of the calls."""

    agent: str
    call: ToolCall
    result: ToolResult
    seconds: float


@dataclass(frozen=True, slots=True)
class RunFinished:
    """The last event of every run, also of one that failed or was cancelled."""

    agent: str
    run: AgentRun


Event = TextDelta | ModelReplied | CallStarted | CallFinished | RunFinished
OnEvent = Callable[[Event], object]
