"""The tool that runs a script, by making its calls or by handing them to a host."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import takewhile

from toolhone.compose.scripts.play import Play, Rehearsal
from toolhone.compose.scripts.report import report
from toolhone.compose.scripts.source import Source
from toolhone.compose.scripts.stubs import Function
from toolhone.core import ToolCall, ToolResult, ToolSpec
from toolhone.core.errors import ToolError, control_flow_in
from toolhone.core.jsontext import Json
from toolhone.core.loops import all_of, in_own_thread
from toolhone.core.router import Target, resolve
from toolhone.core.tool import Invocation, current_invocation
from toolhone.execution import Executor
from toolhone.execution.approval import AskedAhead, approvals_of, asked_ahead
from toolhone.execution.journal import (
    READ,
    WRITE,
    Journal,
    Program,
    ProgramHost,
    Unanswered,
    Wanted,
    Written,
    cannot_pause,
    program_host,
)

_READS_AT_ONCE = 8


class ScriptTool(Program):
    """Runs the Python in its argument `code`, which may call `functions`."""

    def __init__(
        self, spec: ToolSpec, functions: Mapping[str, Function], learnt: Mapping[str, Json]
    ) -> None:
        super().__init__(spec)
        self.functions, self._learnt = functions, learnt
        self._read = lru_cache(32)(partial(Source, functions=functions))

    async def resume(self, prepared: Json, journal: Journal) -> ToolResult:
        source = await in_own_thread(self._read, prepared["code"])
        play = Play(source, self.functions, journal)
        if (call := await in_own_thread(next, play.unanswered(), None)) is None:
            return report(play, journal, self._learnt)
        journal.wanted = [call]
        if journal.rehearses:
            journal.wanted, journal.in_order = await self._rehearsed(source, journal, call)
        raise Unanswered

    async def execute(self, prepared: Json) -> ToolResult:
        source = await in_own_thread(self._read, prepared["code"])
        host = program_host.get() or ProgramHost()
        calls = _Calls(current_invocation.get(), host)
        before = host.unrepaired
        journal = Journal(unrepaired=before, looks_ahead=bool(calls.approvals))
        play = Play(source, self.functions, journal)
        unanswered, alone = play.unanswered(), set[str]()
        try:
            while (call := await in_own_thread(next, unanswered, None)) is not None:
                while call.place not in journal.answers:
                    wanted, name = [call], call.tool.spec.name
                    if name not in alone and (call.place.startswith(READ) or calls.must_ask(call)):
                        wanted, _ = await self._rehearsed(source, journal, call)
                    if wanted == [call] and call.place.startswith(READ):
                        alone.add(name)
                    await calls.make(wanted, journal)
        except BaseException as error:
            # Whatever stopped it, the script that comes next must know what was written.
            play.outcome.error = "It was interrupted."
            done = [Written.of(*each) for each in play.made if each[0].place[0] == WRITE]
            if (stopped := cannot_pause(error, done)) is not None:
                return stopped
            play.made += calls.under_way
            if not isinstance(error, Exception) or control_flow_in(error):
                raise
            # The model must still be told what was written.
            play.outcome.error = ToolResult.from_exception(error).text
        finally:
            with suppress(ValueError):  # after a cancellation, its thread may still be in it
                unanswered.close()
            result = report(play, journal, self._learnt)
            # Another program of the same reply may have added its own since.
            others = [each for each in host.unrepaired if id(each) not in map(id, before)]
            host.unrepaired = [*others, *journal.unrepaired]
        return result

    async def _rehearsed(
        self, source: Source, journal: Journal, call: Wanted
    ) -> tuple[list[Wanted], bool]:
        return await in_own_thread(Rehearsal(source, self.functions, journal).next_calls, call)


class _Calls:
    """Makes a script's calls through the executor that runs it."""

    def __init__(self, running: Invocation | None, host: ProgramHost) -> None:
        self._running, self._host, self._ahead = running, host, AskedAhead()
        self._executor = running.executor if running else Executor([])
        self.approvals = approvals_of(self._executor, running.outer_guards if running else ())
        self.under_way: list[tuple[Wanted, ToolResult]] = []

    def must_ask(self, call: Wanted) -> bool:
        return bool(self.approvals) and not all(map(self._ahead.covers, writes_in([call])))

    async def make(self, wanted: list[Wanted], journal: Journal) -> None:
        """All of them, if they are reads. Otherwise it asks about all, and makes the first."""
        if (first := wanted[0]).place.startswith(READ):
            slots = asyncio.Semaphore(_READS_AT_ONCE)

            async def read(call: Wanted) -> None:
                async with slots:
                    journal.answers[call.place] = await self._dispatch(call)

            await all_of(map(read, wanted))
            return
        try:
            if self._running and self.approvals:
                name, call_id = self._running.called_as, self._running.call_id
                layers = (*self._running.outer_guards, *getattr(self._executor, "middleware", ()))
                sure = writes_in([*takewhile(lambda call: call.place[0] == WRITE, wanted)])
                await self._ahead.ask(layers, writes_in(wanted), name, call_id, len(sure))
        except ToolError as refusal:
            journal.answers[first.place] = ToolResult.from_exception(refusal)
            return
        self.under_way = [(first, ToolResult(text="It was interrupted.", failure="timeout"))]
        token = asked_ahead.set(self._ahead)
        try:
            result = await self._dispatch(first)
        finally:
            asked_ahead.reset(token)
        self.under_way = []
        journal.answers[first.place] = result

    def _dispatch(self, call: Wanted) -> Awaitable[ToolResult]:
        make = partial(self._executor.dispatch, call.tool, call.arguments, parent=self._running)
        return self._host.around(ToolCall(call.place, call.tool.spec.name, call.arguments), make)


def writes_in(wanted: Sequence[Wanted]) -> list[Target]:
    writes = (call for call in wanted if call.place.startswith(WRITE))
    return [target for call in writes for target in resolve(call.tool, call.arguments)]
