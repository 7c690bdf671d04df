"""Estimates what a request costs one agent and each kind of team, if no model ever errs."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from statistics import fmean

from toolhone.split.signals import Judgement

Steps = Sequence[Sequence[str]]
"""For each turn that calls tools, the groups that it needs."""

# A specialist or a transfer as a tool, and the tool that posts to a board.
_TOKENS_PER_MEMBER = 80
_TOKENS_TO_POST = 70


@dataclass(frozen=True)
class Cost:
    """The mean request's. `critical_calls` are the model calls that run one after another."""

    model_calls: float
    critical_calls: float
    hops: float
    definition_tokens: float


def estimate(
    pattern: str, rents: Mapping[str, int], judged: Sequence[Judgement], homes: Mapping[str, str]
) -> Cost:
    """`pattern` may be `single`. Without requests, each is taken to be one call to one group."""
    requests: list[Steps] = [
        [list(dict.fromkeys(homes[name] for name in step)) for step in each.steps]
        for each in judged
    ] or [[[group]] for group in rents]
    costs = [astuple(_PATTERNS[pattern](steps, rents)) for steps in requests]
    return Cost(*(round(fmean(column), 1) for column in zip(*costs, strict=True)))


def _single(steps: Steps, rents: Mapping[str, int]) -> Cost:
    calls = len(steps) + 1
    return Cost(calls, calls, 0, calls * sum(rents.values()))


def _supervisor(steps: Steps, rents: Mapping[str, int]) -> Cost:
    rounds = _rounds(steps)
    lead = len(rounds) + 1
    visits = [(group, turns + 1) for asked in rounds for group, turns in asked.items()]
    return Cost(
        lead + sum(calls for _, calls in visits),
        lead + sum(max(asked.values()) + 1 for asked in rounds),
        len(visits),
        lead * _TOKENS_PER_MEMBER * len(rents) + sum(rents[g] * calls for g, calls in visits),
    )


def _handoff(steps: Steps, rents: Mapping[str, int]) -> Cost:
    visits = [visit for asked in _rounds(steps) for visit in asked.items()]
    if not visits or visits[0][0] != next(iter(rents)):
        visits.insert(0, (next(iter(rents)), 0))
    transfers = _TOKENS_PER_MEMBER * (len(rents) - 1)
    calls = sum(turns + 1 for _, turns in visits)
    tokens = sum((rents[group] + transfers) * (turns + 1) for group, turns in visits)
    return Cost(calls, calls, len(visits) - 1, tokens)


def _fan_out(steps: Steps, rents: Mapping[str, int]) -> Cost:
    calls = _calls_of_everyone(steps, rents)
    return Cost(sum(calls.values()), max(calls.values()), 0, _carried(calls, rents))


def _pipeline(steps: Steps, rents: Mapping[str, int]) -> Cost:
    calls = _calls_of_everyone(steps, rents)
    return Cost(sum(calls.values()), sum(calls.values()), len(rents) - 1, _carried(calls, rents))


def _blackboard(steps: Steps, rents: Mapping[str, int]) -> Cost:
    """Everyone has a turn in each round, and posting takes a call."""
    rounds = _rounds(steps) or [{}]
    calls = {g: sum(asked[g] + 2 if g in asked else 1 for asked in rounds) for g in rents}
    total = sum(calls.values())
    tokens = _carried(calls, rents) + total * _TOKENS_TO_POST
    return Cost(total, total, len(rounds) * len(rents) - 1, tokens)


_PATTERNS = {
    "single": _single,
    "supervisor": _supervisor,
    "handoff": _handoff,
    "fan_out": _fan_out,
    "pipeline": _pipeline,
    "blackboard": _blackboard,
}


def _rounds(steps: Steps) -> list[dict[str, int]]:
    """Steps that need no new group are one round of delegation: each group's turns in it."""
    rounds: list[dict[str, int]] = []
    for groups in steps:
        if not rounds or not set(groups) <= rounds[-1].keys():
            rounds.append({})
        for group in groups:
            rounds[-1][group] = rounds[-1].get(group, 0) + 1
    return rounds


def _calls_of_everyone(steps: Steps, rents: Mapping[str, int]) -> dict[str, int]:
    return {group: 1 + sum(group in step for step in steps) for group in rents}


def _carried(calls: Mapping[str, int], rents: Mapping[str, int]) -> int:
    return sum(rents[group] * count for group, count in calls.items())
