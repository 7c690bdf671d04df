"""Independent sub-tasks, all at once."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Unpack

from toolhone.agent import Agent, AgentRun
from toolhone.agent.events import OnEvent
from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.secrets import redact
from toolhone.teams.run import Answer, TeamRun, answer_of
from toolhone.teams.team import Team, TeamOptions, at_least, checked_request, take_turn

Tasks = str | Mapping[str, str] | Iterable[str | tuple[str, str]]


class AgentFanOut(Team):
    """Runs sub-tasks at once. `answers` has each one's in order, and a failure loses no other.

    Args:
        concurrency: How many run at a time.
    """

    _in_turn = False

    def __init__(
        self, agents: Iterable[Agent], *, concurrency: int = 8, **options: Unpack[TeamOptions]
    ) -> None:
        super().__init__(agents, **options)
        self._concurrency = at_least(1, "concurrency", concurrency)

    async def arun(self, request: Tasks, *, on_event: OnEvent | None = None) -> TeamRun:
        """The run is `ok` if every sub-task finished.

        Args:
            request: One text, which every agent gets; `(agent's name, text)` pairs, or a dict of
                them; or, for a team of one agent, a list of texts.
        """
        return await self._accounted(self._spread(self._tasks(request)), on_event)

    async def _work(self, request: str) -> TeamRun:
        return await self._spread(self._tasks(request))

    def _tasks(self, request: Tasks) -> list[tuple[Agent, str]]:
        if isinstance(request, str):
            return [(agent, checked_request(request)) for agent in self.agents]
        by_name = {agent.name: agent for agent in self.agents}
        tasks = []
        for task in request.items() if isinstance(request, Mapping) else request:
            if isinstance(task, str) and len(by_name) > 1:
                raise InputError("A sub-task names no agent", remedy="Give (name, text) pairs.")
            name, text = (self.agents[0].name, task) if isinstance(task, str) else task
            if name not in by_name:
                remedy = did_you_mean(name, by_name) or f"It has: {', '.join(by_name)}."
                raise InputError(f"The team has no agent '{name}'", remedy=remedy)
            tasks.append((by_name[name], checked_request(text)))
        return tasks

    async def _spread(self, tasks: list[tuple[Agent, str]]) -> TeamRun:
        places = asyncio.Semaphore(self._concurrency)

        async def answer(agent: Agent, text: str) -> AgentRun:
            async with places:
                return await take_turn(agent, text)

        runs = await asyncio.gather(*(answer(*task) for task in tasks), return_exceptions=True)
        answers = tuple(
            answer_of(run)
            if isinstance(run, AgentRun)
            else Answer(agent.name, "", redact(f"{type(run).__name__}: {run}"))
            for (agent, _), run in zip(tasks, runs, strict=True)
        )
        text = "\n\n".join(answer.text for answer in answers if answer.error is None)
        if not (failed := [answer for answer in answers if answer.error is not None]):
            return TeamRun(text, "answered", "Every sub-task was answered.", answers)
        first = f"{failed[0].agent}: {failed[0].error}"
        return TeamRun(text, "failed", f"{len(failed)} of {len(tasks)} failed. {first}", answers)
