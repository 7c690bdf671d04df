"""Checks the results that traces recorded."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from toolhone.audit.finding import Observation, counted
from toolhone.audit.subject import Subject
from toolhone.execution.lean import format_costs
from toolhone.execution.tracing import Span

# Claude Code warns of a result from this size.
_OVERSIZED = 10_000


def oversized_results(subject: Subject) -> Iterator[Observation]:
    calls, oversized = _read(subject.spans)
    catalog = subject.catalog
    for name, spans in oversized.items():
        route = catalog.routes.get(name)
        if (tool := catalog.get(route.tool if route else name)) is None:
            continue
        largest = max(spans, key=lambda span: span.result_tokens)
        message = (
            f"{name} returned over {_OVERSIZED:,} tokens in {len(spans):,} of "
            f"{counted(calls[name], 'call')}, at most {largest.result_tokens:,}."
        )
        fix = "Add a filter or a limit, or set 'fields' or 'max_tokens' under 'results' in a plan."
        if costs := format_costs(next((span.result for span in spans if span.result), "")):
            each = ", ".join(f"{tokens:,} as {format}" for format, tokens in costs.items())
            fix += f" A 'format' may help too: one such result takes {each}."
        impact = subject.in_tools(sum(span.result_tokens for span in spans) / calls[name])
        yield Observation("warning", [tool], message, fix, impact)


def _read(spans: Iterable[Span]) -> tuple[Counter[str], dict[str, list[Span]]]:
    """Each operation's count of calls, and the oversized ones that a model or client read."""
    calls, sampled = Counter[str](), set()
    by_caller: dict[str | None, list[Span]] = defaultdict(list)
    for span in spans:
        if span.kind != "tool":
            continue
        calls[span.name] += 1
        # Children come first in a trace. What a pipeline's step returns stays in the pipeline.
        by_caller.pop(span.span_id, None)
        if span.result_tokens > _OVERSIZED:
            kept = replace(span, result=None) if span.name in sampled else span
            sampled.add(span.name)
            by_caller[span.parent_id].append(kept)
    oversized = defaultdict(list)
    for siblings in by_caller.values():
        for span in siblings:
            oversized[span.name].append(span)
    return calls, oversized
