"""What users ask for, as the operations that each request needs."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from toolhone.core import Catalog
from toolhone.evals import Case
from toolhone.execution.tracing import Span, sibling_groups
from toolhone.execution.tracing.span import bursts
from toolhone.search import SearchIndex

_PART_END = re.compile(r"[;.?!]\s+|,?\s+(?:and then|and|then|y luego|y después|luego|y)\s+", re.I)


@dataclass(frozen=True)
class Request:
    """One request.

    Attributes:
        basis: Where its operations come from. `search` is a guess.
        stated: By operation, the parameters whose values are in the text.
        passed: In a trace, each (producer, consumer) between which data went.
        result_tokens: In a trace, what each operation returned.
    """

    text: str
    operations: tuple[str, ...]
    basis: Literal["case", "trace", "search"]
    stated: Mapping[str, set[str]] = field(default_factory=dict)
    passed: frozenset[tuple[str, str]] | None = None
    result_tokens: Mapping[str, int] = field(default_factory=dict)


def from_cases(cases: Iterable[Case], catalog: Catalog) -> Iterator[Request]:
    for case in cases:
        text = case.query.casefold()
        stated = {
            call.operation: {
                name
                for name, values in call.accepted.items()
                if any(str(value).casefold() in text for value in values)
            }
            for call in case.arguments
        }
        names = tuple(
            name for name in case.expected or case.any_of[:1] if name in catalog.operations
        )
        yield Request(case.query, names, "case", stated)


def from_texts(texts: Sequence[str], catalog: Catalog) -> Iterator[Request]:
    """Each part of a request is taken to need the operation that search ranks first."""
    if not texts:
        return
    index = SearchIndex((tool.spec for tool in catalog.operations.values()), catalog.examples)
    for text in texts:
        hits = (hit.name for part in _PART_END.split(text) for hit in index.search(part, 1))
        yield Request(text, tuple(dict.fromkeys(hits)), "search")


def from_traces(spans: Sequence[Span], catalog: Catalog) -> Iterator[Request]:
    """One for each top-level agent run, nested agents included, and each burst of bare calls."""
    by_id = {span.span_id: span for span in spans}
    runs: dict[str, list[Span]] = {}
    for caller, calls in sibling_groups(spans).items():
        if calls[0].parent_id is None:
            runs |= {burst[0].span_id: burst for burst in bursts(calls)}
        elif caller in by_id and by_id[caller].kind == "agent":
            runs.setdefault(by_id[caller].trace_id, []).extend(calls)
    prompts = {span.trace_id: span.prompt for span in spans if span.parent_id is None}
    for key, calls in runs.items():
        known = (call for call in sorted(calls, key=lambda call: call.start) if not call.is_error)
        names = {call.span_id: call.name for call in known if call.name in catalog.operations}
        tokens = dict.fromkeys(names.values(), 0)
        for span_id, name in names.items():
            tokens[name] += by_id[span_id].result_tokens
        passed = frozenset(
            (names[origin], name)
            for span_id, name in names.items()
            for origin in by_id[span_id].inputs_from
            if names.get(origin, name) != name
        )
        if names:
            yield Request(prompts.get(key) or "", tuple(tokens), "trace", {}, passed, tokens)
