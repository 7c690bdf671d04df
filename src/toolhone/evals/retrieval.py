"""The built-in search as a selector: a fast stand-in for a model, which needs no key."""

from collections.abc import Sequence

from toolhone.core import Catalog, ToolSpec
from toolhone.core.router import operations_of
from toolhone.evals.case import Case
from toolhone.evals.judging import right_answers, serving
from toolhone.evals.scores import RANKS, Outcome, Scores
from toolhone.search import SearchIndex


def score_retrieval(catalog: Catalog, cases: Sequence[Case], *, examples: bool = True) -> Scores:
    """Rank all the catalog's operations for each request.

    A case that needs n operations is right when they are the first n. One that needs none is
    right when the search finds that nothing fits, among the case's `offered` tools if it has any.
    """
    specs = {
        operation.spec.name: operation.spec for tool in catalog for operation in operations_of(tool)
    }
    known: dict[str, list[str]] = {}
    for name, queries in catalog.examples.items() if examples else ():
        known.setdefault(serving(catalog, name), []).extend(queries)
    index = SearchIndex(list(specs.values()), known)
    depth = max([RANKS, *(len(case.expected) for case in cases)])
    rankings = index.search_many([case.query for case in cases], depth)
    outcomes = []
    for case, hits in zip(cases, rankings, strict=True):
        if case.expected or case.any_of:
            outcomes.append(_ranked(case, [hit.name for hit in hits], catalog))
        elif case.offered is None:
            outcomes.append(_declined(case, index))
        else:
            outcomes.append(_declined(case, SearchIndex(_offered(case, specs, catalog), known)))
    return Scores(f"retrieval ({index.method})", outcomes)


def _offered(case: Case, specs: dict[str, ToolSpec], catalog: Catalog) -> list[ToolSpec]:
    names = dict.fromkeys(serving(catalog, name) for name in case.offered or ())
    return [specs[name] for name in names if name in specs]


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
