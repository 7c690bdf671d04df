"""Orders and nests middleware, and applies it to some operations only."""

from collections.abc import Iterable, Mapping, Sequence

from toolhone.core.call import ToolResult
from toolhone.core.catalog import matches
from toolhone.core.loops import stops_the_caller
from toolhone.core.tool import Invocation, Middleware, Proceed, Stage, stage_of
from toolhone.execution.policy import Policy


def in_stages(middleware: Iterable[Middleware]) -> list[Middleware]:
    """Outermost first. Layers from `TRACE` to `GENERAL` keep the order that they were given in."""

    def place(layer: Middleware) -> Stage:
        stage = stage_of(layer)
        return Stage.GENERAL if Stage.TRACE <= stage <= Stage.GENERAL else stage

    return sorted(middleware, key=place)


def supervised(middleware: Iterable[Middleware]) -> list[Middleware]:
    """The layers for calls that a model makes: each once, and any approval early.

    Early means that no timeout counts a person's thinking, and no retry asks them again.
    """
    layers = list({id(layer): layer for layer in middleware}.values())
    if Stage.APPROVAL not in map(stage_of, layers):
        return layers
    placed = [(stage_of(layer), layer) for layer in layers]
    if policies := [layer for layer in layers if isinstance(layer, Policy)]:
        # A policy also keeps its own place, to judge what the layers before it pass on.
        placed = [(Stage.GENERAL if isinstance(each, Policy) else at, each) for at, each in placed]
        placed.append((Stage.POLICY, _EarlyRefusal(policies)))
    return [layer for _, layer in sorted(placed, key=lambda pair: pair[0])]


class _EarlyRefusal:
    """Nobody should be asked about a call that a policy is going to refuse."""

    stage = Stage.POLICY

    def __init__(self, policies: Sequence[Policy]) -> None:
        self._policies = policies

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        if not invocation.tool.spec.hints.read_only:
            for policy in self._policies:
                if not policy.allows(invocation.tool):
                    return await policy(invocation, proceed)
        return await proceed(invocation)


def chained(middleware: Sequence[Middleware], innermost: Proceed) -> Proceed:
    """`innermost` inside each layer, the first outermost. What a layer raises becomes a result."""
    for layer in reversed(middleware):
        innermost = _wrapped(layer, innermost)
    return innermost


def _wrapped(layer: Middleware, inner: Proceed) -> Proceed:
    async def proceed(invocation: Invocation) -> ToolResult:
        try:
            return await layer(invocation, inner)
        except BaseException as error:
            if stops_the_caller(error):
                raise
            return ToolResult.from_exception(error, invocation.call_id, invocation.called_as)

    return proceed


class PerTool:
    """Middleware chosen by name or glob: `PerTool({"fetch_*": [Retry(), Timeout(5)]})`.

    An operation gets the middleware of every entry that matches it, in order.
    """

    def __init__(self, middleware: Mapping[str, Sequence[Middleware]]) -> None:
        self._by_pattern = dict(middleware)
        stages = {stage_of(layer) for layers in middleware.values() for layer in layers}
        # Approvals for some tools must be asked in order, and hold in nested executors, like any.
        self.stage = stages.pop() if stages in ({Stage.APPROVAL}, {Stage.POLICY}) else Stage.GENERAL

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        layers = [
            layer
            for pattern, listed in self._by_pattern.items()
            if matches(invocation.tool, pattern)
            for layer in listed
        ]
        return await chained(layers, proceed)(invocation)
