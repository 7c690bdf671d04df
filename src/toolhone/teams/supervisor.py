"""One agent that has the others as tools."""

from collections.abc import Iterable
from typing import Unpack

from toolhone.agent import Agent
from toolhone.teams.run import TeamRun, answer_of, ended_by
from toolhone.teams.team import Team, TeamOptions, take_turn


class Supervisor(Team):
    """`lead` gives tasks to `specialists`, several at once if it likes, and writes the answer.

    It chooses by each specialist's `description`, and reads only their answers.
    """

    def __init__(
        self, lead: Agent, specialists: Iterable[Agent], **options: Unpack[TeamOptions]
    ) -> None:
        super().__init__([lead, *specialists], **options)
        self._lead = lead.with_tools(*(agent.as_tool() for agent in self.agents[1:]))

    async def _work(self, request: str) -> TeamRun:
        run = await take_turn(self._lead, request)
        asked = sorted(run.nested, key=lambda inner: inner.started)
        return ended_by(run, [*map(answer_of, asked), answer_of(run)])
