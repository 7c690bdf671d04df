"""Works out where each argument of a recurring sequence came from, and whether a model chose it."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from toolhone.core import Catalog, ToolSpec
from toolhone.core.jsontext import Json, to_json, to_text
from toolhone.core.names import split_words
from toolhone.core.risk import writes
from toolhone.core.secrets import REDACTED
from toolhone.execution.lean.formats import parse_data
from toolhone.execution.tracing.lineage import holds
from toolhone.execution.tracing.span import Span
from toolhone.execution.tracing.tracer import LONGEST_TEXT
from toolhone.learn.sequences import Occurrence

_AGREEMENT = 0.8
_MOST_VALUES = 5_000
_DEEPEST = 8
_SHORTEST_IN_TEXT = 3
_WORDS_OF_PROSE = 5


class Item(NamedTuple):
    """A list's item. `is_only` says that there was no other to choose."""

    place: int
    is_only: bool


Path = tuple[str | Item, ...]


class Given(NamedTuple):
    """An argument that the caller gives, named by the step and parameter that first take it."""

    step: int
    parameter: str


class Produced(NamedTuple):
    """An argument that is in an earlier step's result."""

    step: int
    path: Path


Flow = list[dict[str, Given | Produced]]


class Unfit(Exception):
    """The sequence cannot be one tool. The message says why."""


