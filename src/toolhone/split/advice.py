"""Gathers the evidence for a catalog, and the recommendation that follows from it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from graphlib import CycleError, TopologicalSorter
from statistics import fmean
from typing import Any, Literal, NamedTuple, get_args

from toolhone.core import Catalog, Tool
from toolhone.core.catalog import Pattern
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.core.router import operations_of
from toolhone.evals import Case
from toolhone.execution.tracing.span import Span
from toolhone.families.domains import Domains, Groups, given_groups, operations_in
from toolhone.plan.model import TeamSettings
from toolhone.split import dataflow as asked
from toolhone.split.dataflow import Dataflow, Link
from toolhone.split.signals import Expertise, Judgement, Side, expertise, judge, sides
from toolhone.teams import members_of

Recommendation = Literal["single", "parallel_calls", "curate_first"] | Pattern

# Rules of thumb, not measured optima. docs/teams.md lists them.
_MANY_TOOLS = 20
_CROWDED_SHARE = 1 / 3
_CONFUSED_SHARE = 0.1
_BURDEN_TOKENS = 2_000
_FEW = 0.25
_MOST = 0.75

_MOST_LISTED = 50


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
        curated: Whether the tools are a plan's, so that curating is no longer the advice.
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
    curated: bool = False


class Decision(NamedTuple):
    recommendation: Recommendation
    reasons: list[str]


def decide(evidence: Evidence) -> Decision:
    """One agent, unless a team would remove a confusion or a burden that curating would not."""
    tools, within = evidence.tools, evidence.mistakable_within
    if tools >= _MANY_TOOLS and within >= _CROWDED_SHARE * tools and not evidence.curated:
        reason = (
            f"{within} of {tools} tools can be mistaken for another of their own group, and a "
            "split would leave them together. Run 'toolhone curate --writer', then ask again."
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
            "every turn. A prompt cache makes those cheap, so only an eval can show a saving."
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


@dataclass(frozen=True)
class Advice:
    """A division of a catalog, and whether it is worth making.

    Attributes:
        groups: Each group's tools, by a name for it. Those that feed others come first.
        team: The one recommended, or else a supervisor. There is none of one group.
        links: Where data goes from one group to another.
        undescribed: The operations whose result has no known shape.
    """

    recommendation: Recommendation
    reasons: list[str]
    groups: Groups
    team: TeamSettings | None
    evidence: Evidence
    requests: list[Judgement]
    links: list[Link]
    undescribed: list[str]
    expertise: Expertise
    sides: list[Side]

    @property
    def separability(self) -> str:
        """`sequential`, `separable`, `mixed`, `unknown`, or `one_step` if no request has parts."""
        if not self.requests:
            unknown = self.undescribed or len(self.groups) < 2
            return "sequential" if self.links else "unknown" if unknown else "separable"
        shapes = {each.shape for each in self.requests} - {"one_step"}
        return "mixed" if len(shapes) > 1 else shapes.pop() if shapes else "one_step"

    def to_json(self) -> Json:
        """What `toolhone split --json` prints."""
        pairs: dict[str, Any] = {
            key: {"pairs": len(value), "first": value[:_MOST_LISTED]}
            for key, value in vars(self.expertise).items()
            if isinstance(value, list)
        }
        return {
            "recommendation": self.recommendation,
            "reasons": self.reasons,
            "groups": list(self.groups.values()),
            "group_names": list(self.groups),
            "separability": {
                "verdict": self.separability,
                "requests": list(map(_request, self.requests)),
                "links": [link._asdict() for link in self.links[:_MOST_LISTED]],
                "link_count": len(self.links),
                "without_output_schema": len(self.undescribed),
            },
            "expertise": vars(self.expertise) | pairs,
            "context": list(map(asdict, self.sides)),
            "evidence": asdict(self.evidence),
            "team": self.team and self.team.model_dump(),
        }


def advise(
    tools: Catalog | Iterable[Tool],
    *,
    cases: Iterable[Case] = (),
    spans: Iterable[Span] = (),
    requests: Sequence[str] = (),
    groups: Mapping[str, Sequence[str]] | None = None,
    pattern: Pattern | None = None,
) -> Advice:
    """Propose a division, and judge it. No model and no tool is called.

    Args:
        requests: Requests without labels. Search guesses the operations that they need.
        groups: Your own division to judge: tools' names, globs or sources, by a group's name.
        pattern: The team to propose, whichever is recommended.
    """
    if not len(catalog := Catalog.of(tools)):
        raise InputError("the sources have no tools", remedy="Check them with 'toolhone export'.")
    owners = {op.spec.name: tool.spec.name for tool in catalog for op in operations_of(tool)}
    shown = Catalog(catalog.operations[name] for name in owners).replace(examples=catalog.examples)
    traced = asked.from_traces(list(spans), shown)
    known = [*asked.from_cases(cases, shown), *asked.from_texts(requests, shown), *traced]
    flow, domains = Dataflow(shown, known), Domains(catalog)
    if groups:
        division = given_groups(catalog, groups)
    elif catalog.team:
        division = _planned_groups(catalog)
    else:
        division = domains.divide((owners[one], owners[other]) for one, other in flow.links)
    by_tool = {name: group for group, names in division.items() for name in names}
    homes = {operation: by_tool[tool] for operation, tool in owners.items()}
    judged = [judge(request, flow, homes) for request in known]
    order = _order(division, judged)
    division = {group: division[group] for group in order or division}

    distinct, context = (
        expertise(catalog, division, domains),
        sides(catalog, division, homes, judged),
    )
    evidence = _evidence(distinct, context, judged, both_ways=order is None)
    evidence = replace(evidence, curated=catalog.original is not None)
    recommendation, reasons = decide(evidence)
    usual = catalog.team.pattern if catalog.team else "supervisor"
    advised: Any = recommendation if recommendation in get_args(Pattern) else usual
    team = TeamSettings.of(operations_in(catalog, division), pattern or advised)
    if team is None and pattern:
        problem = f"the tools are one domain, so there is no {pattern} team"
        raise InputError(problem, remedy="Divide them yourself, with --group NAME=TOOL,TOOL.")
    if team and catalog.team and not groups:
        said = {each.name: each.description for each in catalog.team.specialists}
        for name, own in team.specialists.items():
            team.specialists[name] = own.model_copy(update={"description": said.get(name, "")})
    return Advice(
        recommendation=recommendation,
        reasons=reasons,
        groups=division,
        team=team,
        evidence=evidence,
        requests=judged,
        links=[link for (one, other), link in flow.links.items() if homes[one] != homes[other]],
        undescribed=[name for name in owners if name not in flow.described],
        expertise=distinct,
        sides=context,
    )


def _planned_groups(catalog: Catalog) -> Groups:
    """The plan's own team, with each tool under the first specialist that has it."""
    members, _ = members_of(catalog)
    homes = {tool: member.name for member in reversed(members) for tool in member.tools.names}
    groups: Groups = {}
    for tool in catalog.names:
        groups.setdefault(homes.get(tool, "others"), []).append(tool)
    return groups


