"""A catalog made ready for a framework."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import dropwhile, groupby, takewhile
from uuid import uuid4

from toolhone.adapter.naming import Naming, unmarked
from toolhone.adapter.programs import Programs, Run, is_models
from toolhone.adapter.steps import Batch, Step, started, step_of
from toolhone.adapter.tools import (
    Approve,
    Declared,
    FrameworkCall,
    Heard,
    Tools,
    handed_over,
    is_valid,
)
from toolhone.compose.scripts.tool import writes_in
from toolhone.core import Tool, ToolCall, ToolResult
from toolhone.core.call import parse_arguments
from toolhone.core.errors import DefinitionError, ToolError
from toolhone.core.jsontext import Json
from toolhone.core.loops import in_own_thread
from toolhone.core.router import Target, resolve
from toolhone.core.tool import (
    Invocation,
    Middleware,
    Proceed,
    Stage,
    as_tool,
    conversation_id,
    stage_of,
)
from toolhone.execution import Executor
from toolhone.execution.approval import Approval, ApprovalRequest
from toolhone.execution.journal import FINISHED, Program, ProgramHost, program_host
from toolhone.execution.middleware import chained, in_stages
from toolhone.execution.tracing.tracer import answering
from toolhone.runtime import gather_tools, ranks


@dataclass
class Turn:
    """What to do for one request to the model.

    Attributes:
        reply: A program's next calls or its last words, to give without asking the model.
        tools: What to show in place of the host's tools that are ours.
        requests: The text of each request that has something before it, by its message's place.
        calls: Each call that the model should read otherwise, by its message's place and its id.
        results: The same, for results.
        hidden: The ids of the calls that programs made, which the model does not read.
    """

    adapter: "Adapter"
    withheld: str
    reply: Heard | None = None
    tools: list[Declared] = field(default_factory=list)
    requests: dict[int, str] = field(default_factory=dict)
    calls: dict[tuple[int, str], ToolCall] = field(default_factory=dict)
    results: dict[tuple[int, str], ToolResult] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)

    def inward(self, call: ToolCall) -> tuple[list[ToolCall], Json]:
        """The host's calls for one of the model's, and what to store as `Heard.made`."""
        calls = self.adapter.inward(call, self.withheld)
        if calls == [call] or len(calls) > 1:
            return calls, {}
        return calls, {call.id: {"name": call.name, "args": call.arguments}}


class Adapter(Naming):
    """Any number of conversations can share it.

    Args:
        at_edge: The framework lets the model's requests and replies be changed. Without that it is
            given the tools as the model sees them, and runs a program as one call.
        query: The one request to select for, where no conversation will be read.
    """

    def __init__(
        self,
        tools: Tools,
        approve: Approve = None,
        middleware: Sequence[Middleware] = (),
        *,
        at_edge: bool = True,
        query: str | None = "",
    ) -> None:
        if isinstance(approve, str) and approve != "pause":
            raise DefinitionError(f"approve takes a function or 'pause', not {approve!r}.")
        one = as_tool(tools)
        self.whole = gather_tools([one] if isinstance(one, Tool) or callable(one) else one)
        self._pauses, self._at_edge = isinstance(approve, str), at_edge
        approver = _approved_in_framework if isinstance(approve, str) else approve
        layers: list[Middleware] = [*([Approval(approver)] if approver else []), *middleware]
        layers += [_Innermost()] if at_edge else []
        catalog = self.whole.for_model
        # Any request yields top k's own tools, and an executor that answers to every name.
        super().__init__(catalog, layers, next(iter(catalog.names), None) if query == "" else query)
        self._programs = Programs(self._program_of)

    async def turn(
        self,
        messages: Sequence[Heard],
        offered: Collection[str],
        *,
        stored: Sequence[Heard] | None = None,
        conversation: str = "",
        request_id: str = "",
        may_finish: bool = True,
        flat: bool = False,
    ) -> Turn:
        """For the operations that the host offers now.

        Args:
            stored: The history as the host keeps it, if `messages` is a shortened copy.
            may_finish: Plain text is an answer that the host takes.
            flat: The host has withheld the layout's own tools.
        """
        bits = sum(1 << at for at, name in enumerate(self.operations) if name not in offered)
        turn = Turn(self, f"{bits:x}" if bits else "")
        history = messages if stored is None else stored
        runs = self._programs.in_history(history)
        asked = FrameworkCall("", ToolCall("", ""), None, history, conversation, request_id)
        await self._programs.replay(runs, partial(self._ended, asked))
        if calls := [call for run in runs if not run.result for call in await self._next(run)]:
            turn.reply = Heard("assistant", calls=calls)
        elif may_finish and (words := _last_words(runs, history)):
            turn.reply = Heard("assistant", words)
        else:
            if runs and history != messages:
                runs = self._programs.in_history(messages)
                for run in runs:
                    run.is_open = False
                await self._programs.replay(runs, partial(self._ended, asked))
            show = partial(self._show, turn, messages, runs, flat)
            await in_own_thread(show) if ranks(self.catalog) else show()
        return turn

    def _show(self, turn: Turn, messages: Sequence[Heard], runs: list[Run], flat: bool) -> None:
        view = self._view(turn.withheld, flat)
        turn.tools = view.shown(messages)
        turn.requests = view.requests(messages) if ranks(view.catalog) else {}
        turn.hidden = {call_id for run in runs for call_id in run.steps}
        turn.results = {(run.at, run.call.id): run.result for run in runs if run.result}
        for at, message in enumerate(messages):
            for call in message.calls:
                if call.id not in turn.hidden:
                    shown = self._as_made(call, message) or self.view.as_shown(call, turn.tools)
                    if shown != call:
                        turn.calls[at, call.id] = shown

    async def _next(self, run: Run) -> list[ToolCall]:
        batch = self._programs.next_batch(run, self.name_of)
        if not self._pauses:
            try:
                writes = writes_in(run.journal.wanted)
                await batch.ahead.ask(self.executor.middleware, writes, run.call.name, run.call.id)
            except ToolError as refusal:
                batch.refusal = ToolResult.from_exception(refusal)
                return batch.calls[:1]
        return batch.calls

    async def _ended(self, asked: FrameworkCall, run: Run, result: ToolResult) -> ToolResult:
        """The program's result within its cap. One that has just ended is traced too."""

        async def given(invocation: Invocation) -> ToolResult:
            return result

        stages = (Stage.RESULTS, Stage.TRACE) if run.is_open else (Stage.RESULTS,)
        layers = [layer for layer in self.executor.middleware if stage_of(layer) in stages]
        with _tied(asked, run.name):
            return await chained(in_stages(layers), given)(self._invocation(run))

    def _invocation(self, run: Run | None) -> Invocation:
        tool = self.executor.catalogued(run.program) if run else next(iter(self.catalog))
        call, arguments = (run.call, run.arguments) if run else (ToolCall("", ""), {})
        loop = asyncio.get_running_loop()
        return Invocation(tool, arguments, call.id, call.name, None, 0, self.executor, loop)

    def targets(self, call: ToolCall) -> list[Target]:
        """The operations that the host's call would run. None, for one that runs none."""
        plain, withheld = unmarked(call)
        with suppress(ToolError):
            if self._at_edge and (withheld is not None or call.name not in self.operations):
                return []
            arguments = parse_arguments(call.name, plain.arguments)
            if self._at_edge and step_of(call.id):
                return resolve(self.operations[call.name].tool, arguments)
            return self.executor.catalog.resolve(self.view.own_name(call.name), arguments)
        return []

    def together_with(self, call: ToolCall) -> list[ToolCall]:
        """The calls that must wait if this one does, or it if they do."""
        batch = self.batch_of(call.id)
        return batch.calls if batch and batch.calls else [call]

    def batch_of(self, call_id: str) -> Batch | None:
        """The calls that must be made in order, if this is one."""
        step = step_of(call_id)
        return self._programs.batch_of(step) if step and step.turn is not None else None

    def must_pause(self, call: ToolCall) -> bool:
        """Whether `approve="pause"` asks about this call."""
        return self._pauses and any(
            is_valid(each)
            and not each.tool.spec.hints.read_only
            and not (self._at_edge and isinstance(each.tool.base, Program))
            for each in self.targets(call)
        )

    async def run(self, handed: FrameworkCall) -> ToolResult:
        """Make a call of the host's."""
        token = handed_over.set(handed)
        try:
            if self._at_edge and (step := step_of(handed.call.id)):
                handed.is_step = True
                return await self._programs.make(step, handed, partial(self._step, handed, step))
            with _tied(handed):
                return await self._call(handed)
        finally:
            handed_over.reset(token)

    async def _step(self, handed: FrameworkCall, step: Step, run: Run | None) -> ToolResult:
        call, handed.outer = handed.call, self._invocation(run)
        with _tied(handed, run.name if run else ""):
            tool = self.operations[call.name].tool
            return await self.executor.dispatch(
                tool, call.arguments, call_id=call.id, parent=handed.outer
            )

    async def _call(self, handed: FrameworkCall) -> ToolResult:
        call, withheld = unmarked(handed.call)
        view, reply = self._view(withheld or ""), Heard("")
        name, called_as, executor = view.own_name(call.name), "", view.executor
        if self._at_edge:
            reply = next((m for m in reversed(handed.history) if call.id in _ids(m)), reply)
            handed.runs_operations = withheld is None and call.name in self.operations
            name = call.name if handed.runs_operations else name
            called_as = reply.made.get(call.id, {}).get("name", "")
        dispatch = partial(
            _dispatch, name, call, parent=handed.outer, called_as=view.own_name(called_as)
        )
        if not self._at_edge:
            return await dispatch(executor)
        if not self._program_of(handed.call):
            written = await self._programs.unrepaired(handed.history, handed.call)
            token = program_host.set(ProgramHost(written) if written else program_host.get())
            try:
                return await dispatch(executor)
            finally:
                program_host.reset(token)
        # It is traced when it ends, which is now only if it cannot start.
        conversation_id.set(uuid4().hex)  # so that no cache answers in its place
        opened = await dispatch(view.untraced)
        if handed.opened is None:
            return await dispatch(executor) if opened.is_error else opened
        kept = (unmarked(each)[0].arguments for each in reply.calls if each.id == call.id)
        is_changed = handed.opened != parse_arguments(name, next(kept, call.arguments))
        return ToolResult(call.id, call.name, started(handed.opened if is_changed else None))


