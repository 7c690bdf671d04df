"""A catalog inside openai-agents, and its function tools as ours."""

from toolhone.core.errors import require_extra

require_extra("agents", "openai-agents")

from toolhone.openai_agents.inbound import from_openai_agents
from toolhone.openai_agents.outbound import to_openai_agents

__all__ = ["from_openai_agents", "to_openai_agents"]
