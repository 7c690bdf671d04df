"""A command's output file, which replaces neither an input nor an edit made meanwhile."""

import os
from collections.abc import Iterable
from contextlib import suppress
from glob import escape
from hashlib import file_digest
from itertools import count
from pathlib import Path

from toolhone.core.errors import InputError
from toolhone.files.text import write_atomic


class OutputFile:
    """Make it before the work starts, and before reading what the file holds now.

    Args:
        inputs: What the command reads or also writes. Anything that is no path is passed over.

    Raises:
        InputError: It is a folder, or one of the inputs under any name or link.
    """

    def __init__(self, path: str | os.PathLike[str], inputs: Iterable[object] = ()) -> None:
        self.path = Path(path)
        if self.path.is_dir():
            raise InputError("is a folder", path=path, remedy="Name a file to write.")
        refuse_inputs(path, inputs)
        self._seen = self._digest()

    def write(self, text: str, *, private: bool = False) -> None:
        """Replace the file in one step, unless it has changed."""
        self.refuse_if_changed(text, private=private)
        write_atomic(self.path, text, private=private)
        self._seen = self._digest()
        with suppress(OSError):  # what a killed command left
            for draft in self.path.resolve().parent.glob(f".{escape(self.path.name)}.????????.tmp"):
                draft.unlink()

    def refuse_if_changed(self, text: str, *, private: bool = False) -> None:
        """If someone has written, made or removed the file since, save beside it and raise."""
        if self._digest() != self._seen:
            names = (f"{self.path.stem}.new{n or ''}{self.path.suffix}" for n in count())
            beside = next(p for p in map(self.path.with_name, names) if not os.path.lexists(p))
            write_atomic(beside, text, private=private)
            raise InputError(
                "was changed while this command ran, and is left as it is",
                path=self.path,
                remedy=f"The result is in {beside}. Compare the two, or run the command again.",
            )

    def _digest(self) -> bytes | None:
        if not self.path.is_file():  # reading a pipe or a terminal would wait
            return None
        try:
            with self.path.open("rb") as file:
                return file_digest(file, "sha256").digest()
        except OSError:
            return None


def refuse_inputs(output: str | os.PathLike[str], inputs: Iterable[object]) -> None:
    """Raises InputError if `output` is one of the inputs, under any name or link."""
    for each in inputs:
        if isinstance(each, str | os.PathLike) and _is_same_file(Path(output), each):
            problem = "is also used by this command, and writing would replace it"
            raise InputError(problem, path=output, remedy="Choose another file for the output.")


def _is_same_file(output: Path, other: str | os.PathLike[str]) -> bool:
    try:
        return os.path.samefile(output, other) and output.is_file()
    except (OSError, ValueError):
        return os.path.realpath(output) == os.path.realpath(other)
