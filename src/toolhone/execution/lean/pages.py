"""Keeps long results for a while, and serves them by page. Each page of JSON is JSON too.

JSON is cut as text. A piece reopens the objects and arrays that it starts in and closes those
that it ends in, so reading one costs the same however long the whole is. A page also has a
structured part, since MCP clients refuse a result without one, and some show nothing else.
"""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from cachetools import LRUCache

from toolhone.core.call import ToolResult
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.spec import count_tokens
from toolhone.core.tool import caller_name
from toolhone.execution.lean.formats import echo_key, exceeds, parse_data, render
from toolhone.execution.lean.rules import TextFormat

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+(")?|[\[\]{},:]')
_WHOLE_ESCAPES = re.compile(r"(?:[^\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+")
_BULKY = 2000
_DEEPEST_REORDERED = 4

_SHORT = 300

STORE_BYTES = 64 * 2**20
PAGE_ARGUMENT = "_page"
PAGE_TOOL = "read_result_page"
# No common text has more bytes to a token, so a page is first tried at this size.
_BYTES_PER_TOKEN = 6
_SMALLEST_PIECE = 16


@dataclass(frozen=True)
class _Open:
    """An object or array that has not ended, and the member being read in it."""

    bracket: str
    key: str = ""
    """As JSON. Empty in an array, and between an object's members."""
    index: int = 0


class Position(NamedTuple):
    """Where a piece starts."""

    offset: int = 0
    inside: tuple[_Open, ...] = ()
    in_string: bool = False
    plain: bool = False
    """True for text, and for JSON that could not be cut as JSON."""

    @property
    def path(self) -> str:
        """Such as `issues[41].body`. Empty for plain text."""
        steps = [
            f"[{level.index}]" if level.bracket == "[" else f".{json.loads(level.key)[:40]}"
            for level in self.inside[:6]
            if level.bracket == "[" or level.key
        ]
        return "".join(steps).removeprefix(".")


class Piece(NamedTuple):
    text: str
    data: Any
    """The parsed piece, or None if it is plain text."""
    following: Position | None


def bulk_last(data: Any, depth: int = 0) -> Any:
    """The data with its long fields last, so that a total or a cursor is in the first piece."""
    if not isinstance(data, dict) or len(data) > 200 or depth == _DEEPEST_REORDERED:
        return data
    bulky = {key: bulk_last(item, depth + 1) for key, item in data.items() if exceeds(item, _BULKY)}
    return {key: item for key, item in data.items() if key not in bulky} | bulky


def cut(whole: bytes, start: Position, size: int) -> Piece:
    """The piece of UTF-8 text or compact JSON that starts here and takes at most `size` bytes."""
    window = whole[start.offset : start.offset + size].decode(errors="ignore")
    last = start.offset + size >= len(whole)
    if not start.plain and (piece := _cut_json(window, start, last)).data is not None:
        return piece
    if last:
        return Piece(window, None, None)
    text = window[: _break_in(window, ("\n", " "))]
    return Piece(text, None, Position(start.offset + len(text.encode()), plain=True))


def _break_in(text: str, separators: tuple[str, ...]) -> int:
    """Just after the last separator in the second half, or else the end."""
    for separator in separators:
        if (found := text.rfind(separator, len(text) // 2)) >= 0:
            return found + len(separator)
    return len(text)


def _cut_json(window: str, start: Position, last: bool) -> Piece:
    opening = "".join(level.bracket + (level.key and f"{level.key}:") for level in start.inside)
    text, skipped = opening + '"' * start.in_string + window, len(opening)
    if last:
        return Piece(text, parse_data(text), None)
    if (end := _best_end(text, skipped, start.inside)) is None:
        return Piece("", None, None)
    closing = "".join("]" if level.bracket == "[" else "}" for level in reversed(end.inside))
    piece = text[: end.offset] + '"' * end.in_string + closing
    read = len(text[skipped + start.in_string : end.offset].encode())
    comma = not end.in_string
    return Piece(piece, parse_data(piece), end._replace(offset=start.offset + read + comma))


def _best_end(text: str, start: int, inside: tuple[_Open, ...]) -> Position | None:
    """The last of the shallowest commas in the second half, or else a place in a long string."""
    stack, half = list(inside), (start + len(text)) // 2
    best, earlier, string = None, None, ""
    for token in _TOKEN.finditer(text, start):
        sign = token[0][0]
        if sign == '"':
            string = token[0]
            if token[1] is None:
                return best or _inside_string(token, stack) or earlier
        elif sign in "[{":
            stack.append(_Open(sign))
        elif sign in "]}":
            stack.pop()
        elif sign == ":":
            stack[-1] = replace(stack[-1], key=string)
        else:
            stack[-1] = _Open(stack[-1].bracket, index=stack[-1].index + 1)
            if token.start() < half:
                earlier = Position(token.start(), tuple(stack))
            elif best is None or len(stack) <= len(best.inside):
                best = Position(token.start(), tuple(stack))
    return best or earlier


def _inside_string(token: re.Match[str], stack: list[_Open]) -> Position | None:
    content = token[0][1:]
    whole = _WHOLE_ESCAPES.match(content[: _break_in(content, ("\\n", " "))])
    is_key = stack[-1].bracket == "{" and not stack[-1].key
    if is_key or whole is None or not whole.end():
        return None
    return Position(token.start() + 1 + whole.end(), tuple(stack), in_string=True)


class StructuredShape:
    """What is left of a long result's structured part once its bulk is taken out."""

    def __init__(self, result: ToolResult, schema: Json | None) -> None:
        self._skeleton = _without_bulk(result.structured)
        self._echo, self._schema = echo_key(result), schema

    def of_page(self, text: str, data: Any, notes: Json) -> Any:
        """The fullest form of a page that the schema accepts, or None if there is none."""
        from toolhone.schema.validate import compile_schema

        try:
            is_valid = compile_schema(self._schema or {}).is_valid
        except ValueError:  # a client cannot check against it either
            is_valid = compile_schema({}).is_valid
        return next(filter(is_valid, self._forms(text, data, notes)), None)

    def _forms(self, text: str, data: Any, notes: Json) -> Iterator[Any]:
        skeleton = self._skeleton
        if self._echo is not None:
            yield skeleton | {self._echo: text}
        if isinstance(skeleton, dict) and len(skeleton) == 1 and isinstance(data, list):
            data = dict.fromkeys(skeleton, data)  # servers wrap a list as {"result": [...]}
        filled = [_overlay(skeleton, data)] if type(data) is type(skeleton) else []
        for form in [*filled, skeleton]:
            if isinstance(form, dict) and notes:
                yield form | notes
            yield form


def _without_bulk(value: Any, depth: int = 0) -> Any:
    if not exceeds(value, _SHORT):
        return value
    if isinstance(value, dict) and len(value) <= 50 and depth < 3:
        return {key: _without_bulk(item, depth + 1) for key, item in value.items()}
    return type(value)()


def _overlay(skeleton: Any, part: Any) -> Any:
    if not (isinstance(skeleton, dict) and isinstance(part, dict)):
        return part
    return skeleton | {key: _overlay(skeleton.get(key), item) for key, item in part.items()}


class Page(NamedTuple):
    text: str
    structured: Any


class PageTerms(NamedTuple):
    """What the host of the running call needs of a page."""

    call_for: Callable[[str], tuple[str, Json]] | None = None
    """Gives the tool and the arguments that ask for a page."""
    overflow: Callable[[str], float] | None = None
    """Above 1 for a text that the host would cut."""


page_terms: ContextVar[PageTerms | None] = ContextVar("toolhone_page_terms", default=None)


@dataclass(frozen=True)
class PageStyle:
    """How one result's pages are written."""

    cap: int
    reader: str
    """The tool that a model is told to call for the next page."""
    format: TextFormat | None = None
    rewrite: Callable[[str], str] = str
    shape: StructuredShape | None = None
    terms: PageTerms = field(default_factory=PageTerms)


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
            overflow = self.style.terms.overflow
            excess = max(count_tokens(text) / self.style.cap, overflow(text) if overflow else 0)
            if excess <= 1 or size == _SMALLEST_PIECE:
                break
            taken = (piece.following.offset if piece.following else len(self.whole)) - start.offset
            size = max(int(taken / excess * 0.97), _SMALLEST_PIECE)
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
        page, call_for = f"{self.key}-{number + 1}", self.style.terms.call_for
        reader, call = self.style.reader, {PAGE_ARGUMENT: page}
        if call_for is not None and reader != PAGE_TOOL:
            reader, call = call_for(page)
        more = f"Ask for less, or call {reader} with {to_json(call)} for the next page."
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
        self._most_bytes = most_bytes
        self._stored: LRUCache[tuple[str, str], _Stored] = LRUCache(
            most_bytes, lambda stored: len(stored.whole)
        )
        self._lock = threading.Lock()

    def first_page(self, content: Any, style: PageStyle) -> Page:
        """Keep a text, an object or an array, and give the start of it."""
        plain = isinstance(content, str)
        whole = (content if plain else to_json(bulk_last(content))).encode(errors="replace")
        kept = whole[: self._most_bytes]
        stored = _Stored(kept, len(whole), style, _item_counts(content), {1: Position(plain=plain)})
        page = stored.page(1)
        if len(stored.starts) > 1:
            with self._lock:
                self._stored[caller_name.get(), stored.key] = stored
        return page

    def page(self, reference: object) -> Page:
        """The page that an earlier one offered. Raises ToolError if it is unknown or gone."""
        key, _, number = str(reference).strip()[:40].partition("-")
        with self._lock:
            stored = self._stored.get((caller_name.get(), key))
        if stored is None:
            raise ToolError(
                f"There is no page '{str(reference)[:40]}'. Long results are kept only for a "
                "while: make the original call again, and ask for less if you can."
            )
        if not number.isdecimal() or int(number) not in stored.starts:
            furthest = f"{key}-{max(stored.starts)}"
            raise ToolError(f"Pages are read in order. The furthest so far is '{furthest}'.")
        return stored.page(int(number))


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
