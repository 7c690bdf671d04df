"""Turns the sources' catalog into the curated one. Evals, agents and the gateway all use this."""

import logging
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from toolhone.core.catalog import ON_PURPOSE, Catalog, Layout, Precedent, Route
from toolhone.core.errors import did_you_mean
from toolhone.core.jsontext import Json
from toolhone.core.risk import risk_of
from toolhone.core.router import operations_of
from toolhone.core.tool import Middleware, Tool
from toolhone.plan.drift import (
    FACTS,
    Drift,
    disabled_in,
    find_drift,
    has_changed,
    is_held,
    no_safer_than_accepted,
    under_planned_names,
)
from toolhone.plan.edits import Absorb, Edit, KeepApart, Merge, Rename
from toolhone.plan.globs import expanded, hidden_by
from toolhone.plan.mentions import (
    explained_anew,
    pointing_edits,
    with_current_names,
    with_neighbours,
)
from toolhone.plan.merging.tool import MergedTool
from toolhone.plan.middleware import with_resilience, with_results
from toolhone.plan.model import Plan
from toolhone.plan.operations import NestedCalls, View, edited, pinned_arguments
from toolhone.plan.policy import idle_rules, selected_tools, under_policy
from toolhone.schema.aliases import rename_keys

log = logging.getLogger("toolhone")

_MOST_DRIFT_LINES = 10


def apply_plan(
    plan: Plan,
    catalog: Catalog,
    *,
    profile: str | None = None,
    quiet: bool = False,
    needs_name: Callable[[Tool, str], bool] | None = None,
) -> Catalog:
    """The curated catalog. It shares `catalog`'s connections, and has it as `original`.

    Drift is logged. Under `new_tools: hold` an operation that has drifted is withheld; otherwise
    one whose parameters have changed is kept out of merges. No file is read.

    Args:
        profile: One of the plan's `profiles`, whose sources and policy narrow the result.
        quiet: Log neither drift nor a deny rule that matches nothing; the caller reports them.
        needs_name: Whether a host must see an operation as itself, and not behind the tool of
            that name. It is then neither merged, absorbed nor renamed.
    """
    original = under_planned_names(plan, catalog)
    drift = find_drift(plan, original)
    changed = {each.operation for each in drift if has_changed(each, plan, original)}
    written = expanded(plan, original, drift)
    plan = with_persons_edits_first(written)
    absent = absent_operations(plan, original)
    check_consistent(plan, [*original.names, *plan.pipelines])
    selected = selected_tools(plan, original, profile)
    every = edited(plan, _trusted(plan, original, drift), changed)
    held = {each.operation for each in drift if is_held(each, plan, original)}
    tools = {name: every[name] for name in selected.names if name in every and name not in held}
    absent |= set(original.names) - tools.keys()
    if plan.pipelines:
        from toolhone.plan.pipelines import build_pipelines

        partial = bool(original.failures) or len(selected) < len(original)
        tools |= edited(plan, build_pipelines(plan, tools, absent, changed, partial), changed)
    absent |= plan.pipelines.keys() - tools.keys()
    apart = _apart(plan, tools, needs_name) if needs_name else set()
    kept = (e for e in plan.edits if not (isinstance(e, Rename) and e.rename in apart))
    curated = arranged(plan.with_edits(kept) if apart else plan, tools, changed | apart)
    absent |= apart
    planned = {edit.merge: edit.operations for edit in written.edits_of(Merge)}
    every |= tools
    curated = curated.replace(
        examples=_examples(plan, curated),
        precedents=[
            Precedent(each.request, tuple((c.name, c.arguments) for c in each.calls), each.script)
            for each in plan.precedents
        ],
        planned=planned | {edit.to: edit.operations for edit in written.edits_of(Rename)},
        layout=_layout(plan, curated, absent),
        failures=original.failures,
        edited=[*original.edited, *(op for tool in every.values() for op in operations_of(tool))],
        reserved=[*original.reserved, *original.names, *plan.fingerprints, *disabled_in(plan)],
        middleware=(*_for_nested_calls(plan, original, selected, every), *original.middleware),
        upstreams=original.upstreams,
        result_types=catalog.result_types,
        team=plan.team and plan.team.planned(),
        original=original,
    )
    for rule in idle_rules(plan, curated, [profile] if profile else []):
        if not (quiet and rule.forbids):
            log.warning("%s", rule.error)
    for name, specialist in plan.team.specialists.items() if plan.team and not quiet else ():
        for at, glob in enumerate(specialist.tools):
            if not (glob in every or glob in absent or curated.matching(glob, hidden=True)):
                place = "team", "specialists", name, "tools", at
                remedy = did_you_mean(glob, every)
                log.warning("%s", plan.error(f"'{glob}' is no operation", *place, remedy=remedy))
    curated = with_resilience(plan, curated, tools, absent)
    curated = under_policy(plan, curated, profile, unsteady=changed | absent)
    curated = curated.replace(withheld=_withheld(plan, selected, curated, held, profile))
    curated = with_results(plan, curated, absent)
    if not quiet:
        _log_drift(plan, drift, curated)
    return curated if selected is original else curated.replace(original=selected)


