"""What happens during a run. `agent` tells a nested agent's events from its caller's."""

from collections.abc import Callable
from dataclasses import dataclass

from toolhone.agent.run import AgentRun
from toolhone.core import ToolCall, ToolResult
from toolhone.models import Reply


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
