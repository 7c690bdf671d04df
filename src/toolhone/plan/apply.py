"""Turns the sources' catalog into the curated one. Evals, agents and the gateway all use this."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

from toolhone.core.catalog import Catalog, Layout, Precedent, Route
from toolhone.core.errors import did_you_mean
from toolhone.core.risk import risk_of
from toolhone.core.tool import Tool
from toolhone.execution.policy import Policy, matches, restrict
from toolhone.plan.drift import Drift, find_drift, under_planned_names
from toolhone.plan.edits import Absorb, Edit, Hide, KeepApart, Merge, Rename
from toolhone.plan.merging import MergedTool
from toolhone.plan.middleware import with_resilience, with_results
from toolhone.plan.model import Plan
from toolhone.plan.operations import View, edited

log = logging.getLogger("toolhone")

_MOST_DRIFT_LINES = 10


def absent_operations(plan: Plan, catalog: Catalog) -> set[str]:
    """What the plan knows and the catalog lacks today. Any other unknown name is an error."""
    present = {*catalog.names, *plan.pipelines}
    absent = plan.fingerprints.keys() - present
    merged = {edit.merge for edit in plan.edits_of(Merge)}
    renamed = {edit.to: edit.rename for edit in plan.edits_of(Rename)}
    for edit in plan.edits:
        for name in edit.operations:
            if name in present or name in absent:
                continue
            if name in merged or name in renamed:
                remedy = "Edits name operations as they are before any rename or merge."
            elif catalog.failures and not plan.fingerprints and not _names_a_tool(name, catalog):
                absent.add(name)  # it may belong to a source that is down
                continue
            else:
                remedy = did_you_mean(name, present) or "'toolhone export' lists the names."
            raise edit.error(f"there is no operation named '{name}'", remedy)
    return absent


def _names_a_tool(name: str, catalog: Catalog) -> bool:
    """Whether it is a present tool's name during a clash. Skipping that edit would be unsafe."""
    return any(name == f"{tool.source}_{tool.original_name}" for tool in catalog)


def with_persons_edits_first(plan: Plan) -> Plan:
    """The plan with generated merges giving up the operations that a person placed elsewhere."""
    claimed = {
        name
        for edit in plan.edits
        if isinstance(edit, Absorb | Merge | Rename) and edit.by_person
        for name in (edit.operations if isinstance(edit, Rename) else _placed_by(edit))
    }
    edits: list[Edit] = []
    for edit in plan.edits:
        if isinstance(edit, Merge) and claimed.intersection(edit.operations) and not edit.by_person:
            members = {value: name for value, name in edit.members.items() if name not in claimed}
            if not members or edit.merge in claimed:
                continue
            edit = edit.model_copy(update={"members": members}).stamped()
        edits.append(edit)
    return plan.with_edits(edits) if claimed else plan


def check_consistent(plan: Plan, operations: Collection[str]) -> None:
    """Each operation has one fate, and each new name is free."""
    fates: dict[str, Edit] = {}
    for edit in plan.edits:
        for name in _placed_by(edit):
            if name in fates:
                problem = (
                    f"'{name}' is already in the edit '{fates[name].kind}: {fates[name].subject}'"
                )
                raise edit.error(problem, "Keep one of the two.")
            fates[name] = edit
    for absorb in plan.edits_of(Absorb):
        if absorb.accepted and isinstance(fates.get(absorb.into), Absorb):
            raise absorb.error(f"'{absorb.into}' is absorbed itself", "Name the final survivor.")
    hidden = {name for edit in plan.edits_of(Hide) for name in edit.operations}
    taken = {name for name in operations if name not in hidden}
    new_names: set[str] = set()
    naming: list[tuple[str, Edit]] = [(edit.to, edit) for edit in plan.edits_of(Rename)]
    naming += [(edit.merge, edit) for edit in plan.edits_of(Merge)]
    for name, named in naming:
        if name in new_names or (name in taken and name not in named.operations):
            raise named.error(
                f"the name '{name}' is taken", "Old names stay in use; choose another."
            )
        new_names.add(name)
    _check_kept_apart(plan, fates)


def _placed_by(edit: Edit) -> list[str]:
    if isinstance(edit, Absorb):
        return [edit.absorb] if edit.accepted else []
    return edit.operations if isinstance(edit, Merge) else []


