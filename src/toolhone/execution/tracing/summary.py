"""What a trace says: the tree of calls, and each tool's figures."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from toolhone.execution.tracing.span import Span


@dataclass(frozen=True)
class ToolFigures:
    name: str
    calls: int
    errors: int
    error_rate: float
    median_seconds: float
    p95_seconds: float
    total_seconds: float
    mean_result_tokens: float
    max_result_tokens: int


def tool_figures(spans: Sequence[Span]) -> list[ToolFigures]:
    """The figures of each tool, the most called first. A tool's time includes its nested calls."""
    by_tool: dict[str, list[Span]] = {}
    for span in spans:
        if span.kind == "tool":
            by_tool.setdefault(span.name, []).append(span)
    figures = [_figures(name, calls) for name, calls in by_tool.items()]
    return sorted(figures, key=lambda each: (-each.calls, each.name))


def _figures(name: str, calls: list[Span]) -> ToolFigures:
    seconds = sorted(call.seconds for call in calls)
    tokens = [call.result_tokens for call in calls]
    errors = sum(call.is_error for call in calls)
    return ToolFigures(
        name=name,
        calls=len(calls),
        errors=errors,
        error_rate=errors / len(calls),
        median_seconds=_percentile(seconds, 0.5),
        p95_seconds=_percentile(seconds, 0.95),
        total_seconds=round(sum(seconds), 6),
        mean_result_tokens=sum(tokens) / len(calls),
        max_result_tokens=max(tokens),
    )


def _percentile(ordered: list[float], share: float) -> float:
    return ordered[math.ceil(share * len(ordered)) - 1]


class SpanTree:
    """Spans by their parents. One whose parent never ended, as after a crash, is a root."""

    def __init__(self, spans: Sequence[Span]) -> None:
        by_id = {span.span_id: span for span in spans}
        self.roots: list[Span] = []
        self._children: dict[str, list[Span]] = {}
        for span in sorted(by_id.values(), key=lambda span: span.start):
            if span.parent_id is not None and span.parent_id in by_id:
                self._children.setdefault(span.parent_id, []).append(span)
            else:
                self.roots.append(span)

    def walk(self, root: Span) -> Iterator[tuple[int, Span]]:
        """The root and all under it with their depths, each caller before its calls."""
        stack = [(0, root)]
        while stack:
            depth, span = stack.pop()
            yield depth, span
            stack += ((depth + 1, call) for call in reversed(self._children.get(span.span_id, ())))


def observed_calls(spans: Sequence[Span]) -> set[tuple[str, str]]:
    """Each (caller, called) pair of tools. A call by an agent counts for the tool that ran it."""
    by_id = {span.span_id: span for span in spans}
    pairs = set()
    for span in spans:
        caller = by_id.get(span.parent_id or "")
        if caller is not None and caller.kind == "agent":
            caller = by_id.get(caller.parent_id or "")
        if caller and caller.kind == span.kind == "tool" and span.failure != "unknown_tool":
            pairs.add((caller.name, span.name))
    return pairs
