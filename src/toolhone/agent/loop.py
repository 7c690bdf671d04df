"""One run: model, tools, model, until it answers or must stop; and what its tools can ask of it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

from toolhone.agent.opening import Opening, deferring
from toolhone.agent.run import (
    AgentRun,
    CallFinished,
    CallStarted,
    ModelReplied,
    RunFailed,
    RunFinished,
    TextDelta,
)
from toolhone.agent.scope import OpenScopes, RepeatWatch, Stop
from toolhone.core import ToolCall, ToolResult, ToolSpec
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json
from toolhone.core.tool import conversation_id, current_invocation
from toolhone.execution.journal import FINISHED, Make, ProgramHost, program_host
from toolhone.execution.tracing.span import Span
from toolhone.execution.tracing.tracer import agent_span, tokens_in
from toolhone.models import Message, Model, ModelError, Reply, Usage
from toolhone.models.prompt_fit import CutWatch
from toolhone.models.protocol import OnText

current_loop: ContextVar[Loop | None] = ContextVar("toolhone_run", default=None)

_CANCELLED = Stop("cancelled", "The run was interrupted.")
_FINAL_STOPS = {
    "max_tokens": Stop("truncated", "The reply was cut off at the model's output limit."),
    "context_window": Stop("truncated", "The conversation filled the model's context window."),
    "refusal": Stop("refused", "The model refused the request."),
}
_NO_ANSWER = Stop("no_answer", "The model's reply had no text and no tool call.")
_ANSWERED = Stop("answered", "The model answered.")


class Loop:
    """The state of one run. A turn's work depends neither on the history nor on the tool count."""

    def __init__(self, model: Model, opening: Opening, scopes: OpenScopes) -> None:
        self.model = model
        self.scopes = scopes
        self.ending: tuple[Stop, Any] | None = None
        self._opening, shown, self._executor = opening
        self._speaker = deferring(model, self._executor.catalog)
        self._name = self._opening.agent
        self._messages = list(shown)
        self._watch = RepeatWatch(scopes.repeats())
        self._cuts = CutWatch(model.name, self._opening.tools, self._opening.system)
        self._caller = None if current_invocation.outlived() else current_loop.get()
        self._nested: list[AgentRun] = []
        self._scripts = ProgramHost(self._opening.unrepaired, self._for_script)
        self._call_limit: Stop | None = None
        self._text = ""
        self._usage = Usage()
        self._model_calls = self._tool_calls = self._errors = 0
        self._started = perf_counter()

    async def run(self) -> AgentRun:
        opening, layers = self._opening, self._executor.middleware
        said = [(each.role, each.text) for each in opening.messages]
        last = max((at for at, (role, _) in enumerate(said) if role == "user"), default=0)
        with agent_span(
            self._name, opening.request, layers, conversation=opening.id, history=said[:last]
        ) as span:
            run = await self._until_stop(span)
            span.failure = None if run.ok else run.stop
            if span.span_id:
                span.usage = {
                    "model": self.model.name,
                    "system": tokens_in(opening.system or ""),
                    "answer": tokens_in(run.text),
                    "input": run.usage.input_tokens,
                    "output": run.usage.output_tokens,
                    "cached": run.usage.cached_tokens,
                }
        return run

    async def _until_stop(self, span: Span) -> AgentRun:
        token, scripts = current_loop.set(self), program_host.set(self._scripts)
        conversation = conversation_id.set(conversation_id.get() or self._opening.id)
        try:
            stop = None
            while stop is None:
                if (stop := self.scopes.take_turn()) is None:
                    span.turn = (span.turn or 0) + 1
                    stop = await self._turn()
        except ModelError as error:
            raise RunFailed(error, self._finish(Stop("model_error", str(error)))) from error
        except asyncio.CancelledError:
            self._finish(_CANCELLED)
            raise
        finally:
            conversation_id.reset(conversation)
            program_host.reset(scripts)
            current_loop.reset(token)
        return self._finish(stop)

    def count(self, reply: Reply) -> None:
        self._model_calls += 1
        self._usage += reply.usage
        self.scopes.charge(reply.usage)

    async def _turn(self) -> Stop | None:
        reply = await self._speaker.complete(
            self._messages,
            self._opening.tools,
            system=self._opening.system,
            on_text=self._on_text if self.scopes.listeners else None,
        )
        self.count(reply)
        self._cuts.check(self._messages, reply)
        self._messages.append(reply.message)
        self._text = reply.text
        if self.scopes.listeners:
            self.scopes.emit(ModelReplied(self._name, reply))
        if reply.calls:
            return await self._act(reply)
        if reply.stop == "pause":
            return None
        return unanswered(reply) or _ANSWERED

    async def _act(self, reply: Reply) -> Stop | None:
        calls = reply.calls
        if reply.stop == "refusal" or reply.problem:
            granted, stop = 0, _early_stop(reply)
        else:
            granted, stop = self.scopes.take_calls(len(calls))
        self._tool_calls += granted
        done: dict[int, ToolResult] = {}
        try:
            await self._run_calls(calls[:granted], done)
        finally:
            # Every call gets a result whatever happens, or no provider would take the history.
            results = [
                done.get(at) or _unfinished(call, stop if at >= granted else None)
                for at, call in enumerate(calls)
            ]
            self._messages.append(Message.results(results))
            self._errors += sum(result.is_error for result in results[:granted])
        if self.ending or stop or self._call_limit:
            return self.ending[0] if self.ending else stop or self._call_limit
        if len(results) == 1 and FINISHED in (results[0].meta or ()):
            self._text = results[0].text
            self._messages.append(Message("assistant", self._text))
            self._on_text(self._text)
            return _ANSWERED
        if stuck := self._watch.stuck_on(calls, results):
            error = results[calls.index(stuck)].text[:200]
            return Stop("repeated_failure", f"The same call to {stuck.name} kept failing: {error}")
        return None

    async def _run_calls(self, calls: Sequence[ToolCall], done: dict[int, ToolResult]) -> None:
        dispatch, parent = self._executor.dispatch, current_invocation.get()
        take = self._executor.turns(len(calls))

        async def run(at: int, call: ToolCall) -> None:
            make = partial(dispatch, call.name, call.arguments, call_id=call.id, parent=parent)
            done[at] = await self._watched(call, partial(take, make))

        # With return_exceptions, a cancelled gather waits for every call to end.
        outcomes = await asyncio.gather(*map(run, range(len(calls)), calls), return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, Exception):  # from a listener, or a framework's pause
                raise outcome

    async def _watched(self, call: ToolCall, make: Make) -> ToolResult:
        if self.scopes.listeners:
            self.scopes.emit(CallStarted(self._name, call))
        started = perf_counter()
        try:
            result = await make()
        except Exception as error:
            result = ToolResult.from_exception(error, call.id, call.name)
        if self.scopes.listeners:
            self.scopes.emit(CallFinished(self._name, call, result, perf_counter() - started))
        return result

    async def _for_script(self, call: ToolCall, make: Make) -> ToolResult:
        """The model asked for a script's calls too, so they count and are shown like its own."""
        granted, stop = self.scopes.take_calls(1)
        if not granted:
            self._call_limit = stop
            return _unfinished(call, stop)
        self._tool_calls += 1
        return await self._watched(call, make)

    def _on_text(self, text: str) -> None:
        self.scopes.emit(TextDelta(self._name, text))

    def _finish(self, stop: Stop) -> AgentRun:
        said = self._opening.messages  # in the user's own words, without precedents
        run = AgentRun(
            agent=self._name,
            text=self._text,
            stop=stop.kind,
            reason=stop.reason,
            value=self.ending[1] if self.ending else None,
            conversation=replace(
                self._opening,
                messages=(*said, *self._messages[len(said) :]),
                unrepaired=self._scripts.unrepaired,
            ),
            model_calls=self._model_calls,
            tool_calls=self._tool_calls,
            errors=self._errors,
            usage=self._usage,
            started=self._started,
            seconds=perf_counter() - self._started,
            nested=tuple(self._nested),
        )
        if self._caller is not None:
            self._caller._nested.append(run)
        self.scopes.record(run)
        self.scopes.emit(RunFinished(self._name, run))
        return run


