"""`approve="pause"`: asks as `HumanInTheLoopMiddleware` does, so the same client can answer."""

from typing import Any

from langgraph.types import interrupt

from toolhone.adapter.tools import Approve, handed_over
from toolhone.core.tool import current_invocation
from toolhone.execution.approval import ApprovalRequest, Approver, for_all

_CANNOT_ASK = "Resuming would run its caller again, so nobody was asked. Call it directly."


def approver_for(approve: Approve) -> Approver | None:
    return _interrupt if approve == "pause" else approve


def _interrupt(request: ApprovalRequest) -> Any:
    # LangGraph resumes a tool from its start, so no question may come from inside one. The yes for
    # a tool covers what it calls, as it does without toolhone.
    caller, handed = current_invocation.get(), handed_over.get()
    if caller is not None and handed is not None and caller is not handed.outer:
        while caller and (caller.tool.spec.hints.read_only or caller.tool.delegates):
            caller = caller.parent
        return caller is not None or _CANNOT_ASK
    requests, decisions = request.together or [request], ["approve", "edit", "reject"]
    answer = interrupt(
        {
            "action_requests": [{"name": r.operation, "args": r.arguments} for r in requests],
            "review_configs": [
                {"action_name": r.operation, "allowed_decisions": decisions} for r in requests
            ],
        }
    )
    return for_all(request, answer)
