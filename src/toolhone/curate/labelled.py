"""The cases and tasks of a curation: what it may learn from, decide on, and be tested on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from toolhone.core import Catalog
from toolhone.evals import Case, split_cases
from toolhone.evals.cases import MIN_TEST_CASES, Splits, sample_cases
from toolhone.evals.tasks.task import Task, solved_requests, tasks_in

_CASES_LENT = 0.25
_TASKS_LENT = 0.5
_DEV_TASKS_AIMED_FOR = 2 * MIN_TEST_CASES


@dataclass(frozen=True)
class Labelled:
    """`task_splits` has each task's first request, which decides its split."""

    catalog: Catalog
    cases: Splits | None
    tasks: Sequence[Task]
    task_splits: Splits

    @classmethod
    def of(cls, catalog: Catalog, cases: list[Case] | None, tasks: Sequence[Task]) -> "Labelled":
        splits = None if cases is None else split_cases(cases)
        return cls(catalog, splits, tasks, split_cases(task.case for task in tasks))

    @property
    def splits(self) -> Splits | None:
        """The cases, with the train tasks' requests that no held-out one repeats."""
        if not self.tasks:
            return self.cases
        train, dev, test = self.cases or Splits([], [], [])
        unseen = {case.key for case in (*dev, *test, *self.task_splits.dev, *self.task_splits.test)}
        solved = solved_requests(tasks_in(self.tasks, self.task_splits.train), self.catalog)
        return Splits([*train, *(case for case in solved if case.key not in unseen)], dev, test)

    @property
    def shortage(self) -> str | None:
        """Why the cases can support no claim, if so."""
        if self.cases is None or self.cases.enough:
            return None
        return (
            f"Too few cases to split: {len(self.cases.test)} are held out, and a claim needs "
            f"{MIN_TEST_CASES} (about {4 * MIN_TEST_CASES} in all). Accuracy was not measured."
        )

    def with_enough_dev(self, limit: int | None) -> "Labelled":
        """With some of train lent to dev, where that is missing or too small to decide on."""
        cases, tasks = self.cases, self.task_splits
        if cases and not cases.dev and len(cases.train) * _CASES_LENT >= MIN_TEST_CASES:
            cases = _lent(cases, int(len(cases.train) * _CASES_LENT), limit)
        if tasks.enough:
            wanted = min(int(len(tasks.train) * _TASKS_LENT), _DEV_TASKS_AIMED_FOR - len(tasks.dev))
            tasks = _lent(tasks, max(wanted, 0), limit)
        return replace(self, cases=cases, task_splits=tasks)


def _lent(splits: Splits, size: int, limit: int | None) -> Splits:
    keys = {case.key for case in sample_cases(splits.train, min(size, limit or size))}
    lent = [case for case in splits.train if case.key in keys]
    kept = [case for case in splits.train if case.key not in keys]
    return Splits(kept, [*splits.dev, *lent], splits.test)
