"""The edits that change one operation: hints, schema, wording and pinned arguments."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from toolhone.core.call import ToolResult
from toolhone.core.errors import ArgumentError, Problem, ToolError, did_you_mean
from toolhone.core.jsontext import Json, to_json
from toolhone.core.risk import Risk, risk_of
from toolhone.core.router import Router, Target, operations_of, resolve
from toolhone.core.spec import Hints, ToolSpec
from toolhone.core.tool import Invocation, Proceed, Stage, Tool
from toolhone.plan.edits import Annotate, Describe, Edit, Pin, Slim
from toolhone.plan.merging.parameters import pooled_parameters
from toolhone.plan.model import Plan
from toolhone.schema import slim
from toolhone.schema.aliases import rename_keys, restore_keys
from toolhone.schema.validate import expected_shape
from toolhone.schema.walk import references

log = logging.getLogger("toolhone")


class View(Router):
    """Shows `spec` and calls `target`.

    Args:
        fixed: Arguments that are always sent, by the target's names.
        renamed: The target's name for each parameter that the spec names otherwise.
        stands_for: The absorbed operation that this replaces, whose policy then holds too.
    """

    def __init__(
        self,
        spec: ToolSpec,
        target: Tool,
        fixed: Json | None = None,
        renamed: Mapping[str, str] | None = None,
        stands_for: Tool | None = None,
    ) -> None:
        self.spec, self.source, self._target = spec, target.source, target
        self._fixed, self._renamed, self.stands_for = fixed or {}, renamed or {}, stands_for

    @property
    def members(self) -> Sequence[Tool]:
        return [self._target]

    def select(self, arguments: Json) -> Sequence[Target]:
        given = rename_keys(restore_keys(arguments, self.spec.input_schema), self._renamed)
        problems = [
            Problem((name,), "cannot be set here; leave it out")
            for name, value in self._fixed.items()
            if given.get(name) is not None and to_json(given[name]) != to_json(value)
        ]
        if problems:
            raise ArgumentError(self.spec.name, problems)
        # The fixed ones go last, so that no alias of their keys can replace them later.
        free = {name: value for name, value in given.items() if name not in self._fixed}
        return [Target(self._target, free | self._fixed)]

    def restricted(self, allowed: Callable[[Tool], bool]) -> Router | None:
        if self.stands_for is not None and not all(map(allowed, operations_of(self.stands_for))):
            return None
        return super().restricted(allowed)

    def explain(self, target: Target, error: ArgumentError) -> ArgumentError:
        seen = {theirs: ours for ours, theirs in self._renamed.items()}
        return error.reworded(self.spec.name, seen, expected_shape(self.spec.input_schema))


class NestedCalls:
    """Middleware that holds the plan for a tool that calls an operation as an object, not by name.

    Args:
        barred: Those that are outside the profile, or that a pin no longer fits.
    """

    stage = Stage.POLICY

    def __init__(self, pinned: Iterable[Tool], barred: Iterable[Tool]) -> None:
        self._views = {id(operations_of(view)[0].base): view for view in pinned}
        self._barred = {id(operation.base) for operation in barred}

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        if invocation.parent and id(invocation.tool.base) in self._barred:
            message = f"{invocation.name} is not allowed: the plan or its profile withholds it."
            raise ToolError(message, failure="denied")
        if invocation.parent and (view := self._views.get(id(invocation.tool.base))):
            [target] = resolve(view, invocation.arguments)
            invocation = replace(invocation, arguments=target.arguments)
        return await proceed(invocation)


def pinned_arguments(plan: Plan) -> dict[str, Json]:
    """What the pins fix, by operation."""
    fixed: dict[str, Json] = {}
    for pin in plan.edits_of(Pin):
        fixed.setdefault(pin.pin, {}).update(pin.arguments)
    return fixed


def edited(plan: Plan, tools: Iterable[Tool], changed: Collection[str]) -> dict[str, Tool]:
    """The tools by name, after their own edits. A `changed` one keeps its source's wording."""
    edits: dict[str, list[Edit]] = defaultdict(list)
    for each in plan.edits:
        for name in each.operations:
            edits[name].append(each)
    slim_all = any(edit.slim == "all" for edit in plan.edits_of(Slim))
    result = {}
    for tool in tools:
        name = tool.spec.name
        if slim_all or any(isinstance(edit, Slim) for edit in edits[name]):
            tool = tool.relabelled(input_schema=slim(tool.spec.input_schema))
        for edit in edits[name]:
            if isinstance(edit, Annotate) and edit.accepted:
                tool = tool.relabelled(hints=_annotated(tool.spec.hints, edit))
            elif isinstance(edit, Describe) and name not in changed:
                tool = described(tool, edit)
        pins = [edit for edit in edits[name] if isinstance(edit, Pin)]
        if name in changed and any(pin.arguments.keys() - tool.spec.parameters for pin in pins):
            log.warning("%s no longer takes a pinned argument, so it is withheld.", name)
        else:
            result[name] = _pinned(tool, pins) if pins else tool
    return result


def _annotated(hints: Hints, edit: Annotate) -> Hints:
    declared = edit.model_dump(include=set(vars(hints)), exclude_none=True)
    if edit.destructive is not None:
        declared.setdefault("read_only", False)
    return replace(hints, **declared)


def _require_parameters(tool: Tool, names: Iterable[str], edit: Edit) -> None:
    known = tool.spec.parameters
    for name in names:
        if name not in known:
            remedy = did_you_mean(name, known) or f"It has: {', '.join(known) or 'none'}."
            raise edit.error(f"'{tool.spec.name}' has no parameter '{name}'", remedy)


def described(tool: Tool, edit: Describe) -> Tool:
    _require_parameters(tool, edit.parameters, edit)
    schema = tool.spec.input_schema
    if edit.parameters:
        properties = dict(tool.spec.parameters)
        for name, text in edit.parameters.items():
            own: Json = properties[name] if isinstance(properties[name], dict) else {}
            properties[name] = {key: value for key, value in own.items() if key != "description"}
            properties[name] |= {"description": text} if text else {}
        schema = schema | {"properties": properties}
    description = tool.spec.description if edit.description is None else edit.description
    reworded = tool.relabelled(description=description, input_schema=schema)
    # A risk class may be guessed from the words, and gentler ones must not lower it.
    if (was := risk_of(tool.spec).risk).level > risk_of(reworded.spec).risk.level:
        hints = replace(
            tool.spec.hints, read_only=False, destructive=was is Risk.DESTRUCTIVE or None
        )
        return reworded.relabelled(hints=hints)
    return reworded


def _pinned(tool: Tool, pins: list[Pin]) -> Tool:
    fixed: Json = {}
    for pin in pins:
        _require_parameters(tool, pin.arguments, pin)
        fixed |= pin.arguments
    schema = dict(tool.spec.input_schema)
    if any(reference.startswith("#/properties/") for reference in references(schema)):
        definitions: Json = {}  # a pointer may lead into a parameter that is about to go
        schema["properties"] = pooled_parameters(schema, definitions, "")
        schema["$defs"] = definitions
    schema["properties"] = {k: v for k, v in schema["properties"].items() if k not in fixed}
    schema["required"] = [name for name in tool.spec.required if name not in fixed]
    if not schema["required"]:
        del schema["required"]
    return View(replace(tool.spec, input_schema=schema), tool, fixed)
