"""Finds whether a model decided from a result to write at all. A pipeline would not."""

from collections.abc import Iterator, Sequence
from math import comb
from typing import Any

from toolhone.core.jsontext import to_json
from toolhone.learn.flows import Flow, Item, Produced, Run, Unfit, writes
from toolhone.text.words import key_words, stem, terms
from toolhone.usage.masking import PLACEHOLDER, masked

_SAME_REQUEST = 0.8
_BY_CHANCE = 0.01


def check_unconditional(runs: Sequence[Run], flow: Flow, write: int, stops: Sequence[Run]) -> None:
    """Raises Unfit if the write had a condition, or if that cannot be ruled out.

    Args:
        stops: Runs of the steps before the write, after which the model did not try it.
    """
    specs, name = runs[0].specs, runs[0].specs[write].name
    taken = [each for step in flow for each in step.values() if isinstance(each, Produced)]
    for step in range(write):
        feeds = writes(specs[step]) or any(each.step == step for each in taken)
        if not feeds and any(step in run.seen_before(write) for run in runs):
            raise Unfit(f"the model read {specs[step].name} only to decide whether to call {name}")
    # Where a value that it needs is missing, the pipeline stops by itself.
    needed = [each for each in taken if each.step < write]
    stops = [s for s in stops if all(dict(s.nodes[n.step]).get(n.path) is not None for n in needed)]
    for step in range(write) if stops else ():
        for field, how in _telling_fields(runs, stops, step):
            raise Unfit(
                f"the model went on to {name} only for {how} of {specs[step].name}'s '{field}'"
            )
    asked = [_words(run) for run in runs]
    verbs = set(terms(name)).difference(*(terms(spec.name) for spec in specs[:write]))
    for words in map(_words, stops):
        is_alike = any(len(words & each) >= _SAME_REQUEST * len(each) for each in asked)
        if not words or is_alike or words & verbs:
            why = "for a like request" if words else "and no request was recorded to say why"
            raise Unfit(f"the model did not always go on to {name}, {why}")


def _words(run: Run) -> set[str]:
    given = ((call.name, call.arguments or {}) for call in run.occurrence.calls)
    text = PLACEHOLDER.sub(" ", masked(run.occurrence.request or "", given))
    return set(map(stem, key_words(text)))


def _telling_fields(
    runs: Sequence[Run], stops: Sequence[Run], step: int
) -> Iterator[tuple[str, str]]:
    """The fields of a result that had other values when the model stopped."""
    went, stopped = ([_fields(run, step) for run in own] for own in (runs, stops))
    for path in dict.fromkeys(path for fields in (*went, *stopped) for path in fields):
        field = ".".join(part for part in path if isinstance(part, str)) or "result"
        ours: list[Any] = [fields.get(path) for fields in went]
        others = [fields.get(path) for fields in stopped]
        seen = set(map(to_json, ours))
        if len(seen) == 1:
            if not seen.issuperset(map(to_json, others)):
                yield field, "one value"
        elif all(isinstance(each, int | float) for each in ours):
            numbers = [each for each in others if isinstance(each, int | float)]
            above, below = sum(n > max(ours) for n in numbers), sum(n < min(ours) for n in numbers)
            # The chance that the largest few of all the values would be those of the stops.
            count = max(above, below)
            if comb(len(numbers), count) < _BY_CHANCE * comb(len(numbers) + len(ours), count):
                yield field, "small values" if above > below else "large values"
        elif 3 * len(seen) <= len(ours) and not seen.issuperset(map(to_json, others)):
            yield field, "some values"


def _fields(run: Run, step: int) -> dict[tuple[str | Item, ...], Any]:
    return {path: value for path, value in run.nodes[step] if not isinstance(value, dict | list)}
