"""A model that says what it is told to, for tests."""

from __future__ import annotations

import asyncio
import inspect
import itertools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from toolhone.core import ToolCall, ToolSpec
from toolhone.models.protocol import Message, ModelError, OnText, Reply, Usage

Turn: TypeAlias = "str | ToolCall | Sequence[ToolCall] | Reply | Exception"
Responder: TypeAlias = "Callable[[Request], Turn | Awaitable[Turn]]"


@dataclass(frozen=True, slots=True)
class Request:
    """What a scripted model was asked."""

    tools: Sequence[ToolSpec]
    system: str | None
    # A history only grows, so its length marks this request without a copy on every turn.
    _history: Sequence[Message] = field(repr=False)
    _length: int = field(repr=False)

    @property
    def messages(self) -> Sequence[Message]:
        return self._history[: self._length]

    @property
    def last(self) -> Message:
        return self._history[self._length - 1]


class ScriptedModel:
    """Plays a script: a turn is text, a call, a list of calls, a `Reply` or an error to raise.

    Args:
        script: The turns in order, or a function from each `Request` to a turn. A turn in the
            list may be such a function too.
        usage: What every turn claims to have cost, unless it is a `Reply`.
        delay: Seconds that every turn takes.
    """

    def __init__(
        self,
        script: Iterable[Turn | Responder] | Responder,
        *,
        name: str = "scripted",
        usage: Usage | None = None,
        delay: float = 0.0,
    ) -> None:
        self.name = name
        self.requests: list[Request] = []
        self._turns = (
            itertools.repeat(script)
            if callable(script)
            else iter([script] if isinstance(script, str) else script)
        )
        self._usage = usage or Usage()
        self._delay = delay

    async def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec] = (),
        *,
        system: str | None = None,
        on_text: OnText | None = None,
    ) -> Reply:
        request = Request(tools, system, messages, len(messages))
        self.requests.append(request)
        step = next(self._turns, None)
        if step is None:
            raise ModelError(f"The script of {self.name} has no turn {len(self.requests)}.")
        if self._delay:
            await asyncio.sleep(self._delay)
        turn = step(request) if callable(step) else step
        reply = self._reply(await turn if inspect.isawaitable(turn) else turn)
        if on_text and reply.text:
            on_text(reply.text)
        return reply

    def _reply(self, turn: Turn) -> Reply:
        if isinstance(turn, Exception):
            raise turn
        if isinstance(turn, Reply):
            return turn
        if isinstance(turn, str):
            return Reply(Message("assistant", turn), self._usage)
        calls = (turn,) if isinstance(turn, ToolCall) else tuple(turn)
        return Reply(Message("assistant", "", calls), self._usage, "tool_calls" if calls else "end")
