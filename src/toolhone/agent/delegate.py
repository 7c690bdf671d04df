"""An agent or a team as a tool of another."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol

from toolhone.core import Hints, Json, Tool, ToolSpec
from toolhone.core.errors import ToolError
from toolhone.core.names import portable
from toolhone.core.router import operations_of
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


class Outcome(Protocol):
    """An agent's run or a team's."""

    @property
    def ok(self) -> bool: ...
    @property
    def text(self) -> str: ...
    @property
    def reason(self) -> str: ...
    @property
    def value(self) -> Any: ...


class Delegate(SchemaTool):
    """Gives a request to `answer`, which can do no more than `tools` can."""

    delegates = True

    def __init__(
        self,
        answer: Callable[[str], Awaitable[Outcome]],
        name: str,
        description: str,
        tools: Iterable[Tool],
    ) -> None:
        self.uses = tools = tuple(tools)
        behind = [found.spec.hints for tool in tools for found in operations_of(tool)]
        hints = Hints.most_cautious(behind)
        # A model need not do the same thing twice, whatever its tools promise.
        hints = Hints(
            hints.read_only if behind else True, hints.destructive, None, hints.open_world
        )
        super().__init__(ToolSpec(portable(name), description, _SCHEMA, hints=hints))
        self._answer = answer

    async def execute(self, prepared: Json) -> object:
        run = await self._answer(prepared["request"])
        if not run.ok:
            said = f" Its last words: {run.text}" if run.text.strip() else ""
            raise ToolError(f"{self.spec.name} did not finish. {run.reason}{said}")
        return run.text if run.value is None else run.value


def describe(agent: Agent) -> str:
    """What an agent is for: its own description, or else the names of its tools."""
    if agent.description:
        return agent.description
    names = agent.catalog.names
    listed = ", ".join(names[:_NAMED_TOOLS]) + (" and more" if len(names) > _NAMED_TOOLS else "")
    opening = f"Give a task to the {agent.name} agent and get its answer."
    return f"{opening} Its tools: {listed}." if names else opening
