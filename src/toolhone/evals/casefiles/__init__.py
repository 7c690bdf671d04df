"""Case files: every format that is read, and the one that is written."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from toolhone.core import Catalog, Json
from toolhone.core.errors import InputError
from toolhone.core.jsontext import to_json
from toolhone.core.secrets import redact
from toolhone.evals.case import CASES_VERSION, Case
from toolhone.evals.casefiles.documents import document_rows
from toolhone.evals.casefiles.rows import Row, case_from
from toolhone.evals.casefiles.tables import table_rows
from toolhone.files import read_text, write_atomic

_DOCUMENTS = (".jsonl", ".ndjson", ".json", ".jsonc", ".yaml", ".yml")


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
