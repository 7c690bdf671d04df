"""The shapes of operations' results, learnt from use. They hold keys and types, and no value.

A shape maps each kind of value that was seen to what is known of it:

    {"list": {"of": {"dict": {"keys": {"id": {"str": {}}}}}, "longest": 5, "times": 3}, "str": {}}
"""

import json
import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from hashlib import sha256
from typing import Any

from toolhone.core.call import ToolResult
from toolhone.core.jsontext import Json, to_json
from toolhone.execution.lean.formats import data_of, parse_data

_DEEPEST = 6
_MOST_KEYS = 80
_ITEMS_READ = 50
_TIMES_THAT_SHOW_A_HABIT = 3
_MOST_ANSWERS = 8
_FIELD = re.compile(r"[$@_]*[^\W\d_]+(?:[_-]?[^\W\d_]+|_?\d(?!\d)){0,8}_*(?: ?\(\w{1,3}\))?")
_ALARM = re.compile(
    r"\b(errors?|fail(s|ed|ure)?|invalid|cannot|can't|unable|denied|declined|rejected|forbidden|"
    r"unauthori[sz]ed|insufficient|already|not|no|fall[oó]|inv[aá]lid[oa]|denegad[oa]|"
    r"rechazad[oa]|insuficientes?|ya)\b",
    re.IGNORECASE,
)
_VERDICTS = ("status", "state", "result", "message", "estado", "resultado", "mensaje")
_KINDS = {str: "str", bool: "bool", int: "int", float: "float", type(None): "None"}
_DECLARED = {"string": "str", "boolean": "bool", "integer": "int", "number": "float"}


def learn_types(
    results: Iterable[tuple[str, Json, str]], known: Mapping[str, Json] | None = None
) -> dict[str, Json]:
    """Each operation's shape, from the name, arguments and result of each call that worked."""
    shapes = deepcopy(dict(known or {}))
    answers: dict[str, dict[str, int]] = {}
    for name, arguments, text in results:
        shape, data = shapes.setdefault(name, {}), parse_data(text)
        if data is not None:
            _add(shape, data, _given(arguments), 0, "error" if reports_error(data) else "")
        elif text.strip() in ("null", "true", "false") or _is_number(text):
            # A log does not tell the number 7 from the text "7".
            shape.setdefault(_KINDS[type(json.loads(text))], {})["or_text"] = True
        else:
            shape.setdefault("str", {})
            counts = answers.setdefault(name, {})
            if not sounds_failed(text) and len(counts) <= _MOST_ANSWERS:
                counts[_wording(text)] = counts.get(_wording(text), 0) + 1
    for name, counts in answers.items():
        text_shape = shapes[name]["str"]
        usual = {*text_shape.pop("usual", ())}
        usual |= {each for each, count in counts.items() if count > 1}
        if usual:
            text_shape["usual"] = sorted(usual)
    return shapes


def data_in(result: ToolResult) -> Any:
    """A result as a script gets it: plain data, with any JSON in its text parsed."""
    if (data := data_of(result)) is not None:
        return data
    is_plain = isinstance(result.value, int | float | None) and to_json(result.value) == result.text
    return result.value if is_plain else result.text


def is_familiar(data: Any, learnt: Json | None, declared: Json | None) -> bool:
    """Whether a write's answer is one of those that it gives when all went well."""
    if sounds_failed(data):
        return False
    if learnt:
        if isinstance(data, str) and "str" in learnt:
            return _wording(data) in learnt["str"].get("usual", ())
        return _fits(data, learnt)
    # That an author wrote `-> str` or `-> dict` says nothing of what a success looks like.
    if isinstance(data, dict):
        fields, required = (
            (declared or {}).get("properties") or {},
            (declared or {}).get("required"),
        )
        return bool(fields) and {*(required or ())} <= data.keys() <= fields.keys()
    kind = (declared or {}).get("type")
    return (
        kind == "null" if data is None else not isinstance(data, str | list) and kind in _DECLARED
    )


def sounds_failed(data: Any) -> bool:
    """Many tools report a failure as an ordinary result. A false alarm only costs a model call."""
    if isinstance(data, list):
        return any(isinstance(each, dict) and sounds_failed(each) for each in data)
    if not isinstance(data, dict):
        return data is False or (isinstance(data, str) and bool(_ALARM.search(data[:200])))
    return reports_error(data) or any(
        sounds_failed(value)
        for key, value in data.items()
        if key.lower().endswith((*_VERDICTS, "ok", "success", "succeeded"))
    )


