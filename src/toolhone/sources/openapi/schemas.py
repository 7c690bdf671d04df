"""Turns a document's schemas into JSON Schema that stands alone, for requests or for replies."""

import re
from collections import defaultdict, deque
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any

from toolhone.core.jsontext import Json, to_text
from toolhone.schema.admit import standard_keywords
from toolhone.schema.walk import lookup, references, with_children
from toolhone.sources.openapi.documents import Documents, Inexpressible, Node

FILE_NOTE = "The file's text, or a URL such as data:image/png;name=a.png;base64,..."
_LOCAL = "#/$defs/"
# Anything else is for generators and readers of the document, and would only cost tokens.
_KEPT = frozenset(
    """
    $ref type format title description default enum const nullable deprecated examples
    allOf anyOf oneOf not if then else properties required additionalProperties patternProperties
    propertyNames dependentRequired dependentSchemas minProperties maxProperties
    items prefixItems contains minItems maxItems uniqueItems minLength maxLength pattern
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf contentEncoding contentMediaType
    """.split()
)
_COMBINING = ("allOf", "anyOf", "oneOf")
_HOLDING = ("$ref", "properties", *_COMBINING)
_NUMBER_FORMATS = ("int32", "int64", "uint32", "uint64", "float", "double")
_LONGEST_EXAMPLE = 100
# In some APIs every object leads to every other. Beyond the nearest, any value is accepted.
_MOST_DEFINITIONS = {"request": 100, "reply": 30}


class Schemas:
    """Each referenced schema is converted once, and shared by all the tools that need it."""

    def __init__(self, documents: Documents, direction: str) -> None:
        self._documents, self._is_request = documents, direction == "request"
        self._most = _MOST_DEFINITIONS[direction]
        self._absent = "readOnly" if self._is_request else "writeOnly"
        self._home = "#/definitions/" if documents.is_swagger else "#/components/schemas/"
        self._own_absent: dict[int, tuple[Node, set[str]]] = {}
        self._names: dict[int, str] = {}
        self._sources: dict[str, Node] = {}
        self._converted: dict[str, tuple[Any, list[str]]] = {}

    def converted(self, node: Node, absent: Collection[str] = (), inherits_it: bool = False) -> Any:
        """The schema, whose references `whole` then supplies."""
        if not isinstance(node.value, dict):
            return {} if node.value is None else node.value
        schema = {key: value for key, value in node.value.items() if key in _KEPT}
        # One part of an `allOf` may require what another declares.
        if absent := {*absent, *self.absent(node)}:
            _leave_out(schema, absent)
        combined = [key for key in _COMBINING if schema.pop(key, None)]
        schema = with_children(schema, lambda child: self.converted(Node(child, node.place)))
        for key in combined:
            inherits = key == "allOf" and len(node.get(key).elements()) > 1
            schema[key] = [
                self.converted(each, absent, inherits) for each in node.get(key).elements()
            ]
        if reference := node.text("$ref"):
            subtypes = [] if inherits_it or not self._is_request else self._subtypes(node)
            schema["$ref"] = _LOCAL + self._name(reference, node)
            if subtypes and "anyOf" not in schema:
                del schema["$ref"]
                schema["anyOf"] = subtypes
        if node.flag("x-nullable"):
            schema["nullable"] = True
        _modernise(schema)
        self._annotate(schema, node.value)
        return standard_keywords(schema)

    def _subtypes(self, node: Node) -> list[Json]:
        """What a reference to a parent with a discriminator stands for. The parent is last."""
        parent = self._documents.resolved(node)
        discriminator = parent.get("discriminator")
        if not discriminator.value or parent.value.keys() & {"oneOf", "anyOf"}:
            return []
        mapped = [str(each.value) for each in discriminator.get("mapping").entries().values()]
        found = [
            Node({"$ref": each if re.search("[#/]", each) else self._home + each}, parent.place)
            for each in mapped
        ]
        own = self._documents.target(node.text("$ref"), node.place).value
        references = [*found, *self._heirs.get(id(own), ()), node]
        names = []
        for each in references:
            with suppress(Inexpressible):  # a stale mapping costs only that subtype
                names.append(self._name(each.text("$ref"), each))
        options = [{"$ref": _LOCAL + name} for name in dict.fromkeys(names)]
        return options if options[1:] else []

    @cached_property
    def _heirs(self) -> dict[int, list[Node]]:
        """References to the named schemas, by the id of each schema that their `allOf` includes."""
        root, heirs = self._documents.root, defaultdict(list)
        for name, schema in Node(lookup(root.value, self._home[:-1]), root.place).entries().items():
            for part in schema.get("allOf").elements():
                if (reference := part.text("$ref")).startswith("#"):
                    heir = Node({"$ref": self._home + name}, root.place)
                    heirs[id(lookup(root.value, reference))].append(heir)
        return heirs

    def absent(self, node: Node) -> set[str]:
        """The properties that never travel in this direction."""
        is_plain = not isinstance(node.value, dict) or node.value.keys().isdisjoint(_HOLDING)
        return set() if is_plain else self._absent_properties(node, set())

    def whole(self, schema: Json) -> Json:
        """The schema with the definitions that it needs."""
        definitions: Json = {}
        pending = deque(_needs(schema))
        while pending:
            if (name := pending.popleft()) not in definitions:
                is_near = len(definitions) < self._most
                definitions[name], needs = self._definition(name) if is_near else ({}, [])
                pending += needs
        return schema | {"$defs": definitions} if definitions else schema

    def _definition(self, name: str) -> tuple[Any, list[str]]:
        if name not in self._converted:
            schema = self.converted(self._sources[name])
            self._converted[name] = schema, _needs(schema)
        return self._converted[name]

    def _name(self, reference: str, node: Node) -> str:
        self._documents.resolved(node)  # refuses a circle of bare references
        target = self._documents.target(reference, node.place)
        if not isinstance(target.value, dict | bool):
            raise Inexpressible(f"the $ref to {reference} is not a schema")
        if id(target.value) not in self._names:
            last = re.sub(r"\.(json|ya?ml)#?$", "", reference).rpartition("/")[2]
            word = re.sub(r"[^A-Za-z0-9_.-]+", "_", last).strip("_") or "Schema"
            options = (f"{word}{number if number > 1 else ''}" for number in count(1))
            name = next(option for option in options if option not in self._sources)
            self._names[id(target.value)], self._sources[name] = name, target
        return self._names[id(target.value)]

    def _absent_properties(self, node: Node, seen: set[int]) -> set[str]:
        if id(node.value) in seen:
            return set()
        seen.add(id(node.value))
        if (key := id(node.value)) not in self._own_absent:
            own = node.get("properties").entries()
            self._own_absent[key] = node, {name for name in own if self._is_absent(own[name])}
        found = set(self._own_absent[key][1])
        for part in node.get("allOf").elements():
            found |= self._absent_properties(part, seen)
        # A union may require, for all its options, what they declare.
        options = [*node.get("oneOf").elements(), *node.get("anyOf").elements()]
        inside = set().union(*(self._absent_properties(each, seen) for each in options))
        for each in (node, *options) if inside else ():
            own = self._documents.resolved(each).get("properties").entries()
            inside -= {name for name in own if not self._is_absent(own[name])}
        found |= inside
        if reference := node.text("$ref"):
            target = self._documents.target(reference, node.place)
            found |= self._absent_properties(target, seen)
        return found

    def _is_absent(self, node: Node) -> bool:
        if not isinstance(schema := node.value, dict):
            return False
        if self._absent in schema or not ("$ref" in schema or "allOf" in schema):
            return schema.get(self._absent) is True
        parts = map(self._documents.resolved, [node, *node.get("allOf").elements()])
        return any(part.flag(self._absent) for part in parts)

    def _annotate(self, schema: Json, given: Json) -> None:
        examples = schema.pop("examples", None)
        if not self._is_request:
            return
        examples = examples if isinstance(examples, list) else [given.get("example")]
        short = [
            each
            for each in examples
            if isinstance(each, str) and 0 < len(each) <= _LONGEST_EXAMPLE and "enum" not in schema
        ]
        if short:
            schema["examples"] = short[:1]


