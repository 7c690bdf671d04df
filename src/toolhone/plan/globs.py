"""Spells out the lists and globs of `hide` and `annotate`, and leaves out drafts."""

from collections.abc import Iterator, Sequence

from toolhone.core.catalog import Catalog, fits, is_glob, nearly_named
from toolhone.core.router import operations_of
from toolhone.core.spec import Hints
from toolhone.plan.drift import Drift, recorded
from toolhone.plan.edits import Annotate, Edit, Hide, Rename
from toolhone.plan.model import Plan

_SAFER = {"read_only": True, "destructive": False, "idempotent": True, "open_world": False}


def hidden_by(plan: Plan) -> set[str]:
    """The operations that an expanded plan hides."""
    return {name for edit in plan.edits_of(Hide) for name in edit.operations}


def expanded(plan: Plan, catalog: Catalog, drift: Sequence[Drift] = ()) -> Plan:
    """The plan with only the edits that count, each naming operations of the uncurated catalog.

    A name that means nothing stays as it is, to be reported. A glob that does is dropped.
    """
    drifted = {each.operation: each.kind for each in drift}
    known = {*catalog.names, *plan.pipelines, *plan.fingerprints}
    edits: list[Edit] = []
    for edit in plan.edits:
        if isinstance(edit, Annotate | Rename) and not edit.accepted:
            continue
        if not isinstance(edit, Annotate | Hide):
            edits.append(edit)
            continue
        for pattern in edit.operations:
            names = [pattern] if pattern in known else meant_by(pattern, plan, catalog)
            if isinstance(edit, Hide) and not (names or catalog.failures):
                names = nearly_named([pattern], catalog.names)
            named = pattern in known or (len(names) == 1 and not is_glob(pattern))
            for name in names:
                single = edit.model_copy(update={edit.kind: name})
                if isinstance(single, Annotate) and (tool := catalog.get(name)) is not None:
                    single = _cautious(single, tool.spec.hints, named, drifted.get(name))
                edits.append(single)
    return plan.with_edits(edits)


def meant_by(pattern: str, plan: Plan, catalog: Catalog) -> list[str]:
    """The operations and pipelines that a pattern means, also those that are away today."""
    present = set(catalog.names)
    away = recorded(plan, [name for name in plan.fingerprints if name not in present])
    names = [*_tools_of(pattern, catalog), *_tools_of(pattern, away)]
    names += [name for name in plan.pipelines if fits(name, pattern)]
    return names if names or is_glob(pattern) else [pattern]


def _tools_of(pattern: str, catalog: Catalog) -> Iterator[str]:
    """A source that is itself a plan has merged tools, which edits can only name whole."""
    found = {operation.spec.name for operation in catalog.matching(pattern)}
    for tool in catalog:
        if any(operation.spec.name in found for operation in operations_of(tool)):
            yield tool.spec.name


def _cautious(edit: Annotate, declared: Hints, named: bool, drift: str | None) -> Annotate:
    """The edit without the claims of safety that its writer could not have checked.

    A glob vouches for no newcomer. Only a name overrules the source, and only until it changes.
    """
    if named and drift != "changed":
        return edit
    if not named and drift == "added":
        lapsed = set(_SAFER)
    else:
        lapsed = {key for key, safe in _SAFER.items() if getattr(declared, key) is (not safe)}
        if declared.destructive and not declared.read_only:
            lapsed.add("read_only")
    claims = [key for key in lapsed if getattr(edit, key) is _SAFER[key]]
    return edit.model_copy(update=dict.fromkeys(claims))
