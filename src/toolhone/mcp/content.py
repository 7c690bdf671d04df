"""Parts of MCP messages, in wire form, that both the client and the gateway handle."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from toolhone.core import Json

_PROTOCOL_PREFIX = "io.modelcontextprotocol/"


def on_wire(model: BaseModel) -> Json:
    return model.model_dump(by_alias=True, mode="json", exclude_none=True)


def text_of(blocks: Iterable[Json]) -> str:
    """Content blocks as a model without other senses reads them."""
    return "\n".join(map(_block_text, blocks))


def _block_text(block: Json) -> str:
    inner = block.get("resource", block)
    if "text" in inner:
        return str(inner["text"])
    facts = filter(None, (inner.get(key) for key in ("name", "uri", "mimeType", "description")))
    return f"[{block['type'].replace('_', ' ')}: {', '.join(facts)}]"


def own_meta(meta: Mapping[str, Any] | None) -> Json:
    """A message's `_meta` without the entries that belong to one connection."""
    return {
        key: value
        for key, value in (meta or {}).items()
        if key != "progressToken" and not key.startswith(_PROTOCOL_PREFIX)
    }
