"""The upstream servers' prompts and resources under one set of names, each sent to its owner."""

from __future__ import annotations

import asyncio
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from mcp import MCPError, types
from mcp.shared.uri_template import UriTemplate

from toolhone.core import ToolResult
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json
from toolhone.core.secrets import redact
from toolhone.mcp.client.session import all_pages
from toolhone.mcp.client.upstream import Upstream
from toolhone.mcp.gateway.addresses import Addresses, views_in, with_views
from toolhone.mcp.gateway.pool import Pool, offering
from toolhone.mcp.wire import own_meta

_LIST_SECONDS = 5.0
_OLD_RESOURCE_NOT_FOUND = -32002
_NOT_FOUND = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND, _OLD_RESOURCE_NOT_FOUND)
_OPENED_BY_CLIENTS = ("http://", "https://", "file://")
_VARIABLE = re.compile(r"\{[^}]*\}")

logger = logging.getLogger("toolhone.mcp")

Holder = tuple[Upstream, str]
"""A server, and its own name for a thing."""


class Directory:
    """One kind of list from every server. A name that two of them use gets each one's prefix.

    Args:
        method: The request that lists them, such as `prompts/list`.
        key: The result's list.
        field: What names an entry.
        public: The name for clients, given the source, its own name and whether that clashes.
    """

    def __init__(
        self, method: str, key: str, field: str, public: Callable[[str, str, bool], str]
    ) -> None:
        self.owners: dict[str, Holder] = {}
        """By public name, as they were last listed."""
        self._method, self._key, self._field, self._public = method, key, field, public
        self._last: dict[Upstream, Sequence[Json]] = {}

    async def list(self, servers: Collection[Upstream]) -> Json:
        servers = offering(servers, self._method.partition("/")[0])
        lists = await asyncio.gather(*map(self._fetch, servers))
        self._last = dict(zip(servers, lists, strict=True))
        found = [(server, entry) for server in servers for entry in self._last[server]]
        shapes = {(server, _VARIABLE.sub("{}", entry[self._field])) for server, entry in found}
        users = Counter(shape for _, shape in shapes)
        entries, owners = [], {}
        for server, entry in found:
            own = entry[self._field]
            public = self._public(server.name, own, users[_VARIABLE.sub("{}", own)] > 1)
            if public not in owners:
                owners[public] = server, own
                entries.append({**entry, self._field: public})
        self.owners = owners
        return {self._key: entries}

    async def owner(self, public: str, servers: Collection[Upstream]) -> Holder | None:
        # This replica may never have been asked for the list.
        if public not in self.owners or self.owners[public][0] not in servers:
            await self.list(servers)
        return self.owners.get(public)

    async def _fetch(self, server: Upstream) -> Sequence[Json]:
        """A server that fails keeps its last list, and takes nothing from the others."""
        with suppress(MCPError):  # Such as a server with resources but no templates.
            try:
                async with asyncio.timeout(_LIST_SECONDS):
                    fetch = partial(server.request, self._method)
                    return await all_pages(fetch, self._key, server.name)
            except (ToolError, TimeoutError) as error:
                why = str(error) or f"{server.name} did not answer in {_LIST_SECONDS:g} s"
                logger.warning("%s may be out of date: %s", self._method, why)
        return self._last.get(server, ())


def _prompt_name(source: str, own: str, contested: bool) -> str:
    return f"{source}_{own}" if contested else own


def _not_found(what: str, name: str, data: Json | None = None) -> MCPError:
    return MCPError(types.INVALID_PARAMS, f"There is no {what} {name[:200]!r}", data)


