"""What every command needs around it: logging, signals and a last word on errors."""

import io
import logging
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from toolhone.core.errors import DefinitionError, InputError, ToolhoneError
from toolhone.core.secrets import redact
from toolhone.reports.terminal import note


class _NoteHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said: deque[str] = deque(maxlen=200)

    def filter(self, record: logging.LogRecord) -> bool:
        """Say a thing once, since a command may apply one plan many times."""
        if (message := record.getMessage()) in self._said:
            return False
        self._said.append(message)
        return True

    def emit(self, record: logging.LogRecord) -> None:
        note(f"{record.levelname.lower()}: {record.getMessage()}")


@contextmanager
def command_process(debug: bool) -> Iterator[None]:
    """Send logs to stderr without tracebacks, and clean up on SIGTERM as on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with ExitStack() as undo:
        handler = logging.StreamHandler() if debug else _NoteHandler()
        # Without --debug, other libraries' logs would only repeat our own message as a traceback.
        ours, root = logging.getLogger("toolhone"), logging.getLogger()
        for logger, added in [(root, handler)] if debug else [(ours, handler), (root, _QUIET)]:
            logger.addHandler(added)
            undo.callback(logger.removeHandler, added)
        undo.callback(ours.setLevel, ours.level)
        ours.setLevel(logging.DEBUG if debug else logging.WARNING)
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            undo.callback(signal.signal, signal.SIGTERM, previous)
        yield


_QUIET = logging.NullHandler()


def report_error(error: Exception) -> int:
    """Say what went wrong, and give the exit code."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ToolhoneError):
        note(f"error: {redact(str(error))}")
        return 2 if isinstance(error, InputError | DefinitionError) else 1
    note(f"error: {type(error).__name__}: {redact(str(error))}")
    note("Run it again with --debug to see where.")
    return 1
