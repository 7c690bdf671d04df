"""Asks before an operation that may change something."""

import asyncio
import inspect
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from toolhone.core.call import ToolResult
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.loops import in_thread
from toolhone.core.risk import Risk, risk_at_worst
from toolhone.core.router import Router, Target
from toolhone.core.tool import Dispatcher, Invocation, Middleware, Proceed, Stage, Tool, stage_of
from toolhone.execution.journal import as_edited
from toolhone.execution.policy import Policy


@dataclass(frozen=True)
class ApprovalRequest:
    """A valid call to one operation, which has not run yet."""

    operation: str
    arguments: Json
    risk: Risk
    inferred: bool
    """Whether `risk` was guessed from the name."""
    tool: str
    """The name that the model called, which for a merged tool is not the operation's."""
    call_id: str
    together: "tuple[ApprovalRequest, ...]" = ()
    """The writes of a script that are asked about before any runs, this one included."""
    tentative: bool = False
    """A script reads something between an earlier write and this one, so it may yet differ."""


Answer = bool | str | Mapping[str, Any]
Approver = Callable[[ApprovalRequest], Answer | Awaitable[Answer]]

_NO_REASON = "Do not try it again; tell the user what you wanted to do."


class Approval:
    """Middleware that runs an operation only if `approve` returns True.

    It is asked about everything that is not declared read-only, nested calls included. LangChain's
    decisions (`approve`, `edit`, `reject`) mean what they mean there. Any other answer refuses,
    and a string tells the model why. It may be async, and may be asked several things at once
    when calls run in parallel. It can answer for all of `request.together` at once, with one
    decision for each under `decisions`.
    """

    stage = Stage.APPROVAL

    def __init__(self, approve: Approver) -> None:
        self._approve = approve

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        if not _needs_approval(invocation.tool):
            return await proceed(invocation)
        invocation.tool.prepare(invocation.arguments)  # nobody is asked about an invalid call
        target = Target(invocation.tool, invocation.arguments)
        request = _request(target, invocation.called_as, invocation.call_id)
        ahead = asked_ahead.get()
        decision = (ahead and ahead.take(self, request)) or _decision(await self.ask(request))
        if decision.get("type") == "approve":
            return await proceed(invocation)
        if decision.get("type") == "edit":
            result = await proceed(edited := _edited(invocation, decision.get("edited_action")))
            is_changed = ahead and edited.arguments != invocation.arguments
            return as_edited(result, edited.arguments) if is_changed else result
        raise _refusal(invocation.name, decision.get("message"))

    async def ask(self, request: ApprovalRequest) -> object:
        if inspect.iscoroutinefunction(self._approve):
            return await self._approve(request)
        answer = await in_thread(self._approve, request)
        return await answer if inspect.isawaitable(answer) else answer


@dataclass
class AskedAhead:
    """The answers for a script's writes, given before the first runs. Each is good for one call."""

    _given: list[tuple[Approval, str, Json, Mapping[str, Any]]] = field(default_factory=list)

    async def ask(
        self,
        layers: Sequence[Middleware],
        writes: Sequence[Target],
        tool: str,
        call_id: str,
        sure: int | None = None,
    ) -> None:
        """Ask about those that have no answer yet. Raises ToolError if one is refused.

        Args:
            sure: How many come before the first that is tentative.
        """
        for policy in (each for each in layers if isinstance(each, Policy)):
            for write in writes:
                policy.require(write.tool)
        for approval in (each for each in layers if isinstance(each, Approval)):
            unused = [(name, given) for by, name, given, _ in self._given if by is approval]
            new = []
            for at, write in enumerate(writes):
                if (call := (write.tool.spec.name, write.arguments)) in unused:
                    unused.remove(call)
                elif _needs_approval(write.tool):
                    tentative = sure is not None and at >= sure
                    new.append(replace(_request(write, tool, call_id), tentative=tentative))
            decisions: list[Mapping[str, Any]] = []
            for at, request in enumerate(new):
                if at == len(decisions):
                    answer = await approval.ask(replace(request, together=tuple(new)))
                    each = answer.get("decisions") if isinstance(answer, Mapping) else None
                    for_all = at == 0 and isinstance(each, list | tuple) and len(each) == len(new)
                    decisions += map(_decision, each if each and for_all else [answer])
                if decisions[at].get("type") not in ("approve", "edit"):
                    raise _refusal(request.operation, decisions[at].get("message"))
                self._given.append((approval, request.operation, request.arguments, decisions[at]))

    def covers(self, write: Target) -> bool:
        return any(each[1:3] == (write.tool.spec.name, write.arguments) for each in self._given)

    def take(self, approval: Approval, request: ApprovalRequest) -> Mapping[str, Any] | None:
        for at, each in enumerate(self._given):
            if each[:3] == (approval, request.operation, request.arguments):
                return self._given.pop(at)[3]
        return None


