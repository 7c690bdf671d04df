"""Runs the trials on the dev split, then scores the test split once."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, field, replace
from typing import Any

from toolhone.core import Catalog, Json
from toolhone.core.errors import InputError
from toolhone.curate.job import Improved
from toolhone.curate.propose import Proposal
from toolhone.curate.settings import Settings
from toolhone.curate.trials import candidates
from toolhone.curate.trials.bench import Bench, Budget
from toolhone.evals import Evaluation, Meter, Runner, Splits, evaluate
from toolhone.evals.evaluation import shown_size
from toolhone.models import Model
from toolhone.plan import apply_plan

_EVIDENCE = ("layout", "tools", "tokens", "right", "scored", "errors", "accuracy", "interval")


@dataclass(frozen=True)
class Trials:
    """Give it to `acurate` as `improve`.

    Attributes:
        meter: The one that the runner's model and the writer count on. Its cap is the budget.
        kinds: Which candidates to try: any of layout, wording, merges and names.
        dev_limit: The size of the dev sample. By default, what the budget affords.
    """

    runner: Runner
    settings: Settings = field(default_factory=Settings)
    meter: Meter = field(default_factory=Meter)
    writer: Model | None = None
    kinds: Collection[str] = ("layout", "wording", "merges", "names")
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
        budget = Budget.over(splits, self.meter, self.dev_limit, self.test_limit)
        plan = proposal.plan
        curated = apply_plan(plan, original)
        bench = Bench(original, plan, curated, self.runner, budget, self.settings.max_tools)
        self.runner.notify(self._estimate(bench))
        warnings = await self._improve(bench, proposal)
        evaluation = await evaluate(bench.curated, budget.test, self.runner)
        evaluation = replace(evaluation, warnings=[*warnings, *evaluation.warnings])
        plan = bench.plan.replace(evidence=_evidence(evaluation, bench))
        requests = {"sent": self.meter.sent, "cached": self.meter.reused}
        return Improved(plan, evaluation, {"trials": bench.log, "requests": requests})

    def _estimate(self, bench: Bench) -> str:
        dev, test = len(bench.budget.dev), len(bench.budget.test)
        tokens = dev * shown_size(bench.curated, bench.budget.dev)[1]
        cap = "" if self.meter.cap is None else f", and {self.meter.cap:,} at most in all"
        return (
            f"Estimate: a trial takes {dev} requests (the first about {tokens:,} prompt tokens), "
            f"the test {2 * test}{cap}."
        )

    async def _improve(self, bench: Bench, proposal: Proposal) -> list[str]:
        """Leaves the best plan on the bench, and gives the warnings."""
        if not bench.budget.dev:
            return ["No case falls in the dev split, so no candidate was tried."]
        if not bench.budget.affords_run(bench.curated):
            return ["The requests cover only the test. Raise --max-requests to try candidates."]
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
        free = self.settings.layout is None
        stages = [
            ("layout", candidates.layouts(bench) if free else candidates.top_k_sizes(bench)),
            ("wording", candidates.wording(bench, self.writer)),
            ("names", candidates.names(bench)),
            *([("layout", candidates.other_layouts(bench))] if free else []),
            ("merges", candidates.merges(bench, proposal.suggestions)),
        ]
        for kind, stage in stages:
            if kind in self.kinds:
                async for candidate in stage:
                    yield candidate


def _evidence(evaluation: Evaluation, bench: Bench) -> Json:
    result = evaluation.to_json()
    evidence = {key: result[key] for key in ("selector", "verdict", "p", "gained", "lost")}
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
