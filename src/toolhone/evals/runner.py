"""Puts the cases to a selector, or to the built-in search."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

from toolhone.core import Catalog
from toolhone.core.catalog import Layout
from toolhone.core.jsontext import Json
from toolhone.core.router import operations_of
from toolhone.core.secrets import redact
from toolhone.evals.cases import Case
from toolhone.evals.judge import judge, right_answers, serving
from toolhone.evals.scores import RANKS, Outcome, Scores
from toolhone.evals.selectors import (
    Crash,
    Decision,
    FunctionSelector,
    ModelSelector,
    Question,
    Selector,
    Sent,
)
from toolhone.layouts.conversation import (
    Said,
    Selection,
    last_reading,
    requests_as_shown,
    select_by,
)
from toolhone.layouts.precedents import nearest_precedents
from toolhone.models import ModelError, Usage
from toolhone.models.prompt_fit import DoesNotFit
from toolhone.runtime import ranks, runnable
from toolhone.search import SearchIndex
from toolhone.search.finder import finder_of
from toolhone.usage.bill import Bill
from toolhone.usage.offer import pipelines_of
from toolhone.usage.prices import Tokens, prices_for

Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

FAILURES_BEFORE_GIVING_UP = 5
_NO_ANSWER = "(no answer)"


def _no_progress(label: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda done: None)


def shown_for(catalog: Catalog, case: Case) -> Catalog:
    """What the selector sees for this case: the catalog's layout, over its `offered` tools."""
    catalog = _offering(catalog, case)
    query, in_use = _selection(catalog, case)
    return runnable(catalog, request=query, in_use=in_use).catalog


def question_for(catalog: Catalog, case: Case) -> Question:
    """The case's history and precedents. A gateway gives those only with search results."""
    catalog = _offering(catalog, case)
    needs_no_tool, said = not (case.expected or case.any_of), _said(case)
    if catalog.layout.target != "agent" or not ranks(catalog):
        return Question(case.history, needs_no_tool=needs_no_tool)
    shown = requests_as_shown(catalog, said)
    read = [(each.role, shown.get(at, each.text)) for at, each in enumerate(said)]
    found = nearest_precedents(catalog, _last_request(catalog, case))
    return Question(case.history, found, read, needs_no_tool)


def _offering(catalog: Catalog, case: Case) -> Catalog:
    if case.offered is None:
        return catalog
    kept = {catalog.routes[name].tool for name in case.offered if name in catalog.routes}
    return catalog.replace(
        tools=[tool for tool in catalog if tool.spec.name in kept],
        routes={name: route for name, route in catalog.routes.items() if route.tool in kept},
    )


def _selection(catalog: Catalog, case: Case) -> Selection:
    if not (case.history and ranks(catalog)):
        return Selection(case.query)
    return select_by(catalog, _said(case))


def _last_request(catalog: Catalog, case: Case) -> str:
    """With what led to it, if it says too little by itself."""
    return last_reading(catalog, _said(case)).query if case.history else case.query


def _said(case: Case) -> list[Said]:
    return [Said(*each) for each in (*case.history, ("user", case.query))]


@dataclass(frozen=True)
class Runner:
    """A selector, and how hard to drive it."""

    selector: Selector
    concurrency: int = 4
    progress: Progress = _no_progress
    notify: Callable[[str], None] = lambda text: None
    prices: str | None = None
    """As `--prices` takes them. By default the model's list prices, if it has any."""

    def bill(self) -> Bill:
        """An empty one, for one side of an eval."""
        return Bill(prices_for(self.prices, [self.selector.name]))

    async def score(self, catalog: Catalog, cases: Sequence[Case], label: str = "") -> Scores:
        """Raises DoesNotFit if the first prompt is beyond the model's limits."""
        with self.progress(label, len(cases)) as advance:
            run = _Run(self.selector, catalog, enumerate(cases), advance, self.bill())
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
    bill: Bill
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    failure: ModelError | None = None
    answered: bool = False

    async def work(self, most: int | None = None) -> None:
        for done, (index, case) in enumerate(self.waiting, 1):
            self.outcomes[index] = await self._outcome(case)
            self.advance(len(self.outcomes))
            if done == most:
                return

    async def _select(self, case: Case, shown: Catalog) -> Decision:
        if isinstance(self.selector, ModelSelector | FunctionSelector):
            return await self.selector.select(case.query, shown, question_for(self.catalog, case))
        return await self.selector.select(case.query, shown)

    async def _outcome(self, case: Case) -> Outcome:
        if not self.answered and len(self.outcomes) >= FAILURES_BEFORE_GIVING_UP:
            return Outcome(case, error=redact(str(self.failure)))
        shown = shown_for(self.catalog, case)
        try:
            calls, seconds, usage, sent, failure = await self._select(case, shown)
        except Crash as crash:
            self.answered = True
            return Outcome(case, chosen=(_NO_ANSWER,), problem=redact(str(crash)))
        except ModelError as error:
            self.failure = error
            return Outcome(case, error=redact(str(error)))
        self.answered = True
        outcome = replace(judge(case, calls, self.catalog, shown), seconds=seconds)
        if failure:
            outcome = Outcome(case, (_NO_ANSWER,), seconds=seconds, problem=redact(failure))
        if usage is None or not usage.total_tokens:
            return outcome
        dollars, cached = charged(self.bill, sent) if sent else reported(self.bill, usage)
        tokens: Json = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        return replace(outcome, bill=dollars, cached_tokens=cached, **tokens)


