"""Limits, approval and events that hold over several runs."""

from __future__ import annotations

import inspect
import threading
from contextvars import ContextVar, Token
from typing import NamedTuple, Self

from toolhone.agent.events import Event, OnEvent
from toolhone.agent.limits import Limits
from toolhone.agent.run import AgentRun, StopKind
from toolhone.core import Middleware
from toolhone.core.errors import DefinitionError
from toolhone.execution import Approval
from toolhone.execution.approval import Approver
from toolhone.models import Usage

_current: ContextVar[Scope | None] = ContextVar("toolhone_scope", default=None)
_counting = threading.Lock()
_UNLIMITED = Limits(turns=None, calls=None, repeats=None)


class Stop(NamedTuple):
    kind: StopKind
    reason: str


class Scope:
    """A `with` block whose runs share one budget, one approver and one listener.

    It reaches the tasks started inside it, and agents that tools start. Every run is a scope too.

    Attributes:
        runs: Every run that has finished inside it, nested ones included.
        model_calls, tool_calls, usage: What those runs, and the unfinished ones, have spent.
    """

    def __init__(
        self,
        *,
        limits: Limits | None = None,
        approve: Approver | None = None,
        on_event: OnEvent | None = None,
    ) -> None:
        if inspect.iscoroutinefunction(on_event):
            raise DefinitionError("on_event must be a plain function. For async code, use astream.")
        self.limits = limits or _UNLIMITED
        self.runs: list[AgentRun] = []
        self.model_calls = 0
        self.tool_calls = 0
        self.usage = Usage()
        self._approve = approve
        self._approval = Approval(approve) if approve else None
        self._on_event = on_event
        self._outer: tuple[Scope, ...] = ()
        self._token: Token[Scope | None] | None = None

    def __enter__(self) -> Self:
        if self._token is not None:
            raise DefinitionError("This Scope is open already. Start the runs inside its block.")
        outer = _current.get()
        self._outer = (*outer._outer, outer) if outer else ()
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._token is not None:
            _current.reset(self._token)
            self._token = None


class OpenScopes:
    """A run's own scope and all those around it. What the run spends is charged to each."""

    def __init__(self, own: Scope) -> None:
        self._scopes = (*own._outer, own)
        listeners = [scope._on_event for scope in self._scopes if scope._on_event]
        self.listeners = [each for at, each in enumerate(listeners) if each not in listeners[:at]]

    def approvals(self) -> list[Middleware]:
        """One per approver, so that a callback that two agents share is asked once."""
        approvers = [scope._approve for scope in self._scopes]
        return [
            scope._approval
            for at, scope in enumerate(self._scopes)
            if scope._approval and scope._approve not in approvers[:at]
        ]

    def repeats(self) -> int | None:
        return min(filter(None, (scope.limits.repeats for scope in self._scopes)), default=None)

    def take_turn(self) -> Stop | None:
        """Count a model call before it is made, so that parallel runs cannot overdraw."""
        with _counting:
            for scope in self._scopes:
                turns, tokens = scope.limits.turns, scope.limits.tokens
                if turns is not None and scope.model_calls >= turns:
                    return Stop("turn_limit", f"Reached the limit of {turns} model calls.")
                if tokens is not None and (used := scope.usage.total_tokens) >= tokens:
                    return Stop("token_limit", f"Used {used} tokens, and the limit is {tokens}.")
            for scope in self._scopes:
                scope.model_calls += 1
        return None

    def take_calls(self, wanted: int) -> tuple[int, Stop | None]:
        """How many of these tool calls may run, and the stop if that is not all of them."""
        granted, stop = wanted, None
        with _counting:
            for scope in self._scopes:
                limit = scope.limits.calls
                if limit is not None and limit - scope.tool_calls < granted:
                    granted = limit - scope.tool_calls
                    stop = Stop("call_limit", f"Reached the limit of {limit} tool calls.")
            for scope in self._scopes:
                scope.tool_calls += granted
        return granted, stop

    def charge(self, usage: Usage) -> None:
        with _counting:
            for scope in self._scopes:
                scope.usage += usage

    def record(self, run: AgentRun) -> None:
        for scope in self._scopes[:-1]:
            scope.runs.append(run)

    def emit(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)
