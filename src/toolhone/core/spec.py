"""What a model sees of a tool, and what that costs in tokens."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from hashlib import sha256
from typing import Any

from toolhone.core.jsontext import Json, to_json

_MCP_HINTS = {
    "read_only": "readOnlyHint",
    "destructive": "destructiveHint",
    "idempotent": "idempotentHint",
    "open_world": "openWorldHint",
}
_MCP_FIELDS = {"name", "title", "description", "inputSchema", "outputSchema", "annotations"}

UNPROMISED = "x-unpromised"
"""Marks an output schema that only describes results, so that no client may hold them to it."""

TOKENIZER = "o200k_base"
# The encoder refuses very long input; a cut costs at most a token.
_CHUNK = 40_000


@dataclass(frozen=True)
class Hints:
    """What a tool's author declares about its effects. None means not declared."""

    read_only: bool | None = None
    destructive: bool | None = None
    idempotent: bool | None = None
    open_world: bool | None = None

    @classmethod
    def from_mcp(cls, annotations: Json) -> "Hints":
        given = {ours: annotations.get(theirs) for ours, theirs in _MCP_HINTS.items()}
        return cls(**{name: value for name, value in given.items() if isinstance(value, bool)})

    def to_mcp(self) -> dict[str, bool]:
        declared = {theirs: getattr(self, ours) for ours, theirs in _MCP_HINTS.items()}
        return {name: value for name, value in declared.items() if value is not None}

    @classmethod
    def most_cautious(cls, parts: Iterable["Hints"]) -> "Hints":
        """Hints for a tool that may do what any of its parts does."""
        hints = list(parts)
        writers = [part for part in hints if not part.read_only] or hints
        return cls(
            read_only=_agreed([part.read_only for part in hints], safe=True),
            destructive=_agreed([part.destructive for part in writers], safe=False),
            idempotent=_agreed([part.idempotent for part in writers], safe=True),
            open_world=_agreed([part.open_world for part in hints], safe=False),
        )


def _agreed(values: list[bool | None], *, safe: bool) -> bool | None:
    """The safe value only if all declare it; the unsafe one if any does."""
    if (not safe) in values:
        return not safe
    return safe if values and None not in values else None


@dataclass(frozen=True)
class ToolSpec:
    """A tool's name, description, schemas and hints. Change one with `dataclasses.replace`.

    The schemas are shared between copies, so treat them as read-only.
    """

    name: str
    description: str = ""
    input_schema: Json = field(default_factory=lambda: {"type": "object", "properties": {}})
    output_schema: Json | None = None
    hints: Hints = field(default_factory=Hints)
    title: str | None = None
    extra: Json = field(default_factory=dict)
    """Other MCP fields, such as `icons` and `_meta`, which pass through untouched."""

    def __hash__(self) -> int:
        return hash((self.name, self.description))

    @property
    def parameters(self) -> Json:
        """The schema of each top-level parameter, by name."""
        properties = self.input_schema.get("properties")
        return properties if isinstance(properties, dict) else {}

    @property
    def required(self) -> list[str]:
        required = self.input_schema.get("required")
        return required if isinstance(required, list) else []

    @property
    def for_model(self) -> bool:
        """False for a tool that MCP Apps keeps for an app's own view, by `_meta.ui.visibility`."""
        found: Any = self.extra
        for key in ("_meta", "ui", "visibility"):
            found = found.get(key) if isinstance(found, dict) else None
        return found is None or "model" in (found if isinstance(found, list) else [found])

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the name, description, input schema and hints."""
        seen = [self.name, self.description, self.input_schema, self.hints.to_mcp()]
        return sha256(json.dumps(seen, sort_keys=True, default=str).encode()).hexdigest()[:12]

    @classmethod
    def from_mcp(cls, tool: Json) -> "ToolSpec":
        """Read one entry of an MCP `tools/list` result."""
        annotations = tool.get("annotations") or {}
        return cls(
            name=tool["name"],
            description=tool.get("description") or "",
            input_schema=tool.get("inputSchema") or {"type": "object"},
            output_schema=tool.get("outputSchema"),
            hints=Hints.from_mcp(annotations),
            title=tool.get("title") or annotations.get("title"),
            extra={key: value for key, value in tool.items() if key not in _MCP_FIELDS},
        )

    def to_mcp(self) -> Json:
        """This spec as an entry of an MCP `tools/list` result."""
        fields = {
            "name": self.name,
            "title": self.title,
            "description": self.description,
            "inputSchema": self.input_schema,
            "outputSchema": self.output_schema,
            "annotations": self.hints.to_mcp() or None,
        }
        return {key: value for key, value in fields.items() if value is not None} | self.extra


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
