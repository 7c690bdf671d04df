"""Writes a call's arguments as a request. None can choose the host, or leave its path segment."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, unquote, unquote_to_bytes

from toolhone.core.errors import ArgumentError, Problem
from toolhone.core.jsontext import Json, to_json, to_text
from toolhone.sources.openapi.operations import (
    FORM,
    MULTIPART,
    PLACEHOLDER,
    Body,
    Operation,
    Parameter,
    essence,
    is_json,
)

Pairs = list[tuple[str, str]]
Part = tuple[str | None, bytes, str | None]
"""A file name, the content and its type."""

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?((?:;[^;,]*)*),(.*)", re.S)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_MOST_DECODINGS = 4


@dataclass
class Request:
    """All but the base URL and the credentials. Path, query and cookies are percent-encoded."""

    path: str = ""
    query: Pairs = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    cookies: Pairs = field(default_factory=list)
    content: bytes | None = None
    parts: list[tuple[str, Part]] = field(default_factory=list)


class _Unsendable(ValueError):
    pass


def request_for(operation: Operation, arguments: Json) -> Request:
    """Raises `ArgumentError` for a value that cannot be sent as it is."""
    request = Request(headers={"Accept": operation.accept})
    segments: dict[str, str] = {}
    in_body: list[tuple[Parameter, Any]] = []
    defaults = {
        name: each.default
        for name, each in operation.parameters.items()
        if each.default is not None and arguments.get(name) is None
    }
    for name, value in (arguments | defaults).items():
        parameter = operation.parameters.get(name) or Parameter(name, "field")
        try:
            to_json(value).encode()
            _refuse_namesakes(operation, parameter, value)
            if parameter.location == "path":
                segments[parameter.name] = _segment(parameter, value)
            elif parameter.location in ("field", "body"):
                in_body.append((parameter, _files(value) if parameter.is_file else value))
            elif value is not None:
                _add(request, parameter, value)
        except ValueError as error:
            reason = str(error) if isinstance(error, _Unsendable) else "it is not valid Unicode"
            raise ArgumentError(operation.spec.name, [Problem((name,), reason)]) from None
    template, _, fixed = operation.listed.path.partition("#")[0].partition("?")
    request.path = "/" + _filled(template, segments).removeprefix("/")
    if {".", ".."} & set(request.path.split("/")):  # two harmless values may join to form one
        raise ArgumentError(operation.spec.name, [Problem((), "the path cannot have '.' or '..'")])
    request.query[:0] = [
        pair.partition("=")[::2] for pair in _filled(fixed, segments).split("&") if pair
    ]
    if operation.body and (in_body or (operation.body.required and operation.body.has_fields)):
        _add_body(request, operation.body, in_body)
    return request


def _refuse_namesakes(operation: Operation, parameter: Parameter, value: Any) -> None:
    """No spread object or unnamed field may set a parameter, which a plan may have pinned."""
    is_spread = isinstance(value, dict) and parameter.explode and parameter.style == "form"
    keys = value if is_spread else [parameter.name] if parameter.schema is None else []
    others = [each for each in operation.parameters.values() if each is not parameter]
    for key in keys:
        if any(key.partition("[")[0].strip().lower() == each.name.lower() for each in others):
            raise _Unsendable(f"'{key}' is a parameter of its own, and cannot be set here")


def encoded(text: str) -> str:
    return quote(text, safe="")


def _filled(template: str, segments: dict[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: segments[match[1]], template)


def _add(request: Request, parameter: Parameter, value: Any) -> None:
    if parameter.location == "header":
        text = _delimited(parameter, _serialised(parameter, value), str)
        if _CONTROL.search(text):
            raise _Unsendable("a header cannot hold a line break or a control character")
        request.headers[parameter.name] = text.strip()
    else:
        pairs = request.query if parameter.location == "query" else request.cookies
        if not (own := _pairs(parameter, value)) and parameter.required:
            raise _Unsendable("it is required, and an empty one cannot be sent")
        pairs += own


def _serialised(parameter: Parameter, value: Any) -> Any:
    return to_json(value) if is_json(parameter.media_type) else value


def _text(value: Any) -> str:
    """A schema's integer may arrive as 3.0, which few servers would parse."""
    is_whole = isinstance(value, float) and value.is_integer()
    return "" if value is None else to_text(int(value) if is_whole else value)


def _delimited(parameter: Parameter, value: Any, encode: Any, delimiter: str = ",") -> str:
    if parameter.style in _DELIMITERS:
        delimiter = encode(_DELIMITERS[parameter.style])
    if isinstance(value, dict):
        link = "=" if parameter.explode else delimiter
        return delimiter.join(f"{encode(k)}{link}{encode(_text(v))}" for k, v in value.items())
    values = value if isinstance(value, list) else [value]
    return delimiter.join(encode(_text(each)) for each in values)


