"""A promptfoo test as the fields of a case."""

from typing import Any

from toolhone.core import Json
from toolhone.evals.casefiles.rows import Row, known_fields

_ALL_NEEDED = frozenset({"equals", "contains", "icontains", "contains-all", "icontains-all"})
_ONE_NEEDED = frozenset({"contains-any", "icontains-any"})


def is_promptfoo_test(entry: object) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("vars"), dict)


def promptfoo_rows(row: Row, defaults: Json) -> list[Row]:
    """One row for each request of the test: promptfoo runs it for every item of a list."""
    variables: Json = {**(defaults.get("vars") or {}), **row.fields["vars"]}
    metadata = row.fields.get("metadata")
    given = {**(metadata if isinstance(metadata, dict) else {}), **variables}
    fields = {field: given[key] for field, key in known_fields(list(given)).items()}
    fields.pop("version", None)
    if "query" not in fields and len(variables) == 1:
        fields["query"] = next(iter(variables.values()))
    if not fields.keys() & {"expected", "any_of"}:
        assertions = [*_listed(defaults.get("assert")), *_listed(row.fields.get("assert"))]
        fields |= _asserted(row, assertions)
    queries = fields.get("query")
    queries = queries if isinstance(queries, list) else [queries]
    return [row._replace(fields=fields | {"query": query}) for query in queries]


def _asserted(row: Row, assertions: list[Any]) -> Json:
    fields: Json = {}
    for assertion in assertions:
        kind = assertion.get("type") if isinstance(assertion, dict) else None
        if kind in _ONE_NEEDED:
            fields["any_of"] = assertion.get("value")
        elif kind in _ALL_NEEDED:
            names = [*_listed(fields.get("expected")), *_listed(assertion.get("value"))]
            fields["expected"] = names[0] if len(names) == 1 else names
    if not fields:
        remedy = "Add an 'equals' assertion with the tool's name, or a variable 'expected'."
        raise row.error("this promptfoo test does not name a tool", remedy)
    return fields


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
