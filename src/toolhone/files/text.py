"""Reads and writes text files."""

import codecs
import os
from pathlib import Path

from toolhone.core.errors import InputError

LARGEST_FILE = 64 * 2**20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: str | Path) -> str:
    """A file's text with plain newlines, from UTF-8, UTF-16 or Windows-1252."""
    try:
        with open(path, "rb") as file:
            raw = file.read(LARGEST_FILE + 1)
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
        raise InputError(problem, path=path, remedy="Check the path.") from None
    if len(raw) > LARGEST_FILE:
        raise InputError(f"is over {LARGEST_FILE >> 20} MiB", path=path, remedy="Split it.")
    return _decode(raw, path).replace("\r\n", "\n").replace("\r", "\n")


def _decode(raw: bytes, path: str | Path) -> str:
    encodings = [name for mark, name in _MARKS if raw.startswith(mark)][:1]
    if not encodings and b"\0" in raw[:2]:
        encodings = ["utf-16-be" if raw[0] == 0 else "utf-16-le"]
    for encoding in encodings or ["utf-8", "cp1252"]:
        try:
            return raw.decode(encoding)
        except UnicodeDecodeError as error:
            line = raw.count(b"\n", 0, error.start) + 1
    raise InputError(
        "is not text in a known encoding", path=path, line=line, remedy="Save it as UTF-8."
    )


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
