"""The upstream servers' prompts and resources under one set of names, each sent to its owner."""

from __future__ import annotations

import asyncio
import logging
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from mcp import MCPError, types
from mcp.shared.uri_template import UriTemplate

from toolhone.core import Json
from toolhone.core.errors import ToolError
from toolhone.core.secrets import redact
from toolhone.mcp.client.session import all_pages
from toolhone.mcp.client.upstream import Upstream
from toolhone.mcp.gateway.pool import Pool
from toolhone.mcp.wire import own_meta

_LIST_SECONDS = 5.0

logger = logging.getLogger("toolhone.mcp")

_OLD_RESOURCE_NOT_FOUND = -32002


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
                    self._last[server] = await all_pages(fetch, self._key, server.name)
            except (ToolError, TimeoutError) as error:
                why = str(error) or f"{server.name} did not answer in {_LIST_SECONDS:g} s"
                logger.warning("%s may be out of date: %s", self._method, why)


def not_found(what: str, name: str, data: Json | None = None) -> MCPError:
    return MCPError(types.INVALID_PARAMS, f"There is no {what} {name[:200]!r}", data)


class Relay:
    def __init__(self, pool: Pool) -> None:
        self.prompts = Directory(pool, "prompts/list", "prompts", "name", prefixed_name)
        self.resources = Directory(pool, "resources/list", "resources", "uri", prefixed_uri)
        self.templates = Directory(
            pool, "resources/templates/list", "resourceTemplates", "uriTemplate", prefixed_uri
        )
        self._pool = pool
        self._watchers: Counter[str] = Counter()
        self._watched_as: dict[tuple[str, str], str] = {}

    async def get_prompt(self, name: str, arguments: Json | None) -> Json:
        if (owner := await self.prompts.owner(name)) is None:
            raise not_found("prompt", name)
        params = {"name": owner[1]} | ({} if arguments is None else {"arguments": arguments})
        return await _forward(owner[0], "prompts/get", params)

    async def read_resource(self, uri: str) -> Json:
        refusal = not_found("resource", uri, {"uri": uri})
        for server, own in await self._holders(uri):
            try:
                result = await _forward(server, "resources/read", {"uri": own})
            except MCPError as error:
                if error.code not in (types.INVALID_PARAMS, _OLD_RESOURCE_NOT_FOUND):
                    refusal = error
                continue
            parts = [
                {**part, "uri": uri} if part["uri"] == own else part for part in result["contents"]
            ]
            return {**result, "contents": parts}
        raise refusal

    async def complete(self, params: Json) -> Json:
        ref = params["ref"]
        field, directory = ("name", self.prompts) if "name" in ref else ("uri", self.templates)
        owner = await directory.owner(ref[field])
        if owner is None or owner[0] not in offering(self._pool, "completions"):
            return {"completion": {"values": []}}
        asked: Json = {key: params[key] for key in ("argument", "context") if key in params}
        return await _forward(
            owner[0], "completion/complete", {**asked, "ref": ref | {field: owner[1]}}
        )

    async def watch(self, uri: str, wanted: bool) -> None:
        """Count a client in or out of a resource's updates. The server hears the first and last."""
        self._watchers[uri] += 1 if wanted else -1
        if self._watchers[uri] <= 0:
            del self._watchers[uri]
        elif not wanted or self._watchers[uri] > 1:
            return
        for server, own in await self._holders(uri):
            if wanted:
                self._watched_as[server.name, own] = uri
            else:
                self._watched_as.pop((server.name, own), None)
            await server.watch(own, wanted)

    def public_uri(self, source: str, uri: str) -> str:
        return self._watched_as.get((source, uri), uri)

    async def _holders(self, uri: str) -> list[tuple[Upstream, str]]:
        """Who may have it. A link in a tool's result need not be listed, and then anyone may."""
        servers = offering(self._pool, "resources")
        if len(servers) > 1 and not self._listed_holders(uri):
            await asyncio.gather(self.resources.list(), self.templates.list())
        return self._listed_holders(uri) or [(server, uri) for server in servers]

    def _listed_holders(self, uri: str) -> list[tuple[Upstream, str]]:
        if uri in self.resources.owners:
            return [self.resources.owners[uri]]
        return [
            (server, uri[len(public) - len(own) :])
            for public, (server, own) in self.templates.owners.items()
            if _fits(public, uri)
        ]


def _fits(template: str, uri: str) -> bool:
    with suppress(ValueError):
        return UriTemplate.parse(template).match(uri) is not None
    return False


async def _forward(server: Upstream, method: str, params: Json) -> Json:
    try:
        result = await server.request(method, params)
    except ToolError as error:
        raise MCPError(types.INTERNAL_ERROR, str(error)) from None
    except MCPError as error:
        raise MCPError(error.code, redact(error.message), error.data) from None
    meta = own_meta(result.pop("_meta", None))
    return {**result, "_meta": meta} if meta else result
