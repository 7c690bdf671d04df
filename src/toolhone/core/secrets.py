"""Keeps known secret values out of errors, reports and traces."""

import json
import os
import re

_SECRET_NAME = re.compile(
    r"token|secret|passw|credential|authorization|cookie|(?:^|[_-]|api)key(?:$|[_-])|_pat$", re.I
)
# Shorter values ("1", "true") would blank out ordinary text.
_SHORTEST = 6
_registered: set[str] = set()


def is_secret_name(name: str) -> bool:
    """Whether a variable, header or flag of this name usually holds a secret."""
    return _SECRET_NAME.search(name) is not None


def register_secret(value: str) -> None:
    """Have `redact` remove this value from now on."""
    if len(value) >= _SHORTEST:
        _registered.add(value)


def redact(text: str) -> str:
    """`text` without registered secrets or the values of secret-looking variables."""
    escapes = "\\" in text
    secrets = _registered | {
        value
        for name, value in os.environ.items()
        if len(value) >= _SHORTEST and (escapes or value in text) and is_secret_name(name)
    }
    if escapes:  # JSON spells quotes, backslashes and a private key's line breaks differently
        secrets |= {json.dumps(secret, ensure_ascii=False)[1:-1] for secret in secrets}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[redacted]")
    return text
