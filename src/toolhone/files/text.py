"""Reads and writes text files."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from toolhone.core.errors import InputError

LARGEST_FILE = 64 * 2**20
_NOT_TEXT = "is not text in a known encoding"
_NOT_ASCII = re.compile(rb"(?:\A\xef\xbb\xbf)|[\x80-\xff][^\r\n]*")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)

LONGEST_LINE = 16 * 2**20


def read_text(path: str | Path) -> str:
    """A file's text with plain newlines, from UTF-8, UTF-16 or Windows-1252."""
    try:
        with open(path, "rb") as file:
            raw = file.read(LARGEST_FILE + 1)
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
        raise InputError(problem, path=path, remedy="Check the path.") from None
    if len(raw) > LARGEST_FILE:
        problem = f"is over the limit of {LARGEST_FILE >> 20} MiB"
        raise InputError(problem, path=path, remedy="Split it.")
    return _decode(raw, path).replace("\r\n", "\n").replace("\r", "\n")


def marked_encoding(start: bytes) -> str | None:
    """The encoding that a file's first four bytes give away, if they do."""
    if marked := [name for mark, name in _MARKS if start.startswith(mark)]:
        return marked[0]
    if b"\0" in start[:2]:
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    return None


def _decode(raw: bytes, path: str | Path) -> str:
    marked = marked_encoding(raw[:4])
    try:
        text = raw.decode(marked or "utf-8")
    except UnicodeDecodeError as error:
        if marked not in (None, "utf-8-sig"):
            line = raw.count(b"\n", 0, error.start) + 1
            raise InputError(_NOT_TEXT, path=path, line=line, remedy="Save it as UTF-8.") from None
        # Line by line, since two editors may each have written a part of the file.
        text = _NOT_ASCII.sub(_as_utf8, raw).decode("utf-8-sig")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(_NOT_TEXT, path=path, line=line, remedy="Save it as UTF-8.")
    return text


def _as_utf8(line: re.Match[bytes]) -> bytes:
    try:
        return line[0].decode().encode()
    except UnicodeDecodeError:  # the five bytes that Windows-1252 lacks mark it as binary
        return line[0].decode("cp1252", "replace").replace("\ufffd", "\0").encode()


def write_atomic(path: str | Path, text: str, *, private: bool = False) -> None:
    """Replace a file in one step, so that an interruption leaves the old one whole."""
    target = Path(path).resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
        mode = 0o600 if private else target.stat().st_mode & 0o777 if target.exists() else 0o666
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(text.encode(errors="backslashreplace"))
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        problem = f"cannot be written ({error.strerror})"
        raise InputError(problem, path=path, remedy="Choose another path.") from None


def read_lines(path: str | Path) -> Iterator[tuple[int, str | None]]:
    """The number and stripped text of each line that is not blank. None for an overlong line."""
    try:
        with open(path, "rb") as raw:
            encoding = marked_encoding(raw.peek(4)) or "utf-8-sig"
            errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
            with io.TextIOWrapper(raw, encoding, errors) as file:
                yield from _numbered(file)
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
        raise InputError(problem, path=path, remedy="Check the path.") from None


def _numbered(file: io.TextIOWrapper) -> Iterator[tuple[int, str | None]]:
    number = 0
    while line := file.readline(LONGEST_LINE):
        number += 1
        if len(line) == LONGEST_LINE and not line.endswith("\n"):
            while line and not line.endswith("\n"):
                line = file.readline(LONGEST_LINE)
            yield number, None
        # Files that were joined have a byte order mark in the middle.
        elif text := line.lstrip("\ufeff").strip():
            yield number, text if text.isascii() else _without_stray_bytes(text)


def _without_stray_bytes(text: str) -> str:
    """A line that was not UTF-8, read as Windows-1252."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode(errors="surrogateescape").decode("cp1252", errors="replace")
    return text
