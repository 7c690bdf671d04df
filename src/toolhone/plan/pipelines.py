"""Makes a tool of each pipeline in a plan, checking every name and reference in its steps."""

import json
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any, Unpack

from toolhone.compose import Branches, FanOut, Pipeline, Step, Switch
from toolhone.compose.expressions import Expression, Reference
from toolhone.compose.graph import cycle_path, find_cycle
from toolhone.compose.step import RESERVED_NAMES, Chain, Details, Flow, StepOptions, step_names
from toolhone.compose.values import Outputs, as_arguments
from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.jsontext import Json, to_json
from toolhone.core.names import is_portable, portable
from toolhone.core.spec import ToolSpec
from toolhone.core.tool import Tool
from toolhone.plan.lookup import find_operation, no_such_operation
from toolhone.plan.model import Plan
from toolhone.plan.operations import edited
from toolhone.plan.sections import PipelineSettings, Place, StepSettings
from toolhone.schema.validate import compile_schema

Keys = Collection[str] | None
"""The keys that a value has, where a schema tells."""
Scope = Mapping[str, Keys]
Read = Callable[[Any, Outputs], Any]

_TYPES = {
    "string": str,
    "number": int | float,
    "integer": int,
    "boolean": bool,
    "array": list,
    "object": dict,
}
_LITERAL_ADVICE = "For plain text, put it under 'fixed' or write \"'text'\"."

log = logging.getLogger("toolhone")


class _Call(Step):
    """Passes on plain JSON, the only thing that JMESPath can look inside."""

    async def _perform(self, given: Any, flow: Flow, details: Details) -> Any:
        value = await super()._perform(given, flow, details)
        return value if isinstance(value, str) else json.loads(to_json(value))


class _Value(Step):
    """Calls nothing, and passes on what its transform gives."""

    def __init__(self, **options: Unpack[StepOptions]) -> None:
        self._configure("value", options)

    def _own_tools(self) -> Iterator[Tool]:
        return iter(())

    async def _perform(self, given: Any, flow: Flow, details: Details) -> Any:
        return given


