"""The five ways for several agents to work together."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple, Unpack

from toolhone.agent import Agent, AgentRun, Conversation, end_run
from toolhone.agent.agent import describe
from toolhone.agent.run import OnEvent
from toolhone.core import Tool
from toolhone.core.errors import DefinitionError, InputError, control_flow_in, did_you_mean
from toolhone.core.jsontext import to_text
from toolhone.core.names import portable
from toolhone.core.secrets import redact
from toolhone.functions import tool
from toolhone.teams.team import (
    Answer,
    Team,
    TeamOptions,
    TeamRun,
    TeamStop,
    answer_of,
    at_least,
    checked_request,
    ended_by,
    take_turn,
)

Tasks = str | Mapping[str, str] | Iterable[str | tuple[str, str]]

Entries = Mapping[str, str]
_INVITATION = "Do your part, and post what you find with post_to_board."


class AgentPipeline(Team):
    """Each agent gets the request and the answer of the one before. The last one's is the team's.

    It stops at the first agent that does not finish. For transforms, fallbacks or plain tools
    between agents, put them in a `Pipeline` as steps.
    """

    async def _work(self, request: str) -> TeamRun:
        prompt, answers = request, []
        for agent in self.agents:
            run = await take_turn(agent, prompt)
            answers.append(answer_of(run))
            if not run.ok:
                break
            said = run.text if run.value is None else to_text(run.value)
            prompt = f"{request}\n\n{agent.name} has answered:\n{said}"
        return ended_by(run, answers)


class Supervisor(Team):
    """`lead` gives tasks to `specialists`, several at once if it likes, and writes the answer.

    It chooses by each specialist's `description`, and reads only their answers.
    """

    def __init__(
        self, lead: Agent, specialists: Iterable[Agent], **options: Unpack[TeamOptions]
    ) -> None:
        super().__init__([lead, *specialists], **options)
        self._lead = lead.with_tools(*(agent.as_tool() for agent in self.agents[1:]))

    async def _follow(self, request: str, state: Any) -> TeamRun:
        history = state if isinstance(state, Conversation) else None
        run = await take_turn(self._lead, request, history)
        asked = sorted(run.nested, key=lambda inner: inner.started)
        outcome = ended_by(run, [*map(answer_of, asked), answer_of(run)])
        return replace(outcome, state=run.conversation)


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

    async def arun(
        self, request: Tasks, *, after: TeamRun | None = None, on_event: OnEvent | None = None
    ) -> TeamRun:
        """The run is `ok` if every sub-task finished.

        Args:
            request: One text, which every agent gets; `(agent's name, text)` pairs, or a dict of
                them; or, for a team of one agent, a list of texts.
        """
        if isinstance(request, str):
            return await super().arun(request, after=after, on_event=on_event)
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
        for run in runs:
            if isinstance(run, BaseException) and (signal := control_flow_in(run)):
                raise signal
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

    async def _follow(self, request: str, state: Any) -> TeamRun:
        """The request goes to the agent that answered last, in its history."""
        if state is not None and not (isinstance(state, _Thread) and state.active in self._members):
            raise InputError("after= is not a run of this team", remedy="Give its last run.")
        thread = _Thread(self.agents[0].name) if state is None else state.copy()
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


class Blackboard(Team):
    """The agents take turns to read a shared board and post to it. `value` is the board.

    An agent is skipped while it has read everything. If it has never posted, its answer is
    posted under its name.

    Args:
        until: Given the entries after each turn; True ends the run. Without it, the run ends when
            a round brings nothing new.
        max_rounds: How many turns each agent may have.
    """

    def __init__(
        self,
        agents: Iterable[Agent],
        *,
        until: Callable[[Entries], object] | None = None,
        max_rounds: int = 3,
        **options: Unpack[TeamOptions],
    ) -> None:
        super().__init__(agents, **options)
        self._until, self._max_rounds = until, at_least(1, "max_rounds", max_rounds)

    async def _work(self, request: str) -> TeamRun:
        entries: dict[str, str] = {}
        seats = [_Seat(agent, entries) for agent in self.agents]
        answers: list[Answer] = []

        def outcome(stop: TeamStop, reason: str) -> TeamRun:
            return TeamRun(_listed(entries), stop, reason, tuple(answers), entries)

        for _ in range(self._max_rounds):
            for seat in filter(_Seat.has_news, seats):
                run = await take_turn(seat.agent, seat.prompt(request), seat.history)
                answers.append(answer_of(run))
                if not run.ok:
                    return replace(ended_by(run, answers), text=_listed(entries), value=entries)
                seat.finish(run.conversation, run.text)
                if self._until and self._until(MappingProxyType(entries)):
                    return outcome("answered", "The condition was met.")
            if not any(map(_Seat.has_news, seats)):
                if self._until:
                    return outcome("stalled", "No agent adds more, and the condition is not met.")
                return outcome("answered", "No agent adds more.")
        return outcome("round_limit", f"Reached the limit of {self._max_rounds} rounds.")


class _Seat:
    """One agent's place at one board."""

    def __init__(self, agent: Agent, entries: dict[str, str]) -> None:
        self.agent = agent.with_tools(self._post_tool())
        self.history: Conversation | None = None
        self._entries = entries
        self._read: dict[str, str] = {}
        self._has_posted = False

    def has_news(self) -> bool:
        return self.history is None or self._read != self._entries

    def prompt(self, request: str) -> str:
        news = {key: text for key, text in self._entries.items() if self._read.get(key) != text}
        board = f"New on the shared board:\n{_listed(news)}" if news else "The board is empty."
        opening = f"{request}\n\n" if self.history is None else ""
        return f"{opening}{board}\n\n{_INVITATION}"

    def finish(self, history: Conversation, answer: str) -> None:
        if not self._has_posted and answer.strip():
            self._post(self.agent.name, answer)
        self.history, self._read = history, dict(self._entries)

    def _post(self, key: str, text: str) -> None:
        self._entries[key], self._has_posted = text, True

    def _post_tool(self) -> Tool:
        # It changes nothing outside the team, so it needs no approval.
        @tool(read_only=True)
        async def post_to_board(key: str, text: str) -> str:
            """Share a finding with the other agents.

            Args:
                key: A short name for it. Posting to a key again replaces its text.
                text: The finding.
            """
            self._post(key, text)
            return "Posted."

        return post_to_board


def _listed(entries: Entries) -> str:
    return "\n".join(f"{key}: {text}" for key, text in entries.items())
