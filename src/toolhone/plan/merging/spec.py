"""Builds what a model sees of a merged tool."""

from collections.abc import Sequence
from typing import Any

from toolhone.core.jsontext import Json
from toolhone.core.spec import Hints, ToolSpec
from toolhone.plan.edits import Merge
from toolhone.plan.merging.definitions import by_reference, pooled_parameters
from toolhone.plan.merging.member import Member
from toolhone.plan.merging.parameters import shared_parameter
from toolhone.plan.merging.wording import wording_of


def merged_spec(edit: Merge, members: Sequence[Member], default: str | None) -> ToolSpec:
    """A flat object schema: the selector, then every member's parameters."""
    definitions: Json = {}
    uses: dict[str, dict[str, Any]] = {}
    for member in members:
        for name, own in pooled_parameters(member.schema, definitions, member.value).items():
            uses.setdefault(name, {})[member.value] = own
    uses = {
        name: {value: by_reference(own, definitions) for value, own in schemas.items()}
        for name, schemas in uses.items()
    }
    required = [name for name in uses if all(name in member.required for member in members)]
    common, lines = wording_of(edit, members, required)
    description = f"{edit.description} {common}".strip()
    in_description = edit.style == "description" or not edit.description
    properties = {edit.selector: _selector(edit, members, default, "" if in_description else lines)}
    for name, schemas in uses.items():
        properties[name] = _parameter(edit, name, schemas, members)
    schema: Json = {"type": "object", "properties": properties}
    if required := required if default else [edit.selector, *required]:
        schema["required"] = required
    if definitions:
        schema["$defs"] = definitions
    outputs = [member.tool.spec.output_schema for member in members]
    same_output = not edit.several and outputs.count(outputs[0]) == len(outputs)
    return ToolSpec(
        edit.merge,
        f"{description}\n{edit.selector}:\n{lines}".strip() if in_description else description,
        schema,
        outputs[0] if same_output else None,
        Hints.most_cautious(member.tool.spec.hints for member in members),
    )


def _selector(edit: Merge, members: Sequence[Member], default: str | None, lines: str) -> Json:
    selector: Json = {"type": "string", "enum": [member.value for member in members]}
    if edit.several:
        selector = {"type": "array", "items": selector, "minItems": 1}
    if default:
        selector["default"] = [default] if edit.several else default
    return selector | ({"description": lines} if lines else {})


def _parameter(edit: Merge, name: str, schemas: dict[str, Any], members: Sequence[Member]) -> Json:
    """One parameter, from its schema for each selector value that takes it."""
    context = {member.value: f"{name} {member.value} {edit.description}" for member in members}
    parameter = shared_parameter(schemas, edit.parameters.get(name), context)
    if edit.style == "parameters":
        takers = [
            member.value + ("" if name in member.required else "?")
            for member in members
            if member.value in schemas
        ]
        if len(takers) < len(members) or len({taker.endswith("?") for taker in takers}) > 1:
            text = parameter.get("description", "")
            parameter["description"] = f"[{', '.join(takers)}] {text}".strip()
    return parameter
