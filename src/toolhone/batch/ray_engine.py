"""Runs a batch on Ray. Each worker loads the sources itself, and only this process writes."""

import logging
import os
import signal
import site
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from toolhone.batch.job import LocalEngine, Write
from toolhone.batch.records import Record, Row
from toolhone.core.errors import InputError, ToolhoneError, require_extra
from toolhone.core.secrets import redact
from toolhone.execution import Executor

_OBJECT_STORE_BYTES = 256 * 2**20

_LARGEST_CHUNK = 512
_SECONDS_PER_CHUNK = 0.5
_RESTARTS = 3


def configure_ray(address: str | None) -> None:
    """Ray reads these when it is imported, so this goes before any user's code."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:
        # Despite its name, this makes Ray use 127.0.0.1 on every platform. Without it, Ray finds
        # the machine's address by opening a socket towards 8.8.8.8, and listens there.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ.setdefault("RAY_AUTH_TOKEN", token_hex())  # or it is kept in the home folder


@contextmanager
def ray_instance(address: str | None, cpus: int) -> Iterator[Any]:
    """The `ray` module, connected. An instance that the caller has started is used as it is."""
    ray = require_extra("ray", "ray")
    with ExitStack() as undo:
        if not ray.is_initialized():
            if threading.current_thread() is threading.main_thread():  # Ray replaces the handler
                undo.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            home = undo.enter_context(TemporaryDirectory(prefix="toolhone-ray-"))
            undo.callback(ray.shutdown)
            if address is None:
                _start_private(ray, cpus, home)
            else:
                _join(ray, address)
        yield ray


def _start_private(ray: Any, cpus: int, home: str) -> None:
    # Even with usage statistics off, Ray asks three clouds' metadata addresses where it runs,
    # unless the home folder has a cluster's description. Its workers get the real home back.
    Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    own = {name: os.environ.get(name, str(Path.home())) for name in ("HOME", "USERPROFILE")}
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    os.environ.update(dict.fromkeys(own, home))
    try:
        ray.init(
            address="local",
            num_cpus=cpus,
            resources={"TPU": 0},  # describing a TPU would ask the metadata server too
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            logging_level=logging.ERROR,
            runtime_env={"env_vars": own},
        )
    except Exception as error:  # Ray raises this very class
        raise ToolhoneError(
            f"Ray did not start: {str(error).partition('. ')[0].rstrip('.')}. On a busy "
            "machine its agents miss their deadline. Run the command again, or leave out "
            "--engine ray: either resumes the same output."
        ) from error
    finally:
        os.environ.update(own)


def _join(ray: Any, address: str) -> None:
    try:
        ray.init(address=address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        remedy = "Check the address, or leave it out to start a local instance."
        raise InputError(f"Ray is not reachable at {address} ({error})", remedy=remedy) from None


@dataclass(frozen=True)
class RayEngine:
    """Spreads chunks of records over worker processes.

    Attributes:
        make_executor: Called in each worker, so Ray must be able to pickle it.
        concurrency: How many calls each worker makes at once.
        address: A cluster to join. By default a local instance is started and stopped.
        writes: The tool must not be called twice for a record.
    """

    make_executor: Callable[[], Executor]
    workers: int
    concurrency: int = 8
    address: str | None = None
    writes: bool = False

    def repeats(self, tool: str) -> bool:
        return not self.writes

    def run(self, tool: str, records: Iterator[Record], write: Write) -> None:
        with ray_instance(self.address, self.workers) as ray:
            restarts = 0 if self.writes else _RESTARTS
            actor = ray.remote(num_cpus=1, max_restarts=restarts, max_task_retries=restarts)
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
            size = max(self.concurrency, min(fitting, 0 if self.writes else _LARGEST_CHUNK))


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