class Relay:
    """What the clients of one profile can reach. `servers` follows the plan."""

    def __init__(self, pool: Pool) -> None:
        self.servers: Sequence[Upstream] = ()
        self.lists_page_tool = False
        """Whether a page has named that tool, which then stays in the list."""
        self.addresses = Addresses()
        public = self.addresses.public
        self.prompts = Directory("prompts/list", "prompts", "name", _prompt_name)
        self.resources = Directory("resources/list", "resources", "uri", public)
        self.templates = Directory(
            "resources/templates/list", "resourceTemplates", "uriTemplate", public
        )
        self._pool = pool
        self._listed_from: list[Upstream] | None = None
        self._watches: dict[str, list[list[tuple[str, str]]]] = {}

    async def get_prompt(self, name: str, arguments: Json | None) -> Json:
        if (owner := await self.prompts.owner(name, self.servers)) is None:
            raise _not_found("prompt", name)
        server, own = owner
        params = {"name": own} | ({} if arguments is None else {"arguments": arguments})
        result = await _forward(server, "prompts/get", params)
        blocks = await self._blocks(server, [message["content"] for message in result["messages"]])
        pairs = zip(result["messages"], blocks, strict=True)
        return result | {"messages": [message | {"content": block} for message, block in pairs]}

    async def read_resource(self, uri: str) -> Json:
        """Where several servers may have the address, exactly one must turn out to."""
        refusal, found = _not_found("resource", uri, {"uri": uri}), []
        holders = await self._holders(uri)
        reads = (_forward(server, "resources/read", {"uri": own}) for server, own in holders)
        outcomes = await asyncio.gather(*reads, return_exceptions=True)
        for holder, outcome in zip(holders, outcomes, strict=True):
            if isinstance(outcome, dict):
                found.append((*holder, outcome))
            elif isinstance(outcome, _Unanswered) or not isinstance(outcome, MCPError):
                raise outcome  # It may be this server's, so another's will not do.
            elif outcome.code not in _NOT_FOUND:
                refusal = outcome
        if not found:
            raise refusal
        if len(found) > 1:
            choices = [self.addresses.prefixed(server.name, own) for server, own, _ in found]
            text = f"Several servers have {uri[:200]!r}. Ask for one of: {', '.join(choices)}"
            raise MCPError(types.INVALID_PARAMS, text, {"uri": uri})
        server, own, result = found[0]
        if any(part["uri"] != own for part in result["contents"]):
            await self._know_rivals_of(server)
        parts = [
            part | {"uri": uri if part["uri"] == own else self._public(server, part["uri"])}
            for part in result["contents"]
        ]
        return result | {"contents": parts}

    async def complete(self, params: Json) -> Json:
        ref = params["ref"]
        field, directory = ("name", self.prompts) if "name" in ref else ("uri", self.templates)
        owner = await directory.owner(ref[field], self.servers)
        if owner is None or owner[0] not in offering(self.servers, "completions"):
            return {"completion": {"values": []}}
        asked: Json = {key: params[key] for key in ("argument", "context") if key in params}
        return await _forward(
            owner[0], "completion/complete", {**asked, "ref": ref | {field: owner[1]}}
        )

    async def watch(self, uri: str, wanted: bool) -> None:
        """Start or end one client's subscription."""
        if wanted:
            watched = [(server.name, own) for server, own in await self._holders(uri)]
            self._watches.setdefault(uri, []).append(watched)
        elif uri in self._watches:
            watched = self._watches[uri].pop()
            if not self._watches[uri]:
                del self._watches[uri]
        else:
            return
        await asyncio.gather(*(self._pool.watch(source, own, wanted) for source, own in watched))

    def forget_lists(self) -> None:
        """A server's list has changed, so they are read again before a link is trusted."""
        self._listed_from = None

    def updated(self, server: Upstream, own: str) -> list[str]:
        """The addresses under which to announce a change of a server's resource."""
        watched = [
            uri
            for uri, watches in self._watches.items()
            if any((server.name, own) in watch for watch in watches)
        ]
        return watched or [self._public(server, own)]

    async def with_public_addresses(self, server: Upstream, result: ToolResult) -> ToolResult:
        """A tool's result, with links, embedded resources and views that lead to its server."""
        if views_in(result.meta):
            await self._know_rivals_of(server)
        meta = with_views(result.meta, partial(self._public, server))
        return replace(result, content=tuple(await self._blocks(server, result.content)), meta=meta)

    async def _blocks(self, server: Upstream, blocks: Sequence[Json]) -> Sequence[Json]:
        def addressed(part: Json) -> Json:
            if "resource" in part:
                return part | {"resource": addressed(part["resource"])}
            return part | {"uri": self._public(server, part["uri"])} if "uri" in part else part

        if not any(block["type"] in ("resource", "resource_link") for block in blocks):
            return blocks
        await self._know_rivals_of(server)
        return [addressed(block) for block in blocks]

    def _public(self, server: Upstream, own: str) -> str:
        if own.startswith(_OPENED_BY_CLIENTS) and not offering([server], "resources"):
            return own
        contested = any(holder.name != server.name for holder in self._listing(own))
        return self.addresses.public(server.name, own, contested)

    async def _know_rivals_of(self, server: Upstream) -> None:
        servers = offering(self.servers, "resources")
        if servers != self._listed_from and any(each is not server for each in servers):
            await self._list()

    async def _list(self) -> None:
        servers = offering(self.servers, "resources")
        await asyncio.gather(self.resources.list(servers), self.templates.list(servers))
        self._listed_from = servers

    async def _holders(self, uri: str) -> list[Holder]:
        """Who may have it. One that no server lists, and that no link gave, anyone may."""
        servers = offering(self.servers, "resources")
        if len(servers) > 1 and self.addresses.owner(uri) is None and not self._listing(uri):
            await self._list()
        if (owner := self.addresses.owner(uri)) is not None:
            return [(server, owner[1]) for server in self.servers if server.name == owner[0]]
        return [(server, uri) for server in self._listing(uri) or servers]

    def _listing(self, own: str) -> list[Upstream]:
        """The servers that list this address of their own, or a template that fits it."""
        names = {
            server.name
            for server, template in self.templates.owners.values()
            if _fits(template, own)
        }
        for server in self.servers:
            for public in (own, self.addresses.prefixed(server.name, own)):
                if self.resources.owners.get(public) == (server, own):
                    names.add(server.name)
        return [server for server in self.servers if server.name in names]


def _fits(template: str, uri: str) -> bool:
    with suppress(ValueError):
        return UriTemplate.parse(template).match(uri) is not None
    return False


class _Unanswered(MCPError):
    """The server is down or timed out."""


async def _forward(server: Upstream, method: str, params: Json) -> Json:
    try:
        result = await server.request(method, params)
    except ToolError as error:
        raise _Unanswered(types.INTERNAL_ERROR, str(error)) from None
    except MCPError as error:
        raise MCPError(error.code, redact(error.message), error.data) from None
    meta = own_meta(result.pop("_meta", None))
    return {**result, "_meta": meta} if meta else result
