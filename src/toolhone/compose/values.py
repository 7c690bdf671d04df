"""Handles the values that pass between steps."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from toolhone.core.errors import DefinitionError, Problem, ToolError
from toolhone.core.jsontext import Json, to_json, to_text
from toolhone.core.spec import ToolSpec
from toolhone.functions.signature import signature_of

Outputs = Mapping[str, Any]
_CUT = "…"


class Reader:
    """A user's function of the previous value, or of that value and the earlier outputs."""

    def __init__(self, function: Callable[..., Any], role: str) -> None:
        if not callable(function):
            raise DefinitionError(f"A step's {role} must be a function, not {function!r}.")
        self._function, self._role = function, role
        self._wants_outputs = _required_positionals(function) == 2
        if _required_positionals(function) > 2:
            raise DefinitionError(f"A step's {role} takes (value) or (value, outputs).")

    async def __call__(self, value: Any, outputs: Outputs) -> Any:
        try:
            read = self._function(value, outputs) if self._wants_outputs else self._function(value)
            return await read if inspect.isawaitable(read) else read
        except ToolError:
            raise
        except Exception as error:
            raise ToolError(f"its {self._role} raised {type(error).__name__}: {error}") from error


def _required_positionals(function: Callable[..., Any]) -> int:
    try:
        parameters = signature_of(function).parameters.values()
    except ValueError:  # a built-in such as `dict`
        return 1
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


def type_check(expected: Any) -> Callable[[Any], Any]:
    """A function that gives back a value of the expected type, or raises ToolError."""
    try:
        try:
            adapter = TypeAdapter(expected, config=ConfigDict(arbitrary_types_allowed=True))
        except PydanticUserError:  # models and dataclasses bring their own config
            adapter = TypeAdapter(expected)
    except PydanticUserError as error:
        raise DefinitionError(f"A step cannot expect {expected!r}: it is not a type.") from error
    label = expected.__name__ if isinstance(expected, type) else str(expected)

    def check(value: Any) -> Any:
        try:
            return adapter.validate_python(value, strict=True)
        except ValidationError as error:
            first = error.errors()[0]
            problem = Problem(first["loc"], first["msg"])
            raise ToolError(f"expected {label}, got {type(value).__name__} ({problem})") from None

    return check


def fields_of(value: Any) -> Mapping[str, Any] | None:
    """The fields of a mapping, a pydantic model or a dataclass."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        return dict(value)
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return None


def as_arguments(value: Any, spec: ToolSpec) -> Json:
    """A value's fields as arguments, or the whole value as the tool's only required one."""
    given = fields_of(value)
    candidates = spec.required or list(spec.parameters)
    if given is None and not candidates:
        return {}
    if len(candidates) == 1:
        only = candidates[0]
        if given is None or (spec.parameters.keys().isdisjoint(given) and _holds(spec, only)):
            return {only: value}
    if given is None:
        raise ToolError(
            f"{spec.name} needs an object of arguments ({', '.join(candidates)}), and got "
            f"{type(value).__name__}. Give the step a transform."
        )
    return dict(given)


def _holds(spec: ToolSpec, parameter: str) -> bool:
    """Whether a required parameter could take an object."""
    schema = spec.parameters.get(parameter)
    kind = schema.get("type", "object") if isinstance(schema, dict) else "object"
    return parameter in spec.required and "object" in kind


def shortened(value: Any, limit: int) -> Any:
    """The value in at most `limit` characters. An object keeps its keys and a list its start."""
    if len(text := to_text(value)) <= limit:
        return value
    if isinstance(value, str):
        return _cut(value, limit)
    data = json.loads(text)
    fits, too_long = 0, limit + 1
    while too_long - fits > 1:
        size = (fits + too_long) // 2
        if len(to_json(_cut(data, size))) <= limit:
            fits = size
        else:
            too_long = size
    if not fits:
        raise ToolError(f"its result of {len(text):,} characters cannot be cut to {limit:,}")
    return _cut(data, fits)


def _cut(data: Any, size: int) -> Any:
    if isinstance(data, str):
        return data if len(data) <= size else data[: size - 1] + _CUT
    if isinstance(data, list):
        return [_cut(item, size) for item in data[:size]]
    if isinstance(data, dict):
        return {key: _cut(item, size) for key, item in data.items()}
    return data
