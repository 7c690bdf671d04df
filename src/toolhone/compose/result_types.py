"""The shapes of operations' results, learnt from use. They hold keys and types, and no value.

A shape maps each kind of value that was seen to what is known of it:

    {"list": {"of": {"dict": {"keys": {"id": {"str": {}}}}}, "longest": 5, "times": 3}, "str": {}}

Under `usual` it has a short hash for each answer that is the rule there.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from copy import deepcopy
from hashlib import sha256
from typing import Any, NamedTuple

from toolhone.core.call import ToolResult
from toolhone.core.jsontext import Json, to_json
from toolhone.core.names import split_words
from toolhone.execution.lean.formats import data_of, parse_data
from toolhone.text.vocabulary import CONTENT_WORDS, FIELD_WORDS, ID_WORDS, PREPOSITIONS

_DEEPEST = 6
_MOST_KEYS = 80
_ITEMS_READ = 50
_TIMES_THAT_SHOW_A_HABIT = 3
_MOST_ANSWERS = 200
_FIELD = re.compile(r"[$@_]*[^\W\d_]+(?:[_-]?[^\W\d_]+|_?\d(?!\d)){0,8}_*(?: ?\(\w{1,3}\))?")
_ALARM = re.compile(
    r"\b(errors?|fail(s|ed|ure)?|invalid|cannot|can't|unable|denied|declined|rejected|forbidden|"
    r"unauthori[sz]ed|insufficient|already|not|no|partial(ly)?|fall[oó]|inv[aá]lid[oa]|"
    r"denegad[oa]|rechazad[oa]|insuficientes?|ya)\b",
    re.IGNORECASE,
)
_STATES = ("status", "state", "estado", "status_code", "statuscode")
_VERDICTS = (*_STATES, "result", "outcome", "message", "resultado", "mensaje")
_WHOLE, _ROW = "message", "[]"
_SUCCESS = re.compile(r"\b(success(ful(ly)?)?|correctamente|con [eé]xito)\b", re.IGNORECASE)
_KINDS = {str: "str", bool: "bool", int: "int", float: "float", type(None): "None"}
_DECLARED = {"string": "str", "boolean": "bool", "integer": "int", "number": "float"}


class _Call(NamedTuple):
    values: set[str]
    """Of its arguments."""
    words: set[str]
    """Those that a field of its result may be named with."""


def learn_types(
    results: Iterable[tuple[str, Json, str]], known: Mapping[str, Json] | None = None
) -> dict[str, Json]:
    """Each operation's shape, from the name, arguments and result of each call that worked."""
    shapes = deepcopy(dict(known or {}))
    for name, arguments, text in results:
        shape, data, given = shapes.setdefault(name, {}), parse_data(text), _given(arguments)
        words = {*split_words(" ".join([name, *arguments]))} - PREPOSITIONS
        call = _Call(given, words | FIELD_WORDS | CONTENT_WORDS)
        if data is not None:
            _add(shape, data, call, 0, kind="error" if reports_error(data) else "")
        elif text.strip() in ("null", "true", "false") or _is_number(text):
            _add(shape, data := json.loads(text), call, 0)
            # A log does not tell the number 7 from the text "7".
            shape[_kind(data)]["or_text"] = True
        else:
            _add(shape, text, call, 0)
    for shape in shapes.values():
        _settle(shape, _WHOLE)
    return shapes


def _settle(shape: Json, key: str) -> None:
    """Turns the counts of answers into the usual ones. A rare answer may be a failure."""
    for kind, known in shape.items():
        if counts := known.pop("counts", None):
            is_free = kind == "str" and not key.lower().endswith(_VERDICTS)
            is_free |= "values" in known
            least = max(max(counts.values()) / 2, 2 if is_free else kind == "str")
            usual = {*known.pop("usual", ()), *(each for each, n in counts.items() if n > least)}
            # Names and titles keep bringing new values, so one more says nothing.
            varies = is_free and 4 * sum(counts[each] for each in usual) < 3 * counts.total()
            if usual and not (varies or (kind == "int" and ID_WORDS & {*split_words(key)[-1:]})):
                known["usual"] = sorted(usual)
        for inner in filter(None, (known.get("of"), known.get("values"))):
            _settle(inner, "")
        for name, inner in known.get("keys", {}).items():
            _settle(inner, name)


