"""Reads and writes text files."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolhone.core.errors import InputError

LARGEST_FILE = 64 * 2**20
LONGEST_LINE = 16 * 2**20
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Given every code page to choose from, a detector misreads a few words of Spanish.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "cp1252", *_WIDE)


def read_text(path: str | Path) -> str:
    """A file's text with plain newlines, from UTF-8, UTF-16 or Windows-1252."""
    try:
        with open(path, "rb") as file:
            raw = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise _unreadable(path, error) from None
    if len(raw) > LARGEST_FILE:
        problem = f"is over the limit of {LARGEST_FILE >> 20} MiB"
        raise InputError(problem, path=path, remedy="Split it.")
    # Two editors may each have written some of a narrow file's lines.
    whole = _encoding_of(raw) in ("ascii", "utf-8", *_WIDE)
    texts = []
    for number, piece in enumerate([raw] if whole else raw.splitlines(keepends=True)):
        try:
            texts.append(piece.decode(_encoding_of(piece)))
        except UnicodeDecodeError as error:
            raise _not_text(path, number + piece.count(b"\n", 0, error.start)) from None
    text = "".join(texts)
    if "\0" in text:
        raise _not_text(path, text.count("\n", 0, text.index("\0")))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding_of(raw: bytes) -> str:
    if raw.isascii() and b"\0" not in raw:
        return "ascii"  # the detector takes 0.1 s and 25 MB to load
    from chardet import detect

    found = detect(raw, max_bytes=LARGEST_FILE, include_encodings=_ENCODINGS, compat_names=False)
    return found["encoding"] or json.detect_encoding(raw)


def _unreadable(path: str | Path, error: OSError) -> InputError:
    return InputError(f"cannot be read ({error.strerror})", path=path, remedy="Check the path.")


def _not_text(path: str | Path, lines_before: int) -> InputError:
    problem = "is not text in a known encoding"
    return InputError(problem, path=path, line=lines_before + 1, remedy="Save it as UTF-8.")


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


def read_lines(path: str | Path) -> Iterator[tuple[int, str | None]]:
    """The number and stripped text of each line that is not blank. None for an overlong line."""
    try:
        with open(path, "rb") as raw:
            # A stream's start says how its lines end. Several programs may have appended to it,
            # so narrow lines pass through Latin-1 as bytes and are decoded one by one.
            encoding = _encoding_of(raw.peek())
            is_wide = encoding in _WIDE
            with io.TextIOWrapper(raw, encoding if is_wide else "latin-1", "replace") as file:
                for number, line in enumerate(_bounded_lines(file), 1):
                    if line and not is_wide and not line.isascii():
                        data = line.encode("latin-1")
                        line = data.decode(_encoding_of(data), "replace")
                    # Files that were joined have a byte order mark in the middle.
                    if (text := line and line.lstrip("\ufeff").strip()) != "":
                        yield number, text
    except OSError as error:
        raise _unreadable(path, error) from None


def _bounded_lines(file: io.TextIOWrapper) -> Iterator[str | None]:
    while line := file.readline(LONGEST_LINE):
        is_overlong = len(line) == LONGEST_LINE and not line.endswith("\n")
        yield None if is_overlong else line
        while is_overlong and line and not line.endswith("\n"):
            line = file.readline(LONGEST_LINE)


@contextmanager
def open_text(path: str | Path) -> Iterator[io.TextIOWrapper]:
    """For a file that is too large to read at once."""
    try:
        with open(path, "rb") as raw:
            encoding = _encoding_of(raw.peek())
            yield io.TextIOWrapper(raw, "utf-8" if encoding == "ascii" else encoding, "replace")
    except OSError as error:
        raise _unreadable(path, error) from None
