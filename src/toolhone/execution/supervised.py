"""Builds the executor for calls that a model makes, with approval in the right place."""

from collections.abc import Iterable, Sequence

from toolhone.core.call import ToolResult
from toolhone.core.catalog import Catalog
from toolhone.core.tool import Invocation, Middleware, Proceed
from toolhone.execution.approval import Approval
from toolhone.execution.executor import Executor
from toolhone.execution.lean import with_lean_results
from toolhone.execution.policy import Policy
from toolhone.execution.tracing import Tracer


def supervised_executor(catalog: Catalog, middleware: Iterable[Middleware]) -> Executor:
    """An executor that caps results, has each layer once, and asks for approval early.

    Early means that no timeout counts a person's thinking, and no retry asks them again.
    """
    catalog = with_lean_results(catalog)
    layers = list({id(layer): layer for layer in (*middleware, *catalog.middleware)}.values())
    if any(isinstance(layer, Approval) for layer in layers):
        policies = [layer for layer in layers if isinstance(layer, Policy)]
        layers = [
            *(layer for layer in layers if isinstance(layer, Tracer)),
            *([_refusing_early(policies)] if policies else []),
            *(layer for layer in layers if isinstance(layer, Approval)),
            *(layer for layer in layers if not isinstance(layer, Tracer | Approval)),
        ]
    return Executor(catalog.replace(middleware=()), layers)


def _refusing_early(policies: Sequence[Policy]) -> Middleware:
    """Nobody should be asked about a call that a policy is going to refuse."""

    async def check(invocation: Invocation, proceed: Proceed) -> ToolResult:
        if not invocation.tool.spec.hints.read_only:
            for policy in policies:
                if not policy.allows(invocation.tool):
                    return await policy(invocation, proceed)
        return await proceed(invocation)

    return check
