"""The texts by which a tool is found."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from toolhone.core import ToolSpec
from toolhone.core.jsontext import Json
from toolhone.core.names import split_words
from toolhone.schema.walk import alternatives
from toolhone.text.sentences import clauses_of
from toolhone.text.vocabulary import CONTAINER_WORDS
from toolhone.text.words import personal_terms, terms, without_addresses

_MOST_CLAUSES = 6
_MOST_CHOICES = 30
_MOST_FIELDS, _FIELD_DEPTH = 24, 3
_PARAMETER_CHARACTERS = 100
_NAME_WEIGHT = 2.0
_PARAMETER_DOCS_WEIGHT = 0.5


class Document(NamedTuple):
    summary: str
    """The name, the description, and the parameters and result fields that set the tool apart."""
    phrases: list[str]
    """The name and each clause alone, since a request often concerns only one of them."""
    examples: list[str]
    counts: dict[str, float]
    """Its terms, each counted by the weight of the field that it is in."""


def documents(specs: Sequence[ToolSpec], examples: Mapping[str, Sequence[str]]) -> list[Document]:
    taken = _distinctive([list(spec.parameters) for spec in specs])
    given = _distinctive([_result_fields(spec) for spec in specs])
    return [
        _document(spec, examples.get(spec.name, ()), parameters, fields[:_MOST_FIELDS])
        for spec, parameters, fields in zip(specs, taken, given, strict=True)
    ]


def _distinctive(names: Sequence[list[str]]) -> list[list[str]]:
    """A name that many tools have, such as a tenant or a path, makes them all look alike."""
    holders, most = Counter(name for own in names for name in own), max(2, len(names) / 10)
    return [[name for name in own if holders[name] <= most] for own in names]


def wording(specs: Iterable[ToolSpec], examples: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """The tools' texts and the requests, apart, since each may have its own language."""
    described = [f"{' '.join(split_words(spec.name))} {spec.description}" for spec in specs]
    return [described, [request for requests in examples.values() for request in requests]]


def _document(
    spec: ToolSpec, requests: Sequence[str], distinctive: Sequence[str], results: Sequence[str]
) -> Document:
    examples = [without_addresses(request) for request in requests]
    name = " ".join(split_words(spec.name))
    summary = [f"{name}: {spec.description}"]
    fields = [(spec.name, _NAME_WEIGHT), (spec.description, 1.0)]
    for parameter, schema in spec.parameters.items():
        docs = str(schema.get("description") or "") if isinstance(schema, dict) else ""
        choices = " ".join(_choices(schema, spec))
        fields += [(parameter, 1.0), (docs, _PARAMETER_DOCS_WEIGHT), (choices, 1.0)]
        if parameter in distinctive:
            words = " ".join(split_words(parameter))
            summary.append(f"{words}: {docs[:_PARAMETER_CHARACTERS]} {choices}".strip())
    clauses = [clause for clause in clauses_of(spec.description) if terms(clause)]
    phrases = [name, *clauses[:_MOST_CLAUSES]]
    # People ask for a birthday, where a description only says "details".
    if returned := ", ".join(" ".join(split_words(field)) for field in results):
        fields.append((returned, 1.0))
        summary.append(returned)
        phrases.append(f"{name}: {returned}")
    counts: dict[str, float] = defaultdict(float)
    for text, weight in (*fields, *((example, 1.0) for example in examples)):
        for term in terms(text):
            counts[term] += weight
    counts |= dict.fromkeys(personal_terms(spec.name), _NAME_WEIGHT)
    return Document(" ".join(summary), phrases, examples, counts)


def _choices(schema: Any, spec: ToolSpec) -> list[str]:
    """The words of a parameter's enum, or of its items' enum."""
    enums = (option.get("enum") for option in _with_items(schema, spec.input_schema))
    values = [value for enum in enums if isinstance(enum, list) for value in enum]
    return [value for value in values if isinstance(value, str)][:_MOST_CHOICES]


def _result_fields(spec: ToolSpec) -> list[str]:
    """The names of its result's fields that say something, outermost first."""
    root = spec.output_schema or {}
    found: dict[str, None] = {}
    level: list[Any] = [root]
    for _ in range(_FIELD_DEPTH):
        objects = {id(own): own for schema in level for own in _fields_of(schema, root)}
        found |= dict.fromkeys(name for own in objects.values() for name in own)
        level = [schema for own in objects.values() for schema in own.values()]
    return [name for name in found if not CONTAINER_WORDS.issuperset(split_words(name))]


def _fields_of(schema: Any, root: Json) -> list[Json]:
    """The properties of an object, or of an array's objects."""
    shapes = (option.get("properties") for option in _with_items(schema, root))
    return [properties for properties in shapes if isinstance(properties, dict)]


def _with_items(schema: Any, root: Json) -> list[Json]:
    options = alternatives(schema, root)
    items = (alternatives(each["items"], root) for each in options if "items" in each)
    return [*options, *(option for group in items for option in group)]
