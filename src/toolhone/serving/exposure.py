"""What each entry of a client's config lists, so that the client's guards see every operation."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from glob import escape

from toolhone.clients.client import GATEWAY, Client
from toolhone.core import Catalog, Invocation, Proceed, Tool, ToolResult, ToolSpec
from toolhone.core.catalog import ON_PURPOSE, Layout, Route
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import to_json
from toolhone.core.risk import Risk
from toolhone.core.router import operations_of
from toolhone.core.tool import Middleware, Stage
from toolhone.execution.approval import ApprovalRequest
from toolhone.execution.lean.pages import PAGE_TOOL
from toolhone.execution.policy import Policy, restrict
from toolhone.layouts import kind_of, without_request
from toolhone.layouts.call_tool import CallTool, call_class
from toolhone.layouts.picking import named
from toolhone.layouts.search import caller_of
from toolhone.mcp.gateway.setup import Served
from toolhone.runtime import runnable
from toolhone.serving.guards import Guards
from toolhone.text.sentences import closed, summary_of

_MOST_NAMED = 12


@dataclass
class Exposure:
    """Lays a catalog out for one client.

    Attributes:
        entries: Those that the client has started. None if one entry serves all the sources.
        owners: The entry of each source that is only part of another.
        plan: As commands should name it.
    """

    client: Client = field(default_factory=Client)
    guards: Guards = field(default_factory=Guards)
    entries: Collection[str] | None = None
    owners: Mapping[str, str] = field(default_factory=dict)
    plan: str = "PLAN"

    def needs_name(self, operation: Tool, behind: str, entry: str | None = None) -> bool:
        """Whether it must be listed as itself, and not be merged, renamed or called by another."""
        if not self.guards.rules:
            return False
        home, was = self._home(operation), self._was(operation)
        own = home, operation.spec.name if self.entries is None else operation.original_name
        return self.guards.needs_name(was, own, (entry or home, behind), _is_read(operation))

    def served(
        self,
        catalog: Catalog,
        entries: Sequence[str | None],
        policy: Policy | None = None,
        middleware: Sequence[Middleware] = (),
    ) -> list[Served]:
        lost = dict(self._lost(catalog))
        allowed = restrict(restrict(catalog, policy or Policy()), Policy(deny=[*map(escape, lost)]))
        refused = dict.fromkeys(catalog.routes.keys() - allowed.routes.keys(), ON_PURPOSE)
        allowed = allowed.replace(withheld=refused | catalog.withheld | lost)
        notes = [f"{name} is withheld: {why}." for name, why in lost.items()]
        if kind_of(allowed).shows_all or GATEWAY not in (self.entries or [GATEWAY]):
            flat = [self._own_part(allowed, entry, None, middleware) for entry in entries]
            return [replace(each, notes=notes, preface=_withheld(each)) for each in flat]
        allowed = self._with_direct(without_request(allowed))
        front = replace(self._front_part(allowed, middleware), notes=notes)
        return [
            front
            if entry in (None, GATEWAY)
            else self._own_part(allowed, entry, front.catalog, middleware)
            for entry in entries
        ]

    def _home(self, tool: Tool) -> str:
        """The entry that lists an operation. A pipeline over several servers is no server's."""
        if self.entries is None:
            return GATEWAY
        homes = {self._was(each)[0] for each in _steps(tool)} if not tool.source else ()
        [home] = homes if len(homes) == 1 else [self._was(tool)[0]]
        return home

    def _was(self, operation: Tool) -> tuple[str, str]:
        source = self.owners.get(operation.source, operation.source)
        return source or GATEWAY, operation.original_name

    def _lost(self, catalog: Catalog) -> Iterator[tuple[str, str]]:
        """The operations that would get past a guard, each with the reason and the remedy."""
        if not self.guards.rules:
            return
        if self.entries is not None:
            yield from self._left_under_one_entry(catalog)
        for name, tool in catalog.operations.items():
            home = self._home(tool)
            if self.entries is None and (rule := self.guards.lost(self._was(tool), (home, name))):
                command = f"toolhone plan entry {self.plan} --client {self.client.name or 'CLIENT'}"
                yield name, f"{rule} cannot see it here. Use the entries that '{command}' prints"
            for step in _steps(tool, catalog):
                now = self._home(step), catalog.operations.get(step.spec.name, step).spec.name
                for each in dict.fromkeys([self._was(step), now]):
                    if rule := self.guards.hidden_by(each, (home, name), _is_read(step)):
                        own = self.client.tool_name(home, name)
                        remedy = (
                            "" if rule.effect == "deny" else f". Give '{own}' a rule of its own"
                        )
                        yield name, f"{rule} cannot see its call to {step.original_name}{remedy}"

    def _left_under_one_entry(self, catalog: Catalog) -> Iterator[tuple[str, str]]:
        """Those whose guard names them, or their call tool, as one entry for all had them."""
        is_flat = kind_of(catalog).shows_all
        for tool in catalog.for_model:
            now = self._home(operations_of(tool)[0]), self._public(tool)
            callers = [] if is_flat or _is_read(tool) else [caller_of(tool, catalog)]
            for name in (tool.spec.name, *callers):
                rule = self.guards.lost((GATEWAY, name), now)
                if rule and not (rule.covers(GATEWAY) or rule.matches(now[0], name)):
                    old, new = self.client.tool_name(GATEWAY, name), self.client.tool_name(*now)
                    why = f"{rule} guards it as '{old}'. Write that rule for '{new}'"
                    yield from ((each.spec.name, why) for each in operations_of(tool))

    def _with_direct(self, catalog: Catalog) -> Catalog:
        """What a rule names is listed. Under many entries, or beside scripts, so is every write."""
        direct, lists_writes = {}, self.entries is not None or kind_of(catalog).scripted
        for tool in catalog.for_model:
            is_write = lists_writes and not _is_read(tool)
            if is_write or self._is_ruled(tool, catalog):
                home, name = self._home(operations_of(tool)[0]), self._public(tool)
                is_known = self.entries is not None and self.client.name
                direct[tool.spec.name] = self.client.tool_name(home, name) if is_known else name
        return catalog.replace(layout=replace(catalog.layout, direct=direct, target="mcp"))

    def _is_ruled(self, tool: Tool, catalog: Catalog) -> bool:
        caller, name = caller_of(tool, catalog), tool.spec.name
        if any(self.needs_name(each, caller, GATEWAY) for each in operations_of(tool)):
            return True
        own = self._home(operations_of(tool)[0]), name
        return self.guards.needs_name(own, own, (GATEWAY, caller), _is_read(tool))

    def _public(self, tool: Tool) -> str:
        """Under its own entry a tool needs no prefix against another server's namesake."""
        behind = operations_of(tool)
        is_itself = [each.spec.name for each in behind] == [tool.spec.name]
        return behind[0].original_name if is_itself and self.entries is not None else tool.spec.name

    def _own_part(
        self,
        catalog: Catalog,
        entry: str | None,
        front: Catalog | None,
        middleware: Sequence[Middleware],
    ) -> Served:
        """An entry's own tools. Beside a layout's `front`, only those that it leaves to them."""
        layout = catalog.layout

        def is_own(tool: Tool) -> bool:
            return tool.spec.name == PAGE_TOOL or self._home(tool) == entry

        own = catalog if entry is None else catalog.only(is_own)
        shown = runnable(own.replace(layout=Layout()), middleware=middleware, apps=True).catalog
        tools = [*shown, *(each for each in shown.aliases.values() if not each.spec.for_model)]
        pinned = named(shown, layout.pinned)
        if front is not None:
            wanted = {*layout.direct, *(tool.spec.name for tool in pinned)}
            tools = [tool for tool in tools if tool.spec.name in wanted or not tool.spec.for_model]
        names = [self._public(tool) for tool in tools]
        listed = {}
        for tool, name in zip(tools, names, strict=True):
            spec = replace(tool.spec, name=name) if names.count(name) == 1 else tool.spec
            is_whole = front is None or tool in pinned
            listed[tool.spec.name] = spec if is_whole else self._brief(spec, front or shown)
        withheld = {
            name: why
            for planned, why in catalog.withheld.items()
            for tool in [catalog.uncurated.get(planned) or catalog.get(planned)]
            if entry is None or tool is None or self._home(tool) == entry
            for name in (planned, tool.original_name if tool and entry else planned)
        }
        shown = shown.replace(withheld=withheld)
        return Served(shown, listed, overflow=self.client.overflow)

    def _front_part(self, catalog: Catalog, middleware: Sequence[Middleware]) -> Served:
        """The layout's own tools, and those that are listed beside them under the same entry."""
        ruled = [name for name in catalog.layout.direct if self._is_ruled(catalog[name], catalog)]
        guard = _OwnNamesOnly(catalog, ruled)
        layers: Sequence[Middleware] = [*middleware, guard] if catalog.layout.direct else middleware
        if kind_of(catalog).scripted:
            from toolhone.mcp.gateway.scripts import ScriptWrites

            named_by_rule = {op.spec.name for n in ruled for op in operations_of(catalog[n])}
            layers = [*layers, ScriptWrites(named_by_rule, partial(_as_listed, catalog))]
        shown = runnable(catalog, middleware=layers, apps=True).catalog
        own = [tool for tool in shown if tool.spec.name not in catalog]
        guard.callers = {tool.spec.name for tool in own}

        def is_here(tool: Tool) -> bool:
            return tool.spec.name == PAGE_TOOL or self._home(operations_of(tool)[0]) == GATEWAY

        listed = {
            tool.spec.name: replace(tool.spec, extra={**tool.spec.extra, **self.client.eager})
            for tool in own
            if self.entries is None or _takes_reads(tool)
        }
        apps = [each for each in shown.aliases.values() if not each.spec.for_model]
        listed |= {t.spec.name: t.spec for t in (*shown, *apps) if t not in own and is_here(t)}
        for name in catalog.layout.direct:
            if name not in listed and is_here(catalog[name]):
                listed[name] = self._brief(catalog[name].spec, shown)
        closed = () if self.entries is None else {*shown.names, *shown.aliases} - listed.keys()
        served = Served(shown, listed, closed, overflow=self.client.overflow)
        sources = ", ".join(sorted({tool.source for tool in catalog.operations.values()} - {""}))
        preface = f"The tools of {sources} are reached through {own[0].spec.name}." * bool(sources)
        return replace(served, preface=f"{preface} {_withheld(served)}".strip())

    def _brief(self, spec: ToolSpec, front: Catalog) -> ToolSpec:
        """Enough to call it by its own name. A client that defers tools pays for none anyway."""
        if self.client.defers_tools or not spec.for_model:
            return spec
        kinds = {
            name: {"type": each["type"]}
            if isinstance(each, dict)
            and each.get("type") in ("string", "integer", "number", "boolean")
            else {}
            for name, each in spec.parameters.items()
        }
        search = next((tool.spec.name for tool in front if tool.searches), None)
        description = closed(summary_of(spec.description))
        description += f" Read about it in {search} first." if search else ""
        schema = {"type": "object", "properties": kinds}
        schema |= {"required": list(spec.required)} if spec.required else {}
        return replace(spec, description=description.strip(), input_schema=schema)


