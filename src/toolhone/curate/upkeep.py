"""Keeps a written plan up to date: add or remove a source, check the sources, accept a change.

Each function that changes the plan returns what it did, in sentences.
"""

import shlex
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from os import PathLike

from toolhone.audit.findings import counted, listed
from toolhone.core import Catalog
from toolhone.core.catalog import fits
from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.jsontext import Json
from toolhone.curate.constraints import lost_constraints
from toolhone.curate.inherit import under_kept_names, without_learnt
from toolhone.curate.offers import is_offer, offers_note, with_offers
from toolhone.keeping.gather import Gathered, entry_index, gather, names_of, source_named
from toolhone.mcp.config import instructions_of
from toolhone.plan import Plan, Slim, apply_plan, check_lossless
from toolhone.plan.differences import Difference, differences
from toolhone.plan.drift import find_drift, recorded, with_fingerprints
from toolhone.plan.edits import Annotate, Describe, Edit, Merge, Rename
from toolhone.plan.lock import LOCK_NAME, instructions_key, updated_lock
from toolhone.plan.merging.wording import description_of
from toolhone.plan.output import PlanOutput
from toolhone.plan.policy import mistakes_in, with_named_edits_kept
from toolhone.sources import aload
from toolhone.text.language import language_of

PlanPath = str | PathLike[str]
some_of = partial(listed, most=10)

_ACCEPTED = {
    "added": "Accepted as new",
    "changed": "Accepted with another schema or other hints",
    "reworded": "Accepted with another description",
    "moved": "Accepted with its address, method and path",
    "removed": "Accepted as gone",
    "instructions": "Accepted",
    "lock": f"Corrected in {LOCK_NAME}",
}


@dataclass(frozen=True)
class Check:
    plan: str
    operations: int
    differences: list[Difference]
    mistakes: list[str]
    """Rules that protect less than they read."""
    warnings: list[str]

    @property
    def passed(self) -> bool:
        return not (self.differences or self.mistakes)

    def to_json(self) -> Json:
        found = [vars(each) for each in self.differences]
        return {"passed": self.passed} | vars(self) | {"differences": found}


@asynccontextmanager
async def _opened(plan: Plan, gathered: Gathered) -> AsyncIterator[Catalog]:
    async with await aload(*gathered.known, *gathered.new) as loaded:
        yield under_kept_names(plan, loaded, gathered)


async def check(path: PlanPath, skip: Collection[str] = ()) -> Check:
    """Start the plan's sources and compare them with what it has accepted. Nothing is written."""
    file = PlanOutput.existing(path)
    plan, gathered = file.plan, gather(file.plan, file.path, skip=skip)
    async with _opened(plan, gathered) as catalog:
        curated = apply_plan(plan, catalog, quiet=True)
        found = differences(plan, file.lock, curated, instructions_of(catalog))
    warnings = [f"Not checked: {', '.join(sorted(gathered.away))}."] if gathered.away else []
    if file.lock is None and plan.fingerprints:
        warnings.append(
            f"The plan is not in a {LOCK_NAME}, so changes are named and not shown. "
            f"'toolhone plan accept {shlex.quote(str(path))}' writes one."
        )
    mistakes = list(map(str, mistakes_in(plan, curated)))
    return Check(str(path), len(catalog), found, mistakes, warnings)


async def accept(
    path: PlanPath, names: Sequence[str] = (), skip: Collection[str] = ()
) -> list[str]:
    """Take the sources as they are now: all, or the operations and sources that `names` mean."""
    file = PlanOutput.existing(path)
    plan, gathered = file.plan, gather(file.plan, file.path, skip=skip)
    async with _opened(plan, gathered) as catalog:
        instructions = instructions_of(catalog)
        found = differences(plan, file.lock, apply_plan(plan, catalog, quiet=True), instructions)
    meant = _meant(names, plan, catalog)
    chosen = [each for each in found if not names or each.operation in meant]
    drifted = {each.operation for each in chosen if each.kind not in ("instructions", "lock")}
    # One that only lacked its address is as it was, and keeps the edits that were made for it.
    same = drifted - {
        each.operation for each in find_drift(plan.replace(new_tools="hold"), catalog)
    }
    plan = with_fingerprints(plan, [catalog[name] for name in same]) if same else plan
    plan, notes = _with_accepted(plan, catalog, drifted - same)
    accepted = {each.operation for each in chosen}
    lock = updated_lock(file.lock, plan, catalog, instructions, accepted)
    file.write(plan, lock)
    lines = []
    for kind, label in _ACCEPTED.items():
        if these := [each.operation for each in chosen if each.kind == kind]:
            lines.append(f"{label}: {some_of(these)}.")
    lines = lines or ["Nothing that you named has changed." if found else "Nothing has changed."]
    if file.lock is None:
        lines.append(f"Wrote {LOCK_NAME}. Commit it with the plan.")
    if waiting := [each.operation for each in found if each not in chosen]:
        lines.append(f"Still not accepted: {some_of(waiting)}.")
    return lines + notes


