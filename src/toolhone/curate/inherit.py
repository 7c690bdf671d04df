"""What a plan keeps when it is written again."""

import shlex
from collections.abc import Collection, Sequence

from toolhone.audit.findings import listed
from toolhone.core import Catalog
from toolhone.core.errors import InputError, SourceError
from toolhone.core.names import unique_names
from toolhone.curate.constraints import lost_constraints
from toolhone.curate.offers import is_offer
from toolhone.curate.propose import placed_by
from toolhone.curate.revise import is_designed
from toolhone.evals import Case
from toolhone.keeping.gather import Gathered, names_of
from toolhone.plan import Plan, apply_plan
from toolhone.plan.drift import (
    Drift,
    find_drift,
    fingerprints_of,
    held,
    under_planned_names,
    with_fingerprints,
)
from toolhone.plan.edits import Absorb, Describe, Edit, Merge, Pin
from toolhone.plan.lock import Lock

_BY_HAND = ("policy", "profiles", "pipelines", "resilience", "results")


def under_kept_names(plan: Plan, loaded: Catalog, gathered: Gathered) -> Catalog:
    """The sources' catalog, in which the names that the plan's users know stay as they are."""
    away = [SourceError("is skipped", source=name) for name in sorted(gathered.away)]
    if not plan.fingerprints and gathered.new:
        known = names_of(gathered.known)
        old = [tool for tool in loaded if tool.source in known]
        names = unique_names([(tool.source, tool.original_name) for tool in old])
        named = (tool.relabelled(name=name) for tool, name in zip(old, names, strict=True))
        plan = plan.replace(fingerprints=fingerprints_of(named))
    return under_planned_names(plan, loaded.replace(failures=away) if away else loaded)


def as_accepted(
    plan: Plan, lock: Lock | None, catalog: Catalog, sources: Collection[str]
) -> tuple[Catalog, list[str]]:
    """The catalog with these sources as the lock has them, and the names of what differs today.

    Raises InputError if something differs and the lock cannot say what it was.
    """
    live = dict(zip(catalog.names, catalog, strict=True))
    known = {mark.source for mark in plan.fingerprints.values()}.intersection(sources)
    # A tool that a person has switched off in the plan waits for nobody.
    off = {
        name
        for entry in plan.sources
        for name, mark in plan.fingerprints.items()
        if mark.source == entry.name and not entry.offers(mark.name or name)
    }
    drift = [
        name
        for name in (held(plan, catalog) if known else ())
        if (live.get(name) or plan.fingerprints[name]).source in known and name not in off
    ]
    if not drift:
        return catalog, []
    if lock is None or find_drift(plan, lock.catalog()):
        path = shlex.quote(plan.path or "PLAN")
        raise InputError(
            f"holds changes to {listed(drift)}, and its lock does not say what they were",
            path=plan.path,
            remedy=f"Run 'toolhone check {path}', then 'toolhone plan accept {path}'.",
        )
    tools = {name: tool for name, tool in live.items() if name not in drift}
    locked = {name: tool for name, tool in lock.operations.items() if name in live or name in drift}
    return catalog.replace(tools=(locked | tools).values(), routes=None, aliases={}), drift


def inherited(
    earlier: Plan, catalog: Catalog, drift: Sequence[Drift], *, refresh: bool, redesign: bool
) -> Plan:
    """The earlier plan with today's fingerprints, less the edits that curation writes anew.

    A person's edits always stay, and so does all that concerns a skipped source. On a `refresh`
    so do the generated ones, unless they touch an operation that has drifted or that a person's
    edit has claimed. A designer's stay while they still fit, unless there is to be a `redesign`.
    """
    skipped = {error.source for error in catalog.failures}
    away = {name for name, mark in earlier.fingerprints.items() if mark.source in skipped}
    claimed = placed_by([edit for edit in earlier.edits if edit.by_person])
    stale = claimed | {each.operation for each in drift}
    outgrown = claimed | _outgrown(earlier, catalog, drift)

    def lasts(edit: Edit) -> bool:
        if is_designed(edit) and not is_offer(edit):
            return not redesign and outgrown.isdisjoint(edit.operations)
        wanted = not redesign if is_designed(edit) else refresh and not is_offer(edit)
        return wanted and stale.isdisjoint(edit.operations)

    edits = [e for e in earlier.edits if e.by_person or away.intersection(e.operations) or lasts(e)]
    kept = set(map(id, edits))
    same = all(id(edit) in kept or is_offer(edit) for edit in earlier.edits) and not drift
    plan = earlier.replace(edits=edits, evidence=earlier.evidence if same else {})
    gone = earlier.fingerprints.keys() - away - set(catalog.names)
    return with_fingerprints(without_learnt(plan, gone), catalog, sorted(gone))


def _outgrown(plan: Plan, catalog: Catalog, drift: Sequence[Drift]) -> set[str]:
    """The operations that have changed in more than words, or whose design leaves out a rule."""
    changed = {each.operation for each in drift if each.kind != "reworded"}
    if not any(map(is_designed, plan.edits)):
        return changed
    lost = lost_constraints(catalog, apply_plan(plan, catalog, quiet=True)).keys()
    reworded = {each.operation for each in drift}
    return changed | (lost - (reworded_by_a_person(plan) - reworded))


def reworded_by_a_person(plan: Plan) -> set[str]:
    edits = (edit for edit in plan.edits if isinstance(edit, Describe | Merge | Absorb | Pin))
    return {name for edit in edits if edit.by_person for name in edit.operations}


def without_learnt(plan: Plan, gone: Collection[str]) -> Plan:
    """The plan less the requests that it learnt for these operations. A person's stay."""
    learnt = set(plan.learnt_from)
    examples = {
        name: [query for query in queries if name not in gone or Case(query).key not in learnt]
        for name, queries in plan.examples.items()
    }
    precedents = [
        each
        for each in plan.precedents
        if Case(each.request).key not in learnt
        or not any(call.name in gone and not call.arguments for call in each.calls)
    ]
    return plan.replace(
        examples={n: own for n, own in examples.items() if own}, precedents=precedents
    )


def refuse_to_replace(existing: Plan, source: Plan, sources: Collection[str]) -> None:
    """One plan is written over another only if that has nothing of its own.

    Args:
        sources: The names of the sources that only `existing` has.
    """
    own = [f"the source '{name}'" for name in sorted(sources)]
    documents = [edit.to_document() | {"tokens": None, "auto": None} for edit in source.edits]
    own += [
        f"the edit '{edit.kind}: {edit.subject}'"
        for edit in existing.edits
        if edit.by_person and edit.to_document() | {"tokens": None, "auto": None} not in documents
    ]
    written = existing.to_document()
    own += [
        f"its own '{key}'"
        for key in _BY_HAND
        if key in written and getattr(existing, key) != getattr(source, key)
    ]
    theirs = {entry.name: entry for entry in source.sources}
    own += [
        f"restrictions on '{entry.name}'"
        for entry in existing.sources
        if (other := theirs.get(entry.name))
        if other.restricted(entry.enabled_tools, entry.disabled_tools) != other.restricted(None, ())
    ]
    if own:
        raise InputError(
            f"has {own[0]}, which {source.path} lacks and writing would lose",
            path=existing.path,
            remedy="Give -o another file, or delete this one first.",
        )
