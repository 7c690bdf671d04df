"""Writes specs as each provider's API takes them."""

from collections.abc import Iterable
from typing import Literal

from toolhone.core.jsontext import Json
from toolhone.core.spec import ToolSpec
from toolhone.schema.aliases import key_aliases, rename_parameters

Format = Literal["mcp", "openai", "openai-responses", "anthropic", "gemini"]


def export_tools(specs: Iterable[ToolSpec], format: Format) -> list[Json]:
    """The `tools` list of a request in that format. The specs are left untouched."""
    return [_export(spec, format) for spec in specs]


def _export(spec: ToolSpec, format: Format) -> Json:
    if format == "mcp":
        return spec.to_mcp()
    schema = rename_parameters(spec.input_schema, key_aliases(spec.input_schema))
    schema = schema | {"type": "object", "properties": schema.get("properties", {})}
    named = {"name": spec.name, "description": spec.description}
    if format == "openai":
        return {"type": "function", "function": named | {"parameters": schema}}
    if format == "openai-responses":
        return {"type": "function", **named, "parameters": schema, "strict": False}
    return named | {"input_schema" if format == "anthropic" else "parametersJsonSchema": schema}