def _meant(names: Iterable[str], plan: Plan, catalog: Catalog) -> set[str]:
    """The operations, here or gone, and the servers' instructions that names and globs mean."""
    present = set(catalog.names)
    known = Catalog([*catalog, *recorded(plan, [n for n in plan.fingerprints if n not in present])])
    sources = {tool.source for tool in known}
    keys = {instructions_key(source): source for source in sources}
    meant: set[str] = set()
    for name in names:
        # An exact name means one operation, though another source may have a namesake.
        tools = [known[name]] if name in known else known.matching(name)
        found = {tool.spec.name for tool in tools}
        if name not in known:
            found |= {tool.spec.name for tool in known if tool.source == name}
            found |= {key for key, source in keys.items() if fits(key, name) or source == name}
        if not found:
            remedy = did_you_mean(name, [*known.names, *sources]) or "'toolhone check' lists them."
            raise InputError(f"has no operation or source '{name}'", path=plan.path, remedy=remedy)
        meant |= found
    return meant


def _with_accepted(plan: Plan, catalog: Catalog, names: Collection[str]) -> tuple[Plan, list[str]]:
    """The plan with these operations as they are now, and no edit made for what they were."""
    if not names:
        return plan, []
    tools = Catalog(tool for tool in catalog if tool.spec.name in names)
    gone = [name for name in names if name not in tools]
    rules = [rule for policy in plan.policies for rule in policy.deny]
    lapsed = [r for r in rules if recorded(plan, gone).matching(r) and not catalog.matching(r)]
    plan = _without(with_named_edits_kept(plan), gone)
    edits = (
        _trimmed(e, tools.names) if isinstance(e, Describe | Annotate) else e for e in plan.edits
    )
    plan = with_fingerprints(plan.with_edits(filter(None, edits)), tools, gone)
    curated = apply_plan(plan, catalog, quiet=True)
    harmed = {*check_lossless(catalog, curated, plan).losses, *lost_constraints(catalog, curated)}
    notes = [
        f"The deny rule '{rule}' names only what is gone. If that has a new name, deny it too."
        for rule in lapsed
    ]
    for name in sorted(harmed.intersection(names)):
        edits = (_trimmed(e, [name]) if isinstance(e, Merge) else e for e in plan.edits)
        apart = plan.with_edits(filter(None, edits))
        if apart.edits != plan.edits:
            notes.append(f"{name} has left its merged tool, which no longer fits it.")
        else:
            notes.append(f"Review your edits of {name}: they leave out some of what it now says.")
        plan = apart
    curated = apply_plan(plan, catalog, quiet=True)
    for name, problem in check_lossless(catalog, curated, plan).losses.items():
        problem = f"the plan would lose the operation '{name}': {problem}. Nothing was written"
        raise InputError(problem, path=plan.path, remedy="Change the edit that names it.")
    notes += _overruled(plan, tools)
    offered = with_offers(plan, tools, curated)
    drafts = offered.with_edits(edit for edit in offered.edits if edit not in plan.edits)
    notes += offers_note(drafts, plan.path or "PLAN")
    return offered.replace(evidence={}), notes


def _overruled(plan: Plan, tools: Catalog) -> Iterator[str]:
    for edit in plan.edits_of(Annotate):
        for name in edit.operations if edit.accepted and edit.read_only else ():
            hints = tool.spec.hints if (tool := tools.get(name)) is not None else None
            if hints and not hints.read_only and (hints.read_only is False or hints.destructive):
                yield f"Review {name}: its source says that it writes, and the plan that it reads."


def _without(plan: Plan, gone: Collection[str]) -> Plan:
    """The plan less what was generated for these operations. A person's edits stay."""
    edits = (_trimmed(edit, gone) for edit in plan.edits)
    return without_learnt(plan.with_edits(filter(None, edits)), gone)


def _trimmed(edit: Edit, names: Collection[str]) -> Edit | None:
    """A generated edit without these operations, or None if nothing is left of it."""
    left = [name for name in edit.operations if name not in names]
    if edit.by_person or left == edit.operations:
        return edit
    if left and isinstance(edit, Annotate | Slim):
        return edit.model_copy(update={edit.kind: left}).stamped()
    if not (left and isinstance(edit, Merge)):
        return None
    members = {value: name for value, name in edit.members.items() if name in left}
    changes = {
        "members": members,
        "description": description_of(edit, list(members), language_of([edit.description])),
        "explain": {value: text for value, text in edit.explain.items() if value in members},
        "renamed": {name: pairs for name, pairs in edit.renamed.items() if name in left},
        "default": edit.default if edit.default in members else None,
    }
    # A merged tool may have the name of the member that is leaving.
    return None if edit.merge in names else edit.model_copy(update=changes).stamped()


