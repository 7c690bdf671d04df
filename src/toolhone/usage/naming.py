"""From the names that a model called, in its host, to a catalog's operations."""

import re
from contextlib import suppress
from dataclasses import replace

from toolhone.core import Catalog
from toolhone.core.errors import ToolError
from toolhone.core.router import Router
from toolhone.execution.tracing.span import Span
from toolhone.search.finder import source_of
from toolhone.usage.transcript import Transcript

CALL_TOOL = re.compile(r"(?:^|_)call_(?:read_|write_|destructive_)?tool$")
_SEARCH = re.compile(r"(?:^|_)search_tools$|^ToolSearch$|^tool_search$")
_FOUND = re.compile(r'"name": ?"([^"]+)", ?(?:"source": ?"[^"]*", ?)?"call_with"')
_QUALIFIED = re.compile(r"mcp__(.+?)__(.+)")
_GATEWAY = "toolhone"


class Naming:
    """With no catalog, it only takes the server's name off a tool's."""

    def __init__(self, catalog: Catalog | None) -> None:
        self._catalog = catalog
        self._known: dict[str, str] = {}
        self._servers: dict[str, str] = {}
        if catalog is None:
            return
        tools = [*catalog.uncurated, *catalog.aliases.values(), *catalog]
        for tool in tools:
            for server in (source_of(tool), _GATEWAY):
                for name in (tool.original_name, tool.spec.name):
                    self._known[_key(f"{server}_{name}")] = tool.spec.name
        # One file of specs says nothing of the name under which a client ran its server.
        self._is_loose = not catalog.upstreams and len(set(map(source_of, tools))) == 1

    def apply(self, transcript: Transcript) -> None:
        for turn in (turn for each in transcript.exchanges for turn in each.turns):
            turn.calls = [
                new for call in turn.calls for new in self._named(call, transcript.client)
            ]
        inner = transcript.inner
        transcript.inner = [new for call in inner for new in self._named(call, transcript.client)]

    def _named(self, call: Span, client: str) -> list[Span]:
        catalog, called, arguments = self._catalog, call.name, call.arguments or {}
        name = self._tool(called, client)
        if name is None or catalog is None:
            if _SEARCH.search(called) and not call.source:
                call.search = self._searched(call, client)
                return [call]
            if CALL_TOOL.search(called) and isinstance(inner := arguments.get("name"), str):
                given = arguments.get("arguments")
                call.arguments = given if isinstance(given, dict) else {}
                call.name, call.called_as = inner[:200], called
                name = self._tool(call.name, "")
        if catalog is None:
            self._take_server_off(call)
        elif name is None:
            # A client's own tool may have the name of an operation.
            call.name = f"{client}:{call.name}" if call.name in catalog else call.name
        elif name != call.name or name not in catalog.uncurated:
            call.name, call.called_as = name, call.called_as or called
            if isinstance(catalog.get(name), Router) and call.arguments is not None:
                with suppress(ToolError):
                    return _parts(call, catalog)
        return [call]

    def _tool(self, called: str, client: str) -> str | None:
        if (catalog := self._catalog) is None:
            return None
        bare = catalog.uncurated.get(called) or catalog.get(called)
        if bare is not None and (self._is_loose or not client):
            return bare.spec.name
        if (known := self._known.get(_key(called))) or not self._is_loose:
            return known
        tails = (called[cut.end() :] for cut in re.finditer("_+", called))
        is_qualified = called.startswith("mcp_") or client == "opencode"
        found = (catalog[tail].spec.name for tail in tails if is_qualified and tail in catalog)
        return next(found, None)

    def _searched(self, call: Span, client: str) -> dict[str, object]:
        """Only our own traces of today say what a search found, apart from its result."""
        result = call.result or ""
        found = _FOUND.findall(result)  # a long result is cut short, and so is no JSON
        fits = not result or (bool(found) and not result.startswith('{"note"'))
        search = call.search or {"found": found, "fits": fits}
        return search | {"found": [self._tool(name, client) or name for name in search["found"]]}

    def _take_server_off(self, call: Span) -> None:
        if qualified := _QUALIFIED.fullmatch(call.name):
            call.called_as, (call.source, name) = call.name, qualified.groups()
            clashes = self._servers.setdefault(name, call.source) != call.source
            call.name = f"{call.source}_{name}" if clashes else name


def _parts(call: Span, catalog: Catalog) -> list[Span]:
    """A call to a merged tool, as one call to each operation that it ran."""
    targets = catalog.resolve(call.name, call.arguments)
    return [
        replace(
            call,
            name=target.tool.spec.name,
            arguments=target.arguments,
            span_id=f"{call.span_id}.{number}",
            result=call.result if len(targets) == 1 else None,
            result_tokens=call.result_tokens // len(targets),
        )
        for number, target in enumerate(targets)
    ]


def _key(name: str) -> str:
    """Each client joins a server's name to a tool's in its own way."""
    return re.sub(r"^mcp_|[\W_]+", "", name).casefold()