def is_file(schema: Any) -> bool:
    return isinstance(schema, dict) and (
        schema.get("format") == "binary"
        or ("contentMediaType" in schema and "contentEncoding" not in schema)
    )


def _needs(schema: Any) -> list[str]:
    found = references(schema) if isinstance(schema, dict) else ()
    return sorted({reference.removeprefix(_LOCAL) for reference in found})


def _leave_out(schema: Json, names: Collection[str]) -> None:
    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {k: v for k, v in properties.items() if k not in names}
    if isinstance(required := schema.get("required"), list):
        schema["required"] = [name for name in required if name not in names]


def _modernise(schema: Json) -> None:
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if schema.get("type") == "file":
        schema |= {"type": "string", "format": "binary"}
    if schema.get("format") in _NUMBER_FORMATS:
        del schema["format"]
    if schema.get("nullable") is False:
        del schema["nullable"]
    _agree_with_type(schema)
    # Options often overlap, and rely on a discriminator that a validator does not know.
    if "oneOf" in schema and "anyOf" not in schema:
        schema["anyOf"] = schema.pop("oneOf")


def _agree_with_type(schema: Json) -> None:
    """`type: string` with `enum: [1, 2]`, as unquoted YAML gives it, would accept nothing."""
    values, declared = schema.get("enum"), schema.get("type")
    if not isinstance(values, list):
        return
    if declared == "string":
        schema["enum"] = [each if each is None else to_text(each) for each in values]
    elif declared in ("integer", "number", "boolean") and any(isinstance(v, str) for v in values):
        del schema["type"]
    elif declared == "array" and not any(isinstance(each, list) for each in values):
        items = schema.get("items")
        schema["items"] = {"enum": schema.pop("enum")} | (items if isinstance(items, dict) else {})
