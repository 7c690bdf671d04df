"""The agent loop."""

from toolhone.agent.agent import Agent
from toolhone.agent.conversation import Conversation
from toolhone.agent.events import (
    CallFinished,
    CallStarted,
    Event,
    ModelReplied,
    RunFinished,
    TextDelta,
)
from toolhone.agent.inside import current_model, end_run
from toolhone.agent.limits import Limits
from toolhone.agent.run import AgentRun, RunFailed
from toolhone.agent.scope import Scope

__all__ = [
    "Agent", "AgentRun", "CallFinished", "CallStarted", "Conversation", "Event", "Limits",
    "ModelReplied", "RunFailed", "RunFinished", "Scope", "TextDelta", "current_model", "end_run",
]  # fmt: skip
