"""The programs in a host's history: their journals, their next calls, and their results."""

import json
import os
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import datetime
from hashlib import sha256
from typing import Any

from cachetools import LRUCache

from toolhone.adapter.steps import (
    NOT_RUN,
    Batch,
    Step,
    mark_of,
    restored,
    start_in,
    step_of,
    stored,
)
from toolhone.adapter.tools import FrameworkCall, Heard
from toolhone.compose.result_types import data_in
from toolhone.core import ToolCall, ToolResult
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json, to_json
from toolhone.execution.approval import asked_ahead
from toolhone.execution.journal import (
    REMARK,
    STEP,
    Journal,
    Program,
    Unanswered,
    Written,
    as_edited,
    carried,
)

_LOST = to_json({"error": "It gave no answer.", "failure": "timeout"})
_LONGEST_ANSWER = 400

Find = Callable[[ToolCall], tuple[Program, Json] | None]
"""The program that a call starts, and its arguments."""


@dataclass(eq=False)
class Run:
    """One program, as the history has it.

    Attributes:
        at: Where its own result stands in the history.
        request: How many requests there have been, up to the one that it answers.
        is_open: Nobody has spoken since it started.
        result: None while it has calls to make.
    """

    call: ToolCall
    at: int
    request: int
    program: Program
    arguments: Json
    started: datetime
    steps: dict[str, tuple[ToolCall, str]] = field(default_factory=dict)
    is_open: bool = True
    journal: Journal = field(default_factory=Journal)
    result: ToolResult | None = None

    @property
    def name(self) -> str:
        return f"{self.call.id} {self.started}"

    @property
    def rounds(self) -> set[int]:
        return {step.round for step in map(step_of, self.steps) if step}


