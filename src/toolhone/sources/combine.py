"""Makes one catalog of several sources, changing names only where they clash or are illegal."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from toolhone.core import Catalog, Invocation, Proceed, Tool, ToolResult
from toolhone.core.catalog import Layout, Precedent
from toolhone.core.errors import InputError
from toolhone.core.names import unique_names
from toolhone.core.spec import ToolSpec
from toolhone.core.tool import Middleware, Stage, stage_of
from toolhone.execution.middleware import chained
from toolhone.layouts import kind_named
from toolhone.schema.admit import normalise, over_limit, unknown_types, unresolved_references

MOST_TOOLS = 20_000
_MOST_WARNINGS = 10
_log = logging.getLogger("toolhone")

Names = Mapping[str, str]


def check_tool_count(count: int, path: Path | None = None) -> None:
    if count > MOST_TOOLS:
        problem = f"there are more tools than the limit of {MOST_TOOLS:,}"
        raise InputError(problem, path=path, remedy="Load them in parts.")


def admit(specs: Sequence[ToolSpec], source: str) -> list[ToolSpec | None]:
    """Each spec as it will be used, or None for one that is left out with a warning.

    A source of which nothing is usable is an error.
    """
    check_tool_count(len(specs))
    admitted: list[ToolSpec | None] = []
    warnings = []
    for spec in specs:
        if refusal := _refusal(spec):
            warnings.append(f"'{spec.name[:100]}' is left out: {refusal}")
            admitted.append(None)
            continue
        schema = normalise(spec.input_schema)
        admitted.append(spec if schema == spec.input_schema else replace(spec, input_schema=schema))
        if unknown := unknown_types(schema):
            warnings.append(
                f"the schema of '{spec.name}' has the unknown type {unknown[0]!r:.50}, which "
                "is read as any type"
            )
        if unresolved := unresolved_references(schema):
            warnings.append(
                f"the schema of '{spec.name}' has a $ref to {unresolved[0][:200]}, which is not "
                "in the schema and is never fetched"
            )
    if specs and not any(admitted):
        raise InputError(warnings[0], remedy="Simplify the schema.")
    for warning in warnings[:_MOST_WARNINGS]:
        _log.warning("source '%s': %s.", source, warning)
    if len(warnings) > _MOST_WARNINGS:
        _log.warning("source '%s': and %d more like it.", source, len(warnings) - _MOST_WARNINGS)
    return admitted


def _refusal(spec: ToolSpec) -> str | None:
    schema: object = spec.input_schema
    if not isinstance(schema, dict):
        return "its schema is not a JSON object"
    parts = {"schema": schema, "output schema": spec.output_schema, "metadata": spec.extra}
    for label, part in parts.items():
        if part and (limit := over_limit(part)):
            return f"its {label} {limit}"
    return None


@dataclass(frozen=True)
class Part:
    """What one source gave: loose tools, or a catalog that has a plan or rules of its own."""

    name: str
    tools: Sequence[Tool] = ()
    whole: Catalog | None = None

    @classmethod
    def of(cls, name: str, found: Catalog | Sequence[Tool]) -> "Part":
        if isinstance(found, Catalog) and (
            found.original is not None
            or (found.aliases or found.middleware or found.examples or found.layout != Layout())
        ):
            return cls(name, whole=found)
        return cls(name, [each if each.source or not name else _from(each, name) for each in found])


def _from(tool: Tool, source: str) -> Tool:
    return tool.relabelled(source=source)


def combine(parts: Sequence[Part]) -> Catalog:
    """A plan's names were chosen and measured, so in a clash with a plain source they stay."""
    wholes = [(part.name, part.whole) for part in parts if part.whole is not None]
    if len(parts) == len(wholes) == 1:
        return wholes[0][1]
    check_tool_count(sum(len(part.whole or part.tools) for part in parts))
    renamings = _names_between(wholes)
    taken = {name for names in renamings for name in names.values()}
    loose = list({id(tool): tool for part in parts for tool in part.tools}.values())
    names = unique_names([(tool.source, tool.spec.name) for tool in loose], taken)
    named = {id(tool): _named(tool, name) for tool, name in zip(loose, names, strict=True)}
    if not wholes:
        return Catalog(named.values())
    catalogs = [
        _renamed(part.whole, renamings.pop(0))
        if part.whole is not None
        else Catalog(named.pop(id(tool)) for tool in part.tools if id(tool) in named)
        for part in parts
    ]
    joined = _joined(catalogs)
    if all(catalog.original is None for catalog in catalogs):
        return joined
    originals = [catalog.uncurated for catalog in catalogs]
    return joined.replace(original=_joined(originals))


