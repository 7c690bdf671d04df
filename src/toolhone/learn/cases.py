"""Cases for an eval from logs: each request, labelled with what the agent did and the user took."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from toolhone.core import Catalog
from toolhone.core.jsontext import Json
from toolhone.evals import Case
from toolhone.evals.generate import FROM_TRACE
from toolhone.execution.lean.formats import parse_data
from toolhone.execution.tracing.span import Span
from toolhone.learn.flows import writes_in
from toolhone.learn.vocabulary import Vocabulary
from toolhone.text.words import terms
from toolhone.usage.masking import PLACEHOLDER, SECRET
from toolhone.usage.outcomes import accepted, is_fragment
from toolhone.usage.transcript import Exchange, Transcript, is_search

_MOST = 20_000
_CALLS_BEFORE = 40


def cases_in(
    transcripts: Iterable[Transcript], catalog: Catalog, people: int
) -> tuple[list[Case], Counter[str]]:
    """One case for each distinct request, with the label that most of its runs agree on.

    Returns them with the number of requests that were left out for each reason.
    """
    original, writes = catalog.uncurated, writes_in(catalog)
    vocabulary, left_out = Vocabulary(catalog, people), Counter[str]()
    found: dict[str, tuple[Case, Counter[tuple[str, ...]]]] = {}
    for transcript in transcripts:
        vocabulary.hear(transcript)
        calls, taken = transcript.calls, set(map(id, accepted(transcript, writes)))
        for exchange in (each for each in transcript.exchanges if (each.request or "").strip()):
            label = _first_success([c for c in exchange.calls if not is_search(c)], original)
            if id(exchange) not in taken:
                left_out["with a failure, a correction or no sign of success"] += 1
            elif label is None:
                left_out["with no call to these tools that worked"] += 1
            elif is_fragment(exchange) and not exchange.history:
                left_out["in reply to a message that the log lacks"] += 1
            elif (case := _case(exchange, calls, vocabulary)).key in found or len(found) < _MOST:
                found.setdefault(case.key, (case, Counter()))[1][label] += 1
            else:
                left_out[f"past the limit of {_MOST:,} cases"] += 1
    shown: dict[str, tuple[Case, Counter[tuple[str, ...]]]] = {}
    for case, votes in found.values():
        query = vocabulary.public(case.query)
        if 2 * _meaning(query) < _meaning(case.query) or query == SECRET:
            left_out["made mostly of words that may be personal"] += votes.total()
            continue
        history = tuple((role, vocabulary.public(text)) for role, text in case.history)
        case = replace(case, query=query, history=history)
        shown.setdefault(case.key, (case, Counter()))[1].update(votes)
    cases = [replace(case, expected=votes.most_common(1)[0][0]) for case, votes in shown.values()]
    return cases, left_out


def _case(exchange: Exchange, calls: Sequence[Span], vocabulary: Vocabulary) -> Case:
    # A value may be said long before it is used, and a reply repeats what a tool gave.
    near = sorted(calls, key=lambda call: abs(call.start - exchange.start))[:_CALLS_BEFORE]
    given = [(call.name, call.arguments or {}) for call in (*near, *exchange.calls)]
    values = [*(("", _data(call)) for call in near if exchange.history), *given]
    history = tuple(
        (role, vocabulary.masked(text, values, before if role == "user" else ""))
        for (_, before), (role, text) in pairwise((("", ""), *exchange.history))
    )
    query = vocabulary.masked((exchange.request or "").strip(), given, exchange.answers)
    return Case(query, labels=FROM_TRACE, history=history)


def _meaning(text: str) -> int:
    return len(terms(PLACEHOLDER.sub(" ", text)))


def _data(call: Span) -> Json:
    return {"result": parse_data(call.result or "") or call.result}


def _first_success(calls: Sequence[Span], catalog: Catalog) -> tuple[str, ...] | None:
    """The operations of the first turn in which any worked: a failed call was likely wrong."""
    if not calls:
        return ()
    worked = [call for call in calls if not call.is_error and call.name in catalog]
    first = {catalog[call.name].spec.name for call in worked if call.turn == worked[0].turn}
    return tuple(sorted(first)) or None
