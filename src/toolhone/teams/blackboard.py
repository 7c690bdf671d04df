"""Agents that work through shared notes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Unpack

from toolhone.agent import Agent, Conversation
from toolhone.core import Tool
from toolhone.functions import tool
from toolhone.teams.run import Answer, TeamRun, TeamStop, answer_of, ended_by
from toolhone.teams.team import Team, TeamOptions, at_least, take_turn

Entries = Mapping[str, str]
_INVITATION = "Do your part, and post what you find with post_to_board."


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
