"""Reads a text file of any size line by line, in the encodings that `read_text` accepts."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path

from toolhone.core.errors import InputError

LONGEST_LINE = 16 * 2**20


def read_lines(path: str | Path) -> Iterator[tuple[int, str | None]]:
    """The number and stripped text of each line that is not blank. None for an overlong line."""
    try:
        with open(path, "rb") as raw:
            encoding = _encoding(raw.peek(4))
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


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in start[:2]:
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def _without_stray_bytes(text: str) -> str:
    """A line that was not UTF-8, read as Windows-1252."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode(errors="surrogateescape").decode("cp1252", errors="replace")
    return text
