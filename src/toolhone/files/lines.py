"""Reads a text file of any size line by line, in the encodings that `read_text` accepts."""

import io
from collections.abc import Iterator
from pathlib import Path

from toolhone.core.errors import InputError
from toolhone.files.text import marked_encoding

LONGEST_LINE = 16 * 2**20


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
