"""Changes to the generated edits of a plan. None touches a person's edit."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from toolhone.core import Catalog, ToolSpec, rent
from toolhone.core.catalog import Route
from toolhone.core.names import is_portable
from toolhone.core.secrets import redact
from toolhone.plan import Describe, Merge, Plan, Rename
from toolhone.plan.edits import Edit, MergeStyle
from toolhone.plan.operations import described
from toolhone.text.sentences import mentions


def generated_merges(plan: Plan) -> list[Merge]:
    return [merge for merge in plan.edits_of(Merge) if not merge.by_person]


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


def with_descriptions(plan: Plan, curated: Catalog, changes: Iterable[Describe]) -> Plan:
    """Each change joins its operation's `describe` edit, unless it would copy a secret."""
    earlier = {edit.describe: edit for edit in plan.edits_of(Describe)}
    written = []
    for change in changes:
        old = earlier.get(change.describe) or Describe(describe=change.describe).stamped()
        tool, text = curated.operations[change.describe], change.model_dump_json()
        spec = described(tool, change).spec
        if old.by_person or spec == tool.spec or redact(text) != text:
            continue
        joined = {
            "description": change.description or old.description,
            "parameters": old.parameters | change.parameters,
            "reason": f"{old.reason}; {change.reason}".lstrip("; "),
        }
        tokens = (old.tokens or 0) + _effect(tool.spec, spec)
        written.append(old.model_copy(update=joined).stamped(tokens))
    replaced = [earlier[edit.describe] for edit in written if edit.describe in earlier]
    return _adding(without(plan, replaced), written)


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
