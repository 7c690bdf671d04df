"""Five ways for several agents to work together, each with one ledger."""

from toolhone.teams.blackboard import Blackboard
from toolhone.teams.fan_out import AgentFanOut
from toolhone.teams.handoff import Handoff
from toolhone.teams.ledger import Ledger, LedgerRow
from toolhone.teams.pipeline import AgentPipeline
from toolhone.teams.run import Answer, TeamRun
from toolhone.teams.supervisor import Supervisor
from toolhone.teams.team import Team

__all__ = [
    "AgentFanOut", "AgentPipeline", "Answer", "Blackboard", "Handoff", "Ledger", "LedgerRow",
    "Supervisor", "Team", "TeamRun",
]  # fmt: skip
