"""A tool as a function that a script can call, and the stub that a model reads of it."""

import builtins
import keyword
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from toolhone.compose.result_types import written
from toolhone.core import Catalog, Tool
from toolhone.core.errors import ArgumentError, Problem, did_you_mean
from toolhone.core.jsontext import Json, to_json
from toolhone.core.router import operations_of
from toolhone.execution.journal import Program
from toolhone.execution.lean.middleware import LeanResults
from toolhone.schema.walk import alternatives

FINISH = "finish"
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_BOUNDS = (
    *("format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)
_DEEPEST_ARGUMENT, _DEEPEST_RESULT = 4, 3


@dataclass(frozen=True, eq=False)
class Function:
    """A tool under a name that Python accepts.

    Attributes:
        parameters: The tool's own name for each keyword.
        learnt: The shapes of its operations' results, by operation.
    """

    name: str
    tool: Tool
    parameters: dict[str, str]
    learnt: Mapping[str, Json]

    @cached_property
    def only_reads(self) -> bool:
        return all(operation.spec.hints.read_only for operation in operations_of(self.tool))

    def arguments(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Json:
        """A call's arguments under the tool's own names. Raises ArgumentError."""
        schema = self.tool.spec.input_schema
        if len(positional) > len(self.parameters):
            raise self._wrong([Problem((), "it takes keyword arguments")])
        is_open = schema.get("additionalProperties", "properties" not in schema)
        known = {*self.parameters, *self.parameters.values()}
        if unknown := [name for name in named if name not in known and not is_open]:
            hints = {name: did_you_mean(name, self.parameters) for name in unknown}
            raise self._wrong(
                [Problem((n,), f"no such argument. {h}".strip()) for n, h in hints.items()]
            )
        given = dict(zip(self.parameters.values(), positional, strict=False))
        return given | {self.parameters.get(name, name): value for name, value in named.items()}

    def _wrong(self, problems: list[Problem]) -> ArgumentError:
        return ArgumentError(self.name, problems, f"It is: {self.signature}")

    @cached_property
    def signature(self) -> str:
        spec, listed = self.tool.spec, []
        for name, own in self.parameters.items():
            schema = spec.parameters[own]
            form = f"{name}: {_type(schema, spec.input_schema, _DEEPEST_ARGUMENT)}"
            if own not in spec.required:
                has_default = isinstance(schema, dict) and "default" in schema
                form += f" = {schema['default']!r}" if has_default else " = ..."
            listed.append(form)
        return f"{self.name}({', '.join(listed)})"

    @cached_property
    def stub(self) -> str:
        spec = self.tool.spec
        notes = [
            note
            for name, own in self.parameters.items()
            for note in _notes(name, spec.parameters[own], spec.input_schema, _DEEPEST_ARGUMENT)
        ]
        lines = [line for text in (spec.description, *notes) for line in text.splitlines()]
        body = "".join(f"\n  {line.strip()}" for line in lines if line.strip())
        return f"def {self.signature} -> {self._returns()}:{body}"

    def _returns(self) -> str:
        forms = []
        for operation in operations_of(self.tool):
            learnt, declared = self.learnt.get(operation.spec.name), operation.result_schema()
            if (inner := _wrapped(declared)) is not None:
                # Logs hold its text, which is what a script gets only of a string.
                is_text = inner.get("type") == "string"
                learnt, declared = (learnt, inner) if is_text else (None, declared)
            # Keys that might have been values were not learnt, so the author's are all there is.
            is_vague = learnt and "values" in learnt.get("dict", ())
            if learnt and not (is_vague and (declared or {}).get("properties")):
                forms.append(written(learnt))
            else:
                forms.append(_type(declared, declared, _DEEPEST_RESULT) if declared else "Any")
        if len(set(forms)) == 1 and not self._may_combine():
            return forms[0]
        routes = getattr(self.tool, "edit", None)
        values = {name: value for value, name in getattr(routes, "members", {}).items()}
        names = (values.get(op.spec.name, op.spec.name) for op in operations_of(self.tool))
        each = "; ".join(f"{name}: {form}" for name, form in zip(names, forms, strict=True))
        return f"({each}{'; several: a dict of these' * self._may_combine()})"

    def _may_combine(self) -> bool:
        return bool(getattr(getattr(self.tool, "edit", None), "several", False))


def functions_of(catalog: Catalog) -> dict[str, Function]:
    """A pipeline is none: a script's journal must hold each of its writes."""
    lean = [layer for layer in catalog.middleware if isinstance(layer, LeanResults)]
    functions: dict[str, Function] = {}
    for tool in catalog:
        operations = operations_of(tool)
        if any(isinstance(each.base, Program) for each in operations):
            continue
        # A script gets whole results, so the arguments that shorten them mean nothing to it.
        added = {name for layer in lean for op in operations for name in layer.parameters_for(op)}
        own = [name for name in tool.spec.parameters if name not in added]
        parameters: dict[str, str] = {}
        for each in sorted(own, key=lambda name: name not in tool.spec.required):
            parameters[_identifier(each, parameters)] = each
        name = _identifier(tool.spec.name, (*functions, FINISH, *vars(builtins)))
        functions[name] = Function(name, tool, parameters, catalog.result_types)
    return functions


def _wrapped(schema: Json | None) -> Json | None:
    """The value's own schema, where an MCP SDK has made an object of it."""
    schema = schema or {}
    is_made = "x-fastmcp-wrap-result" in schema or str(schema.get("title")).endswith("Output")
    fields = schema.get("properties") or {}
    return fields["result"] if is_made and fields.keys() == {"result"} else None


def _identifier(name: str, taken: Iterable[str]) -> str:
    name = name if name.isidentifier() else re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
    while not name or keyword.iskeyword(name) or name in taken:
        name += "_"
    return name


def _type(schema: Any, root: Json, depth: int) -> str:
    forms = [form for option in alternatives(schema, root) for form in _forms(option, root, depth)]
    return " | ".join(dict.fromkeys(forms)) or "Any"


def _forms(schema: Json, root: Json, depth: int) -> Iterator[str]:
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else ()):
        yield from map(repr, values)
        return
    kinds = schema.get("type") or ("object" if "properties" in schema else ())
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        fields, values = schema.get("properties"), schema.get("additionalProperties")
        if kind == "array":
            items = _type(schema.get("items"), root, depth - 1) if depth else "Any"
            yield "list" if items == "Any" else f"list[{items}]"
        elif kind != "object":
            yield _TYPES.get(kind, "Any")
        elif depth and fields:
            required = schema.get("required") or ()
            listed = (
                f"{key}{'?' * (key not in required)}: {_type(each, root, depth - 1)}"
                for key, each in fields.items()
            )
            yield f"{{{', '.join(listed)}}}"
        elif depth and values and values is not True:
            yield f"dict[str, {_type(values, root, depth - 1)}]"
        else:
            yield "dict"


def _notes(path: str, schema: Any, root: Json, depth: int) -> Iterator[str]:
    """What a type cannot say: descriptions, formats and limits, also of the fields inside."""
    options = alternatives(schema, root)
    parts = [each for each in (schema, *options) if isinstance(each, dict)]
    words = [each["description"] for each in parts if isinstance(each.get("description"), str)]
    words += [f"({key} {to_json(each[key])})" for each in parts for key in _BOUNDS if key in each]
    if any(words):
        yield f"{path}: {' '.join(dict.fromkeys(words))}"
    for option in options if depth else ():
        yield from _notes(f"{path}[]", option.get("items"), root, depth - 1)
        for key, each in (option.get("properties") or {}).items():
            yield from _notes(f"{path}.{key}", each, root, depth - 1)
