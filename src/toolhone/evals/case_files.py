"""Case files: every format that is read, and the one that is written."""

import csv
import io
import json
import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from toolhone.core import Catalog
from toolhone.core.errors import InputError, did_you_mean, nearest
from toolhone.core.jsontext import Json, to_json
from toolhone.core.names import without_accents
from toolhone.core.router import operations_of
from toolhone.core.secrets import redact
from toolhone.evals.cases import CASES_VERSION, Case, ExpectedCall, Split
from toolhone.evals.promptfoo_tests import (
    FILE,
    Suite,
    as_list,
    files_named,
    from_row,
    is_test,
    text_of,
)
from toolhone.files.document import Document, Step, find_key, fold_key, read_document
from toolhone.files.text import read_text

_SPELLINGS = {
    "query": "query request prompt question input utterance consulta pregunta peticion solicitud",
    "expected": "expected expectedtool expectedtools tool tools esperado esperada herramienta",
    "any_of": "anyof",
    "offered": "offered",
    "arguments": "arguments args argumentos",
    "history": "history chathistory historial",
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

_ROLES = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
}
_UNSHOWN_ROLES = {
    **dict.fromkeys(("system", "developer"), "a system message"),
    **dict.fromkeys(("tool", "function"), "a tool's result"),
}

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


Ignored = dict[str, Row]
"""What was left out of the cases, each with the first row that has it."""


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
    if str(version).strip().removesuffix(".0") not in ("None", "", str(CASES_VERSION)):
        problem = f"has format version {version}, and this toolhone reads version {CASES_VERSION}"
        raise row.error(problem, "Upgrade toolhone.")


def _case(row: Row, catalog: Catalog | None, ignored: Ignored) -> Case:
    """Raises InputError, with the row's line."""
    fields = _fields(row, ignored)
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
        query=_as_typed(query),
        expected=expected,
        any_of=_operations(row, fields.get("any_of"), catalog),
        offered=None if offered in (None, "") else _operations(row, offered, catalog),
        arguments=_arguments(row, fields.get("arguments"), expected, catalog),
        split=split_named(row, fields.get("split")),
        labels=str(fields.get("labels") or "").strip() or None,
        history=_history(row, fields.get("history"), ignored),
    )


def _as_typed(text: object) -> str:
    """Without what macOS and web pages add, which a model would read as other tokens."""
    return unicodedata.normalize("NFC", str(text)).replace("\xa0", " ").strip()


def _fields(row: Row, ignored: Ignored) -> Json:
    if not isinstance(row.fields, dict):
        raise row.error("this is not a case", 'Write {"query": "...", "expected": "tool_name"}.')
    keys = known_fields(list(row.fields))
    fields = {field: row.fields[key] for field, key in keys.items()}
    check_version(row, fields.get("version"))
    # A near miss is a slip. A released file may have any other key, so that is only warned of.
    absent = _SPELLINGS.keys() - keys.keys() - {"labels", "version", "history"}
    for key in [key for key in row.fields if key not in keys.values()]:
        if meant := nearest(key, absent, 1, cutoff=0.8):
            raise row.error(f"'{key}' is not a key of a case", f"Did you mean '{meant[0]}'?")
        if fold_key(key) != "id" and row.fields[key] not in (None, ""):
            ignored.setdefault(f"'{key:.80}'", row)
    return fields


def _operations(row: Row, value: Any, catalog: Catalog | None) -> tuple[str, ...]:
    if isinstance(value, str):
        value = _listed(value.strip(), catalog)
    if value is None:
        return ()
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise row.error(f"{value!r:.80} is not a tool's name or a list of names", "Quote the name.")
    return tuple(dict.fromkeys(operation_named(row, name.strip(), catalog) for name in value))


def _listed(text: str, catalog: Catalog | None) -> list[str]:
    """The names in a cell: `a`, `a, b`, `a|b` or `["a", "b"]`."""
    if catalog is not None and text in catalog:
        return [text]
    # A cell may name its promptfoo assertion first.
    text = re.sub(r"^(equals|i?contains(-all)?):\s*", "", text)
    if text.casefold() in _NO_TOOL:
        return []
    names = (name.strip(" \t'\"") for name in re.split(r"[,;|\n]", text.strip("[]")))
    return [name for name in names if name]


def operation_named(row: Row, name: str, catalog: Catalog | None) -> str:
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
    value = _parsed(row, "arguments", value, remedy)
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
        ExpectedCall(operation_named(row, name, catalog), _as_lists(accepted))
        for call in value
        for name, accepted in call.items()
    )


def _is_call(entry: object) -> bool:
    return isinstance(entry, dict) and all(isinstance(given, dict) for given in entry.values())


