"""Applies the edits that decide where each operation is found: hide, rename, merge and absorb."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

from toolhone.core.catalog import Catalog, Route
from toolhone.core.risk import risk_of
from toolhone.core.tool import Tool
from toolhone.plan.edits import Absorb, Hide, KeepApart, Merge, Rename
from toolhone.plan.merging import MergedTool
from toolhone.plan.model import Plan
from toolhone.plan.view import View

log = logging.getLogger("toolhone")


def arranged(plan: Plan, tools: Mapping[str, Tool], changed: Collection[str]) -> Catalog:
    """The catalog that a model sees. A `changed` operation is neither merged nor absorbed."""
    hidden = {edit.hide for edit in plan.edits_of(Hide)}
    offered = {name: tool for name, tool in tools.items() if name not in hidden}
    steady = {name: tool for name, tool in offered.items() if name not in changed}
    shown = dict(offered)
    routes = {name: Route(name) for name in offered}
    for rename in plan.edits_of(Rename):
        if (tool := offered.get(rename.rename)) is not None:
            shown[rename.rename] = View(replace(tool.spec, name=rename.to), tool)
            routes[rename.rename] = Route(rename.to)
    apart = [edit.operations for edit in plan.edits_of(KeepApart)]
    for merge in plan.edits_of(Merge):
        members = _mergeable(merge, steady, apart)
        # A namesake that has left the merge needs its name back.
        if not members or (merge.merge in offered and merge.merge not in _names(merge, members)):
            continue
        merged = MergedTool(merge, members)
        for value in members:
            shown[merge.members[value]] = merged
            routes[merge.members[value]] = merged.route(value)
    aliases = dict(offered)
    for absorb in plan.edits_of(Absorb):
        if absorb.accepted and absorb.absorb in steady and absorb.into in steady:
            old = offered[absorb.absorb]
            del shown[absorb.absorb]
            aliases[absorb.absorb] = View(
                old.spec, offered[absorb.into], absorb.fixed, absorb.renamed, stands_for=old
            )
            routes[absorb.absorb] = _through(absorb, old, routes[absorb.into])
    visible = {tool.spec.name: tool for tool in shown.values()}
    aliases = {name: tool for name, tool in aliases.items() if name not in visible}
    return Catalog(visible.values(), aliases=aliases, routes=routes)


def _names(merge: Merge, members: Mapping[str, Tool]) -> list[str]:
    return [merge.members[value] for value in members]


def _mergeable(merge: Merge, tools: Mapping[str, Tool], apart: list[list[str]]) -> dict[str, Tool]:
    """The members that are here and may share a tool, by selector value."""
    members = {value: tools[name] for value, name in merge.members.items() if name in tools}
    for group in apart:
        inside = [value for value in members if merge.members[value] in group]
        for value in inside if len(group) == 1 else inside[1:]:
            del members[value]
    levels = {value: risk_of(tool.spec).risk.level for value, tool in members.items()}
    riskier = [value for value, level in levels.items() if level > min(levels.values())]
    if riskier and not merge.force:
        log.warning(
            "%s stays out of '%s', being riskier than the rest. To merge it, add 'force: true'.",
            ", ".join(merge.members[value] for value in riskier),
            merge.merge,
        )
        return {value: tool for value, tool in members.items() if value not in riskier}
    return members


def _through(absorb: Absorb, old: Tool, survivor: Route) -> Route:
    """An absorbed operation's route: its own renaming, then its survivor's."""
    renamed = {}
    for name in old.spec.parameters:
        theirs = absorb.renamed.get(name, name)
        if (final := survivor.renamed.get(theirs, theirs)) != name:
            renamed[name] = final
    return Route(survivor.tool, survivor.arguments_for(absorb.fixed), renamed)