asked_ahead: ContextVar[AskedAhead | None] = ContextVar("toolhone_asked", default=None)


def for_all(request: ApprovalRequest, answer: Answer) -> Answer:
    """A plain answer as the answer for every write that is asked about together."""
    if len(request.together) < 2 or (isinstance(answer, Mapping) and "decisions" in answer):
        return answer
    return {"decisions": [_decision(answer)] * len(request.together)}


def _needs_approval(tool: Tool) -> bool:
    return not (tool.spec.hints.read_only or tool.delegates)


def _request(target: Target, called_as: str, call_id: str) -> ApprovalRequest:
    spec = target.tool.spec
    return ApprovalRequest(spec.name, target.arguments, *risk_at_worst(spec), called_as, call_id)


def _decision(answer: object) -> Mapping[str, Any]:
    """Any answer as one of LangChain's decisions. An empty one refuses."""
    if answer is True:
        return {"type": "approve"}
    if isinstance(answer, str):
        return {"message": answer}
    if isinstance(answer, Mapping) and "decisions" in answer:
        decisions = answer["decisions"]
        # One question was asked, so of several answers none is known to be its own.
        answer = (
            decisions[0] if isinstance(decisions, list | tuple) and len(decisions) == 1 else None
        )
    return answer if isinstance(answer, Mapping) else {}


def _edited(invocation: Invocation, action: object) -> Invocation:
    if not isinstance(action, Mapping) or not isinstance(action.get("args"), Mapping):
        raise _refusal(invocation.name)
    name, executor = action.get("name", invocation.name), invocation.executor
    # A pin and another approver have judged the old arguments, and only a new call meets them.
    is_pinned = isinstance(getattr(executor, "catalog", {}).get(invocation.name), Router)
    if (
        name != invocation.name
        or is_pinned
        or len(approvals_of(executor, invocation.outer_guards)) > 1
    ):
        wanted = to_json(dict(action["args"]))
        raise _refusal(invocation.name, f"The user asks for this instead: {name} with {wanted}.")
    return replace(invocation, arguments=dict(action["args"]))


def _refusal(operation: str, reason: object = None) -> ToolError:
    reason = reason if isinstance(reason, str) and reason else _NO_REASON
    return ToolError(f"The call to {operation} was not approved. {reason}", failure="denied")


def approvals_of(executor: Dispatcher, outer: Sequence[Middleware] = ()) -> list[Middleware]:
    layers = (*outer, *getattr(executor, "middleware", ()))
    return [layer for layer in layers if stage_of(layer) is Stage.APPROVAL]


def answers_go_by_order(executor: Dispatcher) -> bool:
    """Whether an approver may be calling LangGraph's `interrupt`, which counts its questions."""
    module = sys.modules.get("langchain_core.runnables.config")
    config = getattr(module, "var_child_runnable_config", None)
    metadata = ((config.get() if config else None) or {}).get("metadata") or {}
    return "langgraph_node" in metadata and bool(approvals_of(executor))


class Turns:
    """Calls made together: each is asked about in order, and none runs until all are answered.

    A framework that pauses for a question runs everything again with the answer, and matches
    answers to questions by their order. So the order must be fixed, and nothing may have run.
    """

    def __init__(self, executor: Dispatcher, count: int) -> None:
        self._executor, self._unanswered = executor, count
        self._asking = asyncio.Lock()
        self._holder: object = None
        self._answered = asyncio.Event()
        self._pause: BaseException | None = None

    async def take(self, call: Callable[[], Awaitable[ToolResult]]) -> ToolResult:
        """Run one of the calls, each in a task of its own."""
        await self._asking.acquire()
        self._holder = turn = object()
        _turn.set((self, turn))
        try:
            if self._pause is not None:
                raise self._pause
            return await call()
        except BaseException as error:
            if self._holder is turn:
                self._pause = error
            raise
        finally:
            self._pass_on(turn)

    def _pass_on(self, turn: object) -> None:
        if self._holder is turn:
            self._holder = None
            self._asking.release()
            self._unanswered -= 1
            if not self._unanswered:
                self._answered.set()

    @staticmethod
    async def wait_for_the_rest(invocation: Invocation, proceed: Proceed) -> ToolResult:
        """The middleware that follows the last approval."""
        turns, turn = _turn.get()
        tool = invocation.tool
        # A tool that calls others keeps its turn, since they will ask too.
        is_leaf = not (tool.delegates or tool.uses)
        if turns and turns._holder is turn and turns._executor is invocation.executor and is_leaf:
            turns._pass_on(turn)
            await turns._answered.wait()
            if turns._pause is not None:
                raise turns._pause
        return await proceed(invocation)


_turn: ContextVar[tuple[Turns | None, object]] = ContextVar("toolhone_turn", default=(None, None))
