"""Parses YAML, keeping lines and comments. An alias bomb is refused by counting, not expanding."""

import re
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.nodes import MappingNode, ScalarNode
from ruamel.yaml.reader import ReaderError

from toolhone.core.errors import InputError
from toolhone.files.json import strict_json

MOST_VALUES = 500_000
DEEPEST = 128
_CHARACTERS_A_VALUE = 64
_TAG = "tag:yaml.org,2002:"
_PADDED_NUMBER = re.compile(r"0\d+")

LARGEST_TEXT = 16 * 2**20


class OverLimit(MarkedYAMLError):
    """Its `problem` ends a sentence about the file."""


class BoundedComposer(Composer):
    """Counts each alias as a copy of what it names, and a long text as several values."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False
        self._values = self._deepest = 0
        self._anchored: dict[int, tuple[int, int]] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        if isinstance(event, AliasEvent):
            node = super().compose_node(parent, index)
            if id(node) not in self._anchored:
                raise OverLimit(None, None, "has an alias inside its own anchor", event.start_mark)
            self._add(*self._anchored[id(node)], event, " once its aliases are expanded")
            return node
        values_before, deepest_before, self._deepest = self._values, self._deepest, 0
        self._add(1 + len(getattr(event, "value", "")) // _CHARACTERS_A_VALUE, 1, event)
        node = super().compose_node(parent, index)
        if event.anchor is not None:
            self._anchored[id(node)] = self._values - values_before, self._deepest - self.depth
        self._deepest = max(self._deepest, deepest_before)
        if isinstance(node, ScalarNode):
            _keep_as_text(node, is_key=isinstance(parent, MappingNode) and index is None)
        return node

    def _add(self, values: int, levels: int, event: Any, cause: str = "") -> None:
        self._values += values
        self._deepest = max(self._deepest, self.depth + levels)
        if self._values > MOST_VALUES:
            problem = f"is over the limit of {MOST_VALUES:,} values{cause}"
        elif self._deepest > DEEPEST:
            problem = f"is nested deeper than the limit of {DEEPEST} levels{cause}"
        else:
            return
        raise OverLimit(None, None, problem, event.start_mark)


def _keep_as_text(node: ScalarNode, *, is_key: bool) -> None:
    """Keys, dates and codes such as 007 would not come back from Python as they were written."""
    kind = str(node.tag).removeprefix(_TAG)
    is_code = kind == "int" and _PADDED_NUMBER.fullmatch(node.value)
    if kind in ("timestamp", "value") or is_code or (is_key and kind not in ("merge", "str")):
        node.tag = f"{_TAG}str"


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 2**30  # ruamel can corrupt a quoted scalar when it folds the line
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def parse_yaml(text: str, path: str | Path) -> Any:
    """A YAML 1.2 document (`no` and `on` are text) as ruamel's round-trip dicts and lists."""
    if Path(path).suffix.lower() in (".json", ".jsonc"):
        text = strict_json(text).replace("\t", " ")
    _check_size(text, path)
    yaml = _yaml()
    yaml.Composer = BoundedComposer
    try:
        return yaml.load(text)
    except OverLimit as error:
        line, remedy = error.problem_mark.line + 1, "Simplify it, or split it."
        raise InputError(error.problem, path=path, line=line, remedy=remedy) from None
    except (YAMLError, ValueError, TypeError, KeyError, AssertionError) as error:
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
        line, cause = mark and mark.line + 1, str(error.problem).partition(" with value ")[0]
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


def dump_yaml(document: Any) -> str:
    out = StringIO()
    _yaml().dump(document, out)
    return out.getvalue()


def line_of(document: Any, *steps: str | int) -> int | None:
    """The line of the deepest of these keys and indexes that a parsed document has."""
    line = None
    for step in steps:
        try:
            line = document.lc.data[step][0] + 1
            document = document[step]
        except (AttributeError, KeyError, IndexError, TypeError):
            break
    return line


def plain(node: Any) -> Any:
    """Parsed YAML as plain JSON values."""
    if isinstance(node, dict):
        return {str(key): plain(value) for key, value in node.items()}
    if isinstance(node, list):
        return [plain(item) for item in node]
    if node is None or isinstance(node, bool):
        return node
    if type(node).__name__ == "ScalarBoolean":
        return bool(node)
    for kind in (int, float):
        if isinstance(node, kind):
            return kind(node)
    return str(node)
