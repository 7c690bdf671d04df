"""Counts each run of consecutive calls, and keeps an even sample of where it happened."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import NamedTuple

from toolhone.core import Catalog
from toolhone.execution.tracing.span import Span
from toolhone.learn.tally import Tally
from toolhone.usage.transcript import Exchange, is_search, weight_of

Steps = tuple[str, ...]

_LONGEST = 5
_SEQUENCES_KEPT = 10_000
_SAMPLE_SIZE = 50
_MOST_WEIGHT = 24_000_000
# These never ran, so the call that a model sent in their place is the step.
_SLIPS = ("invalid_arguments", "unknown_tool", "paused")


class Occurrence(NamedTuple):
    """
    Attributes:
        following: The next few operations that were tried. None if that is not known.
    """

    calls: tuple[Span, ...]
    request: str | None
    is_one_request: bool
    following: Steps | None
    weight: int


@dataclass
class _Sample:
    size: int = _SAMPLE_SIZE
    kept: list[Occurrence] = field(default_factory=list)

    @property
    def weight(self) -> int:
        return sum(each.weight for each in self.kept)


class Sequences:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._tally: Tally[Steps] = Tally(_SEQUENCES_KEPT)
        self._samples: dict[Steps, _Sample] = {}
        self._weight = 0
        self._random = Random(0)

    def times(self, steps: Steps) -> int:
        return self._tally.counts[steps]

    def sample(self, steps: Steps) -> Sequence[Occurrence]:
        return self._samples[steps].kept if steps in self._samples else ()

    def recurring(self, min_times: int) -> Iterator[Steps]:
        for steps, times in self._tally.counts.most_common():
            if times >= min_times and len(steps) > 1:
                yield steps

    def add(self, exchange: Exchange, *, is_accepted: bool) -> None:
        """One that was refused or corrected teaches no sequence."""
        for steps, occurrence in self.found_in(exchange):
            is_taken = is_accepted or len(steps) == 1
            if is_taken and (place := self._place(steps)) is not None:
                self._keep(self._samples[steps], place, occurrence())

    def found_in(self, exchange: Exchange) -> Iterator[tuple[Steps, Callable[[], Occurrence]]]:
        calls = [each for each in exchange.calls if not (is_search(each) or each.failure in _SLIPS)]
        names, usable = tuple(call.name for call in calls), list(map(self._is_usable, calls))

        def occurrence(start: int, end: int) -> Occurrence:
            following = names[end : end + _LONGEST]
            return Occurrence(
                tuple(calls[start:end]),
                exchange.request,
                exchange.is_one_request,
                None if exchange.is_cut and len(following) < _LONGEST else following,
                sum(map(weight_of, calls[start:end])) + len(exchange.request or ""),
            )

        for start in range(len(calls)):
            for end in range(start + 1, min(start + _LONGEST, len(calls)) + 1):
                if not usable[end - 1]:
                    break
                yield names[start:end], partial(occurrence, start, end)

    def _is_usable(self, call: Span) -> bool:
        is_recorded = call.arguments is not None or call.result is not None
        is_operation = call.name in self._catalog.routes and call.name in self._catalog.uncurated
        return is_recorded and is_operation and not call.is_error

    def _place(self, steps: Steps) -> int | None:
        """Count them, and tell where in their reservoir this occurrence goes, if anywhere."""
        if self._tally.add(steps):
            self._samples = {k: v for k, v in self._samples.items() if k in self._tally.counts}
            self._weight = sum(sample.weight for sample in self._samples.values())
        sample = self._samples.get(steps) or self._samples.setdefault(steps, _Sample())
        if len(sample.kept) < sample.size:
            return len(sample.kept)
        place = self._random.randrange(self._tally.counts[steps])
        return place if place < sample.size else None

    def _keep(self, sample: _Sample, place: int, occurrence: Occurrence) -> None:
        self._weight += occurrence.weight - sum(
            old.weight for old in sample.kept[place : place + 1]
        )
        sample.kept[place : place + 1] = [occurrence]
        if self._weight > _MOST_WEIGHT:
            self._make_room()

    def _make_room(self) -> None:
        """Empty the samples of the rarest sequences. One that goes on recurring fills again."""
        for steps in sorted(self._samples, key=self.times):
            if self._weight <= _MOST_WEIGHT // 2:
                return
            self._weight -= self._samples[steps].weight
            self._samples[steps].kept.clear()
