"""Writes specs as each provider's API takes them."""

import logging
from collections.abc import Iterable
from typing import Literal, get_args

from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.core.names import is_portable, unique_names
from toolhone.core.spec import ToolSpec
from toolhone.schema.admit import normalise
from toolhone.schema.limits import ANTHROPIC_STRICT_ALLOWANCE, TOOL_LIMITS
from toolhone.schema.portable import portable_schema, told_in_description, without_unresolved
from toolhone.schema.strict import (
    NotStrict,
    anthropic_costs,
    strict_for_anthropic,
    strict_for_openai,
)
from toolhone.schema.walk import transform

Format = Literal["mcp", "openai", "openai-responses", "anthropic", "gemini"]

_MOST_NAMED = 8


def export_tools(specs: Iterable[ToolSpec], format: Format, *, strict: bool = False) -> list[Json]:
    """The tools in that format; for Gemini, the function declarations. Specs are left untouched.

    With `strict`, for OpenAI and Anthropic, a tool whose schema has no strict form is exported
    without it, with a warning.
    """
    if format not in get_args(Format):
        known = ", ".join(get_args(Format))
        raise InputError(f"there is no format '{format}'", remedy=f"The formats are: {known}.")
    if strict and format in ("mcp", "gemini"):
        raise InputError(f"{format} has no strict mode", remedy="OpenAI and Anthropic have one.")
    listed = list(specs)
    if format == "mcp":
        return [spec.to_mcp() | {"inputSchema": _for_mcp(spec.input_schema)} for spec in listed]
    names = [spec.name for spec in listed]
    if not all(map(is_portable, names)):
        names = unique_names([("", name) for name in names])
    schemas = [portable_schema(spec.input_schema) for spec in listed]
    narrowed = _strict_schemas(names, schemas, format) if strict else {}
    return [
        _entry(format, name, spec.description, narrowed.get(name, schema), name in narrowed)
        for name, spec, schema in zip(names, listed, schemas, strict=True)
    ]


def count_warning(count: int, format: Format) -> str | None:
    """What to tell someone who is about to send this many tools, if that is too many."""
    most, who = TOOL_LIMITS.get(format, (count, ""))
    if count <= most:
        return None
    return f"{who} takes at most {most} tools, and these are {count}. Try 'toolhone curate'."


def _entry(format: Format, name: str, description: str, schema: Json, strict: bool) -> Json:
    named = {"name": name, "description": description}
    marked = {"strict": True} if strict else {}
    if format == "openai":
        return {"type": "function", "function": named | {"parameters": schema} | marked}
    if format == "openai-responses":  # left unsaid, it would try to make the schema strict
        return {"type": "function", **named, "parameters": schema, "strict": strict}
    if format == "anthropic":
        return named | {"input_schema": schema} | marked
    return named | {"parametersJsonSchema": transform(schema, _for_gemini)}


def _for_mcp(schema: Json) -> Json:
    return without_unresolved(normalise(schema)) | {"type": "object"}


def _for_gemini(node: Json) -> Json:
    node = {k: v for k, v in node.items() if k not in ("$schema", "title", "discriminator")}
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if unlisted := [
        name for name in node.get("required", ()) if name not in node.get("properties", ())
    ]:
        node["properties"] = node.get("properties", {}) | {name: {} for name in unlisted}
    node = told_in_description(node, ("format", "exclusiveMinimum", "exclusiveMaximum", "examples"))
    if "$ref" in node and len(node) > 1 and "anyOf" not in node:  # nothing may stand beside it
        node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return node


def _strict_schemas(names: list[str], schemas: list[Json], format: Format) -> dict[str, Json]:
    narrow = strict_for_anthropic if format == "anthropic" else strict_for_openai
    narrowed: dict[str, Json] = {}
    refused: dict[str, list[str]] = {}
    left: tuple[int, ...] = ANTHROPIC_STRICT_ALLOWANCE
    for name, schema in zip(names, schemas, strict=True):
        try:
            strict = narrow(schema)
            left = _spend(left, strict) if format == "anthropic" else left
            narrowed[name] = strict
        except NotStrict as reason:
            refused.setdefault(str(reason), []).append(name)
    for why, tools in refused.items():
        more = f" and {len(tools) - _MOST_NAMED} more" if len(tools) > _MOST_NAMED else ""
        listed = ", ".join(tools[:_MOST_NAMED]) + more
        logging.getLogger("toolhone").warning("Not strict, since %s: %s.", why, listed)
    return narrowed


def _spend(allowance: tuple[int, ...], schema: Json) -> tuple[int, ...]:
    costs = (1, *anthropic_costs(schema))
    left = tuple(have - cost for have, cost in zip(allowance, costs, strict=True))
    if min(left) < 0:
        limits = "{} strict tools, with {} optional and {} union-typed parameters in all"
        raise NotStrict(f"Anthropic allows a request {limits.format(*ANTHROPIC_STRICT_ALLOWANCE)}")
    return left
