"""An agent as a tool of another."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toolhone.core import Hints, Json, ToolSpec
from toolhone.core.errors import ToolError
from toolhone.core.names import portable
from toolhone.schema import SchemaTool

if TYPE_CHECKING:
    from toolhone.agent.agent import Agent

_NAMED_TOOLS = 12
_SCHEMA = {
    "type": "object",
    "properties": {
        "request": {
            "type": "string",
            "minLength": 1,
            "description": "The whole task, with every detail: the agent sees nothing else.",
        }
    },
    "required": ["request"],
}


class AgentTool(SchemaTool):
    delegates = True

    def __init__(self, agent: Agent, name: str | None, description: str | None) -> None:
        operations = agent.catalog.operations.values()
        hints = Hints.most_cautious(operation.spec.hints for operation in operations)
        # A model need not do the same thing twice, whatever its tools promise.
        hints = Hints(
            hints.read_only if operations else True, hints.destructive, None, hints.open_world
        )
        name, description = name or portable(agent.name), description or _describe(agent)
        super().__init__(ToolSpec(name, description, _SCHEMA, hints=hints))
        self.uses = agent.catalog.tools
        self._agent = agent

    async def execute(self, prepared: Json) -> object:
        run = await self._agent.arun(prepared["request"])
        if not run.ok:
            said = f" Its last words: {run.text}" if run.text.strip() else ""
            raise ToolError(f"{run.agent} did not finish. {run.reason}{said}")
        return run.text if run.value is None else run.value


def _describe(agent: Agent) -> str:
    names = agent.catalog.names
    listed = ", ".join(names[:_NAMED_TOOLS]) + (" and more" if len(names) > _NAMED_TOOLS else "")
    opening = f"Give a task to the {agent.name} agent and get its answer."
    return f"{opening} Its tools: {listed}." if names else opening
