"""Case files: every format that is read, and the one that is written."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from toolhone.core import Catalog, Json
from toolhone.core.errors import InputError, did_you_mean, nearest
from toolhone.core.jsontext import to_json
from toolhone.core.names import without_accents
from toolhone.core.router import operations_of
from toolhone.core.secrets import redact
from toolhone.evals.cases import CASES_VERSION, Case, ExpectedCall, Split
from toolhone.files import read_text, write_atomic
from toolhone.files.document import Document, Step, find_key, fold_key, read_document

_SPELLINGS = {
    "query": "query request prompt question input utterance consulta pregunta peticion solicitud",
    "expected": "expected expectedtool expectedtools tool tools esperado esperada herramienta",
    "any_of": "anyof",
    "offered": "offered",
    "arguments": "arguments args argumentos",
    "split": "split",
    "labels": "labels",
    "version": "version",
}
_SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "dev": "dev",
    "val": "dev",
    "validation": "dev",
    "test": "test",
}
_NO_TOOL = frozenset({"none", "-", "ninguna"})

_ALL_NEEDED = frozenset({"equals", "contains", "icontains", "contains-all", "icontains-all"})
_ONE_NEEDED = frozenset({"contains-any", "icontains-any"})

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 50

_DOCUMENTS = (".jsonl", ".ndjson", ".json", ".jsonc", ".yaml", ".yml")


class Row(NamedTuple):
    path: Path
    line: int | Callable[[], int | None]
    fields: Any

    def error(self, problem: str, remedy: str = "") -> InputError:
        line = self.line if isinstance(self.line, int) else self.line()
        return InputError(problem, path=self.path, line=line or 1, remedy=remedy)


def known_fields(keys: list[str]) -> dict[str, str]:
    """The key that stands for each field of a case. Its own name wins over a synonym."""
    by_spelling = {fold_key(without_accents(key)): key for key in keys}
    return {
        field: by_spelling[spelling]
        for field, spellings in _SPELLINGS.items()
        for spelling in reversed(spellings.split())
        if spelling in by_spelling
    }


def check_version(row: Row, version: object) -> None:
    if str(version).strip() not in ("None", "", str(CASES_VERSION)):
        problem = f"has format version {version}, and this toolhone reads version {CASES_VERSION}"
        raise row.error(problem, "Upgrade toolhone.")


def case_from(row: Row, catalog: Catalog | None) -> Case:
    """Raises InputError, with the row's line."""
    fields = _fields(row)
    query = fields.get("query")
    if (
        isinstance(query, bool)
        or not isinstance(query, str | int | float)
        or not str(query).strip()
    ):
        raise row.error("this case has no request", "Give its text as 'query'.")
    if "expected" not in fields and "any_of" not in fields:
        raise row.error("this case has no 'expected'", "Name an operation, or write [] for none.")
    expected = _operations(row, fields.get("expected"), catalog)
    offered = fields.get("offered")
    return Case(
        query=str(query).strip(),
        expected=expected,
        any_of=_operations(row, fields.get("any_of"), catalog),
        offered=None if offered in (None, "") else _operations(row, offered, catalog),
        arguments=_arguments(row, fields.get("arguments"), expected, catalog),
        split=_split(row, fields.get("split")),
        labels=str(fields.get("labels") or "").strip() or None,
    )


def _fields(row: Row) -> Json:
    if not isinstance(row.fields, dict):
        raise row.error("this is not a case", 'Write {"query": "...", "expected": "tool_name"}.')
    keys = known_fields(list(row.fields))
    fields = {field: row.fields[key] for field, key in keys.items()}
    check_version(row, fields.get("version"))
    # Other keys, such as an id or a note, are the user's own. A near miss is a slip.
    absent = _SPELLINGS.keys() - keys.keys() - {"labels", "version"}
    for key in row.fields.keys() - keys.values():
        if meant := nearest(key, absent, 1, cutoff=0.8):
            raise row.error(f"'{key}' is not a key of a case", f"Did you mean '{meant[0]}'?")
    return fields


def _operations(row: Row, value: Any, catalog: Catalog | None) -> tuple[str, ...]:
    if isinstance(value, str):
        value = _listed(value.strip(), catalog)
    if value is None:
        return ()
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise row.error(f"{value!r:.80} is not a tool's name or a list of names", "Quote the name.")
    return tuple(dict.fromkeys(_operation(row, name.strip(), catalog) for name in value))


