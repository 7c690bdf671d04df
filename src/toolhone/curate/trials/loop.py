"""Tries candidates on the dev split, then scores the test split once."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from toolhone.core import Catalog
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.curate.labelled import Labelled
from toolhone.curate.propose import PRECEDENTS, Proposal, with_layout, with_solved
from toolhone.curate.settings import KINDS, Settings
from toolhone.curate.trials import candidates
from toolhone.curate.trials.bench import Bench, Budget, Candidate, Exam
from toolhone.curate.trials.exams import CaseExam, TaskExam
from toolhone.evals import ModelSelector, Runner, evaluate
from toolhone.evals.model_cache import Meter
from toolhone.evals.tasks.environment import MakeEnvironment, Subject
from toolhone.evals.tasks.evaluation import MAX_STEPS, evaluate_tasks, result_types
from toolhone.evals.tasks.task import tasks_in
from toolhone.layouts import kind_named, kind_of
from toolhone.plan import Plan, apply_plan

_OF_CASES: tuple[str, ...] = (
    "layout",
    "tools",
    "tokens",
    "prompt_tokens",
    "bill",
    "scored",
    "errors",
)
_OF_CASES += ("whole_calls", "right", "accuracy", "interval")
_OF_TASKS = ("success", "scored", "model_calls", "tokens", "bill")
_OTHER_COUNTS = (10, 3)
_SHORT = "Some candidates were not tried. Raise --max-requests to go on from the cache."

Stages = Iterable[tuple[str, candidates.Candidates]]
"""Candidates in the order of their trial, each run of them under its kind."""


@dataclass(frozen=True)
class Trials:
    """Lets a model, or your own agent, decide what a plan keeps.

    Attributes:
        environment: Makes a task's environment. Without it, tasks are only learnt from.
        kinds: Which candidates to try.
        dev_limit, test_limit: The samples' sizes. By default, what the requests' cap affords.
    """

    runner: Runner
    environment: MakeEnvironment | None = None
    kinds: Collection[str] = KINDS
    max_trials: int | None = None
    dev_limit: int | None = None
    test_limit: int | None = None
    repeats: int = 1
    max_steps: int = MAX_STEPS

    async def with_result_types(self, catalog: Catalog, labelled: Labelled) -> Catalog:
        """The catalog with the shapes of results in the train tasks, which scripts need."""
        if self.environment is None:
            return catalog
        train = tasks_in(labelled.tasks, labelled.task_splits.train)
        return catalog.replace(result_types=await result_types(train, self.environment, catalog))

    async def judge(
        self, proposal: Proposal, original: Catalog, labelled: Labelled, settings: Settings
    ) -> Proposal:
        """The best plan, with its evidence."""
        if labelled.cases is None and not (labelled.tasks and self.environment):
            remedy = "Add --cases or --draft-cases, or --tasks with --environment."
            raise InputError("a model judges on cases or on tasks", remedy=remedy)
        selector = self.runner.selector
        meter = selector.model.meter if isinstance(selector, ModelSelector) else Meter()
        run = _Run(self, proposal, original, settings, Budget(meter))
        lent = labelled.with_enough_dev(self.dev_limit)
        cases, tasks = run.exams(lent)
        if cases is None and tasks is None:
            return proposal

        # What dev borrows from train is unlearnt while it decides, and learnt again afterwards.
        best = Candidate("prototype", _learning(proposal.plan, lent))
        if cases is not None:
            best = await run.improved(best, cases, "cases")
        if tasks is not None and tasks.dev:
            best = await run.improved(best, tasks, "tasks")
        proposal = replace(proposal, plan=_learning(best.plan, labelled))
        proposal = proposal.warning(*run.warnings, *([_SHORT] if run.budget.ran_short else []))

        if cases is not None:
            proposal = await self._tested_on_cases(proposal, original, cases)
        if tasks is not None:
            proposal = await _tested_on_tasks(proposal, tasks, best.layout)
        evidence = _rounded(proposal.plan.evidence | ({"trials": run.log} if run.log else {}))
        report = {"trials": run.log, "requests": {"sent": meter.sent, "cached": meter.reused}}
        return replace(proposal, plan=proposal.plan.replace(evidence=evidence)).telling(**report)

    async def _tested_on_cases(
        self, proposal: Proposal, original: Catalog, exam: CaseExam
    ) -> Proposal:
        curated = apply_plan(proposal.plan, original, quiet=True)
        if kind_of(curated).scripted:  # only the tasks that chose it can test it
            return replace(proposal, plan=proposal.plan.replace(evidence={}))
        evaluation = await evaluate(curated, exam.test, self.runner)
        result = evaluation.to_json()
        evidence = {key: result[key] for key in ("selector", "verdict", "p", "gained", "lost")}
        if isinstance(selector := self.runner.selector, ModelSelector):
            evidence["tool_choice"] = selector.tool_choice
        evidence |= {"test_cases": len(exam.test), "dev_cases": len(exam.dev)}
        for side in ("before", "after"):
            evidence[side] = {key: result[side][key] for key in _OF_CASES}
        plan = proposal.plan.replace(evidence=evidence)
        refused = None
        if evaluation.verdict == "worse":
            why = "it does worse on {lost} of the cases, and better on {gained}"
            if result["values_lost"]:
                why += "; argument values go wrong in {values_lost}, and right in {values_gained}"
            refused = why.format(**result)
        return replace(proposal, plan=plan, evaluation=evaluation).telling(refused=refused)


@dataclass
class _Run:
    trials: Trials
    proposal: Proposal
    original: Catalog
    settings: Settings
    budget: Budget
    log: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def exams(self, labelled: Labelled) -> tuple[CaseExam | None, TaskExam | None]:
        trials, cases, tasks = self.trials, None, None
        limits = trials.dev_limit, trials.test_limit
        scripted = kind_named(self.proposal.plan.layout.kind).scripted
        if labelled.cases and labelled.cases.enough and not (scripted and labelled.tasks):
            cases = CaseExam.within(self.budget, labelled.cases, trials.runner, *limits)
        if labelled.tasks and trials.environment:
            how: Json = {"repeats": trials.repeats, "max_steps": trials.max_steps}
            run = partial(
                evaluate_tasks, environment=trials.environment, runner=trials.runner, **how
            )
            splits = labelled.task_splits
            tasks = TaskExam.of(run, self.original, labelled.tasks, splits, trials.repeats, limits)
            self.budget.reserved += tasks.test_requests
        return cases, tasks

    async def improved(self, start: Candidate, exam: Exam, items: str) -> Candidate:
        trials, first = self.trials, not self.log
        # Nobody asked for assumed precedents, so they must earn their place like any candidate.
        bare = first and self.proposal.assumes_precedents and "precedents" in trials.kinds
        plan = with_layout(start.plan, precedents=0) if bare else start.plan
        label = "prototype" if first else f"the same, on {items}"
        notify, most = trials.runner.notify, self.settings.max_tools
        bench = Bench(self.original, Candidate(label, plan), exam, self.budget, most, notify)
        if not exam.dev:
            self.warnings.append("No case falls in the dev split, so no candidate was tried.")
        if not (exam.dev and self.budget.affords(exam.requests(bench.curated))):
            return start
        notify(self._estimate(bench, items))
        await bench.start()
        for kind, stage in self._stages(bench, first):
            while kind in self._kinds() and len(bench.log) <= (trials.max_trials or len(bench.log)):
                if (candidate := await anext(stage, None)) is None:
                    break
                await bench.attempt(candidate)
        self.log += bench.log
        return bench.best

    def _kinds(self) -> set[str]:
        """Those that were asked for, less what the user has fixed."""
        fixed = {"precedents": self.settings.precedents, "layout": self.settings.layout}
        kinds = {kind for kind in self.trials.kinds if fixed.get(kind) is None}
        return kinds | ({"k"} if "layout" in self.trials.kinds else set())

    def _stages(self, bench: Bench, first: bool) -> Stages:
        """In the order in which they have paid. Whole tasks are dear, so they try only a few."""
        suggestions, tasks = self.proposal.suggestions, isinstance(bench.exam, TaskExam)
        assumed = self.proposal.assumes_precedents and "precedents" in self._kinds()
        if first:
            yield "precedents", candidates.precedents(bench, [PRECEDENTS])
        if first and self.proposal.redesign:
            yield "wording", candidates.wording(bench, self.proposal)
        yield (
            "layout",
            candidates.layouts(bench, PRECEDENTS if assumed else None, whole_tasks=tasks),
        )
        if tasks:
            yield "team", candidates.team(bench)
        else:
            yield "merges", candidates.merges_at_once(bench, suggestions)
            yield "k", candidates.top_k_sizes(bench)
            yield "precedents", candidates.precedents(bench, _OTHER_COUNTS)
            if not self.proposal.redesign:
                yield "wording", candidates.wording(bench, self.proposal)
            yield "names", candidates.names(bench)
            yield "merges", candidates.merges(bench, suggestions)

    def _estimate(self, bench: Bench, items: str) -> str:
        left, cap = self.budget.left, self.budget.meter.cap
        runs = None if left is None else left // bench.exam.requests(bench.curated) - 1
        limits = [most for most in (runs, self.trials.max_trials) if most is not None]
        tried = f"up to {min(limits)} candidates" if limits else "every candidate"
        return (
            f"Budget: the prototype and {tried}, likeliest first, on {len(bench.exam.dev)} dev "
            f"{items} each. Then the test, before and after."
            + ("" if cap is None else f" At most {cap:,} requests in all.")
        )


def _learning(plan: Plan, labelled: Labelled) -> Plan:
    splits = labelled.splits
    return with_solved(plan, labelled.catalog, splits) if splits else plan


async def _tested_on_tasks(proposal: Proposal, exam: TaskExam, layout: str) -> Proposal:
    subject = Subject(exam.original, proposal.plan)
    evaluation = await exam.evaluate(exam.test, subject=subject, layouts=["original", layout])
    result = evaluation.to_json()
    evidence = {key: result[key] for key in ("agent", "layout", "verdict")}
    for side in ("before", "after"):
        evidence[side] = {k: result[side][k] for k in _OF_TASKS if result[side][k] is not None}
    plan = proposal.plan.replace(evidence=proposal.plan.evidence | {"tasks": evidence})
    refused = proposal.report.get("refused") or _refusal(result)
    return replace(proposal, plan=plan).telling(tasks=result, refused=refused)


def _refusal(result: Json) -> str | None:
    """A refusal costs nothing and a bad plan much, so it does not wait for significance."""
    if result["lost"] > result["gained"]:
        return f"it does worse on {result['lost']} of the tasks, and better on {result['gained']}"
    if not result["paired"]:
        return "no task was scored on both sides"
    if (more := result["after"]["errors"] - result["before"]["errors"]) > 0:
        return f"errors kept {more} more of its attempts from being scored than of the original's"
    return None


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value
