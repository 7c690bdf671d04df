"""Stopping the gateway within five seconds, whatever its tools are doing."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil

from toolhone.mcp.client.reaping import end_all

DRAIN_SECONDS = 2
_ORDERLY_SECONDS = 3.8


class Shutdown:
    """Asks the loop to stop. If a tool has blocked the loop, a thread ends the process instead."""

    def __init__(self) -> None:
        self.requested = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._finished = threading.Event()
        self._asked = False

    def request(self, *_: object) -> None:
        """Safe in any thread, and in a signal handler."""
        if not self._asked:
            self._asked = True
            threading.Thread(target=self._enforce, name="toolhone-shutdown", daemon=True).start()
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self.requested.set)

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Handle signals in the block, and leave no child process after it."""
        with ExitStack() as undo:
            undo.callback(self._finished.set)
            for name in ("SIGINT", "SIGTERM", "SIGHUP"):
                number = getattr(signal, name, None)
                # Under nohup, SIGHUP is ignored on purpose.
                if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
                    undo.callback(signal.signal, number, signal.signal(number, self.request))
            undo.callback(_end_children)
            yield

    def _enforce(self) -> None:
        if not self._finished.wait(_ORDERLY_SECONDS):
            _end_children()
            os._exit(0)


def _end_children() -> None:
    """Servers, and what Python tools started, but not a browser that was opened for a sign-in."""
    ours = []
    for child in psutil.Process().children(recursive=True):
        with suppress(OSError):
            if sys.platform == "win32" or os.getsid(child.pid) == os.getsid(0):
                ours.append(child)
    end_all(ours)
