"""A log that cannot stall the gateway."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Full, Queue

_MOST_WAITING = 2000


class _Queued(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.records: Queue[logging.LogRecord | None] = Queue(_MOST_WAITING)

    def emit(self, record: logging.LogRecord | None) -> None:
        with suppress(Full):
            self.records.put_nowait(record)


@contextmanager
def unblocking_log() -> Iterator[None]:
    """Write toolhone's log from a thread, and drop what does not fit.

    A client that never reads our stderr would otherwise block the loop once the pipe is full.
    """
    logger, queued = logging.getLogger("toolhone"), _Queued()
    own, propagate, level = logger.handlers, logger.propagate, logger.level
    handlers = own or logging.getLogger().handlers

    def write() -> None:
        while (record := queued.records.get()) is not None:
            for handler in handlers:
                with suppress(OSError, ValueError):  # stderr is closed
                    handler.emit(record)  # past any filter: a second crash is news too

    writer = threading.Thread(target=write, name="toolhone-log", daemon=True)
    writer.start()
    logger.handlers, logger.propagate = [queued], False
    logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
    try:
        yield
    finally:
        logger.handlers, logger.propagate = own, propagate
        logger.setLevel(level)
        queued.emit(None)
        writer.join(0.2)