def _order(groups: Groups, judged: Sequence[Judgement]) -> list[str] | None:
    """The groups, each after those that feed it. None if data goes round."""
    order: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(groups, ()))
    for producer, consumer in sorted({pair for each in judged for pair in each.passes}):
        order.add(consumer, producer)
    try:
        return list(order.static_order())
    except CycleError:
        return None


def _evidence(
    distinct: Expertise, context: Sequence[Side], judged: Sequence[Judgement], *, both_ways: bool
) -> Evidence:
    shapes = Counter(each.shape for each in judged)
    crossing = [each for each in judged if len(each.groups) > 1]
    # A group weighs as often as requests need it.
    by_name = {side.group: side for side in context}
    used = [by_name[group] for each in judged for group in each.groups] or context
    results = [side.unused_result_tokens for side in used if side.unused_result_tokens is not None]
    return Evidence(
        tools=sum(side.tools for side in context),
        groups=len(context),
        mistakable_within=_tools_in(distinct.collisions_within, distinct.confusable_within),
        mistakable_across=_tools_in(distinct.collisions_across, distinct.confusable_across),
        unused_tokens=round(fmean(side.unused_tokens for side in used)),
        unused_result_tokens=round(fmean(results)) if results else None,
        requests=len(judged),
        separable=shapes["separable"],
        sequential=shapes["sequential"],
        crossing=len(crossing),
        crossing_separable=sum(each.shape == "separable" for each in crossing),
        passing=sum(bool(each.passes) for each in crossing),
        both_ways=both_ways,
    )


def _tools_in(*lists: Iterable[tuple[str, str]]) -> int:
    return len({name for pairs in lists for pair in pairs for name in pair})


def _request(judged: Judgement) -> Json:
    request = judged.request
    return {
        "query": request.text,
        "operations": request.operations,
        "operations_from": request.basis,
        "groups": judged.groups,
        "verdict": judged.shape,
        "why": judged.why,
    }