def _as_lists(accepted: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {key: item if isinstance(item, list) else [item] for key, item in accepted.items()}


def split_named(row: Row, value: Any) -> Split | None:
    name = str(value or "").strip().casefold()
    if name and name not in _SPLIT_NAMES:
        raise row.error(f"'{name:.80}' is not a split", "Write train, dev or test.")
    return _SPLIT_NAMES.get(name)


def _history(row: Row, value: Any, ignored: Ignored) -> tuple[tuple[str, str], ...]:
    remedy = 'Write [{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}].'
    messages = _parsed(row, "history", value, remedy) or []
    if not isinstance(messages, list):
        raise row.error("'history' is not a list of messages", remedy)
    said = []
    for message in messages:
        role, content = (
            message.get(find_key(message, key) or key) if isinstance(message, dict) else None
            for key in ("role", "content")
        )
        role, text = str(role).strip().casefold(), text_of(content)
        calls_tools = isinstance(message, dict) and message.get("tool_calls")
        if calls_tools or role in _UNSHOWN_ROLES:
            what = _UNSHOWN_ROLES.get(role, "a tool's call")
            ignored.setdefault(f"{what} in 'history'", row)
        if role in _UNSHOWN_ROLES or (calls_tools and not text):
            continue
        if role not in _ROLES or isinstance(text, bool) or not isinstance(text, str | int | float):
            problem = f"{message!r:.80} in 'history' is not a user's or an assistant's message"
            raise row.error(problem, remedy)
        said += [(_ROLES[role], _as_typed(text))] if str(text).strip() else []
    return tuple(said)


def _parsed(row: Row, key: str, value: Any, remedy: str) -> Any:
    """A table's cell holds JSON where a document has a list or a mapping."""
    try:
        return json.loads(value.strip() or "null") if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise row.error(f"'{key}' is not valid JSON", remedy) from None


def _test_rows(row: Row, test: Json, suite: Suite) -> list[Row]:
    try:
        return [row._replace(fields=fields) for fields in suite.cases(test, known_fields)]
    except InputError as error:
        raise (error if error.path else row.error(error.problem, error.remedy)) from None


Include = Callable[[Row, str, Suite], Iterator[Row]]


def _document_rows(path: Path, suite: Suite, include: Include) -> Iterator[Row]:
    """`include` reads the files that a `file://` entry names."""
    document = read_document(path)
    whole = document.value if isinstance(document.value, dict) else {}
    is_config = "tests" in whole or "scenarios" in whole
    suite = suite.under(whole if is_config else {}, path.parent)
    if is_config and "prompts" in whole and suite.warning:
        logging.getLogger("toolhone").warning("%s", document.error(suite.warning, "prompts"))
    parts: list[tuple[Suite, Any, tuple[Step, ...]]]
    parts = [] if is_config and "tests" not in whole else [(suite, document.value, ())]
    for number, scenario in enumerate(as_list(whole.get("scenarios"))):
        steps = ("scenarios", number)
        shared: list[Any]
        shared = as_list(scenario.get("config")) if isinstance(scenario, dict) else [None]
        if not all(isinstance(each, dict) for each in shared):
            remedy = "Write the scenario and its 'config' in this file."
            raise document.error("this scenario cannot be read", *steps, remedy=remedy)
        tests = scenario.get("tests") or [{"vars": {}}]
        parts += [(suite.in_scenario(each), tests, (*steps, "tests")) for each in shared or [{}]]
    for within, value, place in parts:
        for row in _entries(document, value, place):
            if isinstance(row.fields, str) and (is_config or row.fields.startswith(FILE)):
                yield from include(row, row.fields, within)
            elif is_test(row.fields):
                yield from _test_rows(row, row.fields, within)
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


def _table_rows(text: str, path: Path, suite: Suite) -> Iterator[Row]:
    lines = io.StringIO(text).readlines()
    start, delimiter, header = _find_header(lines, path, suite)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    line, has_tests = start + 1, suite.config or _is_promptfoos(header)
    try:
        for record in reader:
            row = Row(path, line, None)
            _check_quotes(row, lines[line - 1 : start + reader.line_num])
            cells = [cell.strip() for cell in record]
            if any(cells[len(header) :]):
                problem = f"this row has {len(cells)} cells, and the header {len(header)}"
                raise row.error(problem, f"Put text that holds {delimiter!r} in double quotes.")
            if any(cells) and cells[: len(header)] != header:
                row = row._replace(fields=_named(row, header, cells))
                yield from _test_rows(row, from_row(row.fields), suite) if has_tests else [row]
            line = start + reader.line_num + 1
    except csv.Error as error:
        remedy = "Look for a quote that is not closed."
        raise InputError(f"cannot be read ({error})", path=path, line=line, remedy=remedy) from None


def _is_promptfoos(header: list[str]) -> bool:
    return any(re.fullmatch(r"__expected\d*", name) for name in header)


def _find_header(lines: list[str], path: Path, suite: Suite) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter that makes it one, and its cells."""
    for number, line in enumerate(islice(lines, _LINES_ABOVE_HEADER), 1):
        for delimiter in _DELIMITERS:
            record = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            header = [cell.strip() for cell in record]
            fields = known_fields(header)
            has_label = fields.keys() & {"expected", "any_of"}
            has_tests = len(header) > 1 and (_is_promptfoos(header) or (suite.config and has_label))
            if has_tests or ("query" in fields and has_label):
                if repeated := [name for name in fields.values() if header.count(name) > 1]:
                    raise Row(path, number, None).error(
                        f"two columns are named '{repeated[0]}'", "Keep one."
                    )
                return number, delimiter, header
    if suite.defaults.get("assert") and lines:  # the config's assertions give every label
        return 1, ",", [cell.strip() for cell in next(csv.reader(lines))]
    remedy = "Name one column 'query' and another 'expected'."
    raise InputError("has no header row", path=path, line=1, remedy=remedy)


def _check_quotes(row: Row, lines: list[str]) -> None:
    # An open quote swallows the rows under it without any error from the csv module.
    if len(lines) > 1 and sum(line.count('"') for line in lines) % 2:
        raise row.error("a quote in this row is not closed", 'Close it, or double it as "".')


def _named(row: Row, header: list[str], cells: list[str]) -> dict[str, str]:
    fields = known_fields(header)
    label = header.index(fields.get("expected") or fields.get("any_of") or header[0])
    if len(cells) <= label:
        remedy = "Give it an expected tool, or 'none'; or remove the row."
        raise row.error(f"this row ends before the '{header[label]}' column", remedy)
    return {name: cell for name, cell in zip_longest(header, cells, fillvalue="") if name}


def read_cases(path: str | Path, catalog: Catalog | None = None) -> list[Case]:
    """Read JSON Lines, JSON, YAML, promptfoo tests, CSV or TSV.

    With a catalog, every name is checked, and becomes the operation's name before curation.
    """
    ignored: Ignored = {}
    cases = [_case(row, catalog, ignored) for row in _rows(Path(path), (), Suite(Path()))]
    if ignored:
        names, first = list(ignored), next(iter(ignored.values()))
        listed = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if names[10:] else "")
        meant = [each for name in names[:10] for each in nearest(name, _SPELLINGS, 1, cutoff=0.7)]
        problem = f"{listed} {'are' if names[1:] else 'is'} ignored"
        advice = f"Did you mean '{meant[0]}'?" if meant else ""
        logging.getLogger("toolhone").warning("%s", first.error(problem, advice))
    if not cases:
        remedy = 'Write one per line: {"query": "...", "expected": "tool_name"}.'
        raise InputError("holds no cases", path=path, remedy=remedy)
    return cases


def _rows(path: Path, including: tuple[Path, ...], suite: Suite) -> Iterator[Row]:
    def include(row: Row, pattern: str, within: Suite) -> Iterator[Row]:
        chain = (*including, path.resolve())
        for found in files_named(pattern, path.parent):
            if found.resolve() in chain:
                problem = f"'{pattern.removeprefix(FILE)}' includes itself"
                raise row.error(problem, "Remove the reference.")
            yield from _rows(found, chain, within)

    suffix = path.suffix.casefold()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise InputError("is a workbook", path=path, remedy="Save the sheet as CSV.")
    if suffix in _DOCUMENTS:
        return _document_rows(path, suite, include)
    text = read_text(path)
    if suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "[", "- ")):
        return _document_rows(path, suite, include)
    return _table_rows(text, path, suite if including else Suite(path.parent))


def cases_text(cases: Iterable[Case]) -> str:
    """The cases as JSON Lines."""
    return "".join(redact(to_json(case_record(case))) + "\n" for case in cases)


def case_record(case: Case) -> Json:
    """A case as a file holds it."""
    optional = {
        "any_of": case.any_of or None,
        "offered": case.offered,
        "arguments": [{call.operation: call.accepted} for call in case.arguments] or None,
        "history": [{"role": role, "content": text} for role, text in case.history] or None,
        "split": case.split,
        "labels": case.labels,
    }
    return {
        "query": case.query,
        "expected": case.expected[0] if len(case.expected) == 1 else case.expected,
        **{key: value for key, value in optional.items() if value is not None},
        "version": CASES_VERSION,
    }