class _OwnNamesOnly:
    """Keeps a layout's call tools off what is listed, and its scripts off what a rule names."""

    stage = Stage.POLICY

    def __init__(self, catalog: Catalog, ruled: Collection[str]) -> None:
        self.callers: Collection[str] = ()
        self._names = {
            id(operation.base): (public, name in ruled)
            for name, public in catalog.layout.direct.items()
            for operation in operations_of(catalog[name])
        }

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        public, is_ruled = self._names.get(id(invocation.tool.base), ("", False))
        in_script = invocation.parent is not None and invocation.parent.name in self.callers
        if public and (invocation.called_as in self.callers or (in_script and is_ruled)):
            text = f"{invocation.name} did not run. Call the tool {public} itself, which is listed."
            raise ToolError(text, failure="denied")
        return await proceed(invocation)


def as_served(catalog: Catalog, client: Client) -> dict[str, ToolSpec]:
    """What the printed entries list, by the name that the client gives each."""
    entries = [GATEWAY, *dict.fromkeys(each.source for each in catalog.operations.values())]
    entries = list(dict.fromkeys(filter(None, entries)))
    parts = Exposure(client, entries=entries).served(catalog, entries)
    return {
        client.tool_name(entry, spec.name): spec
        for entry, part in zip(entries, parts, strict=True)
        for spec in part.listed.values()
        if spec.for_model
    }