class StepBuilder:
    def __init__(self, plan: Plan, tools: Mapping[str, Tool]) -> None:
        self._plan, self._tools = plan, tools

    def sequence(
        self, steps: Sequence[StepSettings], owner: Place, scope: Scope, previous: Keys
    ) -> list[Step]:
        """The steps in a row. Each may refer to the ones before it."""
        self._check_names(steps, owner)
        names = step_names([(step.name or self._kind(step), bool(step.name)) for step in steps])
        built = []
        for index, (name, step) in enumerate(zip(names, steps, strict=True)):
            here = {**scope, "previous": previous}
            built.append(self._step(step, (*owner, "steps", index), here, {"name": name}))
            previous = self._output_keys(step)
            scope = {**scope, name: previous}
        return built

    def _kind(self, step: StepSettings) -> str:
        """What an unnamed step is called: its tool without any source, or else its kind."""
        if step.tool is not None:
            return step.tool.rpartition("/")[2]
        kinds = ("value", "steps", "branches", "switch")
        return next(kind for kind in kinds if getattr(step, kind) is not None)

    def _check_names(self, steps: Sequence[StepSettings], owner: Place) -> None:
        taken = set(RESERVED_NAMES)
        for index, step in enumerate(steps):
            if step.name in taken:
                place = (*owner, "steps", index, "name")
                problem = f"the name '{step.name}' is taken"
                raise self._plan.error(problem, *place, remedy="Give the step another.")
            taken |= {step.name} if step.name else set()

    def _output_keys(self, step: StepSettings) -> Keys:
        if step.for_each or step.on_error not in (None, "abort") or step.fallback is not None:
            return None
        if step.tool is None or step.fallback_tool is not None:
            return step.value if isinstance(step.value, dict) else step.branches
        schema = self._tools[step.tool].spec.output_schema or {}
        return schema.get("properties") if schema.get("additionalProperties") is False else None

    def _step(self, step: StepSettings, place: Place, scope: Scope, options: StepOptions) -> Step:
        """`expect` and the error rule apply to the whole step; a fallback tool to each call."""
        if step.expect is not None:
            options["expect"] = _TYPES[step.expect]
        if step.on_error == "skip":
            options["on_error"] = "skip"
        elif step.fallback_tool is None and (
            step.on_error == "fallback" or step.fallback is not None
        ):
            options["fallback"] = step.fallback
        if step.for_each is None:
            return self._work(step, place, scope, options)
        options["transform"] = self._reader(step.for_each, (*place, "for_each"), scope)
        return FanOut(
            self._work(step, place, {**scope, "item": None, "previous": None}, {}),
            concurrency=step.concurrency,
            min_successes=step.min_successes,
            max_item_chars=step.max_item_chars,
            **options,
        )

    def _work(self, step: StepSettings, place: Place, scope: Scope, options: StepOptions) -> Step:
        def inner(named: Mapping[str, StepSettings], key: str) -> dict[str, Step]:
            return {n: self._step(each, (*place, key, n), scope, {}) for n, each in named.items()}

        if step.tool is not None:
            return self._call(step, self._tools[step.tool], place, scope, options)
        if step.steps is not None:
            return Chain(self.sequence(step.steps, place, scope, scope["previous"]), **options)
        if step.branches is not None:
            return Branches(inner(step.branches, "branches"), **options)
        if step.switch is not None:
            key = self._reader(step.switch, (*place, "switch"), scope)
            default = None
            if step.default is not None:
                default = self._step(step.default, (*place, "default"), scope, {})
            return Switch(key, inner(step.cases, "cases"), default=default, **options)
        options["transform"] = self._reader(step.value, (*place, "value"), scope)
        return _Value(**options)

    def _call(
        self, step: StepSettings, tool: Tool, place: Place, scope: Scope, options: StepOptions
    ) -> Step:
        self._check_arguments(step, tool.spec, place)
        read = None if step.args is None else self._reader(step.args, (*place, "args"), scope)
        open_spec = without_parameters(tool.spec, step.fixed)

        def arguments(previous: Any, outputs: Outputs) -> Any:
            if read is None and not open_spec.parameters and previous is not outputs["input"]:
                return step.fixed
            given = previous if read is None else read(previous, outputs)
            return as_arguments(given, open_spec) | step.fixed

        options["transform"] = arguments
        if step.fallback_tool is not None:
            self._check_arguments(step, self._tools[step.fallback_tool].spec, place)
            options["fallback"] = _Call(self._tools[step.fallback_tool], transform=arguments)
        return _Call(tool, **options)

    def _check_arguments(self, step: StepSettings, spec: ToolSpec, place: Place) -> None:
        args = step.args if isinstance(step.args, dict) else {}
        takes_any = spec.input_schema.get("additionalProperties", not spec.parameters)
        for section, given in (("args", args), ("fixed", step.fixed)):
            for name in given:
                if name not in spec.parameters and not takes_any:
                    known = spec.parameters
                    remedy = did_you_mean(name, known) or f"It has: {', '.join(known) or 'none'}."
                    problem = f"'{spec.name}' has no parameter '{name}'"
                    raise self._plan.error(problem, *place, section, name, remedy=remedy)
        missing = [name for name in spec.required if name not in args and name not in step.fixed]
        if missing and isinstance(step.args, dict):
            problem = f"'{spec.name}' also needs: {', '.join(missing)}"
            raise self._plan.error(problem, *place, "args", remedy="Add that to the step's args.")

    def _reader(self, template: Any, place: Place, scope: Scope) -> Read:
        fill = self._template(template, place, scope)
        return lambda previous, outputs: fill({**outputs, "previous": previous})

    def _template(self, template: Any, place: Place, scope: Scope) -> Callable[[Outputs], Any]:
        """Objects and lists keep their shape, and each string in them is an expression."""
        if isinstance(template, dict):
            by_key = {k: self._template(each, (*place, k), scope) for k, each in template.items()}
            return lambda values: {key: fill(values) for key, fill in by_key.items()}
        if isinstance(template, list):
            items = [self._template(each, (*place, n), scope) for n, each in enumerate(template)]
            return lambda values: [fill(values) for fill in items]
        if not isinstance(template, str):
            return lambda values: template
        try:
            expression = Expression(template)
        except ValueError as error:
            remedy = "" if "function" in str(error) or "()" in str(error) else _LITERAL_ADVICE
            raise self._plan.error(str(error), *place, remedy=remedy) from None
        for reference in expression.references:
            self._check_reference(reference, place, scope)
        return expression

    def _check_reference(self, reference: Reference, place: Place, scope: Scope) -> None:
        name, *inside = reference
        if name not in scope:
            names = f"These are: {', '.join(scope)}. {_LITERAL_ADVICE}"
            problem = f"'{name}' is not the input or an earlier step"
            raise self._plan.error(problem, *place, remedy=did_you_mean(name, scope) or names)
        keys = scope[name]
        if inside and keys is not None and inside[0] not in (*keys, "[]"):
            remedy = did_you_mean(inside[0], keys) or f"It has: {', '.join(keys) or 'nothing'}."
            raise self._plan.error(f"'{name}' has no '{inside[0]}'", *place, remedy=remedy)


def without_parameters(spec: ToolSpec, fixed: Collection[str]) -> ToolSpec:
    if not fixed:
        return spec
    properties = {name: each for name, each in spec.parameters.items() if name not in fixed}
    required = [name for name in spec.required if name not in fixed]
    schema = spec.input_schema | {"properties": properties, "required": required}
    return replace(spec, input_schema=schema)


