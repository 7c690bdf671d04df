"""Ending a server together with every process that it started."""

from __future__ import annotations

import atexit
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import psutil

_TERMINATE_GRACE = 0.75
_POLL_INTERVAL = 0.01
# Its stdin is a pipe from this process, so `read` returns when we die, even by SIGKILL.
_GUARD = 'read _; kill -s TERM -- "-$1" || exit; sleep 1; kill -s KILL -- "-$1"'

_running: set[ProcessTree] = set()


class ProcessTree:
    """A process that leads a session of its own, and all that descend from it."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._owner = os.getpid()
        self._seen: set[psutil.Process] = set()
        with suppress(psutil.Error):
            self._seen.add(psutil.Process(pid))
        self._guard = _start_guard(pid)
        _running.add(self)

    def members(self) -> set[psutil.Process]:
        """Those alive now. Call it before the leader exits, or descendants that left its session
        can no longer be traced to it."""
        found = {process for process in self._seen | _session(self._pid) if _alive(process)}
        self._seen = found | _descendants(found)
        return self._seen

    def release(self) -> None:
        """Stop guarding a tree that has ended, before its number can be given to another."""
        _running.discard(self)
        guard, self._guard = self._guard, None
        if guard is not None:
            guard.kill()
            guard.communicate()


def ending(processes: Iterable[psutil.Process]) -> Iterator[float]:
    """Terminate `processes`, then kill those that stay. Yields the seconds to sleep in between."""
    left = set(processes)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        left |= _descendants(left)
        for process in left:
            with suppress(psutil.Error):
                end(process)
        deadline = time.monotonic() + _TERMINATE_GRACE
        while (left := set(filter(_alive, left))) and time.monotonic() < deadline:
            yield _POLL_INTERVAL


@atexit.register
def end_all(others: Iterable[psutil.Process] = ()) -> None:
    """End every server that is still running, and `others`, without an event loop."""
    trees = [tree for tree in list(_running) if tree._owner == os.getpid()]
    for pause in ending(set(others).union(*(tree.members() for tree in trees))):
        time.sleep(pause)
    for tree in trees:
        tree.release()


def _start_guard(group: int) -> subprocess.Popen[bytes] | None:
    if sys.platform == "win32":
        return None
    try:
        return subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "toolhone-guard", str(group)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )
    except OSError:  # An image without a shell.
        return None


def _session(leader: int) -> set[psutil.Process]:
    members = set()
    if sys.platform != "win32":
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if pid and os.getsid(pid) == leader:
                    members.add(psutil.Process(pid))
    return members


def _descendants(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    found: set[psutil.Process] = set()
    for process in sorted(processes, key=lambda process: process.pid):
        if process not in found:
            with suppress(psutil.Error):
                found.update(process.children(recursive=True))
    return found


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
