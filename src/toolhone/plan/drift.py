"""Tells how a catalog differs from the one that a plan was written for."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Literal

from toolhone.core.catalog import Catalog
from toolhone.core.jsontext import Json
from toolhone.core.names import unique_names
from toolhone.core.tool import Tool
from toolhone.plan.edits import Merge, Rename
from toolhone.plan.model import Fingerprint, Plan
from toolhone.schema.walk import transform

_PROSE = ("description", "title", "examples", "$comment")
_EFFECTS = {
    "added": "is new, and is offered as its source gives it",
    "removed": "is gone, so the edits that name it are skipped",
    "changed": "has other parameters or hints, so it is offered alone, as its source gives it",
    "reworded": "has another description; the plan's wording, if any, still replaces it",
}


@dataclass(frozen=True)
class Drift:
    operation: str
    kind: Literal["added", "removed", "changed", "reworded"]

    def __str__(self) -> str:
        return f"{self.operation} {_EFFECTS[self.kind]}"


def fingerprints_of(tools: Iterable[Tool]) -> dict[str, Fingerprint]:
    """The `fingerprints` section for a catalog as it was loaded."""
    return {tool.spec.name: _fingerprint(tool) for tool in tools}


def _fingerprint(tool: Tool) -> Fingerprint:
    def without_prose(node: Json) -> Json:
        return {key: value for key, value in node.items() if key not in _PROSE}

    given = tool.original_name
    interface = [transform(tool.spec.input_schema, without_prose), tool.spec.hints.to_mcp()]
    digest = sha256(json.dumps(interface, sort_keys=True, default=str).encode()).hexdigest()
    # The letters keep YAML from reading a digest as a number.
    return Fingerprint(
        source=tool.source,
        name=None if given == tool.spec.name else given,
        interface=f"i{digest[:9]}",
        spec=f"s{replace(tool.spec, name=given).fingerprint[:9]}",
    )


def under_planned_names(plan: Plan, catalog: Catalog) -> Catalog:
    """The catalog with each tool named as the plan knows it.

    Loading prefixes a name only while it clashes, so names shift when a server is down or gains
    a tool. Edits must not shift with them.
    """
    if not plan.fingerprints:
        return catalog
    planned = {(mark.source, mark.name or name): name for name, mark in plan.fingerprints.items()}
    present = {tool.source for tool in catalog} | {error.source for error in catalog.failures}
    known = {mark.source for mark in plan.fingerprints.values()}

    def planned_name(tool: Tool) -> str | None:
        mark = plan.fingerprints.get(tool.spec.name)
        source_was_renamed = mark and mark.source not in present and tool.source not in known
        return (
            tool.spec.name if source_was_renamed else planned.get((tool.source, tool.original_name))
        )

    names: list[str | None] = []
    used: set[str | None] = set()
    for tool in catalog:
        name = planned_name(tool)
        names.append(None if name in used else name)
        used.add(name)
    taken = {*plan.fingerprints, *plan.pipelines}
    taken |= {edit.merge for edit in plan.edits_of(Merge)} | {e.to for e in plan.edits_of(Rename)}
    new = [tool for tool, name in zip(catalog, names, strict=True) if name is None]
    fresh = iter(unique_names([(tool.source, tool.original_name) for tool in new], taken))
    final = [name or next(fresh) for name in names]
    if final == catalog.names:
        return catalog
    tools = [tool.relabelled(name=name) for tool, name in zip(catalog, final, strict=True)]
    return catalog.replace(tools=tools, routes=None, aliases={})


def find_drift(plan: Plan, catalog: Catalog) -> list[Drift]:
    """What changed in the sources' catalog since the plan was written.

    The tools of a source that failed to load are not counted as removed.
    """
    if not plan.fingerprints:
        return []
    now = fingerprints_of(under_planned_names(plan, catalog))
    down = {error.source for error in catalog.failures}
    drift = [Drift(name, "added") for name in now if name not in plan.fingerprints]
    for name, then in plan.fingerprints.items():
        if name not in now:
            drift += [] if then.source in down else [Drift(name, "removed")]
        elif now[name].interface != then.interface:
            drift.append(Drift(name, "changed"))
        elif now[name].spec != then.spec:
            drift.append(Drift(name, "reworded"))
    return drift
