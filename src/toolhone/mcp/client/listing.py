"""Reading a list that comes in pages."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import MCPError, types

_MAX_ITEMS = 100_000


async def all_pages(
    fetch: Callable[[dict[str, Any]], Awaitable[dict[str, Any]]], key: str
) -> list[dict[str, Any]]:
    """Only a missing cursor ends the list: an empty string is a cursor like any other."""
    items: list[dict[str, Any]] = []
    seen: set[str] = set()
    params: dict[str, Any] = {}
    while True:
        page = await fetch(params)
        items += page[key]
        if (cursor := page.get("nextCursor")) is None:
            return items
        if cursor in seen or max(len(items), len(seen)) > _MAX_ITEMS:
            raise MCPError(types.INTERNAL_ERROR, f"its list of {key} never ends")
        seen.add(cursor)
        params = {"cursor": cursor}