def charged(bill: Bill, sent: Iterable[Sent]) -> tuple[float, int]:
    """What these calls add to the bill, and how many of their tokens are read from the cache."""
    counted = [bill.add(*each) for each in sent]
    return sum(map(bill.prices.of, counted)), sum(each.read for each in counted)


def reported(bill: Bill, used: Usage, calls: int = 1) -> tuple[float, int]:
    """The same for a user's own agent, whose prompts are unknown: its provider's word holds."""
    tokens = Tokens(used.input_tokens, used.output_tokens, used.cached_tokens)
    return bill.prices.of(tokens, max(calls, 1)), used.cached_tokens


def score_retrieval(catalog: Catalog, cases: Sequence[Case], *, examples: bool = True) -> Scores:
    """Rank all the catalog's operations for each request.

    A case that needs n operations is right when they are the first n. One that needs none is
    right when the search finds that nothing fits, among the case's `offered` tools if it has any.
    """
    catalog = catalog.for_model
    operations = {found.spec.name: found for tool in catalog for found in operations_of(tool)}
    known: dict[str, list[str]] = {}
    for name, queries in catalog.examples.items() if examples else ():
        known.setdefault(serving(catalog, name), []).extend(queries)
    layout, solved = (
        Layout(embedder=finder_of(catalog).fixed_model),
        catalog.precedents if examples else (),
    )

    def index_of(names: Iterable[str]) -> SearchIndex:
        tools = [operations[name] for name in dict.fromkeys(names) if name in operations]
        return finder_of(Catalog(tools, examples=known, precedents=solved, layout=layout)).index

    index = index_of(operations)
    depth = max([RANKS, *(len(case.expected) for case in cases)])
    searched = catalog.replace(layout=replace(catalog.layout, kind="search"))
    rankings = index.search_many([_last_request(searched, case) for case in cases], depth)
    starts = {name: steps[0] for name, steps in pipelines_of(catalog).items()}
    outcomes = []
    for case, hits in zip(cases, rankings, strict=True):
        if case.expected or case.any_of:
            # A case names the first call, and a pipeline that starts with that call makes it.
            named = set().union(*case.answers)
            found = (h.name if h.name in named else starts.get(h.name, h.name) for h in hits)
            outcomes.append(_ranked(case, list(dict.fromkeys(found)), catalog))
        elif case.offered is None:
            outcomes.append(_declined(case, index))
        else:
            offered = (serving(catalog, name) for name in case.offered)
            outcomes.append(_declined(case, index_of(offered)))
    return Scores(f"retrieval ({index.method})", outcomes)


def _ranked(case: Case, ranking: list[str], catalog: Catalog) -> Outcome:
    answers = right_answers(catalog, case)
    found = [
        tuple(rank for rank, name in enumerate(ranking[:RANKS]) if name in answer)
        for answer in answers
    ]
    return Outcome(
        case,
        chosen=tuple(ranking[: len(answers[0])]),
        right=any(frozenset(ranking[: len(answer)]) == answer for answer in answers),
        ranks=min(found, key=lambda ranks: (-len(ranks), ranks)),
    )


def _declined(case: Case, index: SearchIndex) -> Outcome:
    hits = index.search(case.query, 1) if index.fits(case.query) else []
    return Outcome(case, chosen=tuple(hit.name for hit in hits), right=not hits)
