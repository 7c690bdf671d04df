"""Rows from JSON Lines, JSON and YAML, promptfoo's test files among them."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from toolhone.core import Json
from toolhone.evals.casefiles.promptfoo import is_promptfoo_test, promptfoo_rows
from toolhone.evals.casefiles.rows import Row, check_version
from toolhone.files.document import Document, Step, find_key, read_document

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