def unanswered(reply: Reply) -> Stop | None:
    """Why a reply is no answer, if it is none."""
    return _early_stop(reply) or (None if reply.text.strip() else _NO_ANSWER)


def _early_stop(reply: Reply) -> Stop | None:
    return Stop("unknown_stop", reply.problem) if reply.problem else _FINAL_STOPS.get(reply.stop)


def _unfinished(call: ToolCall, refusal: Stop | None) -> ToolResult:
    if refusal is not None:
        return ToolResult(call.id, call.name, f"Not run. {refusal.reason}", failure="denied")
    text = "Interrupted before it finished. It may or may not have taken effect."
    return ToolResult(call.id, call.name, text, failure="unavailable")


def end_run(value: Any = None) -> None:
    """End the run once this turn's calls are done, with `value` as `AgentRun.value`.

    The tool still returns its result. If several tools of one turn ask, the first wins.
    """
    loop = _running("end_run")
    if loop.ending is None:
        invocation = current_invocation.get()
        who = f"The tool {invocation.name}" if invocation else "A tool"
        loop.ending = Stop("ended", f"{who} ended the run."), value


def current_model() -> Model:
    """The running agent's model. What a tool spends on it counts towards the run and its limits."""
    loop = _running("current_model")
    return _Metered(loop.model, loop)


def _running(function: str) -> Loop:
    if (loop := current_loop.get()) is None:
        raise ToolError(f"{function}() works only in a tool that an Agent is running.")
    return loop


class _Metered:
    def __init__(self, model: Model, loop: Loop) -> None:
        self.name, self._model, self._loop = model.name, model, loop

    def constrained(self, schema: Json) -> Model:
        constrain = getattr(self._model, "constrained", None)
        return _Metered(constrain(schema), self._loop) if constrain else self

    async def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec] = (),
        *,
        system: str | None = None,
        on_text: OnText | None = None,
    ) -> Reply:
        if stop := self._loop.scopes.take_turn():
            raise ToolError(stop.reason, failure="denied")
        reply = await self._model.complete(messages, tools, system=system, on_text=on_text)
        self._loop.count(reply)
        return reply


def unmetered(model: Model) -> Model:
    """An agent counts its own calls, so one built on `current_model()` would count twice."""
    return model._model if isinstance(model, _Metered) else model
