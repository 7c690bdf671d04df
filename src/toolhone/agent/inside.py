"""What a tool can ask of the run that called it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toolhone.agent.loop import Loop, current_loop
from toolhone.agent.scope import Stop
from toolhone.core import Json, ToolSpec
from toolhone.core.context import current_invocation
from toolhone.core.errors import ToolError
from toolhone.models import Message, Model, Reply
from toolhone.models.protocol import OnText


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
