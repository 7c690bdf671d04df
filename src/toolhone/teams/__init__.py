"""Five ways for several agents to work together, each with one ledger."""

from toolhone.teams.langgraph import langgraph_team
from toolhone.teams.patterns import AgentFanOut, AgentPipeline, Blackboard, Handoff, Supervisor
from toolhone.teams.planned import members_of, planned_team

__all__ = [
    "AgentFanOut",
    "AgentPipeline",
    "Blackboard",
    "Handoff",
    "Supervisor",
    "langgraph_team",
    "members_of",
    "planned_team",
]
