"""Lets specs from files and servers in: within the limits, and in standard JSON Schema."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from toolhone.core.errors import InputError
from toolhone.core.spec import ToolSpec
from toolhone.schema.limits import over_limit, unresolved_references
from toolhone.schema.normalise import normalise

MOST_TOOLS = 20_000
_MOST_WARNINGS = 10
_log = logging.getLogger("toolhone")


def check_tool_count(count: int, path: Path | None = None) -> None:
    if count > MOST_TOOLS:
        problem = f"there are more tools than the limit of {MOST_TOOLS:,}"
        raise InputError(problem, path=path, remedy="Load them in parts.")


def admit(specs: Sequence[ToolSpec], source: str) -> list[ToolSpec | None]:
    """Each spec as it will be used, or None for one that is left out with a warning.

    A source of which nothing is usable is an error.
    """
    check_tool_count(len(specs))
    admitted: list[ToolSpec | None] = []
    warnings = []
    for spec in specs:
        if refusal := _refusal(spec):
            warnings.append(f"'{spec.name[:100]}' is left out: {refusal}")
            admitted.append(None)
            continue
        schema = normalise(spec.input_schema)
        admitted.append(spec if schema == spec.input_schema else replace(spec, input_schema=schema))
        if unresolved := unresolved_references(schema):
            warnings.append(
                f"the schema of '{spec.name}' has a $ref to {unresolved[0][:200]}, which is not "
                "in the schema and is never fetched"
            )
    if specs and not any(admitted):
        raise InputError(warnings[0], remedy="Simplify the schema.")
    for warning in warnings[:_MOST_WARNINGS]:
        _log.warning("source '%s': %s.", source, warning)
    if len(warnings) > _MOST_WARNINGS:
        _log.warning("source '%s': and %d more like it.", source, len(warnings) - _MOST_WARNINGS)
    return admitted


def _refusal(spec: ToolSpec) -> str | None:
    schema: object = spec.input_schema
    if not isinstance(schema, dict):
        return "its schema is not a JSON object"
    parts = {"schema": schema, "output schema": spec.output_schema, "metadata": spec.extra}
    for label, part in parts.items():
        if part and (limit := over_limit(part)):
            return f"its {label} {limit}"
    return None
