"""Keeps what users' code prints out of a command's results."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from contextvars import ContextVar

in_command: ContextVar[bool] = ContextVar("toolhone_command", default=False)
"""Whether the process is toolhone's own. In any other, stdout belongs to the host."""


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Send stdout to stderr for a while, for `print`, C code and child processes alike."""
    with ExitStack() as undo:
        _flush()
        with suppress(OSError):  # a process may have neither stream
            saved = os.dup(1)
            undo.callback(os.close, saved)
            os.dup2(2, 1)
            undo.callback(os.dup2, saved, 1)
        undo.callback(_flush)
        with redirect_stdout(sys.stderr):
            yield


def _flush() -> None:
    for stream in (sys.stdout, sys.__stdout__):
        if stream is not None and not stream.closed:
            stream.flush()
