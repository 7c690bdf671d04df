"""What a reader must know about the cases before trusting a figure."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from toolhone.core import Catalog
from toolhone.evals.case import DRAFTED, MIN_TEST_CASES, Case
from toolhone.files.document import read_document
from toolhone.plan import is_plan, read_plan

DRAFTED_WARNING = (
    "Cases drafted from the tools' descriptions echo their words, and so flatter the result. "
    "Review them, and add requests from real users."
)


def learnt_by_plans(sources: Iterable[str]) -> set[str]:
    """The keys of the cases that shaped any plan among these sources."""
    files = (Path(source) for source in sources)
    documents = (path for path in files if path.suffix.lower() in (".yaml", ".yml", ".json"))
    plans = (path for path in documents if path.is_file() and is_plan(read_document(path).value))
    return {key for path in plans for key in read_plan(path).learnt_from}


def case_warnings(
    catalog: Catalog, cases: Sequence[Case], learnt_from: Collection[str] = ()
) -> list[str]:
    warnings = []
    examples = (query for queries in catalog.examples.values() for query in queries)
    learnt = {*learnt_from, *(Case(query).key for query in examples)}
    if seen := sum(case.key in learnt for case in cases):
        warnings.append(
            f"The plan learnt from {seen} of these {len(cases)} cases, which flatters it. "
            "Pass --split test to score only the held-out ones."
        )
    if any(case.labels == DRAFTED for case in cases):
        warnings.append(DRAFTED_WARNING)
    if len(cases) < MIN_TEST_CASES:
        warnings.append(f"With fewer than {MIN_TEST_CASES} cases no verdict is claimed.")
    return warnings
