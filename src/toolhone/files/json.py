"""Parses JSON as people write it, with comments and trailing commas, and finds lines in it."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolhone.core.errors import InputError

MOST_VALUES = 3_000_000
DEEPEST = 500

_ODD_SPACE = re.compile(r"[\xa0\u2000-\u200b\u202f\u3000\ufeff\x1a]+")
_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
_GAP = re.compile(r"[\s,:]*")
_COMMENT_KEY = re.compile(r"//|#|[_$]*comment", re.I)


def parse_json(text: str, path: str | Path) -> Any:
    """The one JSON value in `text`."""
    values = parse_json_values(text, path)
    if not values:
        raise InputError("holds no JSON", path=path, line=1)
    if len(values) > 1:
        problem = "has more text after the end of its JSON"
        raise InputError(problem, path=path, line=values[1][0], remedy="Check the brackets.")
    return values[0][1]


def parse_json_values(text: str, path: str | Path) -> list[tuple[int, Any]]:
    """Each top-level value with its line: one for a JSON file, many for JSON Lines."""
    _check_count(text, path)
    try:
        _, values, repeated = _decoded(text)
    except json.JSONDecodeError as error:
        raise _invalid(error, path) from None
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError:
        raise InputError("holds a number too long to read", path=path) from None
    if nesting([value for _, value in values], DEEPEST + 2) > DEEPEST + 1:
        raise _too_deep(path)
    for key in sorted(repeated)[:5]:
        logging.getLogger("toolhone").warning(
            "%s: an object has the key '%s' twice, and only the last is read.", path, key
        )
    return values


def json_line(text: str, *steps: str | int) -> int:
    """The line of the deepest of these keys and indexes that the JSON text has."""
    text = _decoded(text)[0]
    found = position = _skip(text, 0)
    for step in steps:
        member = next((each for each in _members(text, position) if each[0] == step), None)
        if member is None:
            break
        _, found, position = member
    return text.count("\n", 0, found) + 1


def nesting(value: Any, limit: int) -> int:
    """How deep lists and objects go in a value, counted no further than `limit`."""
    depth, level = 0, [value] if isinstance(value, dict | list) else []
    while level and depth < limit:
        depth += 1
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
    return depth


def _decode(text: str) -> tuple[list[tuple[int, Any]], set[str]]:
    repeated: set[str] = set()

    def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            repeated.update(key for key in found if counts[key] > 1 and not _COMMENT_KEY.match(key))
        return found

    decoder = json.JSONDecoder(object_pairs_hook=as_object, strict=False)
    values: list[tuple[int, Any]] = []
    line, counted, position = 1, 0, _skip(text, 0)
    while position < len(text):
        if len(values) >= MOST_VALUES:
            raise json.JSONDecodeError(f"over {MOST_VALUES:,} values", text, position)
        line += text.count("\n", counted, position)
        value, end = decoder.raw_decode(text, position)
        values.append((line, value))
        counted, position = position, _skip(text, end)
    return values, repeated


def _strict(text: str) -> str:
    """The text without comments and trailing commas. Everything keeps its line and column."""
    from pygments.lexers.data import JsonLexer
    from pygments.token import Comment, Punctuation

    parts: list[str] = []
    comma = None
    for _, kind, token in JsonLexer().get_tokens_unprocessed(f"{text}\n"):
        if kind in Comment or token.isspace() or _ODD_SPACE.fullmatch(token):
            parts.append("\n".join(" " * len(line) for line in token.split("\n")))
            continue
        for part in token if kind is Punctuation else [token]:
            if comma is not None and part in ("]", "}"):
                parts[comma] = " "
            comma = len(parts) if part == "," else None
            parts.append(part)
    return "".join(parts)[:-1]


def _decoded(text: str) -> tuple[str, list[tuple[int, Any]], set[str]]:
    """The text as strict JSON, its values and its repeated keys."""
    try:
        return text, *_decode(text)
    except json.JSONDecodeError as error:
        # The lexer is slow, so it is spared a large file that is broken in some other way.
        if not (
            text.startswith(("/", ",", "]", "}"), error.pos) or _ODD_SPACE.match(text, error.pos)
        ):
            raise
    return (text := _strict(text)), *_decode(text)


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _members(text: str, position: int) -> Iterator[tuple[str | int, int, int]]:
    """Each member of the list or object here: its key, where it starts, where its value does."""
    opener, decode = text[position], json.JSONDecoder(strict=False).raw_decode
    index = 0
    position += 1
    while opener in "[{" and text[start := _skip(text, position)] not in "]}":
        key, position = decode(text, start) if opener == "{" else (index, start)
        position = _skip(text, position)
        yield key, start, position
        position = decode(text, position)[1]
        index += 1


def _check_count(text: str, path: str | Path) -> None:
    """A value takes far more memory than its text, so the size of the file is no bound."""
    if sum(map(text.count, ",[{")) > MOST_VALUES:
        outside = _STRING.sub("", text)
        if sum(map(outside.count, ",[{")) > MOST_VALUES:
            problem = f"is over the limit of {MOST_VALUES:,} values"
            raise InputError(problem, path=path, remedy="Split it.")


def _too_deep(path: str | Path) -> InputError:
    problem = f"is nested deeper than the limit of {DEEPEST} levels"
    return InputError(problem, path=path, remedy="Flatten it.")


def _invalid(error: json.JSONDecodeError, path: str | Path) -> InputError:
    culprit = error.doc[error.pos : error.pos + 1]
    if not culprit.strip():
        remedy = "It ends too soon: check that every bracket and quote is closed."
    elif culprit in "'“”‘’":
        remedy = 'Use straight double quotes (").'
    elif culprit == "`":
        remedy = "Remove the ``` lines that were copied with it."
    elif "escape" in error.msg:
        remedy = "Write each backslash twice, as in C:\\\\Users."
    else:
        remedy = "Check the commas, quotes and brackets there."
    problem = f"is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    return InputError(problem, path=path, line=error.lineno, remedy=remedy)