class Programs:
    """Any number of conversations share it. What it keeps only saves work, or a second question."""

    def __init__(self, find: Find) -> None:
        self._find, self._lock = find, threading.Lock()
        self._ended: LRUCache[bytes, tuple[ToolResult, Sequence[Written]]] = LRUCache(512)
        self._values: LRUCache[str, tuple[str, Any]] = LRUCache(1024)
        self._batches: LRUCache[tuple[str, str], Batch] = LRUCache(1024)
        self._runs: LRUCache[tuple[str, str], Run] = LRUCache(256)

    def in_history(self, messages: Sequence[Heard]) -> list[Run]:
        runs: list[Run] = []
        calls: dict[str, ToolCall] = {}
        owners: dict[str, Run] = {}
        request = 0
        for at, message in enumerate(messages):
            request += message.role == "user"
            if message.role == "user" or is_models(message):
                for run in runs:
                    run.is_open = False
            for call in message.calls:
                calls[call.id] = call
                if (step := step_of(call.id)) and step.program in owners:
                    owners[step.program].steps[call.id] = call, _LOST
            for call_id, text in message.answers.items():
                if step := step_of(call_id):
                    if step.program in owners and call_id in calls:
                        owners[step.program].steps[call_id] = calls[call_id], text
                elif call_id in calls and (start := start_in(text)):
                    owners.pop(mark_of(call_id), None)
                    if found := self._find(calls[call_id]):
                        arguments = found[1] if start[1] is None else start[1]
                        runs.append(Run(calls[call_id], at, request, found[0], arguments, start[0]))
                        owners[mark_of(call_id)] = runs[-1]
        return runs

    async def replay(
        self, runs: Sequence[Run], end: Callable[[Run, ToolResult], Awaitable[ToolResult]]
    ) -> Sequence[Written]:
        """Give each its `result`, or else its next calls. `end` is told once of each result."""
        unrepaired: Sequence[Written] = ()
        for before, run in zip([None, *runs], runs, strict=False):
            for _ in range(before.request if before else 0, run.request):
                unrepaired = carried(unrepaired)
            known = [
                run.name,
                run.arguments,
                [*run.steps.items()],
                [(*w[:2], *w[3:]) for w in unrepaired],
            ]
            key = sha256(ascii(known).encode()).digest()
            with self._lock:
                ended = self._ended.get(key)
            if ended is None:
                run.journal = self._journal(run, unrepaired)
                result = await _resumed(run, run.journal)
                # A history that lacks a round has been trimmed, and going on would repeat it.
                if result is None and run.is_open and run.rounds == {*range(len(run.rounds))}:
                    continue
                ended = await end(run, result or _unfinished(run)), run.journal.unrepaired
                if end is not _as_it_is:
                    with self._lock:
                        self._ended[key] = ended
            run.result, unrepaired = ended
        return unrepaired

    async def unrepaired(self, history: Sequence[Heard], call: ToolCall) -> Sequence[Written]:
        """What a plain call must not repeat. Nothing, if the model has been told so already."""
        if not (runs := self.in_history(history)):
            return ()
        since = history[runs[-1].at :]
        calls = (each for message in since for each in message.calls if not step_of(each.id))
        if any(each.id != call.id and each == replace(call, id=each.id) for each in calls):
            return ()
        unrepaired = await self.replay(runs, _as_it_is)
        for _ in (message for message in since if message.role == "user"):
            unrepaired = carried(unrepaired)
        return unrepaired

    def _journal(self, run: Run, unrepaired: Sequence[Written]) -> Journal:
        journal = Journal(run.started, unrepaired=unrepaired, rehearses=run.is_open)
        for call_id, (_, text) in run.steps.items():
            if (result := restored(text)) is None:
                # Its guesses were wrong once, and each would be another question for a person.
                journal.looks_ahead = False
            elif step := step_of(call_id):
                with self._lock:
                    kept = self._values.get(call_id)
                if kept and kept[0] == text:
                    result.value = _copy(kept[1])
                journal.answers[step.place] = result
        return journal

    def next_batch(self, run: Run, name_of: Callable[..., str]) -> Batch:
        journal, token, calls = run.journal, os.urandom(3).hex(), []
        for turn, wanted in enumerate(journal.wanted):
            order = turn if journal.in_order else None
            step = Step(mark_of(run.call.id), wanted.place, len(run.rounds), token, order)
            calls.append(ToolCall(step.id, name_of(wanted.tool), _plain(wanted.arguments)))
        batch = self.batch_of(step)
        batch.calls = calls
        with self._lock:
            self._runs[step.program, token] = run
        return batch

    def batch_of(self, step: Step) -> Batch:
        with self._lock:
            return self._batches.setdefault((step.program, step.batch), Batch())

    async def run_of(self, step: Step, history: Sequence[Heard]) -> Run | None:
        """The program when it asked for this call. After a restart it comes from the history."""
        with self._lock:
            if (run := self._runs.get((step.program, step.batch))) is not None:
                return run
        asked = (at for at, each in enumerate(history) if _calls_in(each, step))
        runs = self.in_history(history[: next(asked, len(history))])
        await self.replay([*runs], _as_it_is)
        mine = (each for each in reversed(runs) if mark_of(each.call.id) == step.program)
        if (run := next(mine, None)) is None or run.result is not None:
            return None
        with self._lock:
            self._runs[step.program, step.batch] = run
        return run

    async def make(
        self, step: Step, handed: FrameworkCall, send: Callable[[Run | None], Awaitable[ToolResult]]
    ) -> ToolResult:
        """One call's result, whose text is for the host to store."""
        batch, result = self.batch_of(step), None
        try:
            is_next = step.turn is None or await batch.arrive(step.turn)
            if not is_next and batch.paused:
                raise batch.paused
            run = await self.run_of(step, handed.history) if is_next else None
            if batch.refusal and not step.turn:
                result = batch.refusal
            elif step.turn is None or (run and await self._is_wanted(step, run, batch, handed)):
                result = await self._sent(step, handed.call, run, batch, send)
        except BaseException:
            batch.leave(step.turn or 0, ran=False)
            raise
        if result is None:
            batch.leave(step.turn or 0, ran=False)
            return ToolResult(handed.call.id, handed.call.name, NOT_RUN)
        is_step = step.place.startswith(STEP)
        text = stored(result, result.value if is_step else data_in(result))
        if is_step and not result.is_error:  # a step's transform may expect an object
            with self._lock:
                self._values[handed.call.id] = text, _copy(result.value)
        if step.turn is not None:
            batch.results[step.place] = restored(text) or result
            batch.leave(step.turn, ran=True)
        return replace(result, text=text, content=(), structured=None)

    async def _is_wanted(self, step: Step, run: Run, batch: Batch, handed: FrameworkCall) -> bool:
        """Whether the real program asks for this call next, and nobody refused one of its batch."""
        answers = {key: text for each in handed.history for key, text in each.answers.items()}
        for turn, wanted in enumerate(run.journal.wanted):
            call_id = step._replace(place=wanted.place, turn=turn).id
            earlier = restored(answers[call_id]) if call_id in answers else None
            if earlier and earlier.failure == "denied":
                return False
            if handed.refused(ToolCall(call_id, wanted.tool.spec.name, wanted.arguments)):
                return False
        known = run.journal.answers | batch.results
        journal = replace(run.journal, answers=known, wanted=[], rehearses=False)
        return await _resumed(run, journal) is None and journal.wanted[0].place == step.place

    async def _sent(
        self,
        step: Step,
        call: ToolCall,
        run: Run | None,
        batch: Batch,
        send: Callable[[Run | None], Awaitable[ToolResult]],
    ) -> ToolResult:
        token = asked_ahead.set(batch.ahead)
        try:
            result = await send(run)
        finally:
            asked_ahead.reset(token)
        wanted = (each for each in (run.journal.wanted if run else ()) if each.place == step.place)
        remark = (result.meta or {}).get(REMARK)
        result = replace(result, meta={REMARK: remark} if remark else None)
        edited = any(_plain(each.arguments) != call.arguments for each in wanted)
        return as_edited(result, call.arguments) if edited and not remark else result


def is_models(message: Heard) -> bool:
    """Whether it is a reply that a model made, as against a round of a program's calls."""
    is_round = message.calls and all(step_of(call.id) for call in message.calls)
    return message.role == "assistant" and not is_round


def _calls_in(message: Heard, step: Step) -> bool:
    steps = (step_of(call.id) for call in message.calls)
    return any(each and (each.program, each.batch) == (step.program, step.batch) for each in steps)


async def _resumed(run: Run, journal: Journal) -> ToolResult | None:
    try:
        return await run.program.resume(run.program.prepare(deepcopy(run.arguments)), journal)
    except Unanswered:
        return None
    except ToolError as error:
        return ToolResult.from_exception(error)


async def _as_it_is(run: Run, result: ToolResult) -> ToolResult:
    return result


def _unfinished(run: Run) -> ToolResult:
    made = [
        f"- {call.name} {to_json(call.arguments)} -> {result.flagged_text[:_LONGEST_ANSWER]}"
        for call, text in run.steps.values()
        if (result := restored(text)) is not None
    ]
    heading = "These calls were made:" if made else "No call of it is on record."
    text = "\n".join([f"It was stopped before its end. {heading}", *made])
    return ToolResult(text=text, failure="tool_error")


def _plain(arguments: Json) -> Json:
    plain: Json = json.loads(to_json(arguments))
    return plain


def _copy(value: Any) -> Any:
    with suppress(Exception):  # such as an open file
        return deepcopy(value)
    return value
