"""Five ways for several agents to work together, each with one ledger."""

from toolhone.teams.ledger import Ledger, LedgerRow
from toolhone.teams.patterns import AgentFanOut, AgentPipeline, Blackboard, Handoff, Supervisor
from toolhone.teams.team import Answer, Team, TeamRun

__all__ = [
    "AgentFanOut", "AgentPipeline", "Answer", "Blackboard", "Handoff", "Ledger", "LedgerRow",
    "Supervisor", "Team", "TeamRun",
]  # fmt: skip
