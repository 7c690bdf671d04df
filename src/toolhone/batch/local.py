"""Runs a batch in this process."""

import asyncio
from collections import deque
from collections.abc import Iterator
from itertools import islice

from toolhone.batch.job import Write
from toolhone.batch.records import Record
from toolhone.batch.rows import Row, process
from toolhone.core.blocking import run_blocking
from toolhone.core.context import Dispatcher

# How far ahead of a slow call the others may get, in multiples of the concurrency.
_LOOKAHEAD = 4


class LocalEngine:
    """Makes `concurrency` calls at once through an executor."""

    def __init__(self, executor: Dispatcher, concurrency: int = 8) -> None:
        self._executor, self._concurrency = executor, concurrency

    def run(self, tool: str, records: Iterator[Record], write: Write) -> None:
        run_blocking(self._stream(tool, records, write))

    async def _stream(self, tool: str, records: Iterator[Record], write: Write) -> None:
        slots = asyncio.Semaphore(self._concurrency)
        # With a concurrency of 1, each row is on disk before the next call starts.
        window = self._concurrency * _LOOKAHEAD if self._concurrency > 1 else 1
        pending: deque[asyncio.Task[Row]] = deque()

        async def row_for(record: Record) -> Row:
            async with slots:
                return await process(self._executor, tool, record)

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