def _apart(
    plan: Plan, tools: Mapping[str, Tool], needs_name: Callable[[Tool, str], bool]
) -> set[str]:
    behind = [(edit.rename, edit.to) for edit in plan.edits_of(Rename)]
    behind += [(name, edit.merge) for edit in plan.edits_of(Merge) for name in edit.operations]
    behind += [(name, edit.into) for edit in plan.edits_of(Absorb) for name in edit.operations]
    return {name for name, shown in behind if name in tools and needs_name(tools[name], shown)}


def _withheld(
    plan: Plan, selected: Catalog, curated: Catalog, held: Collection[str], profile: str | None
) -> dict[str, str]:
    """Under a profile, a caller is not told what others may use."""
    path = shlex.quote(plan.path or "PLAN")
    waiting = (
        "it is new or has changed since it was accepted. The user can review that with "
        f"'toolhone check {path}', and accept it with 'toolhone plan accept {path}'"
    )
    return {
        name: waiting if name in held else ON_PURPOSE
        for name in selected.names
        if name not in curated and profile is None
    } | dict.fromkeys(set(held).intersection(selected.names), waiting)


def _trusted(plan: Plan, catalog: Catalog, drift: Sequence[Drift]) -> list[Tool]:
    """The tools, none of which its source has made safer than it was accepted."""
    marks = {each.operation: plan.fingerprints.get(each.operation) for each in drift}
    return [
        no_safer_than_accepted(tool, mark) if (mark := marks.get(tool.spec.name)) else tool
        for tool in catalog
    ]


def _for_nested_calls(
    plan: Plan, original: Catalog, selected: Catalog, every: Mapping[str, Tool]
) -> list[Middleware]:
    pinned = [every[name] for name in pinned_arguments(plan) if name in every]
    usable = {
        id(op.base) for tool in selected if tool.spec.name in every for op in operations_of(tool)
    }
    barred = [op for tool in original for op in operations_of(tool) if id(op.base) not in usable]
    return [NestedCalls(pinned, barred)] if pinned or barred else []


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
    for pointing in pointing_edits(plan):
        if pointing.by_person and (name := pointing.neighbour or "") not in present | absent:
            problem = f"the neighbour '{name}' is no operation, and is not pointed to"
            log.warning("%s", pointing.error(problem, did_you_mean(name, present)))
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
    hidden = hidden_by(plan)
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
    hidden = hidden_by(plan)
    offered = {name: tool for name, tool in tools.items() if name not in hidden}
    steady = offered.keys() - set(changed)
    merges = _possible_merges(plan, offered, steady)
    calls = _calls(plan, merges)
    offered = with_current_names(offered, calls)
    shown = dict(offered)
    routes = {name: Route(name) for name in offered}
    for rename in plan.edits_of(Rename):
        if (tool := offered.get(rename.rename)) is not None:
            shown[rename.rename] = View(replace(tool.spec, name=rename.to), tool)
            routes[rename.rename] = Route(rename.to)
    for merge, members in merges:
        own = {value: offered[name] for value, name in members.items()}
        merged = MergedTool(explained_anew(merge, calls), own)
        for value, name in members.items():
            shown[name], routes[name] = merged, merged.route(value)
    aliases = dict(offered)
    pins = pinned_arguments(plan)
    for absorb in plan.edits_of(Absorb):
        if not (absorb.accepted and absorb.absorb in steady and absorb.into in steady):
            continue
        old, survivor = offered[absorb.absorb], offered[absorb.into]
        pinned = rename_keys(pins.get(absorb.absorb, {}), absorb.renamed)
        if obstacle := _obstacle(absorb, old, survivor, pinned, pins.get(absorb.into, {})):
            log.warning("%s is not absorbed into %s: %s", absorb.absorb, absorb.into, obstacle)
            continue
        fixed = absorb.fixed | pinned
        del shown[absorb.absorb]
        aliases[absorb.absorb] = View(old.spec, survivor, fixed, absorb.renamed, stands_for=old)
        routes[absorb.absorb] = _through(absorb, old, fixed, routes[absorb.into])
    visible = with_neighbours(plan, shown)
    aliases = {name: tool for name, tool in aliases.items() if name not in visible}
    return Catalog(visible.values(), aliases=aliases, routes=routes)


def _possible_merges(
    plan: Plan, offered: Mapping[str, Tool], steady: Collection[str]
) -> list[tuple[Merge, dict[str, str]]]:
    """Each merge that can be made today, with its operations by selector value."""
    apart = [edit.operations for edit in plan.edits_of(KeepApart)]
    tools = {name: offered[name] for name in steady}
    possible = []
    for merge in plan.edits_of(Merge):
        members = {value: merge.members[value] for value in _mergeable(merge, tools, apart)}
        # A namesake that has left the merge needs its name back.
        if members and (merge.merge not in offered or merge.merge in members.values()):
            possible.append((merge, members))
    return possible


