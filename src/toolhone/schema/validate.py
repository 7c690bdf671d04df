"""Checks arguments against a JSON Schema, after undoing the harmless slips that models make."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from toolhone.core.errors import ArgumentError, Problem, ToolError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.spec import ToolSpec
from toolhone.core.tool import Tool
from toolhone.schema.aliases import key_aliases, restore_keys
from toolhone.schema.walk import alternatives, children, lookup, transform, types_of

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

_MOST_SHOWN = 16

_LONGEST_MESSAGE = 240


def repair(value: Any, schema: Any, root: Json) -> Any:
    """Decode JSON text where a string cannot be meant, and drop nulls that mean "not set".

    Use it only on arguments that failed validation, and validate again.
    """
    if isinstance(value, str):
        value = _decoded(value, types_of(schema, root))
    if isinstance(value, dict):
        return _repair_object(value, alternatives(schema, root), root)
    if isinstance(value, list):
        items = [option["items"] for option in alternatives(schema, root) if "items" in option]
        return [repair(item, {"anyOf": items}, root) for item in value] if items else value
    return value


def _decoded(text: str, types: list[str]) -> Any:
    if not types or "string" in types:
        return text
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def _repair_object(value: Json, options: list[Json], root: Json) -> Json:
    repaired = {}
    for name, item in value.items():
        owners = [option for option in options if name in (option.get("properties") or ())]
        if not owners:
            repaired[name] = item
            continue
        schema = {"anyOf": [owner["properties"][name] for owner in owners]}
        required = all(name in (owner.get("required") or ()) for owner in owners)
        if item is not None or required or _allows_null(schema, root):
            repaired[name] = repair(item, schema, root)
    return repaired


def _allows_null(schema: Json, root: Json) -> bool:
    def allows(option: Json) -> bool:
        types = types_of(option, root)
        return (not types or "null" in types) and None in option.get("enum", [None])

    return any(map(allows, alternatives(schema, root)))


def expected_shape(schema: Json) -> str:
    """Such as `Expected: {id: integer, note?: string}.`, where ? marks an optional parameter."""
    return f"Expected: {_object_shape(schema, schema, depth=2)}."


def _object_shape(schema: Json, root: Json, depth: int) -> str:
    required = schema.get("required") or ()
    fields = [
        f"{name}{'' if name in required else '?'}: {_shape(child, root, depth - 1)}"
        for name, child in (schema.get("properties") or {}).items()
    ]
    return "{" + _shortened(fields, ", ") + "}"


def _shape(schema: Any, root: Json, depth: int) -> str:
    shapes: list[str] = []
    for option in alternatives(schema, root):
        if isinstance(option.get("enum"), list):
            shapes += map(to_json, option["enum"])
        elif depth > 0 and option.get("properties"):
            shapes.append(_object_shape(option, root, depth))
        elif depth >= 0 and isinstance(items := option.get("items"), dict):
            shapes.append(f"[{_shape(items, root, depth - ('items' in items or '$ref' in items))}]")
        else:
            shapes += types_of(option, root) or ["any"]
    return _shortened(list(dict.fromkeys(shapes)), "|")


def _shortened(parts: list[str], separator: str) -> str:
    return separator.join(parts if len(parts) <= _MOST_SHOWN else [*parts[:_MOST_SHOWN], "..."])


def compile_schema(schema: Json) -> "Validator":
    """A validator that never fetches a remote `$ref`. Raises ValueError for a broken schema."""
    import jsonschema_rs

    try:
        # Drafts differ on whether `format` asserts; the tool itself is the judge of that.
        return jsonschema_rs.validator_for(schema, validate_formats=False, offline=True)
    except (jsonschema_rs.ValidationError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(error.message) from None


def _usable_part(schema: Json) -> Json:
    """Without each keyword that no validator can apply, such as an unknown type."""

    def is_usable(keyword: str, value: Any) -> bool:
        if keyword == "$ref":
            return isinstance(value, str) and lookup(schema, value) is not None
        try:
            return any(True for _ in children({keyword: value})) or bool(
                compile_schema({keyword: value})
            )
        except ValueError:
            return False

    def usable(node: Json) -> Json:
        if "oneOf" in node and "anyOf" not in node:  # options that lose a keyword may overlap
            node["anyOf"] = node.pop("oneOf")
        return {keyword: value for keyword, value in node.items() if is_usable(keyword, value)}

    part: Json = transform(schema, usable)
    return part


class ArgumentCheck:
    """Validates calls to one tool. A broken keyword leaves the rest of the schema in force."""

    def __init__(self, name: str, schema: Json) -> None:
        self._name, self._schema = name, schema
        self._has_aliases = bool(key_aliases(schema))

    @cached_property
    def _validator(self) -> "Validator":
        with suppress(ValueError):
            return compile_schema(self._schema)
        try:
            return compile_schema(_usable_part(self._schema))
        except ValueError as error:
            problem = f"{self._name} was not called, since its schema is unusable: {error}"
            raise ToolError(problem) from None

    def __call__(self, arguments: Json) -> Json:
        """The arguments as they should be sent on, or `ArgumentError`."""
        if self._has_aliases:
            arguments = restore_keys(arguments, self._schema)
        validator = self._validator
        try:
            if validator.is_valid(arguments):
                return arguments
        except ValueError:  # Python values that are not JSON, such as dates or dataclasses
            arguments = json.loads(to_json(arguments))
        repaired: Json = repair(arguments, self._schema, self._schema)
        errors = validator.iter_errors(repaired)
        if problems := [problem for error in errors for problem in _problems(error)]:
            raise ArgumentError(self._name, problems, expected_shape(self._schema))
        return repaired


def _problems(error: "ValidationError") -> Iterator[Problem]:
    path = tuple(error.instance_path)
    if (missing := getattr(error.kind, "property", None)) is not None:
        yield Problem((*path, missing), "required, but missing")
    elif isinstance(unexpected := getattr(error.kind, "unexpected", None), list):
        yield from (Problem((*path, name), "not a known parameter") for name in unexpected)
    elif len(message := error.message) > _LONGEST_MESSAGE:
        half = _LONGEST_MESSAGE // 2
        yield Problem(path, f"{message[:half]} ... {message[-half:]}")
    else:
        yield Problem(path, message)


class SchemaTool(Tool):
    """A tool whose arguments are checked by its spec's schema. Subclasses add `execute`.

    On its own it is a spec that was read from a file, with nothing behind it to call.
    """

    def __init__(self, spec: ToolSpec, source: str = "") -> None:
        self.spec, self.source = spec, source

    @cached_property
    def _check(self) -> ArgumentCheck:
        return ArgumentCheck(self.spec.name, self.spec.input_schema)

    def prepare(self, arguments: Json) -> Json:
        return self._check(arguments)

    async def execute(self, prepared: Json) -> Any:
        raise ToolError(
            f"'{self.spec.name}' is only a spec, with nothing behind it to call. "
            "Load the MCP server or the Python module that implements it.",
            failure="unavailable",
        )
