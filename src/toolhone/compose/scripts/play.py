"""One pass over a script, with each call answered from the journal.

The real pass stops at a call that the journal lacks. A rehearsal goes on past it, to find the reads
that can run at once and the writes that can be shown together. Nothing that it finds is trusted: a
write runs only when the real pass asks for it.
"""

import json
from collections import Counter
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

from toolhone.compose.result_types import data_in, sounds_failed
from toolhone.compose.scripts import sandbox
from toolhone.compose.scripts.sandbox import Call, Outcome
from toolhone.compose.scripts.source import GUESSING, SITE, UNKNOWN, Site, Source, is_unknown
from toolhone.compose.scripts.stubs import FINISH, Function
from toolhone.core import Tool, ToolResult
from toolhone.core.errors import NotSent, ToolError
from toolhone.core.jsontext import Json, to_json, to_text
from toolhone.core.risk import writes
from toolhone.core.router import Router
from toolhone.execution.journal import (
    READ,
    WRITE,
    Journal,
    Wanted,
    Written,
    may_have_written,
    picks,
    place_of,
    seems_to_write,
)
from toolhone.execution.lean.handles import HANDLES

MOST_CALLS = 200
_UNKNOWN = ToolResult.of(UNKNOWN)
_ANYWHERE = Site(certain=False, repeats=False, before_a_write=True)

Asking = Generator[Wanted, None, ToolResult]


class _Stop(Exception):
    """Ends the script where it stands, whatever it would catch."""


class Play:
    """The real pass.

    Attributes:
        made: Each call that it made, with its result.
        reused: The writes that a failed script had done already, each with its tool.
        overtaken: Those of them that another write may have undone since.
        beside: Those that it did not ask for, though it made another call to their operation.
        resembled: The operation at which it was stopped, since the call may have been a repeat.
        finish: The text for the user, if the script gave one.
    """

    def __init__(self, source: Source, functions: Mapping[str, Function], journal: Journal) -> None:
        self._source, self._functions, self._journal = source, functions, journal
        self.outcome = Outcome()
        self.made: list[tuple[Wanted, ToolResult]] = []
        self.reused: list[tuple[Tool, Written]] = []
        self.overtaken: list[Written] = []
        self.beside: list[Written] = []
        self.resembled = ""
        self.unused = list(journal.unrepaired)
        self.failures: list[str] = []
        self.finish: str | None = None
        self._times: Counter[str] = Counter()
        self._unsure: list[Written] = []
        self._passed: list[Written] = []
        self._writes = self._calls = 0
        self._has_changed = False

    def unanswered(self, code: str | None = None) -> Generator[Wanted, None, None]:
        """Yields each call that the journal lacks. Record its result before going on."""
        script = sandbox.run(code or self._source.code, self._journal.started, self.outcome)
        given = None
        with closing(script):
            try:
                while True:
                    call = script.send(given)
                    given = yield from self._answer(call)
            except (StopIteration, _Stop):
                return

    def _answer(self, call: Call) -> Generator[Wanted, None, Any]:
        if call.name == FINISH:
            self.finish = "\n".join(map(to_text, (*call.positional, *call.named.values())))
            raise _Stop
        self._calls += 1
        if self._calls > MOST_CALLS:
            self.outcome.error = f"It reached its limit of {MOST_CALLS} calls. Go on in another."
            raise _Stop
        try:
            if (function := self._functions.get(call.name)) is None:
                raise ToolError(f"'{call.name}' is not defined.")
            given = json.loads(to_json(function.arguments(call.positional, call.named)))
            result = yield from self._send(function.tool, HANDLES.restore(given))
        except _Stop:
            raise
        except Exception as error:
            result = ToolResult.from_exception(error)
        if not result.is_error:
            return data_in(result)
        self.failures.append(f"{call.name} failed: {result.text}")
        return RuntimeError(self.failures[-1])

    def _send(self, tool: Tool, arguments: Json) -> Asking:
        targets = tool.prepare(arguments)
        if not (isinstance(tool, Router) and picks(tool)):
            return (yield from self._result(tool, arguments))
        values = {}
        for target in targets:
            result = yield from self._send(target.tool, target.arguments)
            if result.is_error or len(targets) == 1:
                return result
            values[target.label] = data_in(result)
        return ToolResult.of(values)

    def _result(self, tool: Tool, arguments: Json) -> Asking:
        if (done := self._done_before(tool, arguments)) is not None:
            return done
        call = self._placed(tool, arguments)
        if call.place not in self._journal.answers:
            self._require_no_refusal(call)
            yield call
        return self._recorded(call)

    def _recorded(self, call: Wanted) -> ToolResult:
        self.made.append((call, self._journal.answers[call.place]))
        result, spec = self.made[-1][1], call.tool.spec
        if call.place.startswith(WRITE):
            self._writes += 1
            self._has_changed |= writes(call.tool.spec)
            if result.is_error and may_have_written(spec, result):
                self._unsure.append(Written.of(call, result))
        return result

    def _placed(self, tool: Tool, arguments: Json, writes: int | None = None) -> Wanted:
        """A read is another call after each write, since its answer may have changed."""
        kind, after = (READ, writes or self._writes) if tool.spec.hints.read_only else (WRITE, 0)
        self._times[first := _place(kind, tool, arguments, after, 0)] += 1
        return Wanted(_place(kind, tool, arguments, after, self._times[first] - 1), tool, arguments)

    def _done_before(self, tool: Tool, arguments: Json) -> ToolResult | None:
        # What only looks like a read was recorded too, and is stale once something has changed.
        if tool.spec.hints.read_only or (self._writes and not writes(tool.spec)):
            return None
        for each in self._unsure:
            if each.is_call(tool, arguments):
                return each.result
        for at, each in enumerate(self.unused):
            if each.is_call(tool, arguments):
                self.reused.append((tool, self.unused.pop(at)))
                self._unsure += [each] * each.result.is_error
                if writes(tool.spec):
                    self.overtaken += [each] * self._has_changed
                    # The recorded writes before it come too late if they are asked for now.
                    self._passed += self.unused[:at]
                    self.overtaken += [each] * (each in self._passed and not self._has_changed)
                return each.result
        self._require_no_likeness(tool, arguments)
        return None

    def _require_no_likeness(self, tool: Tool, arguments: Json) -> None:
        name = tool.spec.name
        done = [each for each in self.unused if each.name == name and not each.is_told]
        done = [e for e in done if e.result.is_error or not sounds_failed(data_in(e.result))]
        unsure = [each for each in self._unsure if each.name == name and not each.is_told]
        if not ((done or unsure) and seems_to_write(tool.spec)):
            return
        if any(each.resembles(tool.spec, arguments) for each in (*done, *unsure)):
            self.resembled = name
            self.outcome.error = (
                f"{name} {to_json(arguments)} was not run, since it may repeat a write below with "
                "other arguments. Leave it out, or ask for it again if it is meant as well."
            )
            raise _Stop
        self.beside += done

    def _require_no_refusal(self, call: Wanted) -> None:
        for place, result in self._journal.answers.items() if call.place.startswith(WRITE) else ():
            if place.startswith(WRITE) and result.failure == "denied":
                raise NotSent(
                    f"Not run, since a write was refused: {result.text}", failure="denied"
                )


