"""Makes a tool of each pipeline in a plan, in an order that lets one use another."""

import logging
from collections.abc import Collection, Mapping
from graphlib import TopologicalSorter
from typing import Any

from toolhone.compose import Pipeline
from toolhone.compose.graph import cycle_path, find_cycle
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.core.names import is_portable, portable
from toolhone.core.tool import Tool
from toolhone.plan.editing import edited
from toolhone.plan.lookup import find_operation, no_such_operation
from toolhone.plan.model import Plan
from toolhone.plan.pipeline_steps import StepBuilder, without_parameters
from toolhone.plan.pipelines import PipelineSettings, Place, StepSettings
from toolhone.schema.validation import compile_schema

log = logging.getLogger("toolhone")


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