def _names_between(wholes: Sequence[tuple[str, Catalog]]) -> list[dict[str, str]]:
    """For each catalog, what every name that it answers to or once had becomes."""
    claims = [
        (index, source or f"catalog{index + 1}", name)
        for index, (source, catalog) in enumerate(wholes)
        for name in dict.fromkeys(
            [
                *catalog.names,
                *catalog.aliases,
                *catalog.routes,
                *catalog.uncurated.names,
            ]
        )
    ]
    renamings: list[dict[str, str]] = [{} for _ in wholes]
    chosen = unique_names([(source, name) for _, source, name in claims])
    for (index, _, name), new in zip(claims, chosen, strict=True):
        renamings[index][name] = new
    return renamings


def _named(tool: Tool, name: str) -> Tool:
    return tool if name == tool.spec.name else tool.relabelled(name=name)


def _renamed(catalog: Catalog, names: Names) -> Catalog:
    def new(name: str) -> str:
        return names.get(name, name)

    def moved(tool: Tool, name: str) -> Tool:
        return _named(tool, new(name)) if tool.spec.name == name else tool

    return catalog.replace(
        tools=[moved(tool, tool.spec.name) for tool in catalog],
        aliases={new(name): moved(tool, name) for name, tool in catalog.aliases.items()},
        routes={new(name): replace(to, tool=new(to.tool)) for name, to in catalog.routes.items()},
        examples={new(name): queries for name, queries in catalog.examples.items()},
        precedents=[
            Precedent(each.request, tuple((new(name), given) for name, given in each.calls))
            for each in catalog.precedents
        ],
        layout=replace(catalog.layout, pinned=tuple(map(new, catalog.layout.pinned))),
        planned={new(name): list(map(new, members)) for name, members in catalog.planned.items()},
        edited=[moved(tool, tool.spec.name) for tool in catalog.edited],
        reserved=map(new, catalog.reserved),
        middleware=_scoped(catalog),
        original=None if catalog.original is None else _renamed(catalog.original, names),
    )


def _joined(catalogs: Sequence[Catalog]) -> Catalog:
    layouts = [catalog.layout for catalog in catalogs]
    # A flat layout may still show precedents.
    flat = max(layouts, key=lambda layout: layout.precedents)
    deferring = next((each for each in layouts if not kind_named(each.kind).shows_all), flat)
    return Catalog(
        [tool for catalog in catalogs for tool in catalog],
        aliases={name: tool for each in catalogs for name, tool in each.aliases.items()},
        routes={name: route for each in catalogs for name, route in each.routes.items()},
        examples={name: texts for each in catalogs for name, texts in each.examples.items()},
        precedents=[precedent for each in catalogs for precedent in each.precedents],
        layout=replace(deferring, pinned=tuple(name for each in layouts for name in each.pinned)),
        middleware=[layer for catalog in catalogs for layer in catalog.middleware],
        planned={name: members for each in catalogs for name, members in each.planned.items()},
        edited=[tool for catalog in catalogs for tool in catalog.edited],
        reserved=[name for catalog in catalogs for name in catalog.reserved],
        withheld={name: why for each in catalogs for name, why in each.withheld.items()},
    )


def _scoped(catalog: Catalog) -> list[Middleware]:
    """Policy keeps its stage, by which it also holds in an executor that a tool makes."""
    layers: dict[Stage, list[Middleware]] = {Stage.POLICY: [], Stage.GENERAL: []}
    for layer in catalog.middleware:
        layers[Stage.POLICY if stage_of(layer) is Stage.POLICY else Stage.GENERAL].append(layer)
    return [_Scoped(catalog, own, stage) for stage, own in layers.items() if own]


class _Scoped:
    """One catalog's middleware, kept to its own operations and to whatever they call."""

    def __init__(self, catalog: Catalog, layers: Sequence[Middleware], stage: Stage) -> None:
        self._layers, self.stage = layers, stage
        self._own = {id(operation.base): operation for operation in catalog.versions}

    async def __call__(self, invocation: Invocation, proceed: Proceed) -> ToolResult:
        caller: Invocation | None = invocation
        while caller is not None and id(caller.tool.base) not in self._own:
            caller = caller.parent
        if caller is None:
            return await proceed(invocation)
        # Its rules know the operation by the name it had before the sources were combined.
        known = self._own.get(id(invocation.tool.base), invocation.tool)

        async def resume(passed: Invocation) -> ToolResult:
            own_name = passed.tool is known and self.stage is Stage.POLICY
            return await proceed(replace(passed, tool=invocation.tool) if own_name else passed)

        return await chained(self._layers, resume)(replace(invocation, tool=known))