async def _dispatch(
    name: str, call: ToolCall, executor: Executor, *, parent: Invocation | None, called_as: str
) -> ToolResult:
    # A task of its own, so that its context variables never reach the host.
    return await asyncio.ensure_future(
        executor.dispatch(name, call.arguments, call_id=call.id, parent=parent, called_as=called_as)
    )


class _Innermost:
    """Keeps from running whatever the host's guards have not seen."""

    stage = Stage.DEADLINE

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        handed, tool = handed_over.get(), invocation.tool
        if handed is None or handed.is_step or invocation.parent is not handed.outer:
            return await proceed(invocation)
        if tool.searches or (handed.runs_operations and not isinstance(tool.base, Program)):
            return await proceed(invocation)
        tool.prepare(invocation.arguments)
        if not isinstance(tool.base, Program) or not (
            handed.runs_operations or invocation.called_as == handed.call.name == invocation.name
        ):
            raise ToolError(f"{invocation.name} was not run. Make the call again.")
        handed.opened = invocation.arguments
        return ToolResult(text=started(None))


@contextmanager
def _tied(handed: FrameworkCall, program: str = "") -> Iterator[None]:
    """Ties the calls in the block to their request and conversation, for a trace and a cache."""
    history = handed.history
    last = max((at for at, each in enumerate(history) if each.role == "user"), default=-1)
    turn = handed.turn or sum(key for key, _ in groupby(history[last + 1 :], is_models)) or None
    token = conversation_id.set(handed.conversation or handed.request_id or uuid4().hex)
    try:
        with answering(
            history[last].text if last >= 0 else None,
            handed.request_id,
            turn=turn,
            conversation=handed.conversation,
            history=[(each.role, each.text) for each in history[: max(last, 0)]],
            program=program,
        ):
            yield
    finally:
        conversation_id.reset(token)


def _last_words(runs: Sequence[Run], history: Sequence[Heard]) -> str:
    """A script's `finish`, if the script was all that the model asked for."""
    if not (runs and runs[-1].is_open and runs[-1].result):
        return ""
    run, result = runs[-1], runs[-1].result
    # Some frameworks hold each call of a reply as a message of its own.
    before = takewhile(is_models, dropwhile(lambda m: not m.calls, reversed(history[: run.at])))
    is_alone = sum(len(each.calls) for each in before) == 1
    return result.text if is_alone and FINISHED in (result.meta or ()) else ""


def _ids(message: Heard) -> list[str]:
    return [call.id for call in message.calls]


async def _approved_in_framework(request: ApprovalRequest) -> bool:
    handed = handed_over.get()
    return handed is not None and handed.approved
