"""Cases for an eval from logs: each request, labelled with what the agent did and the user took."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from toolhone.core import Catalog
from toolhone.core.jsontext import Json
from toolhone.evals import Case
from toolhone.evals.generate import FROM_TRACE
from toolhone.execution.lean.formats import parse_data
from toolhone.execution.tracing.span import Span
from toolhone.usage.masking import LogMasker
from toolhone.usage.outcomes import accepted, is_fragment
from toolhone.usage.transcript import Transcript, is_search

_MOST_CASES = 20_000
_CALLS_BEFORE = 40


def cases_in(transcripts: Iterable[Transcript], catalog: Catalog) -> list[Case]:
    """One case for each distinct request, with the label that most of its runs agree on."""
    original, masked = catalog.uncurated, LogMasker(catalog)
    found: dict[str, tuple[Case, Counter[tuple[str, ...]]]] = {}
    for transcript in transcripts:
        calls = transcript.calls
        for exchange in accepted(transcript):
            label = _first_success([c for c in exchange.calls if not is_search(c)], original)
            request = (exchange.request or "").strip()
            if label is None or not request or (is_fragment(exchange) and not exchange.history):
                continue
            # A value may be said long before it is used, and a reply repeats what a tool gave.
            near = sorted(calls, key=lambda call: abs(call.start - exchange.start))[:_CALLS_BEFORE]
            given = [(call.name, call.arguments or {}) for call in (*near, *exchange.calls)]
            values = [*(("", _data(call)) for call in near if exchange.history), *given]
            history = tuple((role, masked(text, values)) for role, text in exchange.history)
            case = Case(masked(request, given), labels=FROM_TRACE, history=history)
            if case.key in found or len(found) < _MOST_CASES:
                found.setdefault(case.key, (case, Counter()))[1][label] += 1
    return [replace(case, expected=votes.most_common(1)[0][0]) for case, votes in found.values()]


def _data(call: Span) -> Json:
    return {"result": parse_data(call.result or "") or call.result}


def _first_success(calls: Sequence[Span], catalog: Catalog) -> tuple[str, ...] | None:
    """The operations of the first turn in which any worked: a failed call was likely wrong."""
    if not calls:
        return ()
    worked = [call for call in calls if not call.is_error and call.name in catalog]
    first = {catalog[call.name].spec.name for call in worked if call.turn == worked[0].turn}
    return tuple(sorted(first)) or None