def _check_kept_apart(plan: Plan, fates: dict[str, Edit]) -> None:
    """Only a person's own merge contradicts `keep_apart`; a generated one gives way."""
    for rule in plan.edits_of(KeepApart):
        merges = [fate for name in rule.operations if isinstance(fate := fates.get(name), Merge)]
        for merge in merges:
            if merge.by_person and (len(rule.operations) == 1 or merges.count(merge) > 1):
                problem = f"the merge '{merge.merge}' goes against this edit"
                raise rule.error(problem, "Remove one of the two.")


def arranged(plan: Plan, tools: Mapping[str, Tool], changed: Collection[str]) -> Catalog:
    """The catalog that a model sees. A `changed` operation is neither merged nor absorbed."""
    hidden = {name for edit in plan.edits_of(Hide) for name in edit.operations}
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


def apply_plan(plan: Plan, catalog: Catalog) -> Catalog:
    """The curated catalog. It shares `catalog`'s connections, and has it as `original`.

    Drift is logged, and an operation whose parameters have changed is kept out of merges.
    """
    plan = with_persons_edits_first(plan)
    original = under_planned_names(plan, catalog)
    drift = find_drift(plan, original)
    _log_drift(plan, drift)
    changed = {each.operation for each in drift if each.kind == "changed"}
    absent = absent_operations(plan, original)
    check_consistent(plan, [*original.names, *plan.pipelines])
    tools = edited(plan, original, changed)
    absent |= set(original.names) - tools.keys()
    if plan.pipelines:
        from toolhone.plan.pipelines import build_pipelines

        pipelines = build_pipelines(plan, tools, absent, changed, partial=bool(original.failures))
        tools |= edited(plan, pipelines, changed)
    absent |= plan.pipelines.keys() - tools.keys()
    curated = arranged(plan, tools, changed)
    curated = curated.replace(
        examples=_examples(plan, curated),
        precedents=[
            Precedent(each.request, tuple((call.name, call.arguments) for call in each.calls))
            for each in plan.precedents
        ],
        layout=_layout(plan, curated, absent),
        failures=original.failures,
        middleware=original.middleware,
        upstreams=original.upstreams,
        original=original,
    )
    curated = with_resilience(plan, curated, tools, absent)
    return with_results(plan, restrict(curated, _policy(plan, curated, original, absent)), absent)


def _log_drift(plan: Plan, drift: list[Drift]) -> None:
    if drift:
        lines = [f"  {each}" for each in drift[:_MOST_DRIFT_LINES]]
        if len(drift) > len(lines):
            lines.append(f"  and {len(drift) - len(lines)} more")
        path = plan.path or "PLAN"
        log.warning(
            "The sources have drifted from the plan:\n%s\nTo update it: toolhone curate %s -o %s",
            "\n".join(lines),
            path,
            path,
        )


def _examples(plan: Plan, curated: Catalog) -> dict[str, list[str]]:
    survivors = {edit.absorb: edit.into for edit in plan.edits_of(Absorb)}
    examples: dict[str, list[str]] = {}
    for name, queries in plan.examples.items():
        if name in curated.routes:
            owner = name if name in curated.operations else survivors.get(name, name)
            examples.setdefault(owner, []).extend(queries)
    return examples


def _layout(plan: Plan, curated: Catalog, absent: set[str]) -> Layout:
    pinned = []
    for index, name in enumerate(plan.layout.pinned):
        if name in curated:
            pinned.append(curated.routes[name].tool if name in curated.routes else name)
        elif not absent and not curated.failures:
            problem, remedy = f"there is no tool named '{name}'", did_you_mean(name, curated.names)
            raise plan.error(problem, "layout", "pinned", index, remedy=remedy)
    return Layout(**dict(plan.layout) | {"pinned": tuple(dict.fromkeys(pinned))})


def _policy(plan: Plan, curated: Catalog, original: Catalog, absent: set[str]) -> Policy:
    rules = plan.policy
    for pattern in [] if absent or original.failures else [*rules.allow, *rules.deny]:
        if not any(matches(tool, pattern) for tool in (*original, *curated)):
            advice = did_you_mean(pattern, original.names)
            log.warning("The policy rule '%s' matches no operation. %s", pattern, advice)
    return Policy(rules.read_only, rules.allow, rules.deny)