def _listed(text: str, catalog: Catalog | None) -> list[str]:
    """The names in a cell: `a`, `a, b`, `a|b` or `["a", "b"]`."""
    if catalog is not None and text in catalog:
        return [text]
    # A cell of promptfoo's `__expected` column may name its assertion first.
    text = re.sub(r"^(equals|i?contains(-all)?):\s*", "", text)
    if text.casefold() in _NO_TOOL:
        return []
    names = (name.strip(" \t'\"") for name in re.split(r"[,;|\n]", text.strip("[]")))
    return [name for name in names if name]


def _operation(row: Row, name: str, catalog: Catalog | None) -> str:
    """The operation's name before curation, given that, its source's or its new one."""
    if catalog is None:
        return name
    original = catalog.uncurated
    if (tool := original.get(name)) is not None:
        return tool.spec.name
    behind = [op.spec.name for op in operations_of(catalog[name])] if name in catalog else []
    if len(behind) == 1:
        return behind[0]
    behind = behind or [tool.spec.name for tool in original if tool.original_name == name]
    if behind:
        raise row.error(f"'{name}' could be any of {', '.join(behind)}", "Name one of them.")
    closest = nearest(name, original.names, 1, cutoff=0)
    advice = did_you_mean(name, original.names) or f"The nearest is '{''.join(closest)}'."
    raise row.error(f"there is no tool named '{name:.200}'", advice)


def _arguments(
    row: Row, value: Any, expected: tuple[str, ...], catalog: Catalog | None
) -> tuple[ExpectedCall, ...]:
    remedy = 'Write {"parameter": value}, or [{"tool": {"parameter": [accepted values]}}].'
    if isinstance(value, str):
        try:
            value = json.loads(value.strip() or "null")
        except (ValueError, RecursionError):
            raise row.error("'arguments' is not valid JSON", remedy) from None
    if not value:
        return ()
    if isinstance(value, dict):
        by_operation = all(
            isinstance(given, dict) and name in expected for name, given in value.items()
        )
        if not by_operation and len(expected) != 1:
            raise row.error("'arguments' does not say which operation it is for", remedy)
        calls = value if by_operation else {expected[0]: value}
        return tuple(
            ExpectedCall(name, {key: [item] for key, item in given.items()})
            for name, given in calls.items()
        )
    if not isinstance(value, list) or not all(map(_is_call, value)):
        raise row.error("'arguments' has another shape", remedy)
    return tuple(
        ExpectedCall(_operation(row, name, catalog), _as_lists(accepted))
        for call in value
        for name, accepted in call.items()
    )


def _is_call(entry: object) -> bool:
    return isinstance(entry, dict) and all(isinstance(given, dict) for given in entry.values())


