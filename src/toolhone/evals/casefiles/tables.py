"""Rows from CSV and TSV, as spreadsheets save them."""

import csv
import io
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path

from toolhone.core.errors import InputError
from toolhone.evals.casefiles.rows import Row, known_fields

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 50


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
