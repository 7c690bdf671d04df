"""Layouts of one catalog, scored side by side on the same cases."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from toolhone.core import Catalog, rent
from toolhone.core.catalog import Route
from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.jsontext import Json
from toolhone.evals.cases import (
    Case,
    case_warnings,
    examples_from,
    precedents_from,
    sample_cases,
    split_cases,
)
from toolhone.evals.runner import Runner, question_for, score_retrieval, shown_for
from toolhone.evals.scores import MOST_ERRORS, Comparison, Outcome, Scores, Verdict, compare
from toolhone.evals.selectors import MOST_TURNS, ModelSelector, Selector
from toolhone.layouts import LAYOUTS, kind_named, kind_of, kinds, without_request
from toolhone.models.prompt_fit import DoesNotFit
from toolhone.plan.mentions import stale_mentions, stale_warnings
from toolhone.runtime import runnable
from toolhone.teams import members_of

TEAM = "team"
SIDES = ("original", "curated", *LAYOUTS, TEAM)
"""What an eval can compare."""
CURRENT = "current"
_CASES_FOR_MEAN_RENT = 200


@dataclass(frozen=True)
class Side:
    """One layout's size and scores. Where they depend on the request, the size is a mean."""

    layout: str
    tools: int
    tokens: int
    scores: Scores
    precedents: int = 0

    def to_json(self) -> Json:
        size = {"layout": self.layout, "tools": self.tools, "tokens": self.tokens}
        return size | {"precedents": self.precedents} | self.scores.to_json()


@dataclass(frozen=True)
class Evaluation:
    """`before` is the baseline and `after` the side that the verdict is about."""

    sides: Sequence[Side]
    after: Side
    before: Side | None = None
    warnings: Sequence[str] = field(default_factory=list)
    judges_merges: bool = True
    """False when the selector is the search and the catalog has merged tools."""
    prices: Json | None = None

    @property
    def comparison(self) -> Comparison | None:
        return compare(self.before.scores, self.after.scores) if self.before else None

    @property
    def verdict(self) -> Verdict | None:
        if self.before is None or (comparison := self.comparison) is None:
            return None
        if not self.judges_merges:
            return "unmeasured"
        sides = self.before.scores, self.after.scores
        # Two sides that get nothing right are no evidence that the cheaper is as good.
        bills = sides[0].bill, sides[1].bill if sides[1].whole_accuracy else None
        return comparison.weighed(bills, max(side.error_share for side in sides))

    @property
    def failed(self) -> bool:
        """Whether it is worse, or too much of it ended in errors to tell."""
        sides = filter(None, (self.before, self.after))
        return self.verdict == "worse" or any(s.scores.error_share > MOST_ERRORS for s in sides)

    def to_json(self) -> Json:
        sides = {id(side): side.to_json() for side in self.sides}
        result = sides[id(self.after)] | {"warnings": list(self.warnings), "prices": self.prices}
        if self.before is None or self.comparison is None:
            return result
        for side in self.sides:
            if side is not self.before:
                against = compare(self.before.scores, side.scores)._asdict()
                sides[id(side)]["against_before"] = against
        return {
            **result,
            **self.comparison._asdict(),
            "verdict": self.verdict,
            "margin": self.comparison.margin,
            "before": sides[id(self.before)],
            "after": sides[id(self.after)],
            "layouts": list(sides.values()),
        }


def evaluate_retrieval(
    catalog: Catalog,
    cases: Sequence[Case],
    *,
    learnt_from: Collection[str] = (),
    against: Catalog | None = None,
) -> Evaluation:
    """Score with the built-in search. A curated catalog is compared with its original.

    `against` is another plan's catalog, to be the baseline instead.
    """

    def side(layout: str, scored: Catalog, examples: bool = True) -> Side:
        scores = score_retrieval(scored, cases, examples=examples)
        return Side(layout, *shown_size(as_run(scored), cases), scores)

    warnings = case_warnings(catalog, cases, learnt_from)
    if catalog.original is None and against is None:
        only = side("original", catalog)
        return Evaluation([only], only, warnings=warnings)
    sides = [side("original", catalog.uncurated) if against is None else side(CURRENT, against)]
    if catalog.examples and against is None:
        sides.append(side("curated, no examples", catalog, examples=False))
    sides.append(side("curated", catalog))
    merges = _merged(catalog) != ({} if against is None else _merged(against))
    return Evaluation(sides, sides[-1], sides[0], warnings, judges_merges=not merges)


