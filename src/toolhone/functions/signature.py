"""Turns a function's signature and docstring into a schema and a validator."""

import functools
import inspect
import json
import re
import sys
import types
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import (
    Annotated,
    Any,
    NamedTuple,
    NotRequired,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

from toolhone.core.errors import ArgumentError, DefinitionError, Problem
from toolhone.core.jsontext import Json, to_json
from toolhone.core.tool import Context
from toolhone.schema.aliases import restore_keys
from toolhone.schema.slim import tidy
from toolhone.schema.validate import expected_shape, repair

# A docstring without one of these is all description, and needs no parser.
_HAS_SECTIONS = re.compile(r"^\s*(:\w|\w[\w ]*:\s*$|-{3,}\s*$)", re.M)
_SPANISH_HEADINGS = {
    "argumentos": "Args",
    "parámetros": "Args",
    "parametros": "Args",
    "devuelve": "Returns",
    "retorna": "Returns",
}
_SPANISH = re.compile(rf"^({'|'.join(_SPANISH_HEADINGS)}):[ \t]*$", re.M | re.I)
# Sections that are for programmers. Any other (Notes, Warning) may matter to a model.
_LEFT_OUT = "args|arguments|parameters|params|other parameters|attributes|raises|returns?|yields?"
_GOOGLE_SECTION = re.compile(rf"^(?:{_LEFT_OUT}):[ \t]*\n(?:[ \t]+.*\n|\n)*", re.M | re.I)
# A note that was wrapped back to the margin goes on in lower case.
_WRAPPED = re.compile(r"^([ \t]+\S.*[^.\n])\n(?=[a-záéíóúñ](?![\w ]*:))", re.M)
_NUMPY_SECTION = re.compile(rf"^(?:{_LEFT_OUT})\n-{{3,}}\n(?:(?!.+\n-{{3,}}\n).*\n)*", re.M | re.I)
_SPHINX_FIELD = re.compile(
    r"^:(?:param|parameter|arg|argument|keyword|type|returns?|rtype|raises?)\b.*\n(?:[ \t]+.*\n)*",
    re.M,
)

_MESSAGES = {"missing": "required, but missing", "extra_forbidden": "not a known parameter"}


class Docs(NamedTuple):
    description: str
    parameters: dict[str, str]


def read_docstring(docstring: str | None) -> Docs:
    """Understands the Google, NumPy and Sphinx styles."""
    text = inspect.cleandoc(docstring or "")
    if not _HAS_SECTIONS.search(text):
        return Docs(text, {})
    text = _SPANISH.sub(lambda match: f"{_SPANISH_HEADINGS[match[1].lower()]}:", text) + "\n"
    while "\n---" not in text and (joined := _WRAPPED.sub(r"\1 ", text)) != text:
        text = joined
    description = text
    parameters: dict[str, str] = {}
    for style, pattern in (
        ("GOOGLE", _GOOGLE_SECTION),
        ("NUMPYDOC", _NUMPY_SECTION),
        ("REST", _SPHINX_FIELD),
    ):
        for section in pattern.findall(text):
            if (found := _parameters_in(section, style)) is not None:
                parameters |= found
                description = description.replace(section, "", 1)
    return Docs(re.sub(r"\n{3,}", "\n\n", description).strip(), parameters)


def _parameters_in(section: str, style: str) -> dict[str, str] | None:
    """None for a section that cannot be parsed, which then stays in the description."""
    import docstring_parser

    try:
        parsed = docstring_parser.parse(
            f"Summary.\n\n{section}", docstring_parser.DocstringStyle[style]
        )
    except (docstring_parser.ParseError, ValueError, LookupError):
        return None
    return {
        name.strip(" *"): " ".join(parameter.description.split())
        for parameter in parsed.params
        if parameter.description
        for name in parameter.arg_name.split(",")
    }


class _UntitledSchema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def defining_function(function: Any) -> Any:
    """The function under any partials, decorators and callable instances."""
    while True:
        function = inspect.unwrap(function)
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.isroutine(function) or inspect.isclass(function):
            return function
        else:
            function = function.__call__


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Its signature, also when an annotation names what is imported only for type checkers."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def return_schema(function: Callable[..., Any]) -> Json | None:
    """The schema of the return annotation, or None if it has none that JSON can describe."""
    try:
        hint = get_type_hints(defining_function(function))["return"]
        return TypeAdapter(hint).json_schema(mode="serialization")
    except (KeyError, NameError, AttributeError, TypeError, PydanticUserError):
        return None


def as_returned(function: Callable[..., Any], data: Any) -> Any:
    """JSON data as the type in the return annotation, or as it is if that does not fit."""
    try:
        hint = get_type_hints(defining_function(function))["return"]
        return TypeAdapter(hint).validate_json(to_json(data), strict=True)
    except (KeyError, NameError, AttributeError, TypeError, ValueError, PydanticUserError):
        return data


class Signature:
    """The parameters of a tool's function.

    They are modelled as a TypedDict, which unlike a pydantic model reserves no names.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        docs: Mapping[str, str],
        local_names: Mapping[str, Any],
    ) -> None:
        self._name = name
        self._contexts: list[str] = []
        self._positional: list[Parameter] = []
        fields: dict[str, Any] = {}
        defaults: Json = {}
        takes_any = False
        for parameter in _open_parameters(name, function):
            if parameter.kind is Parameter.VAR_KEYWORD:
                takes_any = True
                continue
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                self._positional.append(parameter)
            hint = _resolve_hint(name, parameter, function, local_names)
            if _is_context(hint):
                self._contexts.append(parameter.name)
            elif isinstance(parameter.default, FieldInfo):
                fields[parameter.name] = Annotated[hint, parameter.default]
            elif parameter.default is Parameter.empty:
                fields[parameter.name] = hint
            else:
                fields[parameter.name] = NotRequired[hint]
                defaults[parameter.name] = parameter.default
        try:
            adapter = _adapter(fields, takes_any)
            schema = adapter.json_schema(schema_generator=_UntitledSchema)
        except (PydanticUserError, TypeError) as error:
            raise _unusable_type(name, fields, error) from error
        self._validate: Callable[[Json], Json] = adapter.validator.validate_python
        self.schema = tidy(_documented(schema, docs, defaults))

    def validate(self, arguments: Json) -> Json:
        """Keyword arguments of the declared types, or `ArgumentError`."""
        try:
            return self._validate(arguments)
        except ValidationError:
            repaired = repair(restore_keys(arguments, self.schema), self.schema, self.schema)
            try:
                return self._validate(repaired)
            except ValidationError as error:
                problems = [
                    Problem(detail["loc"], _MESSAGES.get(detail["type"], detail["msg"]))
                    for detail in error.errors(include_url=False)
                ]
                raise ArgumentError(self._name, problems, expected_shape(self.schema)) from None

    def call(self, function: Callable[..., Any], keywords: Json) -> Any:
        if not self._contexts and not self._positional:
            return function(**keywords)
        keywords = keywords | {name: Context() for name in self._contexts}
        leading = [keywords.pop(each.name, each.default) for each in self._positional]
        return function(*leading, **keywords)


def _open_parameters(name: str, function: Callable[..., Any]) -> list[Parameter]:
    """The parameters that a model may set. What a partial has fixed stays fixed."""
    try:
        parameters = signature_of(function).parameters.values()
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"Tool '{name}' has no signature. Wrap it in a function.") from error
    for parameter in parameters:
        if parameter.kind is Parameter.VAR_POSITIONAL:
            raise DefinitionError(
                f"Tool '{name}' takes *{parameter.name}, but a model passes arguments by name. "
                "Use a list parameter; in a decorator, use functools.wraps."
            )
    fixed = function.keywords if isinstance(function, functools.partial) else {}
    if fixed:
        return [p for p in parameters if p.name not in fixed and p.kind is not p.VAR_KEYWORD]
    return list(parameters)


def _resolve_hint(
    name: str, parameter: Parameter, function: Callable[..., Any], local_names: Mapping[str, Any]
) -> Any:
    if parameter.annotation is Parameter.empty:
        return Any
    home = defining_function(function)
    module_names = getattr(home, "__globals__", None) or vars(sys.modules[home.__module__])
    holder = types.SimpleNamespace(__annotations__={"hint": parameter.annotation})
    # The function's own module wins over the scope that happened to call `tool`.
    scope = {key: value for key, value in local_names.items() if key not in module_names}
    try:
        return get_type_hints(holder, module_names, scope, include_extras=True)["hint"]
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise DefinitionError(
            f"Tool '{name}': the type of parameter '{parameter.name}' cannot be resolved "
            f"({error}). Import it at run time, not only under TYPE_CHECKING."
        ) from error


def _is_context(hint: Any) -> bool:
    if get_origin(hint) in (Union, types.UnionType, Annotated):
        return any(map(_is_context, get_args(hint)))
    return hint is Context


def _adapter(fields: dict[str, Any], takes_any: bool) -> TypeAdapter[Any]:
    described = {name: _with_text_as_description(hint) for name, hint in fields.items()}
    make_typed_dict: Any = TypedDict
    arguments = make_typed_dict("Arguments", described)
    arguments.__pydantic_config__ = ConfigDict(extra="allow" if takes_any else "forbid")
    return TypeAdapter(arguments)


def _with_text_as_description(hint: Any) -> Any:
    """Read `Annotated[int, "How many"]` as a description."""
    if get_origin(hint) is NotRequired:
        return NotRequired[_with_text_as_description(get_args(hint)[0])]
    if get_origin(hint) is Annotated:
        for note in get_args(hint)[1:]:
            if isinstance(note, str):
                return Annotated[hint, Field(description=note)]
    return hint


def _documented(schema: Json, docs: Mapping[str, str], defaults: Json) -> Json:
    for name, described in schema.get("properties", {}).items():
        if name in docs:
            described.setdefault("description", docs[name])
        if name in defaults and type(defaults[name]) is not object:
            text = to_json(defaults[name])
            if text not in ("NaN", "Infinity", "-Infinity"):
                described["default"] = json.loads(text)
    first = ("type", "properties", "required")
    return {key: schema[key] for key in first if key in schema} | schema


def _unusable_type(name: str, fields: dict[str, Any], error: Exception) -> DefinitionError:
    culprit = "a parameter"
    for parameter, hint in fields.items():
        try:
            _adapter({parameter: hint}, takes_any=False).json_schema()
        except (PydanticUserError, TypeError):
            culprit = f"parameter '{parameter}'"
            break
    reason = str(error).splitlines()[0].split(". Set ")[0]
    return DefinitionError(
        f"Tool '{name}': {culprit} has a type that a model cannot send as JSON ({reason}). "
        "Use a dataclass or a pydantic model, or fix its value with functools.partial."
    )
