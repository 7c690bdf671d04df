"""Checks the results that traces recorded."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from toolhone.audit.finding import Observation, counted
from toolhone.audit.subject import Subject
from toolhone.execution.tracing import Span

# Claude Code warns of a result from this size.
_OVERSIZED = 10_000


def oversized_results(subject: Subject) -> Iterator[Observation]:
    calls, oversized = _read(subject.spans)
    catalog = subject.catalog
    for name, sizes in oversized.items():
        route = catalog.routes.get(name)
        if (tool := catalog.get(route.tool if route else name)) is None:
            continue
        message = (
            f"{name} returned over {_OVERSIZED:,} tokens in {len(sizes):,} of "
            f"{counted(calls[name], 'call')}, at most {max(sizes):,}."
        )
        fix = (
            "Add a filter or a limit, or set 'fields', 'format' or 'max_tokens' under 'results' "
            "in a plan. 'toolhone call --costs' compares the formats."
        )
        impact = subject.in_tools(sum(sizes) / calls[name])
        yield Observation("warning", [tool], message, fix, impact)


def _read(spans: Iterable[Span]) -> tuple[Counter[str], dict[str, list[int]]]:
    """Each operation's count of calls, and the oversized results that went to a model or client."""
    calls = Counter[str]()
    by_caller: dict[str | None, list[tuple[str, int]]] = defaultdict(list)
    for span in spans:
        if span.kind != "tool":
            continue
        calls[span.name] += 1
        # Children come first in a trace. What a pipeline's step returns stays in the pipeline.
        by_caller.pop(span.span_id, None)
        if span.result_tokens > _OVERSIZED:
            by_caller[span.parent_id].append((span.name, span.result_tokens))
    oversized = defaultdict(list)
    for siblings in by_caller.values():
        for name, tokens in siblings:
            oversized[name].append(tokens)
    return calls, oversized