def _as_lists(accepted: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {key: item if isinstance(item, list) else [item] for key, item in accepted.items()}


def _split(row: Row, value: Any) -> Split | None:
    name = str(value or "").strip().casefold()
    if name and name not in _SPLIT_NAMES:
        raise row.error(f"'{name:.80}' is not a split", "Write train, dev or test.")
    return _SPLIT_NAMES.get(name)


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
        assertions = [*_as_list(defaults.get("assert")), *_as_list(row.fields.get("assert"))]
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
            names = [*_as_list(fields.get("expected")), *_as_list(assertion.get("value"))]
            fields["expected"] = names[0] if len(names) == 1 else names
    if not fields:
        remedy = "Add an 'equals' assertion with the tool's name, or a variable 'expected'."
        raise row.error("this promptfoo test does not name a tool", remedy)
    return fields


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


Include = Callable[[Row, str], Iterator[Row]]


def document_rows(path: Path, include: Include) -> Iterator[Row]:
    """`include` reads the files that a `file://` entry names."""
    document = read_document(path)
    whole = document.value if isinstance(document.value, dict) else {}
    defaults: Json = whole["defaultTest"] if isinstance(whole.get("defaultTest"), dict) else {}
    for row in _entries(document, document.value, ()):
        if isinstance(row.fields, str) and row.fields.startswith("file://"):
            yield from include(row, row.fields.removeprefix("file://"))
        elif is_promptfoo_test(row.fields):
            yield from promptfoo_rows(row, defaults)
        elif row.fields not in (None, {}):
            yield row


def _entries(document: Document, value: Any, steps: tuple[Step, ...]) -> Iterator[Row]:
    # Finding a line in a JSON file means reading up to it, so it is done only for an error.
    row = Row(document.path, partial(document.line, *steps), value)
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _entries(document, item, (*steps, index))
    elif not steps and isinstance(value, dict) and (key := find_key(value, "cases", "tests")):
        check_version(row, value.get("version"))
        yield from _entries(document, value[key], (key,))
    else:
        yield row


def table_rows(text: str, path: Path) -> Iterator[Row]:
    lines = io.StringIO(text).readlines()
    start, delimiter, header = _find_header(lines, path)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    line = start + 1
    try:
        for record in reader:
            row = Row(path, line, None)
            _check_quotes(row, lines[line - 1 : start + reader.line_num])
            cells = [cell.strip() for cell in record]
            if any(cells[len(header) :]):
                problem = f"this row has {len(cells)} cells, and the header {len(header)}"
                raise row.error(problem, f"Put text that holds {delimiter!r} in double quotes.")
            if any(cells) and cells[: len(header)] != header:
                yield row._replace(fields=_named(row, header, cells))
            line = start + reader.line_num + 1
    except csv.Error as error:
        remedy = "Look for a quote that is not closed."
        raise InputError(f"cannot be read ({error})", path=path, line=line, remedy=remedy) from None


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter that makes it one, and its cells."""
    for number, line in enumerate(islice(lines, _LINES_ABOVE_HEADER), 1):
        for delimiter in _DELIMITERS:
            record = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            header = [cell.strip() for cell in record]
            fields = known_fields(header)
            if "query" in fields and fields.keys() & {"expected", "any_of"}:
                if repeated := [name for name in fields.values() if header.count(name) > 1]:
                    raise Row(path, number, None).error(
                        f"two columns are named '{repeated[0]}'", "Keep one."
                    )
                return number, delimiter, header
    remedy = "Name one column 'query' and another 'expected'."
    raise InputError("has no header row", path=path, line=1, remedy=remedy)


def _check_quotes(row: Row, lines: list[str]) -> None:
    # An open quote swallows the rows under it without any error from the csv module.
    if len(lines) > 1 and sum(line.count('"') for line in lines) % 2:
        raise row.error("a quote in this row is not closed", 'Close it, or double it as "".')


def _named(row: Row, header: list[str], cells: list[str]) -> dict[str, str]:
    fields = known_fields(header)
    label = header.index(fields.get("expected") or fields["any_of"])
    if len(cells) <= label:
        remedy = "Give it an expected tool, or 'none'; or remove the row."
        raise row.error(f"this row ends before the '{header[label]}' column", remedy)
    return {name: cell for name, cell in zip_longest(header, cells, fillvalue="") if name}


def read_cases(path: str | Path, catalog: Catalog | None = None) -> list[Case]:
    """Read JSON Lines, JSON, YAML, promptfoo tests, CSV or TSV.

    With a catalog, every name is checked, and becomes the operation's name before curation.
    """
    cases = [case_from(row, catalog) for row in _rows(Path(path), ())]
    if not cases:
        remedy = 'Write one per line: {"query": "...", "expected": "tool_name"}.'
        raise InputError("holds no cases", path=path, remedy=remedy)
    return cases


def _rows(path: Path, including: tuple[Path, ...]) -> Iterator[Row]:
    def include(row: Row, pattern: str) -> Iterator[Row]:
        chain, named = (*including, path.resolve()), path.parent / pattern
        for found in sorted(named.parent.glob(named.name)) or [named]:
            if found.resolve() in chain:
                raise row.error(f"'{pattern}' includes itself", "Remove the reference.")
            yield from _rows(found, chain)

    suffix = path.suffix.casefold()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise InputError("is a workbook", path=path, remedy="Save the sheet as CSV.")
    if suffix in _DOCUMENTS:
        return document_rows(path, include)
    text = read_text(path)
    if suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "[", "- ")):
        return document_rows(path, include)
    return table_rows(text, path)


def cases_text(cases: Iterable[Case]) -> str:
    """The cases as JSON Lines."""
    return "".join(redact(to_json(case_record(case))) + "\n" for case in cases)


def write_cases(cases: Iterable[Case], path: str | Path) -> None:
    """Write the cases as JSON Lines."""
    write_atomic(path, cases_text(cases))


def case_record(case: Case) -> Json:
    """A case as a file holds it."""
    optional = {
        "any_of": case.any_of or None,
        "offered": case.offered,
        "arguments": [{call.operation: call.accepted} for call in case.arguments] or None,
        "split": case.split,
        "labels": case.labels,
    }
    return {
        "query": case.query,
        "expected": case.expected[0] if len(case.expected) == 1 else case.expected,
        **{key: value for key, value in optional.items() if value is not None},
        "version": CASES_VERSION,
    }
