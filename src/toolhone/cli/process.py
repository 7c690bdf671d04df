"""What every command needs around it: logging, signals, pipes and a last word on errors."""

import io
import logging
import os
import signal
import stat
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from toolhone.core.errors import DefinitionError, InputError, ToolhoneError
from toolhone.core.secrets import redact
from toolhone.reports.terminal import note

# These tell of what happens to a running server, and a second crash is news too.
_EVENT_LOGS = ("toolhone.mcp", "toolhone.resilience")
_QUIET = logging.NullHandler()


class _NoteHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said: deque[str] = deque(maxlen=200)

    def filter(self, record: logging.LogRecord) -> bool:
        """Say a thing once, since a command may apply one plan many times."""
        if record.name in _EVENT_LOGS:
            return True
        if (message := record.getMessage()) in self._said:
            return False
        self._said.append(message)
        return True

    def emit(self, record: logging.LogRecord) -> None:
        note(f"{record.levelname.lower()}: {record.getMessage()}")


class _Pipe(io.FileIO):
    """Drops what is written once its reader has left, as `head` does.

    The command then runs to its end, and its exit code is the one it would have had.
    """

    is_unread = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            self.is_unread = True
            # A tool's child processes write to the descriptors themselves.
            same = [number for number in (1, 2) if os.path.sameopenfile(number, self.fileno())]
            with open(os.devnull, "wb") as nothing:
                for number in same:
                    os.dup2(nothing.fileno(), number)
            return len(data)


def _outlast_readers() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None or stream is not getattr(sys, f"__{name}__"):
            continue
        mode = os.fstat(stream.fileno()).st_mode
        if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            stream.flush()
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            by_line = stream.line_buffering or stream.write_through
            setattr(
                sys, name, io.TextIOWrapper(pipe, stream.encoding, stream.errors, None, by_line)
            )


def nobody_reads() -> bool:
    """Whether stdout is a pipe that has been closed, for a command with no end of its own."""
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return isinstance(raw, _Pipe) and raw.is_unread


def run_command(command: Callable[[], int], debug: bool) -> int:
    """The command's exit code, which is 0 only if it ran to its end and says so."""
    _outlast_readers()
    try:
        with _logs_and_signals(debug):
            code = command()
            sys.stdout.flush()
        return code
    except SystemExit as stop:
        if stop.code:
            raise
        note("error: code that toolhone was running called exit() before the command had finished.")
        return 1
    except Exception as error:
        if debug:
            raise
        return report_error(error)
    finally:
        with suppress(OSError, ValueError):
            sys.stdout.flush()


@contextmanager
def _logs_and_signals(debug: bool) -> Iterator[None]:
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