def _merged(catalog: Catalog) -> dict[str, Route]:
    return {name: route for name, route in catalog.routes.items() if route.fixed}


async def evaluate(
    catalog: Catalog,
    cases: Sequence[Case],
    runner: Runner,
    *,
    layouts: Sequence[str] = (),
    k: int | None = None,
    learnt_from: Collection[str] = (),
    against: Catalog | None = None,
) -> Evaluation:
    """Score layouts with a model or the user's own selector, one layout after another.

    By default: the original, and the curated catalog if this is one. `against` is another plan's
    catalog, to be the baseline instead.
    """
    layouts = layouts or default_layouts(catalog, has_baseline=against is not None)
    catalogs = {} if against is None else {CURRENT: as_run(against)}
    catalogs |= {layout: laid_out(catalog, layout, k) for layout in layouts}
    if TEAM in layouts or any(kind_of(each).scripted for each in catalogs.values()):
        problem = "a case scores the first call, which shows no choice of a script's or a team's"
        raise InputError(problem, remedy="Judge it on whole tasks, with --tasks and --environment.")
    system = None
    if isinstance(runner.selector, ModelSelector):
        runner.notify(_estimate(runner.selector, catalogs, cases))
        system = runner.selector.system
    warnings = [
        *stale_warnings(stale_mentions(system or "", catalog)),
        *case_warnings(catalog, cases, learnt_from),
        *_selector_warnings(runner.selector, cases),
    ]
    warnings += [
        f"The plan is for an MCP gateway, which cannot run the {kind.name} layout."
        for kind in kinds()
        if kind.per_request and kind.name in layouts and catalog.layout.target == "mcp"
    ]
    sides: list[Side] = []
    for layout, arranged in catalogs.items():
        try:
            sides.append(await _side(layout, arranged, cases, runner))
        except DoesNotFit as error:
            warnings.append(f"The {layout} layout does not fit {runner.selector.name}. {error}")
            if layout == "original" and len(catalogs) > 1:
                warnings.append("The baseline is the original catalog's top k instead.")
                top_k = laid_out(arranged, "top-k", k)
                sides.append(await _side_or_errors("original, top-k", top_k, cases, runner))
            else:
                sides.append(_unscored(layout, arranged, cases, runner, error))
    for side in sides:
        if errors := side.scores.errors:
            warnings.append(
                f"{side.layout}: {len(errors)} of {len(cases)} cases ended in an error and are not "
                f"scored. The first: {errors[0]}"
            )
    after = next((side for side in sides[1:] if side.layout == "curated"), sides[-1])
    before = sides[0] if len(sides) > 1 else None
    return Evaluation(sides, after, before, warnings, prices=runner.bill().prices.to_json())


def default_layouts(catalog: Catalog, *, has_baseline: bool) -> list[str]:
    if has_baseline:
        return ["curated"]
    return ["original"] if catalog.original is None else ["original", "curated"]


def laid_out(catalog: Catalog, layout: str, k: int | None = None) -> Catalog:
    """The catalog under one of `SIDES`."""
    if layout == "original":
        return catalog.uncurated
    if layout == "curated" and catalog.original is None:
        raise InputError("the curated layout needs a plan", remedy="Run 'toolhone curate' first.")
    if layout not in SIDES:
        remedy = did_you_mean(layout, SIDES) or f"Choose from {', '.join(SIDES)}."
        raise InputError(f"'{layout}' is not a layout", remedy=remedy)
    if layout == TEAM:
        members_of(catalog)  # says so if the plan has none
        return catalog.replace(layout=replace(catalog.layout, target="agent"))
    changes: Json = {"k": k or catalog.layout.k}
    if layout != "curated":
        changes["kind"] = layout
        if kind_named(layout).per_request:
            changes["target"] = "agent"
    return as_run(catalog.replace(layout=replace(catalog.layout, **changes)))