def build_pipelines(
    plan: Plan,
    operations: Mapping[str, Tool],
    absent: Collection[str],
    changed: Collection[str],
    partial: bool,
) -> list[Tool]:
    needs = {name: _needs(name, settings) for name, settings in plan.pipelines.items()}
    tools, built = dict(operations), {}
    for name in _in_order(plan, needs):
        _check_name(plan, name, operations)
        found = {each: find_operation(each, tools) for each in needs[name]}
        if missing := [each for each, tool in found.items() if tool is None]:
            for each in missing:
                if not (partial or each in plan.pipelines or _is_absent(plan, each, absent)):
                    raise no_such_operation(plan, each, [*tools, *needs], *needs[name][each])
            log.warning("The pipeline %s is left out: %s is not here.", name, ", ".join(missing))
            continue
        used = {each: tool for each, tool in found.items() if tool is not None}
        try:
            built[name] = _tool(plan, name, used)
        except InputError as error:
            if not any(tool.spec.name in changed for tool in used.values()):
                raise
            log.warning("The pipeline %s is left out, since a tool has changed: %s", name, error)
        else:
            tools |= edited(plan, [built[name]], ())  # its pins hold inside other pipelines too
    return [built[name] for name in plan.pipelines if name in built]


def _needs(name: str, settings: PipelineSettings) -> dict[str, Place]:
    """Each tool that the pipeline names, and a place where it does."""
    needs: dict[str, Place] = {}
    for step, place in StepSettings(steps=settings.steps).walk(("pipelines", name)):
        for key, named in (("tool", step.tool), ("fallback_tool", step.fallback_tool)):
            if named is not None:
                needs.setdefault(named, (*place, key))
    return needs


def _in_order(plan: Plan, needs: Mapping[str, Mapping[str, Place]]) -> list[str]:
    inner = {name: [each for each in named if each in needs] for name, named in needs.items()}
    if cycle := find_cycle(inner):
        problem = f"these pipelines call each other: {cycle_path(cycle)}"
        raise plan.error(problem, *needs[cycle[0]][cycle[1]], remedy="Remove one of the steps.")
    return list(TopologicalSorter(inner).static_order())


def _is_absent(plan: Plan, name: str, absent: Collection[str]) -> bool:
    prints = ((each, plan.fingerprints[each]) for each in absent if each in plan.fingerprints)
    return name in absent or any(name == f"{p.source}/{p.name or each}" for each, p in prints)


def _check_name(plan: Plan, name: str, operations: Collection[str]) -> None:
    if name in operations:
        problem = f"the name '{name}' is an operation's"
        raise plan.error(problem, "pipelines", name, remedy="Give the pipeline another.")
    if not is_portable(name):
        problem = f"providers refuse the name '{name}'"
        raise plan.error(problem, "pipelines", name, remedy=f"Use '{portable(name)}'.")


def _tool(plan: Plan, name: str, tools: Mapping[str, Tool]) -> Tool:
    settings, place = plan.pipelines[name], ("pipelines", name)
    schema = _input_schema(plan, name, tools)
    inputs = schema.get("properties") or ({} if settings.parameters is not None else None)
    steps = StepBuilder(plan, tools).sequence(settings.steps, place, {"input": inputs}, inputs)
    return Pipeline(steps).as_tool(name, settings.description, input_schema=schema)


def _input_schema(plan: Plan, name: str, tools: Mapping[str, Tool]) -> Json:
    settings, place = plan.pipelines[name], ("pipelines", name)
    if settings.parameters is not None:
        return _declared_schema(plan, settings.parameters, (*place, "parameters"))
    first = settings.steps[0]
    if first.tool is None or first.for_each is not None:
        problem = f"'{name}' does not start with one tool, so its parameters are unknown"
        raise plan.error(problem, *place, remedy="Add 'parameters', such as {query: string}.")
    return without_parameters(tools[first.tool].spec, first.fixed).input_schema


def _declared_schema(plan: Plan, parameters: Mapping[str, Any], place: Place) -> Json:
    properties = {}
    for key, given in parameters.items():
        schema = given if isinstance(given, dict) else {"type": given}
        try:
            compile_schema(schema)
        except ValueError:
            remedy = "Give string, integer, number, boolean, array or object, or a JSON Schema."
            raise plan.error(f"'{key}' has no valid type", *place, key, remedy=remedy) from None
        # OpenAI and Gemini refuse an array without `items`.
        properties[key] = schema | {"items": {}} if schema == {"type": "array"} else schema
    required = [key for key, schema in properties.items() if "default" not in schema]
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }
