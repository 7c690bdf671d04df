"""Reads a JSON, JSON Lines, YAML or TOML file as plain values that know their lines."""

import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolhone.core.errors import InputError
from toolhone.files.json import json_line, parse_json_values
from toolhone.files.text import read_text

Step = str | int
_STARTS_AS_JSON = re.compile(r"\s*(?:[\[{]|//|/\*)")


@dataclass(frozen=True)
class Document:
    """A parsed file. `line("tools", 3)` is the line of `value["tools"][3]`, if it is known."""

    path: Path
    value: Any = field(repr=False)
    line: Callable[..., int | None] = field(repr=False)
    comments: Mapping[int, str] = field(default_factory=dict, repr=False)
    """A YAML file's, by line."""

    def error(self, problem: str, *steps: Step, remedy: str = "") -> InputError:
        """An error that names this file and the line of the value at these steps."""
        return InputError(problem, path=self.path, line=self.line(*steps), remedy=remedy)


def read_document(path: str | Path) -> Document:
    """The format goes by the name's ending, else by the content. JSON Lines give a list."""
    return parse_document(read_text(path), Path(path))


def parse_document(text: str, path: Path) -> Document:
    ending = path.suffix.lower()
    if ending == ".toml":
        return _toml(text, path)
    is_json = ending not in (".yaml", ".yml") and _STARTS_AS_JSON.match(text)
    if is_json or ending in (".json", ".jsonc", ".jsonl", ".ndjson"):
        return _json(text, path)
    return yaml_document(text, path)


def fold_key(key: str) -> str:
    """A key without its case, spaces and joiners: `Input Schema` and `input_schema` are one."""
    return "".join(key.replace("_", "").replace("-", "").split()).casefold()


def find_key(mapping: Mapping[str, Any], *names: str) -> str | None:
    """The key under which a mapping has the first of these names, however it is spelt."""
    spellings = {fold_key(key): key for key in mapping}
    found = (name if name in mapping else spellings.get(fold_key(name)) for name in names)
    return next((key for key in found if key is not None), None)


def _json(text: str, path: Path) -> Document:
    values = parse_json_values(text, path)
    if not values:
        return Document(path, None, lambda *steps: None)
    if len(values) == 1:
        return Document(path, values[0][1], lambda *steps: json_line(text, *steps))
    if isinstance(values[0][1], str):
        remedy = "Put { before it and } after it."
        raise InputError("is only part of a JSON object", path=path, line=1, remedy=remedy)
    records = [value for _, value in values]
    return Document(path, records, lambda *steps: values[steps[0]][0] if steps else None)


def yaml_document(text: str, path: Path) -> Document:
    from toolhone.files.yaml import parse_yaml

    parsed = parse_yaml(text, path)
    return Document(path, parsed.value, parsed.line, parsed.comments)


def _toml(text: str, path: Path) -> Document:
    try:
        value = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause = "nested too deeply" if isinstance(error, RecursionError) else str(error)
        place = re.search(r"at line (\d+)", cause)
        line = int(place[1]) if place else text.count("\n") + 1 if "at end" in cause else None
        raise InputError(f"is not valid TOML ({cause})", path=path, line=line) from None

    def line_of_table(*steps: Step) -> int | None:
        dotted = r"""["']?\s*\.\s*["']?""".join(re.escape(str(step)) for step in steps[:2])
        header = re.search(rf"""^[ \t]*\[\s*{dotted}["']?\s*[\].]""", text, re.M)
        return text.count("\n", 0, header.start()) + 1 if header else None

    return Document(path, value, line_of_table)
