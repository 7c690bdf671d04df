"""A merged tool: what a model sees of it, and how its calls reach its members."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from toolhone.core.call import ToolResult
from toolhone.core.catalog import Route
from toolhone.core.errors import ArgumentError, Problem
from toolhone.core.jsontext import Json, to_json, to_text
from toolhone.core.router import Router, Target, operations_of
from toolhone.core.spec import Hints, ToolSpec
from toolhone.core.tool import Tool
from toolhone.plan.edits import Merge
from toolhone.plan.merging.member import Member
from toolhone.plan.merging.parameters import by_reference, pooled_parameters, shared_parameter
from toolhone.plan.merging.wording import description_of, language_for, value_lines
from toolhone.schema.aliases import rename_keys, restore_keys
from toolhone.schema.validate import expected_shape
from toolhone.text.sentences import followed_by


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
    language = language_for(edit, members)
    common, lines = value_lines(edit, members)
    values = [member.value for member in members]
    description = followed_by(description_of(edit, values, language), common)
    in_description = bool(lines) and (edit.style == "description" or not edit.description)
    properties = {edit.selector: _selector(edit, members, default, "" if in_description else lines)}
    for name, schemas in uses.items():
        properties[name] = shared_parameter(schemas, edit.parameters.get(name), language)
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


class MergedTool(Router):
    """Several operations behind one name. `tools` has one for each selector value on offer."""

    def __init__(self, edit: Merge, tools: Mapping[str, Tool]) -> None:
        self.edit = edit
        self._members = {value: Member.of(edit, value, tool) for value, tool in tools.items()}
        default = edit.default if edit.default in tools else None
        # Whoever knew a member by this name gives no selector. A model is always asked for one.
        namesake = next((v for v, name in edit.members.items() if name == edit.merge), None)
        self._default = namesake if namesake in tools else None if namesake else default
        shown = default if default == self._default else None
        self.spec = merged_spec(edit, list(self._members.values()), shown)
        sources = {tool.source for tool in tools.values()}
        self.source = sources.pop() if len(sources) == 1 else ""

    @property
    def members(self) -> Sequence[Tool]:
        return [member.tool for member in self._members.values()]

    def route(self, value: str) -> Route:
        return Route(self.spec.name, self.edit.choosing(value), dict(self._members[value].renamed))

    def restricted(self, allowed: Callable[[Tool], bool]) -> Router | None:
        kept = {
            value: member.tool
            for value, member in self._members.items()
            if all(map(allowed, operations_of(member.tool)))
        }
        if len(kept) == len(self._members):
            return self
        return MergedTool(self.edit, kept).relabelled(name=self.spec.name) if kept else None

    def select(self, arguments: Json) -> Sequence[Target]:
        given = restore_keys(arguments, self.spec.input_schema)
        chosen = [
            self._members[value] for value in self._values(given.pop(self.edit.selector, None))
        ]
        wanted = {name for member in chosen for name in member.parameters}
        # A strict model sends null for every other member's parameters.
        given = {
            name: value
            for name, value in given.items()
            if value is not None or name in wanted or name not in self.spec.parameters
        }
        targets = []
        for member in chosen:
            own = {k: v for k, v in given.items() if k in member.parameters or k not in wanted}
            original_names = {new: old for old, new in member.renamed.items()}
            targets.append(Target(member.tool, rename_keys(own, original_names), member.value))
        return targets

    def _values(self, given: object) -> list[str]:
        if given is None:
            given = self._default
        if self.edit.several and isinstance(given, str) and given.startswith("["):
            with suppress(ValueError):
                given = json.loads(given)
        listed = given if self.edit.several and isinstance(given, list) else [given]
        if listed and all(isinstance(value, str) and value in self._members for value in listed):
            return list(dict.fromkeys(map(str, listed)))
        wrong = "required, but missing" if given is None else f"{to_json(given):.80} is not known"
        count = "one or more" if self.edit.several else "one"
        advice = f"Use {count} of: {', '.join(self._members)}."
        raise ArgumentError(self.spec.name, [Problem((self.edit.selector,), wrong)], advice)

    def explain(self, target: Target, error: ArgumentError) -> ArgumentError:
        member = self._members[target.label]
        called = f"{self.spec.name} with {self.edit.selector}={to_json(member.value)}"
        return error.reworded(called, member.renamed, expected_shape(member.schema))

    def combine(self, targets: Sequence[Target], results: Sequence[ToolResult]) -> ToolResult:
        """One field's result as it is; several as an object, which fails only if all do."""
        if len(results) == 1 or all(result.is_error for result in results):
            return results[0]
        labelled = list(zip((target.label for target in targets), results, strict=True))
        value = {label: {"error": r.text} if r.is_error else r.value for label, r in labelled}
        # A result that was cut short for the model must stay short here.
        shown = {
            label: value[label] if r.is_error or r.text == to_text(r.value) else r.text
            for label, r in labelled
        }
        text = to_json(shown)
        media = [block for r in results for block in r.content if block.get("type") != "text"]
        content = ({"type": "text", "text": text}, *media) if media else ()
        return ToolResult(text=text, value=value, content=content)
