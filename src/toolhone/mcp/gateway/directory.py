"""The upstream servers' prompts and resources under one set of names."""

from __future__ import annotations

import asyncio
import logging
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from mcp import MCPError, types

from toolhone.core import Json
from toolhone.core.errors import ToolError
from toolhone.mcp.client.listing import all_pages
from toolhone.mcp.client.upstream import Upstream
from toolhone.mcp.gateway.pool import Pool

_LIST_SECONDS = 5.0

logger = logging.getLogger("toolhone.mcp")


def offering(pool: Pool, capability: str) -> list[Upstream]:
    return [
        upstream
        for upstream in pool
        if upstream.latest and getattr(upstream.latest.capabilities, capability) is not None
    ]


def prefixed_name(source: str, name: str) -> str:
    return f"{source}_{name}"


def prefixed_uri(source: str, uri: str) -> str:
    scheme = re.sub(r"[^a-z0-9]+", "-", source.lower()).strip("-")
    return f"{scheme if scheme[:1].isalpha() else f'x{scheme}'}+{uri}"


class Directory:
    """One kind of list from every server. A name that two of them use gets each one's prefix.

    Args:
        method: The request that lists them, such as `prompts/list`.
        key: The result's list.
        field: What names an entry.
    """

    def __init__(
        self, pool: Pool, method: str, key: str, field: str, prefixed: Callable[[str, str], str]
    ) -> None:
        self.owners: dict[str, tuple[Upstream, str]] = {}
        """Each public name's server, and that server's own name for it."""
        self._pool, self._method, self._key, self._field = pool, method, key, field
        self._prefixed = prefixed
        self._last: dict[Upstream, list[Json]] = {}

    async def list(self) -> Json:
        servers = offering(self._pool, self._method.partition("/")[0])
        await asyncio.gather(*map(self._fetch, servers))
        found = [(server, entry) for server in servers for entry in self._last.get(server, ())]
        claims = Counter(own for _, own in {(server, item[self._field]) for server, item in found})
        entries, owners = [], {}
        for server, entry in found:
            own = entry[self._field]
            public = own if claims[own] == 1 else self._prefixed(server.name, own)
            if public not in owners:
                owners[public] = server, own
                entries.append({**entry, self._field: public})
        self.owners = owners
        return {self._key: entries}

    async def owner(self, public: str) -> tuple[Upstream, str] | None:
        if public not in self.owners:  # This replica may never have been asked for the list.
            await self.list()
        return self.owners.get(public)

    async def _fetch(self, server: Upstream) -> None:
        """A server that fails keeps its last list, and takes nothing from the others."""
        with suppress(MCPError):  # Such as a server with resources but no templates.
            try:
                async with asyncio.timeout(_LIST_SECONDS):
                    fetch = partial(server.request, self._method)
                    self._last[server] = await all_pages(fetch, self._key)
            except (ToolError, TimeoutError) as error:
                why = str(error) or f"{server.name} did not answer in {_LIST_SECONDS:g} s"
                logger.warning("%s may be out of date: %s", self._method, why)


def not_found(what: str, name: str, data: Json | None = None) -> MCPError:
    return MCPError(types.INVALID_PARAMS, f"There is no {what} {name[:200]!r}", data)
