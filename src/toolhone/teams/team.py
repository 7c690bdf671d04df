"""What every pattern shares: one budget, one approver, one ledger and one kind of result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from toolhone.agent import Agent, AgentRun, Conversation, Limits, RunFailed, Scope
from toolhone.agent.agent import Delegate
from toolhone.agent.run import OnEvent, StopKind
from toolhone.core import Tool
from toolhone.core.errors import DefinitionError, InputError
from toolhone.core.jsontext import Json
from toolhone.core.names import portable
from toolhone.core.tool import run_in_call
from toolhone.execution.approval import Approver
from toolhone.teams.ledger import Ledger

TeamStop = StopKind | Literal["hop_limit", "round_limit", "stalled", "failed"]


class Answer(NamedTuple):
    """What one agent said in its turn. `error` says why it did not finish."""

    agent: str
    text: str
    error: str | None = None


@dataclass(frozen=True)
class TeamRun:
    """The outcome of one run.

    Attributes:
        stop: An agent's reason to stop, or one of the team's own.
        answers: Each stage's, sub-task's or turn's, in order. A failure loses none before it.
        value: A blackboard's entries, or what a tool of the last agent gave to `end_run`.
        runs: The runs that the team itself started, with their conversations.
        state: What the team needs to go on with the conversation.
    """

    text: str
    stop: TeamStop
    reason: str
    answers: tuple[Answer, ...] = ()
    value: Any = None
    ledger: Ledger = field(default_factory=Ledger)
    runs: tuple[AgentRun, ...] = field(default=(), repr=False)
    state: Any = field(default=None, repr=False)

    @property
    def ok(self) -> bool:
        return self.stop in ("answered", "ended")

    def to_json(self) -> Json:
        """The report, without the transcripts."""
        answers = [answer._asdict() for answer in self.answers]
        outcome = {"text": self.text, "stop": self.stop, "reason": self.reason, "answers": answers}
        return outcome | {"ledger": self.ledger.to_json()}


def answer_of(run: AgentRun) -> Answer:
    return Answer(run.agent, run.text, None if run.ok else run.reason)


def ended_by(run: AgentRun, answers: list[Answer]) -> TeamRun:
    """The team's outcome when one agent's run decides it."""
    reason = run.reason if run.ok else f"{run.agent} did not finish. {run.reason}"
    return TeamRun(run.text, run.stop, reason, tuple(answers), run.value)


class TeamOptions(TypedDict, total=False):
    name: str
    limits: Limits | None
    approve: Approver | None


class Team:
    """Agents that work on one request. A team keeps nothing between runs.

    Args:
        name: The default name for `as_tool`.
        limits: The most that all its agents may spend together. Each also keeps its own.
        approve: Asked before any agent's operation that is not declared read-only.
    """

    _in_turn = True
    """Whether each agent that the team starts takes over from the one before."""

    def __init__(self, agents: Iterable[Agent], **options: Unpack[TeamOptions]) -> None:
        if unknown := options.keys() - TeamOptions.__annotations__.keys():
            raise DefinitionError(f"{type(self).__name__} has no option '{min(unknown)}'.")
        self.agents = _distinct([agents] if isinstance(agents, Agent) else list(agents))
        self.name = options.get("name", "team")
        self.limits, self.approve = options.get("limits"), options.get("approve")

    def run(self, request: Any, **options: Any) -> TeamRun:
        """The blocking form of `arun`."""
        return run_in_call(self.arun(request, **options))

    async def arun(
        self, request: str, *, after: TeamRun | None = None, on_event: OnEvent | None = None
    ) -> TeamRun:
        """Run to an answer or a limit. A model's failure is a `stop`, so the ledger is kept.

        With `after`, this team's last run, the request goes on with that conversation.
        """
        state = None if after is None else after.state
        return await self._accounted(self._follow(checked_request(request), state), on_event)

    def as_tool(self, name: str | None = None, description: str | None = None) -> Tool:
        """A tool that takes a `request`, so that a team can serve an agent or an MCP client."""
        members = ", ".join(agent.name for agent in self.agents)
        description = description or f"Give a task to a team of agents: {members}."
        tools = [agent.as_tool() for agent in self.agents]
        return Delegate(self.arun, name or self.name, description, tools)

    async def _follow(self, request: str, state: Any) -> TeamRun:
        """A pattern that keeps no history is told what was said before."""
        said = state if isinstance(state, str) else ""
        run = await self._work(f"{said}User: {request}" if said else request)
        return replace(run, state=f"{said}User: {request}\n\nAnswer: {run.text}\n\n")

    async def _work(self, request: str) -> TeamRun:
        """The pattern itself, unless it overrides `_follow`. The ledger is added afterwards."""
        raise NotImplementedError

    async def _accounted(self, work: Awaitable[TeamRun], on_event: OnEvent | None) -> TeamRun:
        with Scope(limits=self.limits, approve=self.approve, on_event=on_event) as scope:
            outcome = await work
        nested = {id(inner) for run in scope.runs for inner in run.nested}
        runs = sorted((r for r in scope.runs if id(r) not in nested), key=lambda run: run.started)
        return replace(outcome, ledger=Ledger.of(runs, in_turn=self._in_turn), runs=tuple(runs))


async def take_turn(agent: Agent, prompt: str, history: Conversation | None = None) -> AgentRun:
    """An agent's run, also when its model failed."""
    try:
        return await agent.arun(prompt, conversation=history)
    except RunFailed as failure:
        return failure.run


def checked_request(request: object) -> str:
    if not (isinstance(request, str) and request.strip()):
        raise InputError("There is nothing to answer", remedy="Give the request as text.")
    return request


def at_least(least: int, name: str, value: int) -> int:
    if not isinstance(value, int) or value < least:
        raise DefinitionError(f"{name}={value!r}: give a whole number from {least}.")
    return value


def _distinct(agents: list[Agent]) -> tuple[Agent, ...]:
    if not agents or not all(isinstance(agent, Agent) for agent in agents):
        raise DefinitionError("A team needs a list of at least one Agent.")
    name, count = Counter(portable(agent.name) for agent in agents).most_common(1)[0]
    if count > 1:
        raise DefinitionError(f"Two agents are named '{name}'. Give each its own name=.")
    return tuple(agents)