def _calls(plan: Plan, merges: Sequence[tuple[Merge, Mapping[str, str]]]) -> dict[str, Route]:
    """How a model now reaches each operation whose name the plan takes away."""
    calls = {rename.rename: Route(rename.to) for rename in plan.edits_of(Rename)}
    for merge, members in merges:
        calls |= {
            name: Route(merge.merge, merge.choosing(value)) for value, name in members.items()
        }
    absorbed = {edit.absorb: edit.into for edit in plan.edits_of(Absorb) if edit.accepted}
    return calls | {old: calls.get(new, Route(new)) for old, new in absorbed.items()}


def _mergeable(merge: Merge, tools: Mapping[str, Tool], apart: list[list[str]]) -> dict[str, Tool]:
    """The members that are here and may share a tool, by selector value."""
    members = {value: tools[name] for value, name in merge.members.items() if name in tools}
    for group in apart:
        inside = [value for value in members if merge.members[value] in group]
        for value in inside if len(group) == 1 else inside[1:]:
            del members[value]
    traits = [tool.base.traits for tool in members.values()]
    if traits and traits.count(traits[0]) < len(traits):
        for value, tool in list(members.items()):
            if tool.base.traits:
                lost = ", ".join(tool.base.traits)
                message = "%s stays out of '%s', where it would lose its %s."
                log.warning(message, merge.members[value], merge.merge, lost)
                del members[value]
    classes = {value: risk_of(tool.spec) for value, tool in members.items()}
    # `curate` merged them as one class, and a later release may guess a read more warily.
    floor = int(not merge.by_person and all(each.inferred for each in classes.values()))
    levels = {value: max(each.risk.level, floor) for value, each in classes.items()}
    riskier = [value for value, level in levels.items() if level > min(levels.values())]
    if riskier and not merge.force:
        log.warning(
            "%s stays out of '%s', being riskier than the rest. To merge it, add 'force: true'.",
            ", ".join(merge.members[value] for value in riskier),
            merge.merge,
        )
        return {value: tool for value, tool in members.items() if value not in riskier}
    return members


def _obstacle(absorb: Absorb, old: Tool, survivor: Tool, pinned: Json, theirs: Json) -> str | None:
    """Why the old name would be less protected once its calls went to the survivor."""
    for name, value in pinned.items():
        takes = name in survivor.spec.parameters or name in theirs
        if not takes or absorb.fixed.get(name, value) != value or theirs.get(name, value) != value:
            return f"its pinned '{name}' could not be sent. Change 'renamed', 'fixed' or the pin."
    if old.base.traits != survivor.base.traits:
        return f"they differ in {', '.join({**old.base.traits, **survivor.base.traits})}."
    if risk_of(old.spec).risk.level > risk_of(survivor.spec).risk.level:
        return f"it is riskier. If {absorb.into} can do the same, say so with an 'annotate' edit."
    return None


def _through(absorb: Absorb, old: Tool, fixed: Json, survivor: Route) -> Route:
    """An absorbed operation's route: its own renaming, then its survivor's."""
    renamed = {}
    for name in old.spec.parameters:
        theirs = absorb.renamed.get(name, name)
        if (final := survivor.renamed.get(theirs, theirs)) != name:
            renamed[name] = final
    return Route(survivor.tool, survivor.arguments_for(fixed), renamed)


def _log_drift(plan: Plan, drift: Sequence[Drift], curated: Catalog) -> None:
    if not drift:
        return
    lines = [f"  {outcome_of(plan, each, curated)}" for each in drift[:_MOST_DRIFT_LINES]]
    if len(drift) > len(lines):
        lines.append(f"  and {len(drift) - len(lines)} more")
    path = shlex.quote(plan.path or "PLAN")
    lines.append(f"To review: toolhone check {path}")
    lines.append(f"To accept: toolhone plan accept {path}")
    log.warning("The sources have drifted from the plan:\n%s", "\n".join(lines))


def outcome_of(plan: Plan, drift: Drift, curated: Catalog) -> str:
    """What became of an operation that drifted. The plan's globs must be expanded."""
    if drift.kind == "removed" or drift.operation in curated.routes:
        return str(drift)
    if drift.operation in hidden_by(plan):
        outcome = "stays hidden"
    elif is_held(drift, plan, curated.uncurated):
        outcome = "is withheld until you accept it"
    else:
        outcome = "is withheld by the plan"
    return f"{drift.operation} {FACTS[drift.kind]}, and {outcome}"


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
    changes: Json = {"pinned": tuple(dict.fromkeys(pinned)), "target": plan.target or "agent"}
    return Layout(**plan.layout.model_dump(exclude={"auto"}) | changes)