def data_in(result: ToolResult) -> Any:
    """A result as a script gets it: plain data, with any JSON in its text parsed."""
    # The MCP SDK wraps a list so, and gives it a text for each row: one row would pass for all.
    wrapped = result.structured if isinstance(result.structured, dict) else {}
    if wrapped.keys() == {"result"} and not isinstance(wrapped["result"], str):
        return wrapped
    if (data := data_of(result)) is not None:
        return data
    is_plain = isinstance(result.value, int | float | None) and to_json(result.value) == result.text
    return result.value if is_plain else result.text


def is_familiar(
    data: Any, arguments: Json, learnt: Json | None, declared: Json | None, changes: bool = True
) -> bool:
    """Whether a write's answer is one of those that it gives when all went well.

    Args:
        changes: False if it only seems to read, so that any values are an answer.
    """
    if sounds_failed(data):
        return False
    given = _given(arguments)
    if learnt:
        is_text = isinstance(data, str)
        return _fits(data, learnt, given if changes or is_text else None, _WHOLE * is_text)
    # That an author wrote `-> str` or `-> dict` says nothing of what a success looks like.
    if isinstance(data, dict):
        fields, required = (
            (declared or {}).get("properties") or {},
            (declared or {}).get("required"),
        )
        is_whole = bool(fields) and {*(required or ())} <= data.keys() <= fields.keys()
        return is_whole and (not changes or _says_nothing(data, given, ""))
    kind = (declared or {}).get("type")
    if data is None:
        return kind == "null"
    return not isinstance(data, str | list) and kind in _DECLARED and bool(data)


def _says_nothing(data: Any, given: set[str], key: str) -> bool:
    """Whether it holds only ids, amounts and arguments, which cannot be the news of a failure."""
    if isinstance(data, dict):
        return all(_says_nothing(value, given, name) for name, value in data.items())
    if data is None or data == [] or data == "":
        return True
    if isinstance(data, list):
        return False
    if isinstance(data, str) and data.casefold() in given:
        return True
    if isinstance(data, str) and _SUCCESS.search(data):
        return True
    if key.lower().endswith(_STATES) or _ALARM.search(key.replace("_", " ")):
        return False
    return _masked(data, given) == "#" if isinstance(data, str) else bool(data)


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


def _add(shape: Json, data: Any, call: _Call, depth: int, key: str = "", kind: str = "") -> None:
    known = shape.setdefault(kind or _kind(data), {})
    if depth >= _DEEPEST:
        return
    seen = known.get("keys", {})
    has_keys = isinstance(data, dict) and data and "values" not in known
    if has_keys and _is_keyed_by_values(data, seen, call, is_row=key == _ROW):
        for name in ("keys", "optional", "usual", "counts"):
            known.pop(name, None)
        known["values"] = next(iter(seen.values()), {})
    if data is not None and not (isinstance(data, str) and not depth and sounds_failed(data)):
        counts, answer = (
            known.setdefault("counts", Counter()),
            _answer(data, known, call.values, key),
        )
        if answer in counts or len(counts) < _MOST_ANSWERS:
            counts[answer] += 1
    if isinstance(data, list):
        longest = known.get("longest", -1)
        if len(data) >= longest:
            known["times"] = known["times"] + 1 if len(data) == longest else 1
            known["longest"] = len(data)
        for item in data[:_ITEMS_READ]:
            _add(known.setdefault("of", {}), item, call, depth + 1, _ROW)
    elif isinstance(data, dict) and data:
        _add_fields(known, data, call, depth + 1)


def _add_fields(known: Json, data: Json, call: _Call, depth: int) -> None:
    if "values" in known:
        key = _ROW * _are_rows(data)
        for value in list(data.values())[:_ITEMS_READ]:
            _add(known["values"], value, call, depth, key)
        return
    keys = known.setdefault("keys", {})
    if keys and (optional := {*known.get("optional", ()), *(keys.keys() ^ data.keys())}):
        known["optional"] = sorted(optional)
    for name, value in data.items():
        _add(keys.setdefault(name, {}), value, call, depth, name)


