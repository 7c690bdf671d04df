"""Cases from recorded agent runs: the request, labelled with what the agent first did."""

from collections import Counter
from collections.abc import Iterable, Sequence

from toolhone.core import Catalog
from toolhone.evals.case import Case
from toolhone.execution.tracing import Span, sibling_groups

FROM_TRACE = "model-labelled, from a trace"


def cases_from_traces(spans: Iterable[Span], catalog: Catalog) -> list[Case]:
    """One case for each distinct request, with the label that most of its runs agree on.

    Runs that failed are left out, and so are those that used tools of another catalog.
    """
    spans = list(spans)
    original = catalog.uncurated
    calls = sibling_groups(spans)
    votes: dict[str, Counter[tuple[str, ...]]] = {}
    queries: dict[str, str] = {}
    for run in sorted(spans, key=lambda span: span.start):
        if run.kind != "agent" or run.is_error or not (query := (run.prompt or "").strip()):
            continue
        label = _first_success(calls.get(run.span_id, []), original)
        if label is not None:
            key = Case(query).key
            queries.setdefault(key, query)
            votes.setdefault(key, Counter())[label] += 1
    return [
        Case(queries[key], tally.most_common(1)[0][0], labels=FROM_TRACE)
        for key, tally in votes.items()
    ]


def _first_success(calls: Sequence[Span], catalog: Catalog) -> tuple[str, ...] | None:
    """The operations of the first turn in which any worked: a failed call was likely wrong."""
    if not calls:
        return ()
    worked = [call for call in calls if not call.is_error and call.name in catalog]
    first = {catalog[call.name].spec.name for call in worked if call.turn == worked[0].turn}
    return tuple(sorted(first)) or None
