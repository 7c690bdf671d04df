"""One batch job, and the engine that runs it in this process."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from time import perf_counter
from typing import Protocol

from toolhone.batch.records import (
    Record,
    Row,
    Sent,
    append,
    count_records,
    finished_rows,
    open_output,
    process,
    read_records,
)
from toolhone.core.loops import run_blocking
from toolhone.core.risk import Risk, risk_of
from toolhone.core.router import operations_of
from toolhone.execution import Executor
from toolhone.execution.journal import is_repeatable

Write = Callable[[Sequence[Row]], None]
Progress = Callable[[int | None], AbstractContextManager[Callable[[int], None]]]
"""Given the number of records, opens a function to call with the number done."""

# How far ahead of a slow call the others may get, in multiples of the concurrency.
_LOOKAHEAD = 4


class Engine(Protocol):
    def repeats(self, tool: str) -> bool:
        """Whether a call that may have been made can be made again."""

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
    sent = Sent(output_path)
    with open_output(output_path) as output, progress(total) as advance:
        for is_error in finished_rows(output, output_path, tool, records):
            summary.rows += 1
            summary.errors += is_error
        summary.resumed = summary.rows
        advance(summary.rows)

        def write(rows: Sequence[Row]) -> None:
            append(output, output_path, rows)
            summary.rows += len(rows)
            summary.errors += sum(row.is_error for row in rows)
            advance(summary.rows)

        if not engine.repeats(tool):
            records = sent.once(records)
        if (first := next(records, None)) is not None:
            engine.run(tool, chain([first], records), write)
        sent.forget()
    summary.seconds = round(perf_counter() - started, 3)
    return summary


class LocalEngine:
    """Makes `concurrency` calls at once through an executor."""

    def __init__(self, executor: Executor, concurrency: int = 8) -> None:
        self._executor, self._concurrency = executor, concurrency

    def repeats(self, tool: str) -> bool:
        found = self._executor.catalog.get(tool)
        specs = [operation.spec for operation in operations_of(found)] if found else []
        return all(is_repeatable(spec) or risk_of(spec).risk is Risk.READ for spec in specs)

    def run(self, tool: str, records: Iterator[Record], write: Write) -> None:
        run_blocking(self._stream(tool, records, write))

    async def _stream(self, tool: str, records: Iterator[Record], write: Write) -> None:
        slots, job = asyncio.Semaphore(self._concurrency), asyncio.current_task()
        # With a concurrency of 1, each row is on disk before the next call starts. Writes do not
        # get ahead, so that a kill leaves few in doubt.
        looks_ahead = self._concurrency > 1 and self.repeats(tool)
        window = self._concurrency * (_LOOKAHEAD if looks_ahead else 1)
        pending: deque[asyncio.Task[Row]] = deque()

        async def row_for(record: Record) -> Row:
            async with slots:
                return await process(self._executor, tool, record, job)

        try:
            while True:
                fresh = islice(records, window - len(pending))
                pending.extend(asyncio.create_task(row_for(record)) for record in fresh)
                if not pending:
                    return
                rows = [await pending[0]]
                pending.popleft()
                while pending and pending[0].done():
                    rows.append(pending.popleft().result())
                write(rows)
        finally:
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)
