"""A trace's tree, figures and recurring sequences."""

from collections.abc import Sequence

from toolhone.core.jsontext import Json, to_json
from toolhone.execution.tracing.span import Span
from toolhone.execution.tracing.summary import Recurrence, SpanTree, ToolFigures
from toolhone.reports.terminal import excerpt, print_table, say

_LINES_PER_TREE = 40


def trace_json(
    tree: SpanTree, last: int, figures: Sequence[ToolFigures], sequences: Sequence[Recurrence]
) -> Json:
    walked = (each for root in tree.roots[-last:] for each in tree.walk(root))
    spans = [{"depth": depth} | span.to_json() for depth, span in walked]
    return {"tree": spans, "tools": figures, "sequences": sequences}


def render_trace(
    tree: SpanTree, last: int, figures: Sequence[ToolFigures], sequences: Sequence[Recurrence]
) -> None:
    if not tree.roots:
        say("The trace has no spans.")
        return
    cut = len(tree.roots) > last
    say(f"Calls (the last {last} of {len(tree.roots):,} top-level)" if cut else "Calls", "bold")
    for root in tree.roots[-last:]:
        walked = list(tree.walk(root))
        for depth, span in walked[:_LINES_PER_TREE]:
            say(f"{'  ' * (depth + 1)}{_line(span)}", "red" if span.is_error else "")
        if len(walked) > _LINES_PER_TREE:
            say(f"    and {len(walked) - _LINES_PER_TREE:,} more; --json has them all")
    say()
    header = ["Tool", "Calls", "Errors", "Median", "p95", "Total", "Mean tokens", "Max tokens"]
    print_table(header, map(_row, figures), right=range(1, len(header)))
    say()
    _render_sequences(sequences)


def _line(span: Span) -> str:
    name = f"agent {span.name}" if span.kind == "agent" else span.name
    parts = [f"{name} (as {span.called_as})" if span.called_as else name, _duration(span.seconds)]
    if span.failure is not None:
        parts.append(f"FAILED: {span.failure}")
    elif span.kind == "tool":
        parts.append(f"{span.result_tokens:,} tokens")
    given = span.prompt if span.arguments is None else to_json(span.arguments)
    parts += (excerpt(text) for text in (given, span.error) if text)
    return "  ".join(parts)


def _duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def _row(tool: ToolFigures) -> list[str]:
    times = (tool.median_seconds, tool.p95_seconds, tool.total_seconds)
    errors = f"{tool.errors:,} ({tool.error_rate:.0%})" if tool.errors else "0"
    tokens = (f"{tool.mean_result_tokens:,.0f}", f"{tool.max_result_tokens:,}")
    return [tool.name, f"{tool.calls:,}", errors, *map(_duration, times), *tokens]


def _render_sequences(sequences: Sequence[Recurrence]) -> None:
    if not sequences:
        say("No sequence of calls recurs often enough to deserve a composite.")
        return
    say("Sequences that could be one composite", "bold")
    rows = (
        [" -> ".join(map(" + ".join, each.steps)), each.times, each.chained, each.turns_saved]
        for each in sequences
    )
    print_table(["Sequence", "Times", "Passed data on", "Turns saved"], rows, right=(1, 2, 3))
