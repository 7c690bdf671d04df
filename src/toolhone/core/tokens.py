"""Counts what text and specs cost a model."""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from toolhone.core.jsontext import to_json
from toolhone.core.spec import ToolSpec

TOKENIZER = "o200k_base"
# The encoder refuses very long input; a cut costs at most a token.
_CHUNK = 40_000


@cache
def _encoding() -> Any:
    import bpe_openai

    return bpe_openai.get_encoding(TOKENIZER)


def count_tokens(text: str) -> int:
    """Tokens by OpenAI's o200k vocabulary. The first call loads it, which takes about a second."""
    encode = _encoding().encode_ordinary
    return sum(len(encode(text[start : start + _CHUNK])) for start in range(0, len(text), _CHUNK))


def declaration(spec: ToolSpec) -> str:
    """The part of a spec that is sent on every turn, as compact JSON."""
    return to_json(
        {"name": spec.name, "description": spec.description, "parameters": spec.input_schema}
    )


@lru_cache(maxsize=32768)
def _rent_of(declared: str) -> int:
    return count_tokens(declared)


def rent(specs: Iterable[ToolSpec]) -> int:
    """The tokens that these specs cost on every turn."""
    return sum(_rent_of(declaration(spec)) for spec in specs)


def declared_bytes(specs: Iterable[ToolSpec]) -> int:
    """UTF-8 bytes of the names, descriptions and compact input schemas."""
    texts = (spec.name + spec.description + to_json(spec.input_schema) for spec in specs)
    return sum(len(text.encode(errors="replace")) for text in texts)
