"""Finds which earlier results a call's arguments came from, so that a trace need hold neither."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from toolhone.core.jsontext import Json, to_json
from toolhone.execution.tracing.span import Span

_RESULTS_KEPT = 16
_CHARACTERS_KEPT = 50_000
_VALUES_CHECKED = 64
# Shorter values, such as 1 or "es", turn up in any text by chance.
_SHORTEST = 3
_WORD_CHARACTER = re.compile(r"\w")


class _Earlier(NamedTuple):
    span_id: str
    turn: int | None
    given: str
    result: str


class Lineage:
    """The latest results of one caller. `known` is what it had before any call."""

    def __init__(self, known: str = "") -> None:
        self._known = known[:_CHARACTERS_KEPT].casefold()
        self._earlier: deque[_Earlier] = deque(maxlen=_RESULTS_KEPT)

    def remember(self, span: Span, given: str, result: str) -> None:
        kept = _Earlier(span.span_id, span.turn, given, result[:_CHARACTERS_KEPT])
        self._earlier.append(kept)

    def origins(self, arguments: Json, turn: int | None) -> tuple[str, ...]:
        """For each argument, the latest call that gave it without having been given it."""
        # A model writes all the calls of a turn before it sees any of their results.
        seen = [each for each in tuple(self._earlier) if turn is None or each.turn != turn]
        found: dict[str, None] = {}
        for value in islice(_values(arguments), _VALUES_CHECKED) if seen else ():
            if holds(self._known, value.casefold()):
                continue
            for earlier in reversed(seen):
                if holds(earlier.result, value) and not holds(earlier.given, value):
                    found[earlier.span_id] = None
                    break
        return tuple(found)


def outline(arguments: Json) -> str:
    """The values among the arguments, as text to search."""
    return "\n".join(islice(_values(arguments), _VALUES_CHECKED))


def _values(value: object, depth: int = 0) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value if depth < 8 else ():
            yield from _values(item, depth + 1)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        text = str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()
        if len(text) >= _SHORTEST:
            yield text[:1000]


def holds(text: str, value: str) -> bool:
    """Whether the value is in the text as whole words, plainly or escaped as in JSON."""
    for form in {value, to_json(value)[1:-1]}:
        start = text.find(form)
        while start >= 0:
            before = start > 0 and _WORD_CHARACTER.match(text, start - 1)
            after = len(form) < 1000 and _WORD_CHARACTER.match(text, start + len(form))
            if not before and not after:
                return True
            start = text.find(form, start + len(form))
    return False
