"""Agents that pass a conversation among themselves."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Unpack

from toolhone.agent import Agent, Conversation, end_run
from toolhone.agent.delegate import describe
from toolhone.agent.events import OnEvent
from toolhone.core import Tool
from toolhone.core.errors import DefinitionError, InputError, did_you_mean
from toolhone.core.names import portable
from toolhone.functions import tool
from toolhone.teams.run import Answer, TeamRun, answer_of, ended_by
from toolhone.teams.team import Team, TeamOptions, at_least, checked_request, take_turn


class _Transfer(NamedTuple):
    to: str
    note: str


@dataclass
class _Thread:
    """What was said aloud, and each agent's own history with how much of that it has heard."""

    active: str
    said: list[tuple[str | None, str]] = field(default_factory=list)
    """Who said what. None is the user."""
    heard: dict[str, int] = field(default_factory=dict)
    histories: dict[str, Conversation] = field(default_factory=dict)

    def copy(self) -> "_Thread":
        return _Thread(self.active, [*self.said], {**self.heard}, {**self.histories})

    def news(self) -> str:
        """What the active agent has not heard yet, as its next prompt."""
        unheard = self.said[self.heard.get(self.active, 0) :]
        if len(unheard) == 1 and unheard[0][0] is None:
            return unheard[0][1]
        return "\n\n".join(f"{speaker or 'User'}: {text}" for speaker, text in unheard)

    def record(self, history: Conversation, text: str) -> None:
        if text.strip():
            self.said.append((self.active, text))
        self.histories[self.active], self.heard[self.active] = history, len(self.said)


class Handoff(Team):
    """The first agent starts, and any may pass the conversation on with a note.

    The next agent reads what the user and the others said, never their tool calls or results.

    Args:
        max_hops: How often one request may be passed on.
        routes: By agent, the names of those it may pass to. By default, all the others.
    """

    def __init__(
        self,
        agents: Iterable[Agent],
        *,
        max_hops: int = 4,
        routes: Mapping[str, Iterable[str]] | None = None,
        **options: Unpack[TeamOptions],
    ) -> None:
        super().__init__(agents, **options)
        self._max_hops = at_least(0, "max_hops", max_hops)
        transfers = {agent.name: _transfer_tool(agent) for agent in self.agents}
        everyone = {name: [other for other in transfers if other != name] for name in transfers}
        targets = everyone if routes is None else {name: [*to] for name, to in routes.items()}
        for name in (name for source, to in targets.items() for name in (source, *to)):
            if name not in transfers:
                advice = did_you_mean(name, transfers)
                raise DefinitionError(f"routes names '{name}', which is no agent. {advice}".strip())
        self._members = {
            agent.name: agent.with_tools(*(transfers[to] for to in targets.get(agent.name, ())))
            for agent in self.agents
        }

    async def arun(
        self, request: str, *, after: TeamRun | None = None, on_event: OnEvent | None = None
    ) -> TeamRun:
        """With `after`, the request goes to the agent that answered that run, in its history."""
        if after is None:
            return await super().arun(request, on_event=on_event)
        if not isinstance(after.state, _Thread) or after.state.active not in self._members:
            raise InputError("after= is not a run of this team", remedy="Give its last run.")
        work = self._converse(checked_request(request), after.state.copy())
        return await self._accounted(work, on_event)

    async def _work(self, request: str) -> TeamRun:
        return await self._converse(request, _Thread(self.agents[0].name))

    async def _converse(self, request: str, thread: _Thread) -> TeamRun:
        thread.said.append((None, request))
        answers: list[Answer] = []
        while True:
            agent = self._members[thread.active]
            run = await take_turn(agent, thread.news(), thread.histories.get(agent.name))
            if not isinstance(transfer := run.value, _Transfer):
                thread.record(run.conversation, run.text)
                return replace(ended_by(run, [*answers, answer_of(run)]), state=thread)
            note = f"Passed to {transfer.to}. {transfer.note}".strip()
            thread.record(run.conversation, note)
            answers.append(Answer(agent.name, note))
            if len(answers) > self._max_hops:
                path = " -> ".join([*(answer.agent for answer in answers), transfer.to])
                reason = f"Reached the limit of {self._max_hops} hops: {path}."
                return TeamRun(run.text, "hop_limit", reason, tuple(answers), state=thread)
            thread.active = transfer.to


def _transfer_tool(agent: Agent) -> Tool:
    description = f"Pass the conversation to {agent.name}. {describe(agent)}"

    # It changes nothing outside the team, so it needs no approval.
    @tool(name=portable(f"transfer_to_{agent.name}"), description=description, read_only=True)
    async def transfer(note: str = "") -> str:
        """Pass the conversation on.

        Args:
            note: What you found out and what is left to do. It cannot see your tools' results.
        """
        end_run(_Transfer(agent.name, note))
        return f"Passed to {agent.name}."

    return transfer