def _is_keyed_by_values(data: Json, seen: Json, call: _Call, is_row: bool) -> bool:
    """Whether the keys are ids, addresses or names, which must not be kept."""
    if len(data.keys() | seen.keys()) > _MOST_KEYS:
        return True
    if not seen and call.values.issuperset(key.casefold() for key in data):
        return True
    if not all(len(key) <= 40 and _FIELD.fullmatch(key) for key in data):
        return True
    kinds = {_kind(value) for value in data.values()} | {k for each in seen.values() for k in each}
    if len({"float" if kind == "int" else kind for kind in kinds}) > 1:
        return False
    if all(key[0].isupper() for key in data):
        return True
    # {maria: 1, pepe: 2} has the form of {width: 1, height: 2}. Only a known word tells them apart.
    is_plain = not (seen or is_row) and all(key.islower() for key in data)
    if is_plain and call.words.isdisjoint(split_words(" ".join(data))):
        return True
    if kinds == {"dict"} and len(data) > 1:
        return _are_rows(data)
    return bool(seen) and 2 * len(seen.keys() & data.keys()) < min(len(seen), len(data))


def _are_rows(data: Json) -> bool:
    fields = [tuple(each) for each in data.values() if isinstance(each, dict)]
    return len(fields) == len(data) > 1 and len({*fields}) == 1


def _fits(data: Any, shape: Json, given: set[str] | None, key: str = "") -> bool:
    kind = _kind(data)
    known = shape.get(kind, shape.get({"int": "float", "float": "int"}.get(kind, kind)))
    if known is None:
        return False
    if given is not None and not _is_usual(data, known, given, key):
        return False
    if isinstance(data, list):
        return "of" not in known or all(_fits(item, known["of"], given) for item in data)
    if not isinstance(data, dict):
        return True
    if "keys" not in known:
        return "values" not in known or all(_fits(v, known["values"], given) for v in data.values())
    keys = known["keys"]
    complete = keys.keys() - set(known.get("optional", ())) <= data.keys() <= keys.keys()
    return complete and all(_fits(value, keys[name], given, name) for name, value in data.items())


def _is_usual(data: Any, known: Json, given: set[str], key: str) -> bool:
    if "usual" in known:
        is_echo = data and isinstance(data, list) and {str(x).casefold() for x in data} <= given
        return bool(is_echo) or _answer(data, known, given, key) in known["usual"]
    is_verdict = isinstance(data, str) and key.lower().endswith(_VERDICTS)
    return not is_verdict or bool(_SUCCESS.search(data))


def _kind(data: Any) -> str:
    return _KINDS.get(type(data)) or ("dict" if isinstance(data, dict) else "list")


def reports_error(data: Any) -> bool:
    return isinstance(data, dict) and any(
        value for key, value in data.items() if key.lower() in ("error", "errors", "errores")
    )


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"\s*-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?\s*", text))


def _answer(data: Any, known: Json, given: set[str], key: str) -> str:
    """Tells a stock answer from another. Four digits of a hash give no word of it away."""
    if key.lower().endswith(_STATES) and isinstance(data, str | int) and " " not in str(data):
        text = "#" if str(data).casefold() in given else str(data)
    elif isinstance(data, str):
        text = _masked(data, given)
    elif "values" in known:
        text = _masked(" ".join(sorted(data)), given)
    else:
        return "some" if data else "none"
    return sha256(text.encode(errors="replace")).hexdigest()[:4]


def _masked(text: str, given: set[str]) -> str:
    """Without what changes from call to call: the arguments, numbers and addresses."""
    for each in sorted(given, key=lambda each: (-len(each), each)):
        if each and each in text.casefold():
            text = re.sub(rf"(?<!\w){re.escape(each)}(?!\w)", "0", text, flags=re.IGNORECASE)
    return re.sub(r"\S+", lambda word: "#" if re.search(r"[\d@]", word[0]) else word[0], text)
