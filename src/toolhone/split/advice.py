"""Gathers the three signals for a catalog, and what follows from them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from graphlib import CycleError, TopologicalSorter
from statistics import fmean
from typing import Any, get_args

from toolhone.core import Catalog, Json, Tool
from toolhone.core.errors import InputError
from toolhone.core.router import operations_of
from toolhone.evals import Case
from toolhone.execution.tracing import Span
from toolhone.split import requests as asked
from toolhone.split.costs import Cost, estimate
from toolhone.split.decision import Evidence, Pattern, Recommendation, decide
from toolhone.split.flow import Dataflow, Link
from toolhone.split.grouping import Domains, Groups, given_groups
from toolhone.split.separability import Judgement, judge
from toolhone.split.signals import Expertise, Side, expertise, sides

_MOST_LISTED = 50


@dataclass(frozen=True)
class Advice:
    """A division of a catalog, and whether it is worth making.

    Attributes:
        groups: Each group's tools, by a name for it. Those that feed others come first.
        pattern: The team that `team_cost` is for: the one recommended, or else a supervisor.
        links: Where data goes from one group to another.
        undescribed: The operations whose result has no known shape.
        single_cost, team_cost: Estimates. There is no team of one group.
    """

    recommendation: Recommendation
    reasons: list[str]
    groups: Groups
    pattern: Pattern
    evidence: Evidence
    requests: list[Judgement]
    links: list[Link]
    undescribed: list[str]
    expertise: Expertise
    sides: list[Side]
    single_cost: Cost
    team_cost: Cost | None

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
            "estimate": {
                "pattern": self.pattern,
                "single": asdict(self.single_cost),
                "team": self.team_cost and asdict(self.team_cost),
            },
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
        pattern: The team to estimate, whichever is recommended.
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
    recommendation, reasons = decide(evidence)
    team: Any = pattern or (recommendation if recommendation in get_args(Pattern) else "supervisor")
    rents = {side.group: side.tokens for side in context}
    return Advice(
        recommendation=recommendation,
        reasons=reasons,
        groups=division,
        pattern=team,
        evidence=evidence,
        requests=judged,
        links=[link for (one, other), link in flow.links.items() if homes[one] != homes[other]],
        undescribed=[name for name in owners if name not in flow.described],
        expertise=distinct,
        sides=context,
        single_cost=estimate("single", rents, judged, homes),
        team_cost=estimate(team, rents, judged, homes) if len(division) > 1 else None,
    )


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
