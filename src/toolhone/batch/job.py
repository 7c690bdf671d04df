"""One batch job, on whichever engine."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from time import perf_counter
from typing import Protocol

from toolhone.batch.output import finished_rows, open_output
from toolhone.batch.records import Record, count_records, read_records
from toolhone.batch.rows import Row

Write = Callable[[Sequence[Row]], None]
Progress = Callable[[int | None], AbstractContextManager[Callable[[int], None]]]
"""Given the number of records, opens a function to call with the number done."""


class Engine(Protocol):
    def run(self, tool: str, records: Iterator[Record], write: Write) -> None:
        """Write a row for every record, in the records' order, holding only a few at a time."""


@dataclass
class BatchSummary:
    """Counts over the whole output. `resumed` of the rows were there before this run."""

    rows: int = 0
    errors: int = 0
    resumed: int = 0
    seconds: float = 0.0


def run_batch(
    engine: Engine,
    tool: str,
    input_path: str | Path,
    output_path: str | Path,
    progress: Progress = lambda total: nullcontext(lambda done: None),
) -> BatchSummary:
    """Give each record of the input a row in the output, unless an earlier run has."""
    started, summary = perf_counter(), BatchSummary()
    total, records = count_records(input_path), read_records(input_path)
    with open_output(output_path) as output, progress(total) as advance:
        for is_error in finished_rows(output, output_path, tool, records):
            summary.rows += 1
            summary.errors += is_error
        summary.resumed = summary.rows
        advance(summary.rows)

        def write(rows: Sequence[Row]) -> None:
            output.write(b"".join(row.data for row in rows))
            output.flush()
            summary.rows += len(rows)
            summary.errors += sum(row.is_error for row in rows)
            advance(summary.rows)

        if (first := next(records, None)) is not None:
            engine.run(tool, chain([first], records), write)
    summary.seconds = round(perf_counter() - started, 3)
    return summary
