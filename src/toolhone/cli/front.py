"""`serve --source` as a thin front: one process serves all of a client's entries for a plan.

A front hands its stdin, stdout and stderr to that process, starting it if need be, and then only
waits. It runs once for each entry, so it imports next to nothing.
"""

import json
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress

LISTENER = "TOOLHONE_LISTENER"
"""The variable by which the shared process is given its socket."""
ADMITTED = b"+"
_LOST = "error: the process that served this entry was killed. Reconnect it in your client."


def hand_over(words: Sequence[str]) -> None:
    """Returns only if this process has to serve by itself, which also reports any mistake."""
    words = [part for w in words for part in (w.split("=", 1) if w[:2] == "--" else [w])]
    is_front = "--source" in words[:-1] and not {"--http", "--help", "-h"} & set(words)
    if not (is_front and hasattr(socket, "send_fds")) or LISTENER in os.environ:
        return
    at = words.index("--source")
    process, flags = client_process(words[at : at + 2])
    hello = json.dumps({"source": words[at + 1], "env": dict(os.environ), "flags": flags}).encode()
    identity = [process, sys.executable, os.getcwd(), *words[:at], *words[at + 2 :]]
    for _ in range(2):  # The first process that answers may be on its way out.
        with suppress(OSError), _connection(identity, words) as shared:
            socket.send_fds(shared, [len(hello).to_bytes(4)], [0, 1, 2])
            shared.sendall(hello)
            if answer := shared.recv(1):
                if answer == ADMITTED:
                    _wait(shared, words)
                return


def client_process(own: Sequence[str]) -> tuple[str, list[str]]:
    """What tells the client's process from any other, and its command line.

    A launcher such as `uv run` may stand between, and is known by having our words among its own.
    """
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process().parent()
        while process is not None:
            line = process.cmdline()
            if " ".join(own) not in " ".join(line).replace("=", " ") or not process.parent():
                return f"{process.pid} {process.create_time()}", line
            process = process.parent()
    return str(os.getppid()), []


def _connection(identity: Sequence[str], words: Sequence[str]) -> socket.socket:
    import fcntl
    from hashlib import sha256

    folder = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"toolhone-{os.getuid()}")
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    path = os.path.join(folder, sha256(json.dumps(identity).encode()).hexdigest()[:16])
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if (status := os.fstat(lock)).st_uid != os.getuid() or status.st_mode & 0o077:
            raise PermissionError(f"other users can reach {folder}")
        fcntl.flock(lock, fcntl.LOCK_EX)
        connection = socket.socket(socket.AF_UNIX)
        if connection.connect_ex(path):
            with suppress(FileNotFoundError):
                os.unlink(path)
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(path)
                listener.listen(socket.SOMAXCONN)
                connection.close()
                (connection := socket.socket(socket.AF_UNIX)).connect(path)
                _start(listener, words)
        return connection
    finally:
        os.close(lock)


def _start(listener: socket.socket, words: Sequence[str]) -> None:
    """As nobody's child, since a client that stops one entry may end all that it started."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if not os.fork():
            nothing = os.open(os.devnull, os.O_RDWR)
            for number in (0, 1, 2):
                os.dup2(nothing, number)
            listener.set_inheritable(True)
            env = os.environ | {LISTENER: str(listener.fileno())}
            os.execve(sys.executable, [sys.executable, "-P", "-m", "toolhone", *words], env)
    finally:
        os._exit(0)


def _wait(shared: socket.socket, words: Sequence[str]) -> None:
    """Until the exit code comes. A shell waits in a tenth of the memory that Python needs."""
    os.dup2(shared.fileno(), 0)
    script = f'read code || echo "{_LOST}" >&2; exit "${{code:-1}}"'
    with suppress(OSError):
        os.execv("/bin/sh", ["sh", "-c", script, "toolhone", *words])
    sys.exit(int(shared.recv(8) or 1))
