"""Checks arguments against a JSON Schema."""

import json
import logging
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from toolhone.core.errors import ArgumentError, Problem, ToolError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.spec import ToolSpec
from toolhone.core.tool import Tool
from toolhone.schema.aliases import key_aliases, restore_keys
from toolhone.schema.repair import repair
from toolhone.schema.shape import expected_shape

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

_LONGEST_MESSAGE = 240


def compile_schema(schema: Json) -> "Validator":
    """A validator that never fetches a remote `$ref`. Raises ValueError for a broken schema."""
    import jsonschema_rs

    try:
        # Drafts differ on whether `format` asserts; the tool itself is the judge of that.
        return jsonschema_rs.validator_for(schema, validate_formats=False, offline=True)
    except (jsonschema_rs.ValidationError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(error.message) from None


class ArgumentCheck:
    """Validates calls to one tool. A schema that cannot be compiled lets every call through."""

    def __init__(self, name: str, schema: Json) -> None:
        self._name, self._schema = name, schema
        self._has_aliases = bool(key_aliases(schema))
        self._validator: Validator | None = None
        try:
            self._validator = compile_schema(schema)
        except ValueError as error:
            logging.getLogger("toolhone").warning(
                "The schema of %s is unusable, so its arguments are not checked: %s", name, error
            )

    def __call__(self, arguments: Json) -> Json:
        """The arguments as they should be sent on, or `ArgumentError`."""
        if self._has_aliases:
            arguments = restore_keys(arguments, self._schema)
        if self._validator is None:
            return arguments
        try:
            if self._validator.is_valid(arguments):
                return arguments
        except ValueError:  # Python values that are not JSON, such as dates or dataclasses
            arguments = json.loads(to_json(arguments))
        repaired: Json = repair(arguments, self._schema, self._schema)
        errors = self._validator.iter_errors(repaired)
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
