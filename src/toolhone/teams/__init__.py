"""Five ways for several agents to work together, each with one ledger."""

from toolhone.teams.patterns import AgentFanOut, AgentPipeline, Blackboard, Handoff, Supervisor

__all__ = ["AgentFanOut", "AgentPipeline", "Blackboard", "Handoff", "Supervisor"]
