"""Limits, approval and events, which hold over a run and those that it starts."""

from __future__ import annotations

import inspect
import json
import threading
from collections.abc import Mapping, Sequence
from contextvars import ContextVar, Token
from dataclasses import dataclass
from typing import NamedTuple, Self

from toolhone.agent.run import AgentRun, Event, OnEvent, StopKind
from toolhone.core import ToolCall, ToolResult
from toolhone.core.errors import DefinitionError
from toolhone.core.tool import Middleware, current_invocation
from toolhone.execution import Approval
from toolhone.execution.approval import Approver
from toolhone.models import Usage


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The most that a run may spend, its nested agents included. None means no limit.

    Attributes:
        turns: Model calls.
        calls: Tool calls that a model asks for.
        tokens: Input and output tokens. Checked before each model call, so the last may overshoot.
        repeats: Turns in which the same call may fail, with nothing new achieved in between.
    """

    turns: int | None = 50
    calls: int | None = 200
    tokens: int | None = None
    repeats: int | None = 3

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            least = 0 if name == "calls" else 1
            if limit is not None and not (isinstance(limit, int) and limit >= least):
                raise DefinitionError(
                    f"Limits({name}={limit!r}): give a whole number from {least}, or None."
                )


class RepeatWatch:
    """Notices a model that keeps making the same failing call.

    A new call that succeeds starts the count again: rerunning failing tests after each edit is
    progress, and alternating between the same two calls is not.
    """

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._failures: dict[str, int] = {}
        self._successes: set[str] = set()

    def stuck_on(self, calls: Sequence[ToolCall], results: Sequence[ToolResult]) -> ToolCall | None:
        """Take one turn's outcome, and return the call that reached the limit, if one did."""
        if self._limit is None or not (self._failures or any(r.is_error for r in results)):
            return None
        failed: dict[str, ToolCall] = {}
        for call, result in zip(calls, results, strict=True):
            key = _identity(call)
            if result.is_error:
                failed[key] = call
            elif key in self._successes:
                self._failures.pop(key, None)
            else:
                self._successes.add(key)
                self._failures.clear()
        for key, call in failed.items():
            self._failures[key] = self._failures.get(key, 0) + 1
            if self._failures[key] >= self._limit:
                return call
        return None


def _identity(call: ToolCall) -> str:
    arguments = dict(call.arguments) if isinstance(call.arguments, Mapping) else call.arguments
    return json.dumps([call.name, arguments or {}], sort_keys=True, default=repr)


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
        if current_invocation.outlived():
            self._outer = tuple(scope for scope in self._outer if scope._token is not None)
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