def accept_offers(path: PlanPath, kinds: Collection[str], names: Sequence[str] = ()) -> list[str]:
    """Make the drafted edits of these kinds a person's own. No source is started."""
    file = PlanOutput.existing(path)
    plan = file.plan
    meant = _meant(names, plan, Catalog())
    edits, taken = [], []
    for edit in plan.edits:
        wanted = is_offer(edit) and edit.kind in kinds
        chosen = [name for name in edit.operations if wanted and (not names or name in meant)]
        rest = [name for name in edit.operations if name not in chosen]
        if not chosen:
            edits.append(edit)
            continue
        subject = {edit.kind: chosen} if rest else {}
        taken.append(edit.model_copy(update=subject | {"accepted": True, "auto": None}))
        edits.append(taken[-1])
        if rest:
            draft = edit.model_copy(update={edit.kind: rest})
            edits.append(draft if edit.by_person else draft.stamped())
    if not taken:
        return ["The plan has no such draft. 'toolhone curate' writes them."]
    plan = plan.with_edits(edits)
    if file.lock is not None:
        apply_plan(plan, file.lock.catalog(), quiet=True)  # a name may have been taken since
    file.write(plan, None)
    groups: dict[str, list[str]] = defaultdict(list)
    for edit in taken:
        groups[_meaning(edit)] += [edit.to] if isinstance(edit, Rename) else edit.operations
    return [f"Accepted as {meaning}: {some_of(these)}." for meaning, these in groups.items()]


def _meaning(edit: Edit) -> str:
    if not isinstance(edit, Annotate):
        return "names"
    return "destructive" if edit.destructive else "reads" if edit.read_only else "writes"


async def add(path: PlanPath, sources: Sequence[object], skip: Collection[str] = ()) -> list[str]:
    """Add the sources that the plan lacks, and accept their tools. Only they are started."""
    file = PlanOutput.existing(path)
    plan, gathered = file.plan, gather(file.plan, file.path, sources, skip)
    if not (added := gathered.added):
        return ["The plan has those sources already, and is left as it is."]
    # Without a record of them, the plan's own sources are needed to tell which names are in use.
    if file.lock is not None and plan.fingerprints:
        gathered.away |= names_of(gathered.known)
        gathered.known = []
    async with _opened(plan, gathered) as catalog:
        instructions = instructions_of(catalog)
    known = names_of(gathered.known)
    new = [tool for tool in catalog if tool.source not in known]
    if not new:
        raise InputError("the new sources have no tools", remedy="Check with 'toolhone export'.")
    accepted = [tool.spec.name for tool in new] if plan.fingerprints else catalog.names
    plan, notes = _with_accepted(plan.replace(sources=gathered.entries), catalog, accepted)
    file.write(plan, updated_lock(file.lock, plan, catalog, instructions, accepted))
    lines = [*gathered.notes, f"Added {', '.join(added)}: {counted(len(new), 'tool')}."]
    if prefixed := [tool.spec.name for tool in new if tool.spec.name != tool.original_name]:
        lines.append(f"The names in use stay, so these take a prefix: {some_of(prefixed)}.")
    curated = apply_plan(plan, catalog, quiet=True)
    if withheld := [tool.spec.name for tool in new if tool.spec.name not in curated.routes]:
        lines.append(f"The plan's rules withhold {some_of(withheld)}.")
    had = Gathered(list(file.plan.sources), []).variables
    if variables := [name for name in gathered.variables if name not in had]:
        lines.append(
            f"The plan holds no secrets. Set {', '.join(variables)}, also in the gateway's entry, "
            "which 'toolhone plan entry' prints."
        )
    return lines + notes


def remove(path: PlanPath, names: Sequence[str]) -> list[str]:
    """Take sources out. None is started, and what a person wrote of their tools stays."""
    file = PlanOutput.existing(path)
    plan = with_named_edits_kept(file.plan)
    sources = [source_named(plan, name) for name in dict.fromkeys(names)]
    indexes = {entry_index(plan.sources, source) for source in sources}
    out = names_of(sources)
    gone = [name for name, mark in plan.fingerprints.items() if mark.source in out]
    if not plan.fingerprints and any(edit.operations for edit in plan.edits):
        raise InputError(
            "does not record which source each edited operation is from",
            path=path,
            remedy=f"Run 'toolhone plan accept {shlex.quote(str(path))}' first, or edit the file.",
        )
    profiles = {
        name: profile.model_copy(update={"sources": [s for s in profile.sources if s not in out]})
        for name, profile in plan.profiles.items()
        if profile.sources
    }
    plan = _without(plan, gone).replace(
        sources=[entry for index, entry in enumerate(plan.sources) if index not in indexes],
        profiles=plan.profiles | profiles,
        evidence={},
    )
    plan = with_fingerprints(plan, (), gone)
    file.write(plan, file.lock and updated_lock(file.lock, plan, Catalog(), {}, ()))
    lines = [f"Removed {', '.join(names)}: {counted(len(gone), 'tool')}."]
    if left := [name for name in profiles if profiles[name] != file.plan.profiles[name]]:
        lines.append(f"Also taken out of the sources of the profiles: {some_of(left)}.")
    if named := [name for name in gone if name in plan.fingerprints]:
        lines.append(f"What you wrote of {some_of(named)} stays, and holds if it comes back.")
    return lines
