"""Sends each request for a prompt, resource or completion to the server that owns it."""

from __future__ import annotations

import asyncio
from collections import Counter
from contextlib import suppress

from mcp import MCPError, types
from mcp.shared.uri_template import UriTemplate

from toolhone.core import Json
from toolhone.core.errors import ToolError
from toolhone.core.secrets import redact
from toolhone.mcp.client.upstream import Upstream
from toolhone.mcp.content import own_meta
from toolhone.mcp.gateway.directory import (
    Directory,
    not_found,
    offering,
    prefixed_name,
    prefixed_uri,
)
from toolhone.mcp.gateway.pool import Pool

_OLD_RESOURCE_NOT_FOUND = -32002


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
