"""From the evidence to a recommendation. It reads nothing but its argument."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Pattern = Literal["supervisor", "pipeline", "fan_out", "handoff", "blackboard"]
Recommendation = Literal["single", "parallel_calls", "curate_first"] | Pattern

# Rules of thumb, not measured optima. docs/split.md lists them.
_MANY_TOOLS = 20
_CROWDED_SHARE = 1 / 3
_CONFUSED_SHARE = 0.1
_BURDEN_TOKENS = 2_000
_FEW = 0.25
_MOST = 0.75


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The three signals, as numbers.

    Attributes:
        mistakable_within: Tools that collide with, or read like, another of their own group.
        mistakable_across: Tools that do so with another group's.
        unused_tokens: Other groups' definitions that the mean request carries on each turn.
        unused_result_tokens: Other groups' results that it carries. None if that is unknown.
        requests: How many cases and traced runs there are. The rest are counts of them.
        separable, sequential: Those with several operations, by whether any needs another's result.
        crossing: Those that need several groups.
        crossing_separable: Of those, the separable.
        passing: Of those, the ones in which data goes from one group to another.
        both_ways: Whether data goes round among the groups, so that no order of them would do.
    """

    tools: int
    groups: int
    mistakable_within: int = 0
    mistakable_across: int = 0
    unused_tokens: int = 0
    unused_result_tokens: int | None = None
    requests: int = 0
    separable: int = 0
    sequential: int = 0
    crossing: int = 0
    crossing_separable: int = 0
    passing: int = 0
    both_ways: bool = False


class Decision(NamedTuple):
    recommendation: Recommendation
    reasons: list[str]


def decide(evidence: Evidence) -> Decision:
    """One agent, unless a team would remove a confusion or a burden that curating would not."""
    tools, within = evidence.tools, evidence.mistakable_within
    if tools >= _MANY_TOOLS and within >= _CROWDED_SHARE * tools:
        reason = (
            f"{within} of {tools} tools can be mistaken for another of their own group, and a "
            "split would leave them together. Run 'toolhone curate', then ask again."
        )
        return Decision("curate_first", [reason, *_gains(evidence)])
    if evidence.groups < 2:
        return _one_agent(evidence, "The tools are one domain, so there is nothing to divide.")
    if not (gains := _gains(evidence)):
        results = (
            "unknown" if (carried := evidence.unused_result_tokens) is None else f"{carried:,}"
        )
        return _one_agent(
            evidence,
            f"A team would add model calls and remove little: {evidence.mistakable_across} tools "
            f"can be mistaken across groups, and a request carries {evidence.unused_tokens:,} "
            f"tokens of definitions that it does not use (of results: {results}).",
        )
    pattern, why = _pattern(evidence)
    return Decision(pattern, [*gains, why])


def _gains(evidence: Evidence) -> list[str]:
    gains = []
    across = evidence.mistakable_across
    if evidence.tools >= _MANY_TOOLS and across >= _CONFUSED_SHARE * evidence.tools:
        gains.append(f"{across} tools can be mistaken for another group's, and a split parts them.")
    if evidence.unused_tokens >= _BURDEN_TOKENS:
        gains.append(
            f"One agent carries {evidence.unused_tokens:,} tokens of other groups' definitions on "
            "every turn. The top-k layout also removes those, with no further agent."
        )
    if (results := evidence.unused_result_tokens or 0) >= _BURDEN_TOKENS:
        gains.append(f"Each group's work carries {results:,} tokens of results that it never uses.")
    return gains


def _one_agent(evidence: Evidence, why: str) -> Decision:
    total = evidence.requests
    if evidence.separable and evidence.separable >= _FEW * total:
        parallel = (
            f"{evidence.separable} of {total} requests have independent parts, which one agent "
            "can call in the same turn."
        )
        return Decision("parallel_calls", [why, parallel])
    if evidence.sequential:
        chained = (
            f"{evidence.sequential} of {total} requests are sequential: a call needs a result."
        )
        return Decision("single", [why, chained])
    return Decision("single", [why])


def _pattern(evidence: Evidence) -> tuple[Pattern, str]:
    total, crossing = evidence.requests, evidence.crossing
    if not total:
        return "supervisor", (
            "How requests use the groups is unknown, and a supervisor suits any mix. "
            "Give cases or traces to see whether a cheaper pattern would do."
        )
    if crossing < _FEW * total:
        return "handoff", f"{total - crossing} of {total} requests need only one group."
    if evidence.crossing_separable >= _MOST * total:
        return "fan_out", (
            f"{evidence.crossing_separable} of {total} requests have independent parts in "
            "several groups."
        )
    if evidence.passing >= _MOST * total:
        passing = f"In {evidence.passing} of {total} requests data goes between the groups"
        if evidence.both_ways:
            return "blackboard", f"{passing}, both ways."
        return "pipeline", f"{passing}, always the same way."
    return "supervisor", f"{crossing} of {total} requests need several groups, in no one way."