class Rehearsal(Play):
    """A pass that guesses. Once it has run, `next_calls` is what to ask a host for."""

    def __init__(self, source: Source, functions: Mapping[str, Function], journal: Journal) -> None:
        super().__init__(source, functions, journal)
        self._code, self._sites = source.rehearsal
        self._site = self._first_site = -1
        self._reads: dict[str, Wanted] = {}
        self._steps: list[Wanted] = []
        self._supposed = 0
        self._first_read: dict[str, int] = {}
        self._is_lost = False
        """It has passed over a call, so it cannot tell what comes next."""

    def next_calls(self, real: Wanted) -> tuple[list[Wanted], bool]:
        """Reads to make at once, or else calls to make in order; and whether it is the second."""
        list(self.unanswered(self._code))
        if self._reads and (real.place in self._reads or real.place.startswith(WRITE)):
            return list(self._reads.values()), False
        while self._steps and self._steps[-1].place.startswith(READ):
            self._steps.pop()
        if len(self._steps) > 1 and self._steps[0] == real:
            return self._steps, True
        return [real], False

    def _answer(self, call: Call) -> Generator[Wanted, None, Any]:
        is_guessing = bool(self._reads or self._steps)
        if call.name == GUESSING:
            self._is_lost |= is_guessing and call.positional[0] not in (None, self._site)
            return is_guessing
        self._site = call.named.pop(SITE, -1)
        if is_guessing and call.name != FINISH and is_unknown([call.positional, call.named]):
            self._calls += 1
            self._is_lost = True
            if self._calls > MOST_CALLS:
                raise _Stop
            return UNKNOWN
        failures = len(self.failures)
        given = yield from super()._answer(call)
        self._is_lost |= is_guessing and len(self.failures) > failures
        return given

    def _result(self, tool: Tool, arguments: Json) -> Asking:
        yield from ()
        if (done := self._done_before(tool, arguments)) is not None:
            return done
        call = self._placed(tool, arguments, self._writes + self._supposed)
        is_first = not (self._reads or self._steps)
        if call.place.startswith(READ):
            # A condition that reads the same thing again is waiting for the writes to change it.
            then = self._first_read.setdefault(_place(READ, tool, arguments, 0, 0), self._supposed)
            self._is_lost |= then < self._supposed and not self._here.certain
        if is_first and call.place in self._journal.answers:
            return self._recorded(call)
        if call.place.startswith(READ):
            return self._read(call, is_first)
        self._require_no_refusal(call)
        if not self._journal.looks_ahead:
            raise _Stop
        self._supposed += 1
        if not (self._reads or self._is_lost):
            self._steps.append(call)
        return _UNKNOWN

    @property
    def _here(self) -> Site:
        return self._sites[self._site] if self._site >= 0 else _ANYWHERE

    def _read(self, call: Wanted, is_first: bool) -> ToolResult:
        site = self._here
        if self._supposed and not site.before_a_write:
            raise _Stop
        places = [_place(READ, *call[1:], after, 0) for after in range(self._writes, -1, -1)]
        known = next(filter(None, map(self._journal.answers.get, places)), None)
        if known is not None:
            if is_first:  # it is read again after a write, and so would all the others be
                raise _Stop
            if self._steps and not self._is_lost:
                self._steps.append(call)
            return known
        if not self._reads:
            self._first_site = self._site
        if not self._reads or site.certain or (site.repeats and self._site == self._first_site):
            self._reads.setdefault(places[0], call._replace(place=places[0]))
        return _UNKNOWN


def _place(kind: str, tool: Tool, arguments: Json, after: int, time: int) -> str:
    return place_of(kind, tool.spec.name, arguments, after, time)
