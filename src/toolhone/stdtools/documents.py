"""`search_docs`: ranked passages from a folder of text files."""

from __future__ import annotations

import logging
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from toolhone.core import Tool
from toolhone.core.errors import InputError
from toolhone.files.text import read_text
from toolhone.functions import tool
from toolhone.stdtools.passages import DocPassage, split_document

if TYPE_CHECKING:
    from toolhone.stdtools.library import Library

_SUFFIXES = (".md", ".markdown", ".mdx", ".rst", ".txt")
_UNREAD_SUFFIXES = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".html", ".htm")


def search_docs(
    folder: str | os.PathLike[str], *, name: str = "search_docs", description: str | None = None
) -> Tool:
    """A tool that searches the Markdown, reStructuredText and text files under `folder`.

    Args:
        description: Say here what the documents are about, so that a model knows when to look.
    """
    documents = _Folder(Path(folder))

    @tool(name=name, description=description, read_only=True, idempotent=True, open_world=False)
    def search(query: str, limit: Annotated[int, Field(ge=1, le=20)] = 3) -> str:
        """Search the documents. Returns the most relevant passages, each with an id to cite.

        Args:
            query: A question or a few keywords.
            limit: The most passages to return.
        """
        library = documents.library()
        if found := library.search(query, limit):
            return "\n\n".join(f"[{passage.id}]\n{passage.text}" for passage in found)
        return _nothing(library.words_in_use(query))

    return search


def _nothing(words_in_use: list[str]) -> str:
    hint = f" Of these words the documents use only: {', '.join(words_in_use[:10])}."
    return (
        f"Nothing relevant was found.{hint if words_in_use else ''} Search with fewer or other "
        "words, or say that the documents do not cover it."
    )


class _Folder:
    """Read at once, so that mistakes show early; indexed on first use, and when a file changes."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError("is not a folder", path=path, remedy="Give the documents' folder.")
        self._root = path.resolve()
        self._lock = threading.Lock()
        self._stamps: dict[Path, tuple[int, int]] = {}
        self._passages: list[DocPassage] = []
        self._library: Library | None = None
        self._refresh()
        if not self._passages:
            remedy = f"These kinds of file are read: {', '.join(_SUFFIXES)}."
            raise InputError("holds no text to search", path=path, remedy=remedy)
        if unread := self._files(_UNREAD_SUFFIXES):
            logging.getLogger("toolhone").warning(
                "search_docs leaves out %d file(s), such as %s. Convert them to text or Markdown.",
                len(unread),
                unread[0],
            )

    def library(self) -> Library:
        from toolhone.stdtools.library import Library

        with self._lock:
            self._refresh()
            self._library = self._library or Library(self._passages)
            return self._library

    def _refresh(self) -> None:
        found = {path: path.stat() for path in self._files(_SUFFIXES)}
        stamps = {path: (stat.st_mtime_ns, stat.st_size) for path, stat in found.items()}
        if stamps != self._stamps:
            self._passages = [
                passage
                for path in stamps
                for passage in split_document(
                    path.relative_to(self._root).as_posix(), read_text(path)
                )
            ]
            self._stamps, self._library = stamps, None

    def _files(self, suffixes: tuple[str, ...]) -> list[Path]:
        """Not hidden files, and not links that lead out of the folder."""
        paths: list[Path] = []
        for parent, folders, names in os.walk(self._root):
            folders[:] = [name for name in folders if not name.startswith(".")]
            paths += [Path(parent, name) for name in names if not name.startswith(".")]
        wanted = (path for path in paths if path.suffix.lower() in suffixes and path.is_file())
        return sorted(path for path in wanted if path.resolve().is_relative_to(self._root))