def _as_listed(catalog: Catalog, call: ApprovalRequest) -> str:
    route = catalog.routes.get(call.operation) or Route(call.operation)
    given, known = route.arguments_for(call.arguments), catalog[route.tool].spec.parameters
    unpinned = {name: value for name, value in given.items() if name in known}
    return f"{catalog.layout.direct.get(route.tool, route.tool)} {to_json(unpinned)}"


def _is_read(tool: Tool) -> bool:
    return call_class(tool) is Risk.READ


def _takes_reads(tool: Tool) -> bool:
    return not isinstance(tool, CallTool) or bool(tool.spec.hints.read_only)


def _steps(tool: Tool, catalog: Catalog | None = None) -> list[Tool]:
    """The operations that it says it calls, however deep."""
    found: dict[int, Tool] = {}
    waiting = [tool]
    while waiting:
        for used in waiting.pop().uses:
            known = (catalog and catalog.get(used)) if isinstance(used, str) else used
            new = [each for each in operations_of(known) if id(each) not in found] if known else []
            found |= {id(each): each for each in new}
            waiting += new
    return [each for each in found.values() if not each.delegates]


def _withheld(served: Served) -> str:
    """Nothing else would tell a model, or its user, why a tool that they know is missing."""
    waiting = {name: why for name, why in served.catalog.withheld.items() if why != ON_PURPOSE}
    if not waiting:
        return ""
    names, more = list(waiting)[:_MOST_NAMED], len(waiting) - _MOST_NAMED
    listed = ", ".join(names) + (f" and {more} more" if more > 0 else "")
    return f"These tools are withheld: {listed}. For {names[0]}, {waiting[names[0]]}."
