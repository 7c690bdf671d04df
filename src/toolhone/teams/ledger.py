"""What a run cost, agent by agent."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields

from toolhone.agent import AgentRun
from toolhone.core.jsontext import Json
from toolhone.core.spec import declared_bytes


@dataclass(frozen=True)
class LedgerRow:
    """One agent's share.

    Attributes:
        hops: How often it took over work from another agent.
        declared_bytes: Its tools' names, descriptions and schemas, summed over its model calls.
        seconds: Its time, less that spent waiting for the agents that it called.
        critical_seconds: The part of that time which the answer had to wait for.
    """

    agent: str
    runs: int = 0
    hops: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    errors: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    declared_bytes: int = 0
    seconds: float = 0.0
    critical_seconds: float = 0.0

    def __add__(self, other: LedgerRow) -> LedgerRow:
        counts = (getattr(self, each.name) + getattr(other, each.name) for each in fields(self)[1:])
        return LedgerRow(self.agent, *counts)


@dataclass(frozen=True)
class Ledger:
    """A row for each agent, in the order in which they started. Add ledgers with `+`."""

    rows: tuple[LedgerRow, ...] = ()

    @classmethod
    def of(cls, runs: Sequence[AgentRun], *, in_turn: bool = True) -> Ledger:
        """The ledger of these runs, and of all that they started.

        Args:
            in_turn: Whether each run took over from the one before, which counts as a hop.
        """
        critical = {id(run) for run in _critical_path(runs)}
        ordered = sorted(runs, key=lambda run: run.started)
        return _by_agent(
            row
            for place, run in enumerate(ordered)
            for row in _rows(run, in_turn and place > 0, id(run) in critical)
        )

    @property
    def total(self) -> LedgerRow:
        return sum(self.rows, LedgerRow("total"))

    def __getitem__(self, agent: str) -> LedgerRow:
        """An agent's row. One that never ran has only zeros."""
        return next((row for row in self.rows if row.agent == agent), LedgerRow(agent))

    def __add__(self, other: Ledger) -> Ledger:
        return _by_agent((*self.rows, *other.rows))

    def to_json(self) -> Json:
        return {"agents": list(map(asdict, self.rows)), "total": asdict(self.total)}


def _by_agent(rows: Iterable[LedgerRow]) -> Ledger:
    sums: dict[str, LedgerRow] = {}
    for row in rows:
        sums[row.agent] = sums.get(row.agent, LedgerRow(row.agent)) + row
    return Ledger(tuple(sums.values()))


def _rows(run: AgentRun, is_hop: bool, is_critical: bool) -> Iterator[LedgerRow]:
    waited_for = _critical_path(run.nested)
    own_seconds = max(0.0, run.seconds - sum(inner.seconds for inner in waited_for))
    yield LedgerRow(
        agent=run.agent,
        runs=1,
        hops=int(is_hop),
        model_calls=run.model_calls,
        tool_calls=run.tool_calls,
        errors=run.errors,
        input_tokens=run.usage.input_tokens,
        output_tokens=run.usage.output_tokens,
        declared_bytes=run.model_calls * declared_bytes(run.conversation.tools),
        seconds=own_seconds,
        critical_seconds=own_seconds if is_critical else 0.0,
    )
    critical = {id(inner) for inner in waited_for} if is_critical else set()
    for inner in sorted(run.nested, key=lambda inner: inner.started):
        yield from _rows(inner, True, id(inner) in critical)


def _critical_path(runs: Sequence[AgentRun]) -> list[AgentRun]:
    """The run that ended last, the last to end before that one started, and so on back."""
    path: list[AgentRun] = []
    for run in sorted(runs, key=lambda run: -(run.started + run.seconds)):
        if not path or run.started + run.seconds <= path[-1].started:
            path.append(run)
    return path
