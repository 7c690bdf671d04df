"""A script's writes behind a gateway. The client cannot see them, so the person is asked."""

from collections.abc import Callable, Collection

from mcp import MCPError, types

from toolhone.compose.scripts.tool import ScriptTool
from toolhone.core import Invocation, Proceed, ToolResult
from toolhone.core.jsontext import to_json
from toolhone.core.secrets import redact
from toolhone.execution.approval import Answer, Approval, ApprovalRequest, for_all
from toolhone.mcp.client.exchange import current_caller


class ScriptWrites(Approval):
    """Runs a script's writes if the person says yes, and else hands them back to the model.

    Args:
        ruled: The operations that a rule of the client's names, which only it may let through.
        listed: Writes a call to an operation as the client lists it.
    """

    def __init__(self, ruled: Collection[str], listed: Callable[[ApprovalRequest], str]) -> None:
        super().__init__(self._elicit)
        self._ruled, self._listed = ruled, listed

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        if invocation.parent and isinstance(invocation.parent.tool.base, ScriptTool):
            return await super().__call__(invocation, proceed)
        return await proceed(invocation)

    async def _elicit(self, request: ApprovalRequest) -> Answer:
        writes, caller = request.together or (request,), current_caller.get()
        offer = caller.capabilities.elicitation if caller else None
        can_ask = offer is not None and (offer.form is not None or offer.url is None)
        advice = "A script cannot make these calls here. Make them yourself, by name"
        if caller and can_ask and not any(each.operation in self._ruled for each in writes):
            lines = [redact(f"{each.operation} {to_json(each.arguments)}") for each in writes]
            count = "this call" if len(lines) == 1 else f"these {len(lines)} calls"
            asking = types.ElicitRequestFormParams(
                message="\n".join([f"Let the script make {count}?", *lines]),
                requested_schema={"type": "object", "properties": {}},
            )
            try:
                answer = (await caller.ask({"writes": types.ElicitRequest(params=asking)}))[
                    "writes"
                ]
            except MCPError:
                pass
            else:
                if (action := getattr(answer, "action", None)) != "cancel":
                    return for_all(request, action == "accept")
                # A person may have closed it, or a client that has nobody to ask.
                advice = "The question was closed. If a user is there, ask before you call by name"
        calls = "\n".join(self._listed(each) for each in writes if not each.tentative)
        return f"{advice}:\n{calls}\nWhatever depends on these is still to do."
