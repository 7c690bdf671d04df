"""Asks before an operation that may change something."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from toolhone.core.call import ToolResult
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json
from toolhone.core.loops import in_thread
from toolhone.core.risk import Risk, risk_of
from toolhone.core.tool import Invocation, Proceed, Stage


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


Approver = Callable[[ApprovalRequest], bool | str | Awaitable[bool | str]]


class Approval:
    """Middleware that runs an operation only if `approve` returns True.

    It is asked about everything that is not declared read-only, nested calls included. A string
    refuses the call and tells the model why. It may be async, and may be asked several things at
    once when calls run in parallel.
    """

    stage = Stage.APPROVAL

    def __init__(self, approve: Approver) -> None:
        self._approve = approve

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        spec = invocation.tool.spec
        if spec.hints.read_only or invocation.tool.delegates:
            return await proceed(invocation)
        invocation.tool.prepare(invocation.arguments)  # nobody is asked about an invalid call
        risk, inferred = risk_of(spec)
        request = ApprovalRequest(
            spec.name,
            invocation.arguments,
            risk,
            inferred,
            invocation.called_as,
            invocation.call_id,
        )
        if inspect.iscoroutinefunction(self._approve):
            answer = await self._approve(request)
        else:
            answer = await in_thread(self._approve, request)
            answer = await answer if inspect.isawaitable(answer) else answer
        if answer and not isinstance(answer, str):
            return await proceed(invocation)
        reason = answer or "Do not try it again; tell the user what you wanted to do."
        raise ToolError(f"The call to {spec.name} was not approved. {reason}", failure="denied")
