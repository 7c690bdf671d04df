"""What a run of a team gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from toolhone.agent import AgentRun
from toolhone.agent.run import StopKind
from toolhone.core import Json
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
        state: What a handoff needs to go on with the conversation.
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
