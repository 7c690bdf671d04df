"""Reads and writes text files."""

import codecs
import gzip
import io
import json
import logging
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from toolhone.core.errors import InputError

LARGEST_FILE = 64 * 2**20
LONGEST_LINE = 16 * 2**20
_SURE_ENOUGH = 0.1
_SAMPLE = 2**20
AS_WINDOWS_1252 = "toolhone.cp1252"


def read_text(path: str | Path) -> str:
    """A file's text with plain newlines, from whatever encoding it is in."""
    try:
        with open(path, "rb") as file:
            raw = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise _unreadable(path, error) from None
    if len(raw) > LARGEST_FILE:
        problem = f"is over the limit of {LARGEST_FILE >> 20} MiB"
        raise InputError(problem, path=path, remedy="Split it.")
    text = raw.decode(_encoding_of(raw, str(path)), AS_WINDOWS_1252)
    if (at := text.find("\0")) >= 0:
        problem, line = "is not text in a known encoding", text.count("\n", 0, at) + 1
        raise InputError(problem, path=path, line=line, remedy="Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def open_text(path: str | Path) -> Iterator[io.TextIOWrapper]:
    """A file of any size as text, in the encoding that its start is in. It may be gzipped."""
    try:
        with io.BufferedReader(io.FileIO(path), _SAMPLE) as stored:
            is_packed = stored.peek().startswith(b"\x1f\x8b")
            raw = io.BufferedReader(gzip.GzipFile(fileobj=stored), _SAMPLE) if is_packed else stored
            encoding = _encoding_of(raw.peek(), str(path))
            with io.TextIOWrapper(raw, encoding, AS_WINDOWS_1252) as file:
                yield file
    except (EOFError, zlib.error, gzip.BadGzipFile):
        remedy = "Compress it again, or move it away."
        raise InputError("is a damaged gzip file", path=path, remedy=remedy) from None
    except OSError as error:
        raise _unreadable(path, error) from None


def _encoding_of(raw: bytes, path: str) -> str:
    if raw.isascii() and b"\0" not in raw:
        return "utf-8-sig"  # the detector takes 0.1 s and 25 MB to load
    from chardet import detect

    found = detect(raw, max_bytes=LARGEST_FILE, prefer_superset=True, compat_names=False)
    encoding = found["encoding"] or json.detect_encoding(raw)
    # A lone accent, as in Muñoz, fits many code pages, and the detector then picks any of them.
    if found["confidence"] < _SURE_ENOUGH and encoding not in ("cp1252", "utf-8"):
        _say_unsure(path)
        encoding = "cp1252"
    is_mixed = encoding == "cp1252" and re.search(rb"\xc3[\xa0-\xbf]", raw)
    return "utf-8-sig" if is_mixed or encoding == "utf-8" else encoding


def _stray_bytes(error: Any) -> tuple[str, int]:
    """What is not UTF-8 is Windows-1252, also where two programs wrote one file. Else it is NUL."""
    stray = error.object[error.start : error.end].decode("cp1252", "replace")
    return stray.replace("\ufffd", "\0") if "utf-8" in error.encoding else "\0", error.end


codecs.register_error(AS_WINDOWS_1252, _stray_bytes)


@cache
def _say_unsure(path: str) -> None:
    message = "%s: its encoding is unclear, and it is read as Windows-1252. Save it as UTF-8."
    logging.getLogger("toolhone").warning(message, path)


def _unreadable(path: str | Path, error: OSError) -> InputError:
    return InputError(f"cannot be read ({error.strerror})", path=path, remedy="Check the path.")


def write_atomic(path: str | Path, text: str, *, private: bool = False) -> None:
    """Replace a file in one step, so that an interruption leaves the old one whole."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    with writing(path):
        try:
            write_draft(draft, text, target, private=private)
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)


def write_draft(draft: Path, text: str, target: Path, *, private: bool = False) -> None:
    """A new file, safely on disk, with the permissions of the one that it will replace."""
    mode = 0o600 if private else target.stat().st_mode & 0o777 if target.exists() else 0o666
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(text.encode(errors="backslashreplace"))
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Makes the file's folder, and tells a failure as an `InputError`."""
    try:
        Path(path).resolve().parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        problem = f"cannot be written ({error.strerror})"
        raise InputError(problem, path=path, remedy="Choose another path.") from None


@contextmanager
def alone_with(path: str | Path, wait: float) -> Iterator[None]:
    """Keeps other commands from writing the file, until this one ends or dies."""
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    try:
        held = FileLock(guard := target.with_name(f".{target.name}.writing")).acquire(wait)
    except Timeout:
        remedy = "Wait for it, or choose another output."
        raise InputError("another run is writing to it", path=path, remedy=remedy) from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows keeps a file that is open
                guard.unlink()


def read_lines(path: str | Path) -> Iterator[tuple[int, str | None]]:
    """The number and stripped text of each line that is not blank. None for an overlong line."""
    with open_text(path) as file:
        for number, line in enumerate(_bounded_lines(file), 1):
            # Files that were joined have a byte order mark in the middle.
            if (text := line and line.lstrip("\ufeff").strip()) != "":
                yield number, text


def _bounded_lines(file: io.TextIOWrapper) -> Iterator[str | None]:
    while line := file.readline(LONGEST_LINE):
        is_overlong = len(line) == LONGEST_LINE and not line.endswith("\n")
        yield None if is_overlong else line
        while is_overlong and line and not line.endswith("\n"):
            line = file.readline(LONGEST_LINE)