def _pairs(parameter: Parameter, value: Any) -> Pairs:
    value, name = _serialised(parameter, value), encoded(parameter.name)
    encode = _with_reserved if parameter.keeps_reserved else encoded
    if isinstance(value, dict) and not parameter.style:
        value = to_json(value)
    if parameter.style == "deepObject":
        return [(encoded(key), encode(text)) for key, text in _deep(parameter.name, value)]
    if parameter.explode and isinstance(value, dict):
        spread = [(replace(parameter, name=key, style=""), each) for key, each in value.items()]
        return [pair for inner, each in spread if each is not None for pair in _pairs(inner, each)]
    if parameter.explode and isinstance(value, list):
        return [(name, encode(_text(each))) for each in value]
    return [] if value in ([], {}) else [(name, _delimited(parameter, value, encode))]


def _with_reserved(text: str) -> str:
    """For `allowReserved`. What would end the value or change its meaning is still encoded."""
    return quote(text, safe=":/?@!$'()*,=[]")


def _deep(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _deep(f"{name}[{key}]", each)
    elif value is not None:
        yield name, _text(value)


def _segment(parameter: Parameter, value: Any) -> str:
    value = _serialised(parameter, value)
    plain = _delimited(parameter, value, encoded)
    if not plain:
        raise _Unsendable("it is part of the path, so it cannot be empty")
    # A server or its proxy may decode a slash, even twice, before it resolves the dots.
    decoded = plain
    for _ in range(_MOST_DECODINGS):
        decoded = unquote(decoded)
    if any(step.partition(";")[0].strip() in (".", "..") for step in re.split(r"[/\\]", decoded)):
        raise _Unsendable("it is part of the path, so it cannot have '.' or '..' as a step")
    if not decoded.strip("/\\"):
        raise _Unsendable("it is part of the path, so it cannot be only slashes")
    if parameter.style == "matrix":
        return "".join(f";{name}={text}" for name, text in _pairs(parameter, value))
    if parameter.style == "label":
        return "." + _delimited(parameter, value, encoded, "." if parameter.explode else ",")
    return plain


def _files(value: Any) -> Any:
    """Each file as a `Part`. An argument is the content, and never a path to read."""
    if isinstance(value, list):
        return list(map(_files, value))
    if not isinstance(value, str):
        return value
    if not (match := _DATA_URL.fullmatch(value)):
        return None, value.encode(), None
    options = dict(option.partition("=")[::2] for option in match[2].split(";"))
    data = unquote_to_bytes(match[3])
    try:
        data = (
            base64.b64decode(b"".join(data.split()), validate=True) if "base64" in options else data
        )
    except ValueError:
        raise _Unsendable("its data: URL does not hold valid base64") from None
    name = re.split(r"[/\\]", unquote(options.get("name", "")))[-1].strip(".")
    return name or None, data, match[1]


def _add_body(request: Request, body: Body, given: list[tuple[Parameter, Any]]) -> None:
    kind = essence(body.media_type)
    value = {parameter.name: each for parameter, each in given} if body.has_fields else given[0][1]
    if not body.has_fields and isinstance(value, dict):
        given = [(Parameter(name, "field"), each) for name, each in value.items()]
    if kind == MULTIPART:
        request.parts = [(p.name, part) for p, each in given for part in _parts(p, each)]
        return
    request.headers["Content-Type"] = body.media_type
    if isinstance(value, tuple):
        request.content = value[1]
    elif is_json(kind):
        request.content = to_json(value).encode()
    elif kind == FORM and isinstance(value, dict):
        pairs = [pair for p, each in given if each is not None for pair in _pairs(p, each)]
        request.content = "&".join(map("=".join, pairs)).encode()
    else:
        request.content = _text(value).encode()


def _parts(parameter: Parameter, value: Any) -> Iterator[Part]:
    declared = "" if "*" in parameter.media_type else parameter.media_type
    if isinstance(value, tuple):
        name, data, kind = value
        yield name or parameter.name, data, kind or declared or "application/octet-stream"
    elif isinstance(value, dict) or (is_json(declared) and value is not None):
        yield None, to_json(value).encode(), declared or "application/json"
    elif isinstance(value, list) and (parameter.explode or parameter.is_file):
        for each in value:
            yield from _parts(parameter, each)
    elif value is not None:
        yield None, _delimited(parameter, value, str).encode(), declared or None
