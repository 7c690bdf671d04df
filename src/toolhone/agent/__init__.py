"""The agent loop."""

from toolhone.agent.agent import Agent
from toolhone.agent.conversation import Conversation
from toolhone.agent.loop import current_model, end_run
from toolhone.agent.run import (
    AgentRun,
    CallFinished,
    CallStarted,
    ModelReplied,
    RunFailed,
    RunFinished,
    TextDelta,
)
from toolhone.agent.scope import Limits, Scope

__all__ = [
    "Agent", "AgentRun", "CallFinished", "CallStarted", "Conversation", "Limits", "ModelReplied",
    "RunFailed", "RunFinished", "Scope", "TextDelta", "current_model", "end_run",
]  # fmt: skip
