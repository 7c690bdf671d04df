"""Puts the cases to a selector."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

from toolhone.core import Catalog
from toolhone.core.secrets import redact
from toolhone.evals.case import Case
from toolhone.evals.fit import DoesNotFit
from toolhone.evals.judging import judge
from toolhone.evals.scores import Outcome, Scores
from toolhone.evals.selectors import Selector
from toolhone.models import ModelError
from toolhone.search import present

Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

_FAILURES_BEFORE_GIVING_UP = 5


def _no_progress(label: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda done: None)


def shown_for(catalog: Catalog, case: Case) -> Catalog:
    """What the selector sees for this case: the catalog's layout, over its `offered` tools."""
    if case.offered is not None:
        kept = {catalog.routes[name].tool for name in case.offered if name in catalog.routes}
        catalog = catalog.replace(tools=[tool for tool in catalog if tool.spec.name in kept])
    return present(catalog, case.query)


@dataclass(frozen=True)
class Runner:
    """A selector, and how hard to drive it."""

    selector: Selector
    concurrency: int = 4
    progress: Progress = _no_progress
    notify: Callable[[str], None] = lambda text: None

    async def score(self, catalog: Catalog, cases: Sequence[Case], label: str = "") -> Scores:
        """Raises DoesNotFit if the first prompt is beyond the model's limits."""
        with self.progress(label, len(cases)) as advance:
            run = _Run(self.selector, catalog, enumerate(cases), advance)
            # Alone, the first request finds a wrong setting once, and fills the prompt cache.
            await run.work(most=1)
            if isinstance(run.failure, DoesNotFit):
                raise run.failure
            workers = [asyncio.create_task(run.work()) for _ in range(self.concurrency)]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
                await asyncio.wait(workers)
        return Scores(self.selector.name, [run.outcomes[index] for index in range(len(cases))])


@dataclass
class _Run:
    selector: Selector
    catalog: Catalog
    waiting: Iterator[tuple[int, Case]]
    advance: Callable[[int], None]
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    failure: ModelError | None = None
    answered: bool = False

    async def work(self, most: int | None = None) -> None:
        for done, (index, case) in enumerate(self.waiting, 1):
            self.outcomes[index] = await self._outcome(case)
            self.advance(len(self.outcomes))
            if done == most:
                return

    async def _outcome(self, case: Case) -> Outcome:
        if not self.answered and len(self.outcomes) >= _FAILURES_BEFORE_GIVING_UP:
            return Outcome(case, error=redact(str(self.failure)))
        shown = shown_for(self.catalog, case)
        try:
            calls, seconds, usage = await self.selector.select(case.query, shown)
        except ModelError as error:
            self.failure = error
            return Outcome(case, error=redact(str(error)))
        self.answered = True
        outcome = replace(judge(case, calls, self.catalog, shown), seconds=seconds)
        if usage is None or not usage.total_tokens:
            return outcome
        return replace(outcome, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
