"""The two things that a plan is scored on: the first call for a case, and a whole task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from statistics import fmean

from toolhone.core import Catalog
from toolhone.core.errors import InputError
from toolhone.curate.trials.bench import Budget, Candidate, Measure
from toolhone.evals import Case, Runner
from toolhone.evals.cases import MIN_TEST_CASES, Splits, sample_cases
from toolhone.evals.evaluation import shown_size
from toolhone.evals.scores import Confusion
from toolhone.evals.selectors import MOST_TURNS
from toolhone.evals.tasks.environment import Subject
from toolhone.evals.tasks.evaluation import Evaluator
from toolhone.evals.tasks.task import Task, tasks_in
from toolhone.layouts import kind_of
from toolhone.plan import Plan

# The test runs the original, and a layout that may search.
_TEST_RUNS = 1 + MOST_TURNS
_DEV_RUNS_AIMED_FOR = 16
_REQUESTS_FOR_A_TURN = 4


@dataclass(frozen=True)
class CaseExam:
    """Samples of the splits that the budget can pay for."""

    runner: Runner
    train: list[Case]
    dev: list[Case]
    test: list[Case]

    @classmethod
    def within(
        cls, budget: Budget, splits: Splits, runner: Runner, dev: int | None, test: int | None
    ) -> "CaseExam":
        """Reserves the test's requests, which are at most half of them unless `test` is given."""
        tested = sample_cases(splits.test, test or _share(budget.left, 2 * _TEST_RUNS))
        if budget.left is not None and budget.left < 2 * len(tested):
            problem = f"scoring {len(tested)} test cases twice takes {2 * len(tested)} requests"
            raise InputError(problem, remedy="Raise --max-requests.")
        budget.reserved += _TEST_RUNS * len(tested)
        tried = sample_cases(splits.dev, dev or _share(budget.left, _DEV_RUNS_AIMED_FOR))
        return cls(runner, sample_cases(splits.train, len(tried)), tried, tested)

    def requests(self, curated: Catalog) -> int:
        return len(self.dev) * (1 if kind_of(curated).shows_all else MOST_TURNS)

    async def measure(self, candidate: Candidate, curated: Catalog) -> Measure:
        scores = await self.runner.score(curated, self.dev, candidate.label)
        tokens = scores.prompt_tokens or shown_size(curated, self.dev)[1]
        bill = _warm(outcome.bill for outcome in scores.scored)
        return Measure(scores.marks, scores.errors, tokens, bill, scores.value_marks)

    async def confusions(self, plan: Plan, curated: Catalog) -> list[Confusion]:
        bare = curated.replace(layout=replace(curated.layout, precedents=0), examples={})
        return (await self.runner.score(bare, self.train, "train")).confusions


def _share(requests: int | None, runs: int) -> int | None:
    return None if requests is None else max(MIN_TEST_CASES, requests // runs)


@dataclass
class TaskExam:
    evaluate: Evaluator
    original: Catalog
    train: list[Task]
    tried: list[Task]
    test: list[Task]
    repeats: int
    _model_calls: list[float] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        evaluate: Evaluator,
        original: Catalog,
        tasks: Sequence[Task],
        splits: Splits,
        repeats: int,
        limits: tuple[int | None, int | None],
    ) -> "TaskExam":
        """With too few tasks to keep some apart, no candidate is tried and all are the test."""
        dev, test = splits.dev, splits.test
        if not splits.enough:
            # The tasks that it learnt from can only flatter a plan, so a loss on them still counts.
            enough = len(dev + test) >= MIN_TEST_CASES
            dev, test = [], dev + test + ([] if enough else splits.train)
        tried, tested = map(sample_cases, (dev, test), limits)
        samples = sample_cases(splits.train, len(tried)), tried, tested
        train, dev_tasks, test_tasks = (tasks_in(tasks, sample) for sample in samples)
        return cls(evaluate, original, train, dev_tasks, test_tasks, repeats)

    @property
    def dev(self) -> list[Case]:
        return [task.case for task in self.tried]

    @property
    def test_requests(self) -> int:
        return 2 * self._guess(self.test)

    def requests(self, curated: Catalog) -> int:
        if not self._model_calls or not self.tried:
            return self._guess(self.tried)
        return ceil(2 * self._model_calls[0] * len(self.tried) * self.repeats)

    def _guess(self, tasks: Sequence[Task]) -> int:
        return _REQUESTS_FOR_A_TURN * self.repeats * sum(len(task.turns) for task in tasks)

    async def measure(self, candidate: Candidate, curated: Catalog) -> Measure:
        subject = Subject(self.original, candidate.plan)
        side = (await self.evaluate(self.tried, subject=subject, layouts=[candidate.layout])).after
        if calls := side.mean("model_calls"):
            self._model_calls.append(calls)
        tokens = side.mean("tokens") or shown_size(curated, self.dev)[1]
        bill = _warm(side.by_task("bill").values())
        return Measure(side.by_task("success"), side.errors, tokens, bill)

    async def confusions(self, plan: Plan, curated: Catalog) -> list[Confusion]:
        subject = Subject(self.original, plan, precedents=0)
        run = await self.evaluate(self.train, subject=subject, layouts=["curated"])
        return run.after.confusions


def _warm(bills: Iterable[float | None]) -> float | None:
    """Their mean without the first, which fills the cache and would weigh on a small sample."""
    known = [bill for bill in bills if bill is not None]
    return fmean(known[1:] or known) if known else None
