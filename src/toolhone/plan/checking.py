"""Finds edits that name nothing, or that contradict each other."""

from collections.abc import Collection

from toolhone.core.catalog import Catalog
from toolhone.core.errors import did_you_mean
from toolhone.plan.edits import Absorb, Edit, Hide, KeepApart, Merge, Rename
from toolhone.plan.model import Plan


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
    hidden = {edit.hide for edit in plan.edits_of(Hide)}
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
