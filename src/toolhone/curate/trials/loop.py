"""Runs the trials on the dev split, then scores the test split once."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, field, replace
from typing import Any

from toolhone.core import Catalog
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.curate.job import Improved
from toolhone.curate.propose import PRECEDENTS, Proposal, with_layout, with_solved
from toolhone.curate.settings import Settings
from toolhone.curate.trials import candidates
from toolhone.curate.trials.bench import Bench, Budget
from toolhone.evals import ModelSelector, Runner, evaluate
from toolhone.evals.cases import MIN_TEST_CASES, Splits, sample_cases
from toolhone.evals.evaluation import Evaluation, as_run, shown_size
from toolhone.evals.model_cache import Meter
from toolhone.models import Model
from toolhone.plan import Plan, apply_plan

KINDS = ("precedents", "layout", "wording", "merges", "names")
_EVIDENCE = ("layout", "tools", "tokens", "right", "scored", "errors", "accuracy", "interval")
_OTHER_COUNTS = (10, 3)
_TRAIN_LENT_TO_DEV = 0.25


@dataclass(frozen=True)
class Trials:
    """Give it to `acurate` as `improve`.

    Attributes:
        meter: The one that the runner's model and the writer count on. Its cap is the budget.
        kinds: Which candidates to try: any of precedents, layout, wording, merges and names.
        dev_limit: The size of the dev sample. By default, what the budget affords.
    """

    runner: Runner
    settings: Settings = field(default_factory=Settings)
    meter: Meter = field(default_factory=Meter)
    writer: Model | None = None
    kinds: Collection[str] = KINDS
    max_trials: int | None = None
    dev_limit: int | None = None
    test_limit: int | None = None

    async def __call__(
        self, proposal: Proposal, original: Catalog, splits: Splits | None
    ) -> Improved:
        if splits is None:
            raise InputError("a model judges on cases", remedy="Add --cases or --draft-cases.")
        if not splits.enough:
            return Improved(proposal.plan, None, {})
        lent = not splits.dev and len(splits.train) * _TRAIN_LENT_TO_DEV >= MIN_TEST_CASES
        tried_on = _with_dev(splits, self.dev_limit) if lent else splits
        budget = Budget.over(tried_on, self.meter, self.dev_limit, self.test_limit)
        plan = with_solved(proposal.plan, tried_on.train, tried_on.dev) if lent else proposal.plan
        bench = self._bench(original, plan, budget)
        warnings = _why_untried(bench)
        self.runner.notify(self._estimate(bench))
        if not warnings:
            if proposal.assumes_precedents:
                bench = self._bench(original, with_layout(plan, precedents=0), budget)
            warnings = await self._improve(bench, proposal)
        plan = with_solved(bench.plan, splits.train, ()) if lent else bench.plan
        evaluation = await evaluate(apply_plan(plan, original), budget.test, self.runner)
        evaluation = replace(evaluation, warnings=[*warnings, *evaluation.warnings])
        plan = plan.replace(evidence=_evidence(evaluation, bench))
        requests = {"sent": self.meter.sent, "cached": self.meter.reused}
        return Improved(plan, evaluation, {"trials": bench.log, "requests": requests})

    def _bench(self, original: Catalog, plan: Plan, budget: Budget) -> Bench:
        curated = as_run(apply_plan(plan, original))
        return Bench(original, plan, curated, self.runner, budget, self.settings.max_tools)

    def _estimate(self, bench: Bench) -> str:
        budget = bench.budget
        dev, test = len(budget.dev), len(budget.test)
        tokens = dev * shown_size(bench.curated, budget.dev)[1]
        affordable = None if budget.trials is None else max(0, budget.trials - 1)
        limits = [most for most in (affordable, self.max_trials) if most is not None]
        candidates = f"up to {min(limits)} candidates" if limits else "every candidate"
        cap = "" if self.meter.cap is None else f" At most {self.meter.cap:,} requests in all."
        return (
            f"Budget: the prototype and {candidates}, likeliest first, on {dev} dev cases each "
            f"(about {tokens:,} prompt tokens for the first). Then {test} test cases, before and "
            f"after.{cap}"
        )

    async def _improve(self, bench: Bench, proposal: Proposal) -> list[str]:
        """Leaves the best plan on the bench, and gives the warnings."""
        await bench.start()
        async for label, plan in self._candidates(bench, proposal):
            await bench.attempt(label, plan)
            if self.max_trials and len(bench.log) > self.max_trials:
                break
        if bench.short_of_requests:
            return ["Some candidates were not tried. Raise --max-requests to go on from the cache."]
        return []

    async def _candidates(
        self, bench: Bench, proposal: Proposal
    ) -> AsyncIterator[candidates.Candidate]:
        """In the order in which they have paid: precedents, fewer tools shown, then the rest."""
        kinds = set(self.kinds)
        if self.settings.precedents is not None:
            kinds.discard("precedents")
        free = "layout" in kinds and self.settings.layout is None
        counting = "precedents" in kinds
        with_search = PRECEDENTS if counting and proposal.assumes_precedents else None
        stages = [
            (counting, candidates.precedents(bench, [PRECEDENTS])),
            (free, candidates.deferred(bench, with_search)),
            ("wording" in kinds, candidates.written(bench, self.writer, proposal.merger)),
            ("merges" in kinds, candidates.merges_at_once(bench, proposal.suggestions)),
            ("layout" in kinds, candidates.top_k_sizes(bench)),
            (counting, candidates.precedents(bench, _OTHER_COUNTS)),
            ("wording" in kinds, candidates.wording(bench)),
            ("names" in kinds, candidates.names(bench)),
            (free, candidates.other_layouts(bench)),
            ("merges" in kinds, candidates.merges(bench, proposal.suggestions)),
        ]
        for wanted, stage in stages:
            if wanted:
                async for candidate in stage:
                    yield candidate


def _with_dev(splits: Splits, limit: int | None) -> Splits:
    """For cases that name only train and test. The plan learns from the lent ones afterwards."""
    size = int(len(splits.train) * _TRAIN_LENT_TO_DEV)
    keys = {case.key for case in sample_cases(splits.train, min(size, limit or size))}
    dev = [case for case in splits.train if case.key in keys]
    return Splits([case for case in splits.train if case.key not in keys], dev, splits.test)


def _why_untried(bench: Bench) -> list[str]:
    if not bench.budget.dev:
        return ["No case falls in the dev split, so no candidate was tried."]
    if not bench.budget.affords_run(bench.curated):
        return ["The requests cover only the test. Raise --max-requests to try candidates."]
    return []


def _evidence(evaluation: Evaluation, bench: Bench) -> Json:
    result = evaluation.to_json()
    evidence = {key: result[key] for key in ("selector", "verdict", "p", "gained", "lost")}
    if isinstance(selector := bench.runner.selector, ModelSelector):
        evidence["tool_choice"] = selector.tool_choice
    evidence |= {"test_cases": len(bench.budget.test), "dev_cases": len(bench.budget.dev)}
    for side in ("before", "after"):
        evidence[side] = {key: result[side][key] for key in (*_EVIDENCE, "prompt_tokens")}
    rounded: Json = _rounded(evidence | {"trials": bench.log})
    return rounded


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value
