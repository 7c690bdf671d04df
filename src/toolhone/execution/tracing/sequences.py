"""Finds the call sequences that a model repeats, each of which could be one composite."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from toolhone.execution.tracing.span import Span, bursts, sibling_groups

_LONGEST = 6
_MOST_REPORTED = 10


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
