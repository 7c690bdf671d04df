"""Checks that a curated catalog has lost nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

from toolhone.core.catalog import Catalog, Route
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.router import resolve
from toolhone.core.tool import Tool
from toolhone.execution.policy import Policy
from toolhone.plan.drift import find_drift
from toolhone.plan.edits import Absorb, Annotate
from toolhone.plan.globs import expanded, hidden_by
from toolhone.plan.model import Plan
from toolhone.plan.operations import edited, pinned_arguments
from toolhone.schema.aliases import rename_keys
from toolhone.schema.sampling import sample_arguments
from toolhone.schema.validate import compile_schema

# The share of optional arguments that each probe sets.
_FULLNESS = (0.0, 1.0, 1.0, 0.5)
Accepts = Callable[[Json], bool]


@dataclass(frozen=True)
class Coverage:
    operations: int
    withheld: tuple[str, ...]
    """Operations that the plan hides, denies or holds on purpose."""
    losses: dict[str, str]
    """What is wrong, by operation."""

    @property
    def routed(self) -> int:
        return self.operations - len(self.withheld) - len(self.losses)

    @property
    def lossless(self) -> bool:
        return not self.losses


def check_lossless(original: Catalog, curated: Catalog, plan: Plan | None = None) -> Coverage:
    """Probe every operation's route with seeded calls. No tool is run.

    Each parameter must still be shown, the shown schema must accept what the original did, and
    the call must arrive with the same arguments, under the new name and the old. `plan` tells
    which differences are meant: hidden, denied, pinned and absorbed.
    """
    plan = plan or Plan()
    drift = find_drift(plan, original)
    plan = expanded(plan, original, drift)
    kept_back = hidden_by(plan)
    if plan.new_tools == "hold":
        kept_back |= {each.operation for each in drift}
    policies = [layer for layer in curated.middleware if isinstance(layer, Policy)]
    annotated = edited(plan.with_edits(plan.edits_of(Annotate)), original, ())
    probe = _Probe(original, curated, plan)
    withheld, losses = [], {}
    for tool in original:
        name = tool.spec.name
        if name in curated.routes:
            if problem := next(probe.problems(tool, curated.routes[name]), None):
                losses[name] = problem
        elif name in kept_back or not all(policy.allows(annotated[name]) for policy in policies):
            withheld.append(name)
        else:
            losses[name] = "it has no route"
    return Coverage(len(original), tuple(withheld), losses)


class _Probe:
    def __init__(self, original: Catalog, curated: Catalog, plan: Plan) -> None:
        self._original, self._curated = original, curated
        self._absorbs = {edit.absorb: edit for edit in plan.edits_of(Absorb) if edit.accepted}
        self._pins = pinned_arguments(plan)
        self._shown: dict[str, Accepts | None] = {}

    def problems(self, tool: Tool, route: Route) -> Iterator[str]:
        name = tool.spec.name
        if (shown := self._curated.get(route.tool)) is None:
            yield f"its route leads to '{route.tool}', which does not exist"
            return
        pinned = self._pins.get(name, {})
        for parameter in tool.spec.parameters.keys() - pinned.keys():
            if route.renamed.get(parameter, parameter) not in shown.spec.parameters:
                yield f"'{route.tool}' does not show its parameter '{parameter}'"
        was_valid = _acceptor(tool.spec.input_schema)
        if route.tool not in self._shown:
            self._shown[route.tool] = _acceptor(shown.spec.input_schema)
        is_valid = self._shown[route.tool]
        random = Random(name)
        for fullness in _FULLNESS:
            arguments = sample_arguments(tool.spec.input_schema, random, fullness) | pinned
            free = {key: value for key, value in arguments.items() if key not in pinned}
            call = route.arguments_for(free)
            valid = was_valid is not None and was_valid(arguments)
            if valid and is_valid is not None and not is_valid(call):
                yield f"the schema of '{route.tool}' refuses the valid call {to_json(call):.200}"
            for called, sent in ((route.tool, call), (name, free)):
                yield from self._misdelivery(tool, arguments, called, sent, valid)

    def _misdelivery(
        self, tool: Tool, arguments: Json, called: str, sent: Json, valid: bool
    ) -> Iterator[str]:
        absorb = self._absorbs.get(tool.spec.name)
        routes = self._curated.routes
        if absorb and absorb.into in routes and tool.spec.name not in self._curated.operations:
            tool = self._original[absorb.into]
            arguments = rename_keys(arguments, absorb.renamed) | absorb.fixed
            arguments |= self._pins.get(absorb.into, {})
            accepts = _acceptor(tool.spec.input_schema)
            if valid and accepts is not None and not accepts(arguments):
                yield f"'{absorb.into}' refuses the valid call {to_json(arguments):.200}"
        try:
            meant = [(t.tool.spec.name, t.arguments) for t in resolve(tool, arguments)]
        except ToolError:  # a router of an inner plan, which refuses made-up arguments
            return
        try:
            arrived = [(t.tool.spec.name, t.arguments) for t in self._curated.resolve(called, sent)]
        except ToolError as error:
            yield f"a call to '{called}' is refused: {error}"
        else:
            if arrived != meant:
                yield f"a call to '{called}' arrives as {to_json(arrived):.200}"


def _acceptor(schema: Json) -> Accepts | None:
    """None for a schema that cannot be compiled."""
    try:
        return compile_schema(schema).is_valid
    except ValueError:
        return None