def value_of(call: Span, spec: ToolSpec) -> Any:
    """What a pipeline would get of a result, of which a trace has only the text.

    An MCP tool gives its structured content, which may wrap the text in its one property.
    """
    text = call.result or ""
    data = parse_data(text)
    properties = (spec.output_schema or {}).get("properties") or {}
    if len(properties) == 1 and not (isinstance(data, dict) and properties.keys() & data.keys()):
        ((key, schema),) = properties.items()
        kind = schema.get("type") if isinstance(schema, dict) else None
        value = text if kind == "string" else _parsed(text)
        return {key: [value] if kind == "array" and not isinstance(value, list) else value}
    return text if data is None else data


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _nodes(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    yield path, value
    if len(path) >= _DEEPEST:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _nodes(item, (*path, key))
    elif isinstance(value, list):
        for place, item in enumerate(value):
            yield from _nodes(item, (*path, Item(place, len(value) == 1)))


def _scalars(value: Any) -> list[Any]:
    return [each for _, each in _nodes(value) if not isinstance(each, dict | list)]


def _same(one: Any, other: Any) -> bool:
    """Flags and empty values are equal by chance."""
    if isinstance(one, bool) or isinstance(other, bool) or one in (None, "", [], {}, REDACTED):
        return False
    return bool(one == other)


@dataclass(frozen=True)
class Run:
    """An occurrence as a pipeline would see it. Pinned arguments are left out."""

    occurrence: Occurrence
    specs: Sequence[ToolSpec]

    @cached_property
    def arguments(self) -> list[Json]:
        given = (call.arguments or {} for call in self.occurrence.calls)
        return [
            {
                key: value
                for key, value in each.items()
                if key in spec.parameters and value is not None
            }
            for each, spec in zip(given, self.specs, strict=False)
        ]

    @cached_property
    def results(self) -> list[Any]:
        return [value_of(*pair) for pair in zip(self.occurrence.calls, self.specs, strict=False)]

    @cached_property
    def nodes(self) -> list[list[tuple[Path, Any]]]:
        return [list(islice(_nodes(result), _MOST_VALUES)) for result in self.results]

    def seen_before(self, step: int) -> list[int]:
        """The steps whose results the model had read: not those that it called in one reply."""
        calls = self.occurrence.calls
        turn = calls[step].turn
        return [at for at in range(step) if turn is None or calls[at].turn != turn]

    def givers(self, step: int, name: str) -> Iterator[Given]:
        value = self.arguments[step][name]
        for at, earlier in enumerate(self.arguments[:step]):
            for key, each in earlier.items():
                if _same(value, each) or (key == name and value == each == REDACTED):
                    yield Given(at, key)

    def producers(self, step: int, name: str) -> Iterator[Produced]:
        value = self.arguments[step][name]
        for at in reversed(self.seen_before(step)):
            for path, node in self.nodes[at]:
                # A trace has no secret's value, so a token is followed by its name.
                by_name = value == REDACTED and path[-1:] == (name,)
                is_number = not path and isinstance(node, str) and _same(value, _parsed(node))
                if by_name or is_number or _same(value, node):
                    yield Produced(at, path)

    def was_asked(self, value: Any) -> bool:
        """Whether the request states it."""
        request = (self.occurrence.request or "").casefold()
        texts = [to_text(each).casefold().removesuffix(".0") for each in _scalars(value)]
        return bool(request) and all(text and holds(request, text) for text in texts)

    def was_read(self, step: int, name: str) -> int | None:
        """The step in whose result the model found the value, or part of it, if in any."""
        known = [each for given in self.arguments[:step] for each in _scalars(given)]
        for value in _scalars(self.arguments[step][name]):
            if not _same(value, value) or value in known or self.was_asked(value):
                continue
            for at in self.seen_before(step):
                if self._shows(at, value):
                    return at
        return None

    def _shows(self, step: int, value: Any) -> bool:
        text, result = to_text(value), self.occurrence.calls[step].result or ""
        # It may be in the part of a long result that was not recorded.
        if len(result) > LONGEST_TEXT or any(_same(value, node) for _, node in self.nodes[step]):
            return True
        if len(words := set(split_words(text))) >= _WORDS_OF_PROSE:
            new = words - set(split_words(self.occurrence.request or ""))
            return 2 * len(new.intersection(split_words(result))) > len(words)
        is_plain_text = isinstance(self.results[step], str)
        return (is_plain_text or len(text) >= _SHORTEST_IN_TEXT) and holds(result, text)

    def was_made_up(self, step: int, name: str) -> bool:
        """Whether a recorded request has no word of it."""
        value, request = self.arguments[step][name], self.occurrence.request
        if not request or not _same(value, value) or not self.seen_before(step):
            return False
        said = re.findall(r"[^\W_]+", " ".join(map(to_text, _scalars(value))).casefold())
        asked = set(re.findall(r"[^\W\d_]+|\d+", request.casefold()))
        return not self.was_asked(value) and asked.isdisjoint(said)


def writes_in(catalog: Catalog) -> set[str]:
    return {spec.name for spec in (*catalog.uncurated.specs, *catalog.specs) if writes(spec)}


def flow_of(runs: Sequence[Run]) -> Flow:
    """Each step's arguments, by where most runs took them from. Raises Unfit."""
    specs = runs[0].specs
    flow: Flow = []
    for step in range(len(specs)):
        # What a read was given decides a later write as much as the write's own arguments do.
        is_strict = any(map(writes, specs[step:]))
        names = dict.fromkeys(name for run in runs for name in run.arguments[step])
        flow.append({})
        for name in names:
            giving = [run for run in runs if name in run.arguments[step]]
            origin = _origin(giving, step, name, is_strict, always=len(giving) == len(runs))
            # A value that a result gave once and later steps repeat is still that result's.
            flow[step][name] = (
                flow[origin.step].get(origin.parameter, origin)
                if isinstance(origin, Given)
                else origin
            )
    return flow


def _origin(
    runs: Sequence[Run], step: int, name: str, is_strict: bool, *, always: bool
) -> Given | Produced:
    spec, enough = runs[0].specs[step], _AGREEMENT * len(runs)
    values = [run.arguments[step][name] for run in runs]
    varies = len(set(map(to_json, values))) > 1
    givers = Counter(giver for run in runs for giver in run.givers(step, name))
    for giver, times in givers.most_common():
        if (
            always
            and times == len(runs)
            and (varies or _may_be_one(giver.parameter, name, values[0]))
        ):
            return giver
    if sum(map(Run.was_asked, runs, values)) < enough and always:
        found = [list(run.producers(step, name)) for run in runs]
        if produced := _agreed(found, is_strict):
            others = [run for run, each in zip(runs, found, strict=True) if produced not in each]
            if not (is_strict and any(run.was_read(step, name) is not None for run in others)):
                return produced
    read = [at for run in runs if (at := run.was_read(step, name)) is not None]
    if read and (is_strict or len(read) > len(runs) - enough):
        source = runs[0].specs[read[0]].name
        raise Unfit(f"the model chose {spec.name}'s '{name}' from what {source} returned")
    if is_strict and varies and 2 * sum(run.was_made_up(step, name) for run in runs) > len(runs):
        raise Unfit(f"the model worked out {spec.name}'s '{name}', which no request stated")
    return Given(step, name)


def _may_be_one(first: str, second: str, value: Any) -> bool:
    """For two arguments that never changed: a small number is equal by chance."""
    return first == second or len(to_text(value)) > _SHORTEST_IN_TEXT


def _agreed(found: Sequence[Sequence[Produced]], is_strict: bool) -> Produced | None:
    """The place that most runs agree on. Only before reads may it be the first item of several."""
    choices = [[each for each in places if _is_no_choice(each.path)] for places in found]
    firsts = [[_as_first(each) for each in places if _is_first(each.path)] for places in found]
    for candidates in [choices] if is_strict else [choices, firsts]:
        votes = Counter(each for places in candidates for each in dict.fromkeys(places))
        for produced, times in votes.most_common(1):
            if times >= _AGREEMENT * len(found):
                return produced
    return None


def _is_no_choice(path: Path) -> bool:
    return all(part.is_only for part in path if isinstance(part, Item))


def _is_first(path: Path) -> bool:
    return all(part.place == 0 for part in path if isinstance(part, Item))


def _as_first(produced: Produced) -> Produced:
    path = tuple(Item(0, False) if isinstance(part, Item) else part for part in produced.path)
    return produced._replace(path=path)
