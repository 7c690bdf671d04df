"""Parses YAML, keeping lines and comments."""

from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from toolhone.core.errors import InputError


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 100
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def parse_yaml(text: str, path: str | Path) -> Any:
    """A YAML 1.2 document (`no` and `on` are text) as ruamel's round-trip dicts and lists."""
    try:
        return _yaml().load(text)
    except YAMLError as error:
        marked = error if isinstance(error, MarkedYAMLError) else None
        line = marked.problem_mark.line + 1 if marked and marked.problem_mark else None
        problem = f"is not valid YAML ({marked.problem if marked else error})"
        remedy = "Check the indentation, and quote text that holds ': ' or ' #'."
        raise InputError(problem, path=path, line=line, remedy=remedy) from None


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
