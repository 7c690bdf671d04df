"""Knows what is secret, and keeps it out of errors, logs, reports and traces.

Nothing else is redacted: never a result, a tool's name or a stored reply.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(
    r"token(?!i[sz])|secret(?!ar)|passw|contrase|credential|authorization|cookie"
    r"|(?:^|_|api)key(?:$|_)|_pat$"
)
# Names that say something about a secret, or count tokens, and hold no secret.
_ABOUT_A_SECRET = re.compile(
    r"_(?:file|path|dir|directory|folder|type|mode|method|scheme|provider|endpoint|host|timeout"
    r"|ttl|limit|budget|count|size|length|port|enabled|name|scopes?)$"
    r"|(?:^|_)(?:max|min|num)_?(?:\w+_)?tokens(?:$|_)|(?:^|_)(?:max|min)_?token$|tokens_per_"
)
_WORD_BREAK = re.compile(r"(?<=[a-z\d])(?=[A-Z])|[\W_]+")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_URL_PARAMETER = re.compile(r"[?&]([^=&\s]+)=([^&#\s]+)")
_ASSIGNMENT = re.compile(r"([\w-]+)\s*[=:]\s*(.+)")
_PLAIN_WORD = re.compile(r"[a-z]{,14}")
# Shorter values ("1", "true") would blank out ordinary text.
_SHORTEST = 6
_SHORTEST_UNNAMED = 8
_LONGEST_COUNT = 9


class _Known(NamedTuple):
    environment: Mapping[object, object]
    registered: int
    secrets: Sequence[str]
    """Longest first, since one may hold another."""


_registered: set[str] = set()
_known = _Known({}, -1, ())


def is_secret_name(name: str) -> bool:
    """Whether a variable, header or flag of this name usually holds a secret."""
    words = _WORD_BREAK.sub("_", name).strip("_").lower()
    return _SECRET_NAME.search(words) is not None and not _ABOUT_A_SECRET.search(words)


def _is_secret(name: str, value: str) -> bool:
    counts_tokens = "token" in name.lower() and value.isdecimal() and len(value) <= _LONGEST_COUNT
    return is_secret_name(name) and not counts_tokens


def register_secret(value: str) -> None:
    """Have `redact` remove this value from now on."""
    if len(value) >= _SHORTEST:
        _registered.add(value)


def redact(text: str) -> str:
    """`text` without registered secrets or the values of secret-looking variables."""
    for secret in _secrets():
        if secret not in text:
            continue
        if _PLAIN_WORD.fullmatch(secret):
            # With the password `postgres`, a model must still be able to read `postgres_query`.
            text = re.sub(rf"(?<![a-z]_){secret}(?!_+[a-z])", REDACTED, text)
        else:
            text = text.replace(secret, REDACTED)
    return text


def _secrets() -> Sequence[str]:
    global _known
    # Comparing the undecoded variables tells of a change far faster than reading them.
    environment = getattr(os.environ, "_data", os.environ)
    if _known.registered != len(_registered) or _known.environment != environment:
        registered, seen = set(_registered), dict(environment)
        variables = dict(os.environ).items()
        found = registered | {
            v for name, v in variables if len(v) >= _SHORTEST and _is_secret(name, v)
        }
        # JSON spells quotes, backslashes and a private key's line breaks differently.
        found |= {json.dumps(secret, ensure_ascii=False)[1:-1] for secret in found}
        _known = _Known(seen, len(registered), sorted(found, key=len, reverse=True))
    return _known.secrets


def redactor(
    settings: Iterable[tuple[str, str]],
    arguments: Sequence[str] = (),
    named: Mapping[str, object] | None = None,
) -> Callable[[str], str]:
    """Register the secrets that a server is given, and return a stricter `redact` for its output.

    A server may print any of its settings, and a name does not always show which are secret.

    Args:
        settings: Its variables and headers.
        arguments: Its command line and its URL.
        named: Other values, which are secret only if their names say so.
    """
    from urllib.parse import unquote

    settings = list(settings)
    others = [(name, str(value)) for name, value in (named or {}).items()]
    for secret in _given_secrets([*settings, *others], arguments):
        # A key is printed line by line, and a token without its `Bearer`.
        for part in {secret, unquote(secret), *secret.splitlines(), secret.rpartition(" ")[2]}:
            register_secret(part.strip())
    values = {value for _, value in settings if len(value) >= _SHORTEST_UNNAMED}
    private = sorted((text for text in values if not os.path.isabs(text)), key=len, reverse=True)

    def strictly(text: str) -> str:
        for value in private:
            text = text.replace(value, REDACTED)
        return redact(text)

    return strictly


def _given_secrets(settings: Sequence[tuple[str, str]], arguments: Sequence[str]) -> Iterator[str]:
    texts = [*arguments, *(value for _, value in settings)]
    named = [*settings, *(pair for pair in pairwise(arguments) if pair[0].startswith("-"))]
    named += [(found[1], found[2]) for found in map(_ASSIGNMENT.fullmatch, arguments) if found]
    named += [pair for text in texts for pair in _URL_PARAMETER.findall(text)]
    yield from (value for name, value in named if _is_secret(name, value))
    yield from (password for text in texts for password in _URL_PASSWORD.findall(text))