def as_run(catalog: Catalog) -> Catalog:
    """The catalog in the form that its target runs. A gateway serves top k as a search."""
    return without_request(catalog) if catalog.layout.target == "mcp" else catalog


def with_precedent_count(
    catalog: Catalog, cases: Sequence[Case], count: int
) -> tuple[Catalog, list[Case]]:
    """The catalog showing `count` precedents, and the cases on which that can be scored.

    A catalog that has no solved requests takes those of the train split, which is then left out.
    """
    layout = replace(catalog.layout, precedents=count)
    if catalog.solved or not count:
        return catalog.replace(layout=layout), list(cases)
    train, dev, test = split_cases(cases)
    if not (train and dev + test):
        problem = "--precedents needs solved requests, and others to score"
        raise InputError(problem, remedy="Add cases, so that some fall in each split.")
    learnt = catalog.replace(
        layout=layout,
        examples=examples_from(train),
        precedents=precedents_from(train),
        original=catalog.uncurated,
    )
    return learnt, dev + test


def _selector_warnings(selector: Selector, cases: Sequence[Case]) -> Iterator[str]:
    if isinstance(selector, ModelSelector):
        free = sum(not (case.expected or case.any_of) for case in cases)
        if free and selector.tool_choice == "required":
            yield f"{free} cases need no tool, so they ran with the tool choice 'auto'."
        return
    lost = sum(bool(case.history) for case in cases)
    if lost and not getattr(selector, "takes_history", False):
        yield (
            f"{lost} cases have a history that {selector.name} was not given. "
            "A function gets it in a parameter named 'history'."
        )


async def _side(layout: str, catalog: Catalog, cases: Sequence[Case], runner: Runner) -> Side:
    scores = await runner.score(catalog, cases, layout)
    return Side(layout, *shown_size(catalog, cases), scores, precedents_shown(catalog))


def precedents_shown(catalog: Catalog) -> int:
    layout = catalog.layout
    if layout.target == "mcp" and kind_of(catalog).shows_all:
        return 0
    return min(layout.precedents, len(catalog.solved))


async def _side_or_errors(
    layout: str, catalog: Catalog, cases: Sequence[Case], runner: Runner
) -> Side:
    try:
        return await _side(layout, catalog, cases, runner)
    except DoesNotFit as error:
        return _unscored(layout, catalog, cases, runner, error)


def _unscored(
    layout: str, catalog: Catalog, cases: Sequence[Case], runner: Runner, error: DoesNotFit
) -> Side:
    scores = Scores(runner.selector.name, [Outcome(case, error=str(error)) for case in cases])
    return Side(layout, *shown_size(catalog, cases), scores)


def shown_sample(catalog: Catalog, cases: Sequence[Case]) -> list[Catalog]:
    """What a model is shown for enough of the cases to tell its mean size."""
    varies = kind_of(catalog).per_request or any(case.offered is not None for case in cases)
    sample = sample_cases(cases, _CASES_FOR_MEAN_RENT if varies else 1)
    return [shown_for(catalog, case) for case in sample] or [runnable(catalog).catalog]


def shown_size(catalog: Catalog, cases: Sequence[Case]) -> tuple[int, int]:
    """The tools that a model is shown and their tokens, on average."""
    shown = shown_sample(catalog, cases)
    return round(fmean(map(len, shown))), round(fmean(rent(each.specs) for each in shown))


def _estimate(
    selector: ModelSelector, catalogs: Mapping[str, Catalog], cases: Sequence[Case]
) -> str:
    costs = [
        selector.forecast(case.query, shown_for(catalog, case), question_for(catalog, case))
        for catalog in catalogs.values()
        for case in cases
    ]
    requests = len(costs) - costs.count(0)
    text = (
        f"Estimate: {requests:,} requests and {sum(costs):,} prompt tokens to {selector.name} "
        f"({costs.count(0):,} more are cached)."
    )
    if not all(kind_of(catalog).shows_all for catalog in catalogs.values()):
        text += f" A case in which the model searches for tools takes up to {MOST_TURNS} requests."
    if (cap := selector.model.meter.cap) is not None and requests > cap:
        text += f" The run will stop at the cap of {cap:,}: raise --max-requests or set --limit."
    return text
