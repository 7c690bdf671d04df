"""Reads YAML 1.2 as plain values, with their lines. An alias bomb is counted, not expanded."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import (
    AliasEvent,
    CollectionEndEvent,
    DocumentStartEvent,
    MappingStartEvent,
    NodeEvent,
    ScalarEvent,
)
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.reader import ReaderError

from toolhone.core.errors import InputError

MOST_VALUES = 500_000
DEEPEST = 128
LARGEST_TEXT = 16 * 2**20
_CHARACTERS_A_VALUE = 64
_TYPED = {f"tag:yaml.org,2002:{kind}" for kind in ("null", "bool", "int", "float")}
_PADDED_NUMBER = re.compile(r"0\d+")
_COMMENT = re.compile("#.*")
_ON_HEADER = re.compile("[^#\n]*(#.*)")
_SCALARS = YAML(typ="safe", pure=True)


class _OverLimit(MarkedYAMLError):
    """Its `problem` ends a sentence about the file."""


class Yaml:
    """A parsed text. Keys, dates and codes such as 007 stay text, as do `no` and `on`.

    It is built from the parser's events, so that it can be refused before it is too deep.
    """

    def __init__(self, text: str, *, pure: bool) -> None:
        self.value: Any = None
        self.comments: dict[int, str] = {}
        """By line."""
        self._lines: dict[int, dict[str | int, int]] = {}
        self._anchors: dict[str, tuple[Any, int, int] | None] = {}
        self._values = self._deepest = 0
        events = YAML(typ="safe", pure=pure).parse(text)
        self._events = self._noting_comments(events, text) if "#" in text else events
        for event in self._events:
            if isinstance(event, DocumentStartEvent) and self._values:
                raise MarkedYAMLError(None, None, "it holds another document", event.start_mark)
            if isinstance(event, NodeEvent):
                self.value = self._node(event, 1)

    def line(self, *steps: str | int) -> int | None:
        """The line of the deepest of these keys and indexes that the text has."""
        node, line = self.value, None
        for step in steps:
            if step not in (lines := self._lines.get(id(node), {})):
                break
            node, line = node[step], lines[step]
        return line

    def _noting_comments(self, events: Iterator[Any], text: str) -> Iterator[Any]:
        read = line = 0
        for event in events:
            if text.find("#", read, start := event.start_mark.index) >= 0:
                for number, gap in enumerate(text[read:start].split("\n"), line + 1):
                    if comment := _COMMENT.search(gap):
                        self.comments[number] = comment[0].rstrip()
            if getattr(event, "style", None) in ("|", ">") and (
                on := _ON_HEADER.match(text, start)
            ):
                self.comments[event.start_mark.line + 1] = on[1].rstrip()
            if (end := event.end_mark).index > read:
                read, line = end.index, end.line
            yield event

    def _node(self, event: Any, depth: int) -> Any:
        if type(event) is AliasEvent:
            if event.anchor not in self._anchors:
                raise MarkedYAMLError(None, None, "an alias has no anchor", event.start_mark)
            if (anchored := self._anchors[event.anchor]) is None:
                raise _OverLimit(None, None, "has an alias inside its own anchor", event.start_mark)
            self._count(anchored[1], depth + anchored[2], event, " once its aliases are expanded")
            return anchored[0]
        if event.anchor is None:
            return self._built(event, depth)
        values, deepest, self._deepest = self._values, self._deepest, 0
        self._anchors[event.anchor] = None
        value = self._built(event, depth)
        self._anchors[event.anchor] = value, self._values - values, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return value

    def _built(self, event: Any, depth: int) -> Any:
        if type(event) is ScalarEvent:
            self._count(1 + len(event.value) // _CHARACTERS_A_VALUE, depth, event)
            return event.value if event.style and not event.tag else _typed(event.value, event.tag)
        self._count(1, depth, event)
        lines: dict[str | int, int] = {}
        node: Any = {} if type(event) is MappingStartEvent else []
        merged: Any = {}
        while not isinstance(event := next(self._events), CollectionEndEvent):
            if type(node) is list:
                lines[len(node)] = event.start_mark.line + 1
                node.append(self._node(event, depth + 1))
                continue
            key = self._node(event, depth + 1)
            key = event.value if type(event) is ScalarEvent else str(key)
            if key in node:
                raise MarkedYAMLError(None, None, f'duplicate key "{key}"', event.start_mark)
            value = self._node(next(self._events), depth + 1)
            if key == "<<" and not event.style:
                for part in value if isinstance(value, list) else [value]:
                    merged = part | merged
            else:
                node[key], lines[key] = value, event.start_mark.line + 1
        node = merged | node if merged else node
        self._lines[id(node)] = lines
        return node

    def _count(self, values: int, depth: int, event: Any, cause: str = "") -> None:
        self._values += values
        if depth > self._deepest:
            self._deepest = depth
        if self._values > MOST_VALUES:
            problem = f"is over the limit of {MOST_VALUES:,} values{cause}"
        elif depth > DEEPEST:
            problem = f"is nested deeper than the limit of {DEEPEST} levels{cause}"
        else:
            return
        raise _OverLimit(None, None, problem, event.start_mark)


@lru_cache(maxsize=4096)
def _typed(text: str, tag: str | None) -> Any:
    tag = tag or str(_SCALARS.resolver.resolve(ScalarNode, text, (True, False)))
    if tag not in _TYPED or _PADDED_NUMBER.fullmatch(text):
        return text
    constructor = _SCALARS.constructor
    return constructor.yaml_constructors[tag](constructor, ScalarNode(tag, text))


def parse_yaml(text: str, path: str | Path) -> Yaml:
    _check_size(text, path)
    try:
        try:
            # libyaml takes these for line ends, and its lines would not be the file's.
            return Yaml(text, pure=any(sign in text for sign in "\x85\u2028\u2029"))
        except _OverLimit:
            raise
        except (YAMLError, UnicodeError):  # libyaml is many times faster, and knows only YAML 1.1
            return Yaml(text, pure=True)
    except _OverLimit as error:
        line, remedy = error.problem_mark.line + 1, "Simplify it, or split it."
        raise InputError(error.problem, path=path, line=line, remedy=remedy) from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        raise _invalid(error, text, path) from None


def _check_size(text: str, path: str | Path) -> None:
    """Parsing is slow, so what is plainly too much is refused before it starts."""
    remedy = "Split it, or save it as JSON."
    if len(text) > LARGEST_TEXT:
        problem = f"is over the limit of {LARGEST_TEXT >> 20} MiB for YAML"
        raise InputError(problem, path=path, remedy=remedy)
    if max(text.count(","), text.count("- "), text.count(": ")) > MOST_VALUES:
        raise InputError(f"is over the limit of {MOST_VALUES:,} values", path=path, remedy=remedy)


def _invalid(error: Exception, text: str, path: str | Path) -> InputError:
    """The library's own message quotes the file, where a secret may be."""
    line, cause = None, "a value does not fit its tag, or is too long"
    remedy = "Check the indentation, and quote text that holds ': ' or ' #'."
    if isinstance(error, ReaderError):
        line, cause = text.count("\n", 0, error.position) + 1, "it has a control character"
        remedy = "Take it out."
    elif isinstance(error, MarkedYAMLError):
        mark = error.problem_mark or error.context_mark
        line, cause = mark and mark.line + 1, str(error.problem)
        if "'\\t'" in cause:
            remedy = "Indent with spaces, not tabs."
        elif "'`'" in cause:
            remedy = "Remove the ``` lines that were copied with it, or quote the text."
        elif "duplicate key" in cause or "another document" in cause:
            remedy = "Keep one of them."
        elif "escape" in f"{error.context} {cause}":
            remedy = "Put a Windows path in single quotes."
    if line and "\xa0" in "".join(text.split("\n")[max(line - 2, 0) : line]):
        remedy = "Replace the no-break space there with a plain one."
    return InputError(f"is not valid YAML ({cause})", path=path, line=line, remedy=remedy)
