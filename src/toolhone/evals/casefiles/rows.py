"""One row of a case file, whatever its format, to a `Case`."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from toolhone.core import Catalog, Json
from toolhone.core.errors import InputError, did_you_mean, nearest
from toolhone.core.names import without_accents
from toolhone.core.router import operations_of
from toolhone.evals.case import CASES_VERSION, Case, ExpectedCall, Split
from toolhone.files.document import fold_key

_SPELLINGS = {
    "query": "query request prompt question input utterance consulta pregunta peticion solicitud",
    "expected": "expected expectedtool expectedtools tool tools esperado esperada herramienta",
    "any_of": "anyof",
    "offered": "offered",
    "arguments": "arguments args argumentos",
    "split": "split",
    "labels": "labels",
    "version": "version",
}
_SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "dev": "dev",
    "val": "dev",
    "validation": "dev",
    "test": "test",
}
_NO_TOOL = frozenset({"none", "-", "ninguna"})


class Row(NamedTuple):
    path: Path
    line: int | Callable[[], int | None]
    fields: Any

    def error(self, problem: str, remedy: str = "") -> InputError:
        line = self.line if isinstance(self.line, int) else self.line()
        return InputError(problem, path=self.path, line=line or 1, remedy=remedy)


def known_fields(keys: list[str]) -> dict[str, str]:
    """The key that stands for each field of a case. Its own name wins over a synonym."""
    by_spelling = {fold_key(without_accents(key)): key for key in keys}
    return {
        field: by_spelling[spelling]
        for field, spellings in _SPELLINGS.items()
        for spelling in reversed(spellings.split())
        if spelling in by_spelling
    }


def check_version(row: Row, version: object) -> None:
    if str(version).strip() not in ("None", "", str(CASES_VERSION)):
        problem = f"has format version {version}, and this toolhone reads version {CASES_VERSION}"
        raise row.error(problem, "Upgrade toolhone.")


def case_from(row: Row, catalog: Catalog | None) -> Case:
    """Raises InputError, with the row's line."""
    fields = _fields(row)
    query = fields.get("query")
    if (
        isinstance(query, bool)
        or not isinstance(query, str | int | float)
        or not str(query).strip()
    ):
        raise row.error("this case has no request", "Give its text as 'query'.")
    if "expected" not in fields and "any_of" not in fields:
        raise row.error("this case has no 'expected'", "Name an operation, or write [] for none.")
    expected = _operations(row, fields.get("expected"), catalog)
    offered = fields.get("offered")
    return Case(
        query=str(query).strip(),
        expected=expected,
        any_of=_operations(row, fields.get("any_of"), catalog),
        offered=None if offered in (None, "") else _operations(row, offered, catalog),
        arguments=_arguments(row, fields.get("arguments"), expected, catalog),
        split=_split(row, fields.get("split")),
        labels=str(fields.get("labels") or "").strip() or None,
    )


def _fields(row: Row) -> Json:
    if not isinstance(row.fields, dict):
        raise row.error("this is not a case", 'Write {"query": "...", "expected": "tool_name"}.')
    keys = known_fields(list(row.fields))
    fields = {field: row.fields[key] for field, key in keys.items()}
    check_version(row, fields.get("version"))
    # Other keys, such as an id or a note, are the user's own. A near miss is a slip.
    absent = _SPELLINGS.keys() - keys.keys() - {"labels", "version"}
    for key in row.fields.keys() - keys.values():
        if meant := nearest(key, absent, 1, cutoff=0.8):
            raise row.error(f"'{key}' is not a key of a case", f"Did you mean '{meant[0]}'?")
    return fields


def _operations(row: Row, value: Any, catalog: Catalog | None) -> tuple[str, ...]:
    if isinstance(value, str):
        value = _listed(value.strip(), catalog)
    if value is None:
        return ()
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise row.error(f"{value!r:.80} is not a tool's name or a list of names", "Quote the name.")
    return tuple(dict.fromkeys(_operation(row, name.strip(), catalog) for name in value))


def _listed(text: str, catalog: Catalog | None) -> list[str]:
    """The names in a cell: `a`, `a, b`, `a|b` or `["a", "b"]`."""
    if catalog is not None and text in catalog:
        return [text]
    # A cell of promptfoo's `__expected` column may name its assertion first.
    text = re.sub(r"^(equals|i?contains(-all)?):\s*", "", text)
    if text.casefold() in _NO_TOOL:
        return []
    names = (name.strip(" \t'\"") for name in re.split(r"[,;|\n]", text.strip("[]")))
    return [name for name in names if name]


def _operation(row: Row, name: str, catalog: Catalog | None) -> str:
    """The operation's name before curation, given that, its source's or its new one."""
    if catalog is None:
        return name
    original = catalog.uncurated
    if (tool := original.get(name)) is not None:
        return tool.spec.name
    behind = [op.spec.name for op in operations_of(catalog[name])] if name in catalog else []
    if len(behind) == 1:
        return behind[0]
    behind = behind or [tool.spec.name for tool in original if tool.original_name == name]
    if behind:
        raise row.error(f"'{name}' could be any of {', '.join(behind)}", "Name one of them.")
    closest = nearest(name, original.names, 1, cutoff=0)
    advice = did_you_mean(name, original.names) or f"The nearest is '{''.join(closest)}'."
    raise row.error(f"there is no tool named '{name:.200}'", advice)


def _arguments(
    row: Row, value: Any, expected: tuple[str, ...], catalog: Catalog | None
) -> tuple[ExpectedCall, ...]:
    remedy = 'Write {"parameter": value}, or [{"tool": {"parameter": [accepted values]}}].'
    if isinstance(value, str):
        try:
            value = json.loads(value.strip() or "null")
        except (ValueError, RecursionError):
            raise row.error("'arguments' is not valid JSON", remedy) from None
    if not value:
        return ()
    if isinstance(value, dict):
        by_operation = all(
            isinstance(given, dict) and name in expected for name, given in value.items()
        )
        if not by_operation and len(expected) != 1:
            raise row.error("'arguments' does not say which operation it is for", remedy)
        calls = value if by_operation else {expected[0]: value}
        return tuple(
            ExpectedCall(name, {key: [item] for key, item in given.items()})
            for name, given in calls.items()
        )
    if not isinstance(value, list) or not all(map(_is_call, value)):
        raise row.error("'arguments' has another shape", remedy)
    return tuple(
        ExpectedCall(_operation(row, name, catalog), _as_lists(accepted))
        for call in value
        for name, accepted in call.items()
    )


def _is_call(entry: object) -> bool:
    return isinstance(entry, dict) and all(isinstance(given, dict) for given in entry.values())


def _as_lists(accepted: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {key: item if isinstance(item, list) else [item] for key, item in accepted.items()}


def _split(row: Row, value: Any) -> Split | None:
    name = str(value or "").strip().casefold()
    if name and name not in _SPLIT_NAMES:
        raise row.error(f"'{name:.80}' is not a split", "Write train, dev or test.")
    return _SPLIT_NAMES.get(name)
