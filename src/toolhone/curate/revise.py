"""Changes to the generated edits of a plan. None touches a person's edit."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from toolhone.core import Catalog, ToolSpec, rent
from toolhone.core.catalog import Route
from toolhone.core.names import is_portable
from toolhone.plan import Plan
from toolhone.plan.edits import Edit, Merge, MergeStyle, Rename
from toolhone.text.sentences import mentions

DESIGNED = "designed by"


def is_designed(edit: Edit) -> bool:
    return edit.reason.startswith(DESIGNED)


def generated_merges(plan: Plan) -> list[Merge]:
    """Those that rules made."""
    return [merge for merge in plan.edits_of(Merge) if not (merge.by_person or is_designed(merge))]


def without(plan: Plan, edits: Collection[Edit]) -> Plan:
    return plan.with_edits(edit for edit in plan.edits if edit.by_person or edit not in edits)


def with_merges(plan: Plan, merges: Sequence[Merge], style: MergeStyle | None = None) -> Plan:
    """Adds the merges, or words them anew if the plan has them."""
    members = {name for merge in merges for name in merge.operations}
    placing = [*plan.edits_of(Merge), *plan.edits_of(Rename)]
    plan = without(plan, [edit for edit in placing if members.intersection(edit.operations)])
    styled = (
        merge.model_copy(update={"style": style or merge.style}).stamped() for merge in merges
    )
    return _adding(plan, styled)


def with_names(plan: Plan, curated: Catalog, names: Mapping[str, str], reason: str) -> Plan:
    """New names by operation, for those that are shown as they are and that no merge names."""
    taken = names_in_use(curated)
    said = " ".join(merge.description for merge in plan.edits_of(Merge))
    written = []
    for name, new in names.items():
        spec = curated.operations[name].spec
        alone = curated.routes[name] == Route(name) and not mentions(said, name)
        if alone and new not in taken and is_portable(new):
            taken.add(new)
            tokens = _effect(spec, replace(spec, name=new))
            written.append(Rename(rename=name, to=new, reason=reason).stamped(tokens))
    return _adding(plan, written)


def names_in_use(curated: Catalog) -> set[str]:
    return {*curated.names, *curated.aliases, *curated.routes, *curated.uncurated.names}


def _adding(plan: Plan, edits: Iterable[Edit]) -> Plan:
    """A person's edits stay last, where they have the last word."""
    return plan.with_edits(sorted([*plan.edits, *edits], key=lambda edit: edit.by_person))


def _effect(old: ToolSpec, new: ToolSpec) -> int:
    return rent([new]) - rent([old])
