"""Keeps long results for a while, and serves them by page."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.tokens import count_tokens
from toolhone.execution.lean.cutting import Piece, Position, bulk_last, cut
from toolhone.execution.lean.formats import render
from toolhone.execution.lean.rules import TextFormat
from toolhone.execution.lean.structured import StructuredShape

STORE_BYTES = 64 * 2**20
PAGE_ARGUMENT = "_page"
# No common text has more bytes to a token, so a page is first tried at this size.
_BYTES_PER_TOKEN = 6
_SMALLEST_PIECE = 16


class Page(NamedTuple):
    text: str
    structured: Any


@dataclass(frozen=True)
class PageStyle:
    """How one result's pages are written."""

    cap: int
    reader: str
    """The tool that a model is told to call for the next page."""
    format: TextFormat | None = None
    rewrite: Callable[[str], str] = str
    shape: StructuredShape | None = None


@dataclass
class _Stored:
    whole: bytes
    length: int
    """Of the result itself. More than `whole` holds if it was too long for the store."""
    style: PageStyle
    item_counts: dict[str, int]
    starts: dict[int, Position]
    key: str = field(default_factory=lambda: os.urandom(6).hex())

    def page(self, number: int) -> Page:
        start, size = self.starts[number], self.style.cap * _BYTES_PER_TOKEN
        while True:
            piece = cut(self.whole, start, size)
            notes = self._notes(number, piece.following)
            text = self._written(piece, notes, is_whole=number == 1 and not notes)
            tokens = count_tokens(text)
            if tokens <= self.style.cap or size == _SMALLEST_PIECE:
                break
            taken = (piece.following.offset if piece.following else len(self.whole)) - start.offset
            size = max(int(taken * self.style.cap / tokens * 0.97), _SMALLEST_PIECE)
        if piece.following is not None:
            self.starts[number + 1] = piece.following
        shape = self.style.shape
        return Page(text, shape.of_page(text, piece.data, notes) if shape else None)

    def _notes(self, number: int, following: Position | None) -> Json:
        if following is None:
            lost = self.length - len(self.whole)
            return {"left_out": f"{lost:,} bytes, too many to keep. Ask for less."} if lost else {}
        rest = self.length - following.offset
        left_out = f"{rest:,} of {self.length:,} bytes"
        if path := following.path:
            left_out += f", from {path} on"
        if count := self.item_counts.get(path.partition("[")[0]):
            left_out += f" (the list has {count:,} items)"
        call = to_json({PAGE_ARGUMENT: f"{self.key}-{number + 1}"})
        more = f"Ask for less, or call {self.style.reader} with {call} for the next page."
        return {"left_out": left_out, "more": f"{more} That runs nothing again."}

    def _written(self, piece: Piece, notes: Json, is_whole: bool) -> str:
        style = self.style
        if piece.data is None or style.format == "markdown":
            body = piece.text if piece.data is None else render(piece.data, "markdown")
            said = ". ".join(notes.values())
            return style.rewrite(f"{body}\n\n[Left out: {said}]" if notes else body)
        data = piece.data if is_whole else {"part": piece.data} | notes
        return style.rewrite(render(data, style.format))


class PageStore:
    """The latest long results, within a number of bytes. The least recently read goes first."""

    def __init__(self, most_bytes: int = STORE_BYTES) -> None:
        self._most_bytes, self._bytes = most_bytes, 0
        self._stored: OrderedDict[str, _Stored] = OrderedDict()
        self._lock = threading.Lock()

    def first_page(self, content: Any, style: PageStyle) -> Page:
        """Keep a text, an object or an array, and give the start of it."""
        plain = isinstance(content, str)
        whole = (content if plain else to_json(bulk_last(content))).encode(errors="replace")
        kept = whole[: self._most_bytes]
        stored = _Stored(kept, len(whole), style, _item_counts(content), {1: Position(plain=plain)})
        page = stored.page(1)
        if len(stored.starts) > 1:
            self._keep(stored)
        return page

    def page(self, reference: object) -> Page:
        """The page that an earlier one offered. Raises ToolError if it is unknown or gone."""
        key, _, number = str(reference).strip()[:40].partition("-")
        with self._lock:
            if (stored := self._stored.get(key)) is not None:
                self._stored.move_to_end(key)
        if stored is None:
            raise ToolError(
                f"There is no page '{str(reference)[:40]}'. Long results are kept only for a "
                "while: make the original call again, and ask for less if you can."
            )
        if not number.isdecimal() or int(number) not in stored.starts:
            furthest = f"{key}-{max(stored.starts)}"
            raise ToolError(f"Pages are read in order. The furthest so far is '{furthest}'.")
        return stored.page(int(number))

    def _keep(self, stored: _Stored) -> None:
        with self._lock:
            self._stored[stored.key] = stored
            self._bytes += len(stored.whole)
            while self._bytes > self._most_bytes:
                self._bytes -= len(self._stored.popitem(last=False)[1].whole)


def _item_counts(data: Any, path: str = "") -> dict[str, int]:
    """The length of each list near the top of the data, by its path."""
    if isinstance(data, list):
        return {path.removeprefix("."): len(data)}
    counts: dict[str, int] = {}
    if isinstance(data, dict) and len(data) <= 50 and path.count(".") < 3:
        for key, value in data.items():
            counts |= _item_counts(value, f"{path}.{key}")
    return counts


PAGES = PageStore()
"""One for the process, so that memory has one bound however many catalogs there are."""
