"""Finds whether a model decided from a result to write at all. A pipeline would not."""

from collections.abc import Sequence
from math import prod
from typing import Any, NoReturn

from toolhone.core.jsontext import to_json
from toolhone.core.risk import writes
from toolhone.learn.flows import Flow, Path, Produced, Run, Unfit
from toolhone.text.words import key_words, stem, terms
from toolhone.usage.masking import PLACEHOLDER, masked

_SAME_REQUEST = 0.8
_BY_CHANCE = 0.01
_Field = tuple[int, Path]


class Guard:
    """Is shown every run of the steps before a write after which the model did not try it.

    Each method raises Unfit if the write had a condition, or if that cannot be ruled out.
    """

    def __init__(self, runs: Sequence[Run], flow: Flow, write: int) -> None:
        self.specs, self.write, self._name = runs[0].specs, write, runs[0].specs[write].name
        taken = [each for step in flow for each in step.values() if isinstance(each, Produced)]
        for step, spec in enumerate(self.specs[:write]):
            feeds = writes(spec) or any(each.step == step for each in taken)
            if not feeds and any(step in run.seen_before(write) for run in runs):
                raise Unfit(
                    f"the model read {spec.name} only to decide whether to call {self._name}"
                )
        self._needed = [each for each in taken if each.step < write]
        self._asked = set(map(_words, runs))
        earlier = (terms(spec.name) for spec in self.specs[:write])
        self._verbs = set(terms(self._name)).difference(*earlier)
        self._runs, self._unexplained = len(runs), ""
        went = [self._fields(run) for run in runs]
        self._went = {
            field: _Values([each.get(field) for each in went])
            for field in dict.fromkeys(field for each in went for field in each)
        }

    def add(self, stop: Run) -> None:
        # Where a value that it needs is missing, the pipeline stops by itself.
        if any(dict(stop.nodes[each.step]).get(each.path) is None for each in self._needed):
            return
        fields = self._fields(stop)
        for field in self._went | fields:
            values = self._went.get(field) or _Values([None])
            if not values.admits(fields.get(field)):
                self._refuse(field, "one value" if len(values.seen) == 1 else "some values")
        if not (words := _words(stop)):
            self._unexplained = "and no request was recorded to say why"
        elif words & self._verbs or any(
            len(words & each) >= _SAME_REQUEST * len(each) for each in self._asked
        ):
            self._unexplained = "for a like request"

    def close(self) -> None:
        for field, values in self._went.items():
            # The chance that the largest few of all the values would be those of the stops.
            count = max(values.above, values.below)
            ranks = (values.numbers - each for each in range(count))
            if prod(rank / (rank + self._runs) for rank in ranks) < _BY_CHANCE:
                self._refuse(field, "small values" if count > values.below else "large values")
        if self._unexplained:
            raise Unfit(f"the model did not always go on to {self._name}, {self._unexplained}")

    def _refuse(self, field: _Field, how: str) -> NoReturn:
        step, path = field
        name = ".".join(part for part in path if isinstance(part, str)) or "result"
        whose = f"{self.specs[step].name}'s '{name}'"
        raise Unfit(f"the model went on to {self._name} only for {how} of {whose}")

    def _fields(self, run: Run) -> dict[_Field, Any]:
        nodes = ((step, *node) for step in range(self.write) for node in run.nodes[step])
        return {(step, path): v for step, path, v in nodes if not isinstance(v, dict | list)}


class _Values:
    """Those of one field when the model went on, and where the stops' numbers lie beside them."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.seen = set(map(to_json, values))
        is_number = len(self.seen) > 1 and all(type(each) in (int, float) for each in values)
        self._range = (min(values), max(values)) if is_number else None
        self._are_few = len(self.seen) == 1 or 3 * len(self.seen) <= len(values)
        self.numbers = self.above = self.below = 0

    def admits(self, value: Any) -> bool:
        if self._range and isinstance(value, int | float):
            self.numbers += 1
            self.below += value < self._range[0]
            self.above += value > self._range[1]
        return bool(self._range) or not self._are_few or to_json(value) in self.seen


def _words(run: Run) -> frozenset[str]:
    given = ((call.name, call.arguments or {}) for call in run.occurrence.calls)
    text = PLACEHOLDER.sub(" ", masked(run.occurrence.request or "", given))
    return frozenset(map(stem, key_words(text)))
