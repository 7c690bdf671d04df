"""The texts by which a tool is found."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from toolhone.core import ToolSpec, split_words
from toolhone.schema.walk import alternatives
from toolhone.text.words import terms, without_addresses

_CLAUSE_END = re.compile(r"[.!?;:,]\s+|\n+| (?:and|y|-) ")
_MOST_CLAUSES = 6
_MOST_CHOICES = 30
_PARAMETER_CHARACTERS = 100
_NAME_WEIGHT = 2.0
_PARAMETER_DOCS_WEIGHT = 0.5


class Document(NamedTuple):
    summary: str
    """The name, the description and the parameters that set the tool apart."""
    phrases: list[str]
    """The name and each clause alone, since a request often concerns only one of them."""
    examples: list[str]
    counts: dict[str, float]
    """Its terms, each counted by the weight of the field that it is in."""


def documents(specs: Sequence[ToolSpec], examples: Mapping[str, Sequence[str]]) -> list[Document]:
    holders = Counter(name for spec in specs for name in spec.parameters)
    # A parameter that many tools take, such as a tenant or a path, makes them all look alike.
    common = {name for name, count in holders.items() if count > max(2, len(specs) / 10)}
    return [_document(spec, examples.get(spec.name, ()), common) for spec in specs]


def wording(specs: Iterable[ToolSpec], examples: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """The tools' texts and the requests, apart, since each may have its own language."""
    described = [f"{' '.join(split_words(spec.name))} {spec.description}" for spec in specs]
    return [described, [request for requests in examples.values() for request in requests]]


def _document(spec: ToolSpec, requests: Sequence[str], common: set[str]) -> Document:
    examples = [without_addresses(request) for request in requests]
    name = " ".join(split_words(spec.name))
    summary = [f"{name}: {spec.description}"]
    fields = [(spec.name, _NAME_WEIGHT), (spec.description, 1.0)]
    for parameter, schema in spec.parameters.items():
        docs = str(schema.get("description") or "") if isinstance(schema, dict) else ""
        choices = " ".join(_choices(schema, spec))
        fields += [(parameter, 1.0), (docs, _PARAMETER_DOCS_WEIGHT), (choices, 1.0)]
        if parameter not in common:
            words = " ".join(split_words(parameter))
            summary.append(f"{words}: {docs[:_PARAMETER_CHARACTERS]} {choices}".strip())
    counts: dict[str, float] = defaultdict(float)
    for text, weight in (*fields, *((example, 1.0) for example in examples)):
        for term in terms(text):
            counts[term] += weight
    clauses = [clause for clause in _CLAUSE_END.split(spec.description.strip()) if terms(clause)]
    return Document(" ".join(summary), [name, *clauses[:_MOST_CLAUSES]], examples, counts)


def _choices(schema: Any, spec: ToolSpec) -> list[str]:
    """The words of a parameter's enum, or of its items' enum."""
    options = alternatives(schema, spec.input_schema)
    items = [alternatives(each["items"], spec.input_schema) for each in options if "items" in each]
    enums = (option.get("enum") for group in (options, *items) for option in group)
    values = [value for enum in enums if isinstance(enum, list) for value in enum]
    return [value for value in values if isinstance(value, str)][:_MOST_CHOICES]
