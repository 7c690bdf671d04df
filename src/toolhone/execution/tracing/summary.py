"""What a trace says: the tree of calls, each tool's figures, and the sequences that recur."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, starmap

from toolhone.execution.tracing.span import Span, bursts, sibling_groups

_LONGEST = 6
_MOST_REPORTED = 10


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


@dataclass
class _Calls:
    seconds: "array[float]" = field(default_factory=lambda: array("d"))
    errors: int = 0
    tokens: int = 0
    largest: int = 0


class Figures:
    """Each tool's, the most called first. A tool's time includes its nested calls."""

    def __init__(self) -> None:
        self.spans = 0
        self._tools: dict[str, _Calls] = defaultdict(_Calls)

    def counting(self, spans: Iterable[Span]) -> Iterator[Span]:
        for span in spans:
            self.spans += 1
            if span.kind == "tool":
                calls = self._tools[span.name]
                calls.seconds.append(span.seconds)
                calls.errors += span.is_error
                calls.tokens += span.result_tokens
                calls.largest = max(calls.largest, span.result_tokens)
            yield span

    @property
    def tools(self) -> list[ToolFigures]:
        figures = starmap(_figures, self._tools.items())
        return sorted(figures, key=lambda each: (-each.calls, each.name))


def _figures(name: str, calls: _Calls) -> ToolFigures:
    seconds = sorted(calls.seconds)
    return ToolFigures(
        name=name,
        calls=len(seconds),
        errors=calls.errors,
        error_rate=calls.errors / len(seconds),
        median_seconds=_percentile(seconds, 0.5),
        p95_seconds=_percentile(seconds, 0.95),
        total_seconds=round(sum(seconds), 6),
        mean_result_tokens=calls.tokens / len(seconds),
        max_result_tokens=calls.largest,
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


@dataclass(frozen=True)
class Recurrence:
    """A sequence that recurs.

    Attributes:
        steps: The tools of each step. Calls made together, or to one tool in a row, are one step.
        chained: How many of the times a later step took an argument from an earlier one's result.
        turns_saved: The model turns that one composite would have saved, over all the times.
    """

    steps: tuple[tuple[str, ...], ...]
    times: int
    chained: int
    turns_saved: int


@dataclass(frozen=True)
class _Stage:
    names: tuple[str, ...]
    calls: list[Span]
    turns: int


_Place = tuple[int, int]  # a run, and a position in it


def recurring_sequences(spans: Sequence[Span], min_times: int = 3) -> list[Recurrence]:
    """The sequences that would save most turns, best first. No call counts towards two."""
    runs = [_stages(calls) for calls in _runs(spans)]
    places = _places(runs)
    taken: set[_Place] = set()
    found: list[Recurrence] = []
    while len(found) < _MOST_REPORTED:
        places = {steps: _free(at, len(steps), taken) for steps, at in places.items()}
        places = {steps: at for steps, at in places.items() if len(at) >= min_times}
        if not places:
            break
        steps = max(places, key=lambda steps: (len(steps) - 1) * len(places[steps]))
        times = [runs[run][start : start + len(steps)] for run, start in places[steps]]
        taken.update((run, start + n) for run, start in places[steps] for n in range(len(steps)))
        saved = sum(stage.turns for stages in times for stage in stages) - len(times)
        found.append(Recurrence(steps, len(times), sum(map(_is_chained, times)), saved))
    return found


def _runs(spans: Sequence[Span]) -> Iterator[list[Span]]:
    """The successful calls of each agent run or client. Calls from a tool are composed already."""
    agents = {span.span_id for span in spans if span.kind == "agent"}
    for caller, calls in sibling_groups(spans).items():
        if calls[0].parent_id is not None and caller not in agents:
            continue
        worked = [call for call in calls if not call.is_error]
        yield from [worked] if caller in agents else bursts(worked)


def _stages(calls: list[Span]) -> list[_Stage]:
    turns = [list(turn) for _, turn in groupby(calls, lambda call: call.turn or call.span_id)]
    stages = []
    for names, alike in groupby(turns, lambda turn: tuple(sorted({call.name for call in turn}))):
        repeated = list(alike)
        stages.append(_Stage(names, [call for turn in repeated for call in turn], len(repeated)))
    return stages


def _places(runs: list[list[_Stage]]) -> dict[tuple[tuple[str, ...], ...], list[_Place]]:
    """Where each sequence of distinct steps starts."""
    places: dict[tuple[tuple[str, ...], ...], list[_Place]] = {}
    for index, stages in enumerate(runs):
        for start, first in enumerate(stages):
            steps: tuple[tuple[str, ...], ...] = (first.names,)
            for stage in stages[start + 1 : start + _LONGEST]:
                if stage.names in steps:
                    break
                steps += (stage.names,)
                places.setdefault(steps, []).append((index, start))
    return places


def _free(places: list[_Place], length: int, taken: set[_Place]) -> list[_Place]:
    return [
        (run, start)
        for run, start in places
        if taken.isdisjoint((run, start + n) for n in range(length))
    ]


def _is_chained(stages: list[_Stage]) -> bool:
    calls = [call for stage in stages for call in stage.calls]
    inside = {call.span_id for call in calls}
    return any(not inside.isdisjoint(call.inputs_from) for call in calls)
