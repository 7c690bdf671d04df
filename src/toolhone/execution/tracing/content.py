"""Prepares arguments and results for a trace that records them."""

import json
from typing import Any

from toolhone.core.jsontext import Json, to_json
from toolhone.core.secrets import is_secret_name, redact
from toolhone.core.tokens import count_tokens

LONGEST_TEXT = 20_000
_SAMPLE = 40_000
_MARGIN = 4096


def recorded_text(text: str) -> str:
    """The text without secrets, cut to a bounded size."""
    # Redacted before the final cut, which could otherwise leave half of a secret.
    kept = redact(text[: LONGEST_TEXT + _MARGIN])
    if len(text) <= LONGEST_TEXT:
        return kept
    return f"{kept[:LONGEST_TEXT]}… [{len(text):,} characters in all]"


def recorded_arguments(arguments: Json) -> Json | None:
    """A copy as plain JSON without secrets, or None if they cannot be written as JSON."""
    try:
        copy: Json = _cleaned(json.loads(to_json(arguments), parse_constant=str))
    except (ValueError, TypeError, RecursionError):
        return None
    return copy


def _cleaned(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _cleaned(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item, name) for item in value]
    if not isinstance(value, str):
        return value
    # A parameter called just `key` names a record far more often than a credential.
    return "[redacted]" if name != "key" and is_secret_name(name) else recorded_text(value)


def tokens_in(text: str) -> int:
    """Exact up to 40,000 characters, and beyond that scaled from the first 40,000."""
    sample = text[:_SAMPLE].encode(errors="replace").decode()
    return round(count_tokens(sample) * len(text) / len(sample)) if text else 0
