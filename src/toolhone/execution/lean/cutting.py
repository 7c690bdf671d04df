"""Cuts the next piece off a long text, or off long JSON so that each piece is JSON too.

JSON is cut as text. A piece reopens the objects and arrays that it starts in and closes those
that it ends in, so reading one costs the same however long the whole is.
"""

import json
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from toolhone.execution.lean.data import exceeds, parse_data

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+(")?|[\[\]{},:]')
_WHOLE_ESCAPES = re.compile(r"(?:[^\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+")
_BULKY = 2000
_DEEPEST_REORDERED = 4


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