def written(shape: Json) -> str:
    """The shape as a model reads it."""
    forms = []
    for kind, known in shape.items():
        if "keys" in known:
            optional = known.get("optional", ())
            fields = (
                f"{key}{'?' * (key in optional)}: {written(each)}"
                for key, each in known["keys"].items()
            )
            forms.append(f"{{{', '.join(fields)}}}")
        elif "values" in known:
            forms.append(f"dict[str, {written(known['values'])}]")
        elif kind == "list" and known.get("of"):
            capped = min(known["times"], known["longest"]) >= _TIMES_THAT_SHOW_A_HABIT
            note = f" (never more than {known['longest']} so far)" if capped else ""
            forms.append(f"list[{written(known['of'])}]{note}")
        elif not (kind == "int" and "float" in shape):
            forms.append("dict" if kind == "error" else kind)
            if known.get("or_text") and kind in ("int", "float"):
                forms.append("str")
    return " | ".join(dict.fromkeys(forms)) or "Any"


def _given(arguments: Json) -> set[str]:
    lists = (value if isinstance(value, list) else [value] for value in arguments.values())
    return {each.casefold() for values in lists for each in values if isinstance(each, str)}


def _add(shape: Json, data: Any, given: set[str], depth: int, kind: str = "") -> None:
    known = shape.setdefault(kind or _kind(data), {})
    if depth >= _DEEPEST:
        return
    if isinstance(data, list):
        longest = known.get("longest", -1)
        if len(data) >= longest:
            known["times"] = known["times"] + 1 if len(data) == longest else 1
            known["longest"] = len(data)
        for item in data[:_ITEMS_READ]:
            _add(known.setdefault("of", {}), item, given, depth + 1)
    elif isinstance(data, dict) and data:
        if "values" in known or _is_keyed_by_values(data, known.get("keys", {}), given):
            earlier = known.pop("keys", {})
            known.pop("optional", None)
            values = known.setdefault("values", next(iter(earlier.values()), {}))
            for value in list(data.values())[:_ITEMS_READ]:
                _add(values, value, given, depth + 1)
            return
        keys = known.setdefault("keys", {})
        if keys and (optional := {*known.get("optional", ()), *(keys.keys() ^ data.keys())}):
            known["optional"] = sorted(optional)
        for key, value in data.items():
            _add(keys.setdefault(key, {}), value, given, depth + 1)


def _is_keyed_by_values(data: Json, seen: Json, given: set[str]) -> bool:
    """Whether the keys are ids, addresses or names, which must not be kept."""
    if len(data.keys() | seen.keys()) > _MOST_KEYS:
        return True
    if not seen and given.issuperset(key.casefold() for key in data):
        return True
    if not all(len(key) <= 40 and _FIELD.fullmatch(key) for key in data):
        return True
    kinds = {_kind(value) for value in data.values()} | {k for each in seen.values() for k in each}
    if len({"float" if kind == "int" else kind for kind in kinds}) > 1:
        return False
    if all(key[0].isupper() for key in data):
        return True
    if kinds == {"dict"} and len(data) > 1:
        return len({tuple(value) for value in data.values()}) == 1
    return bool(seen) and 2 * len(seen.keys() & data.keys()) < min(len(seen), len(data))


def _fits(data: Any, shape: Json) -> bool:
    kind = _kind(data)
    known = shape.get(kind, shape.get({"int": "float", "float": "int"}.get(kind, kind)))
    if known is None:
        return False
    if isinstance(data, list):
        return "of" not in known or all(_fits(item, known["of"]) for item in data)
    if not isinstance(data, dict):
        return True
    if "keys" not in known:
        return all(_fits(value, known["values"]) for value in data.values() if "values" in known)
    keys = known["keys"]
    complete = keys.keys() - set(known.get("optional", ())) <= data.keys() <= keys.keys()
    return complete and all(_fits(value, keys[key]) for key, value in data.items())


def _kind(data: Any) -> str:
    return _KINDS.get(type(data)) or ("dict" if isinstance(data, dict) else "list")


def reports_error(data: Any) -> bool:
    return isinstance(data, dict) and any(
        value for key, value in data.items() if key.lower() in ("error", "errors", "errores")
    )


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"\s*-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?\s*", text))


def _wording(text: str) -> str:
    """Tells a stock answer from another. Four digits of a hash give no word of it away."""
    return sha256(re.sub(r"\S*[\d@]\S*", "#", text).encode(errors="replace")).hexdigest()[:4]
