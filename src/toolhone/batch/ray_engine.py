"""Runs a batch on Ray. Each worker loads the sources itself, and only this process writes."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from time import perf_counter
from typing import Any

from toolhone.batch.job import Write
from toolhone.batch.local import LocalEngine
from toolhone.batch.ray_instance import ray_instance
from toolhone.batch.records import Record
from toolhone.batch.rows import Row
from toolhone.core.errors import ToolhoneError
from toolhone.core.secrets import redact
from toolhone.execution import Executor

_LARGEST_CHUNK = 512
_SECONDS_PER_CHUNK = 0.5
_RESTARTS = 3


@dataclass(frozen=True)
class RayEngine:
    """Spreads chunks of records over worker processes.

    Attributes:
        make_executor: Called in each worker, so Ray must be able to pickle it.
        concurrency: How many calls each worker makes at once.
        address: A cluster to join. By default a local instance is started and stopped.
    """

    make_executor: Callable[[], Executor]
    workers: int
    concurrency: int = 8
    address: str | None = None

    def run(self, tool: str, records: Iterator[Record], write: Write) -> None:
        with ray_instance(self.address, self.workers) as ray:
            actor = ray.remote(num_cpus=1, max_restarts=_RESTARTS, max_task_retries=_RESTARTS)
            settings = (self.make_executor, self.concurrency, os.getcwd())
            worker_class = actor(_Worker)
            workers = [worker_class.remote(*settings) for _ in range(self.workers)]
            try:
                self._stream(ray, workers, tool, records, write)
                ray.get([worker.close.remote() for worker in workers])
            except ray.exceptions.RayError as error:
                reason = redact(str(error).strip().splitlines()[-1])
                raise ToolhoneError(
                    f"A Ray worker failed: {reason} Run the same command again to resume."
                ) from error
            finally:
                for worker in workers:
                    ray.kill(worker)

    def _stream(
        self, ray: Any, workers: Sequence[Any], tool: str, records: Iterator[Record], write: Write
    ) -> None:
        pending: deque[Any] = deque()
        turns, size = cycle(workers), self.concurrency
        while True:
            while len(pending) < 2 * len(workers) and (chunk := list(islice(records, size))):
                pending.append(next(turns).process.remote(tool, chunk))
            if not pending:
                return
            rows, seconds = ray.get(pending.popleft())
            write(rows)
            # Quick calls go in large chunks; slow ones in small, so that a kill repeats little.
            fitting = int(len(rows) * _SECONDS_PER_CHUNK / max(seconds, 1e-6))
            size = max(self.concurrency, min(fitting, _LARGEST_CHUNK))


class _Worker:
    def __init__(self, make_executor: Callable[[], Executor], concurrency: int, cwd: str) -> None:
        if os.path.isdir(cwd):  # sources are named relative to it
            os.chdir(cwd)
        self._executor = make_executor()
        self._engine = LocalEngine(self._executor, concurrency)

    def process(self, tool: str, records: list[Record]) -> tuple[list[Row], float]:
        started = perf_counter()
        rows: list[Row] = []
        self._engine.run(tool, iter(records), rows.extend)
        return rows, perf_counter() - started

    def close(self) -> None:
        self._executor.catalog.close()
