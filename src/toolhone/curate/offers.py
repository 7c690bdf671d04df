"""Edits that `curate` only offers: risk hints, and prefixes for bare names.

Each is written with `accepted: false`, and does nothing until a person accepts it.
"""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

from toolhone.audit.findings import counted, listed
from toolhone.core import Catalog, rent
from toolhone.core.names import portable, split_words
from toolhone.core.risk import DESTRUCTIVE_VERBS, READ_VERBS, WRITE_VERBS, Risk, risk_of
from toolhone.core.router import Router
from toolhone.plan import Plan
from toolhone.plan.drift import Drift
from toolhone.plan.edits import Annotate, Edit, Rename
from toolhone.plan.globs import expanded, hidden_by
from toolhone.plan.operations import edited

# A write is not called harmless: nothing in its name tells `run_query` from `add_comment`.
_HINTS: dict[Risk, tuple[dict[str, Any], str]] = {
    Risk.READ: ({"read_only": True}, "seem only to read. Take out any that changes something"),
    Risk.WRITE: ({"read_only": False}, "may change something"),
    Risk.DESTRUCTIVE: ({"destructive": True}, "seem to delete or overwrite"),
}
_NO_HINTS = "gives no hints"
_NAMELESS_SOURCES = {"tools", "toolbox", "catalog", "specs", "main", "server", "herramientas"}


def is_offer(edit: Edit) -> bool:
    return isinstance(edit, Annotate | Rename) and not edit.accepted


def declined(earlier: Plan, drift: Iterable[Drift]) -> set[str]:
    """The operations that a person took out of the drafted hints, and that are as they were."""
    marks, annotations = earlier.fingerprints, earlier.edits_of(Annotate)
    reviewed = [edit for edit in annotations if is_offer(edit) or _NO_HINTS in edit.reason]
    sources = {marks[name].source for edit in reviewed for name in edit.operations if name in marks}
    still = {name for edit in annotations for name in edit.operations}
    still |= {each.operation for each in drift}
    return {name for name, mark in marks.items() if mark.source in sources} - still


def with_offers(
    plan: Plan, catalog: Catalog, curated: Catalog, declined: Collection[str] = ()
) -> Plan:
    """The plan with offers for the operations of `catalog` that it has none for yet."""
    offers = [*_prefixes(plan, catalog, curated), *_hints(plan, catalog, declined)]
    generated = [edit for edit in plan.edits if not edit.by_person]
    # A person's edits have the last word, so they stay after an offer that is accepted.
    return plan.with_edits([*generated, *offers, *(e for e in plan.edits if e.by_person)])


def offers_note(plan: Plan, path: str) -> list[str]:
    """What waits for a person in the plan at `path`, and the command that accepts it."""
    offers = [edit for edit in plan.edits if is_offer(edit)]
    command, lines = f"toolhone plan accept {shlex.quote(path)}", []
    if hinted := sum(len(edit.operations) for edit in offers if isinstance(edit, Annotate)):
        lines.append(
            f"Drafted risk hints for {counted(hinted, 'tool')} that had none. Review them in the "
            f"plan, then: {command} --hints"
        )
    if names := [edit.to for edit in offers if isinstance(edit, Rename)]:
        lines.append(f"Drafted clearer names ({listed(names)}). To use them: {command} --prefixes")
    return lines


def _hints(plan: Plan, catalog: Catalog, declined: Collection[str]) -> Iterator[Edit]:
    spelt_out = expanded(plan, catalog)
    settled = {*hidden_by(spelt_out), *declined}
    settled |= {
        name for edit in plan.edits_of(Annotate) if is_offer(edit) for name in edit.operations
    }
    groups: dict[tuple[str, Risk], list[str]] = defaultdict(list)
    for name, tool in edited(plan.with_edits(spelt_out.edits_of(Annotate)), catalog, ()).items():
        risk, inferred = risk_of(tool.spec)
        undeclared = tool.spec.hints.read_only is None or risk is Risk.DESTRUCTIVE
        if inferred and undeclared and name not in settled and not isinstance(tool, Router):
            groups[tool.source, risk].append(name)
    for source in dict.fromkeys(source for source, _ in groups):
        for risk in _HINTS:
            if names := groups.get((source, risk)):
                why = f"{source or 'the source'} {_NO_HINTS}; by their wording these"
                yield drafted(names, risk, why)


def drafted(names: list[str], risk: Risk, why: str) -> Edit:
    """`why` leads up to what they seem to do."""
    hints, meaning = _HINTS[risk]
    return Annotate(annotate=names, accepted=False, reason=f"{why} {meaning}", **hints).stamped()


def _prefixes(plan: Plan, catalog: Catalog, curated: Catalog) -> Iterator[Edit]:
    taken = {*plan.fingerprints, *curated.names, *curated.planned}
    taken |= {edit.to for edit in plan.edits_of(Rename)}
    settled = {edit.rename for edit in plan.edits_of(Rename)} | curated.planned.keys()
    shown = set(curated.names)
    for tool in catalog:
        name, source = tool.spec.name, tool.source
        if name in settled or name not in shown or not _is_bare(name, source):
            continue
        if (prefixed := portable(f"{source}_{name}")) not in taken:
            taken.add(prefixed)
            reason = f"'{name}' does not say what it acts on"
            tokens = rent([replace(tool.spec, name=prefixed)]) - rent([tool.spec])
            yield Rename(rename=name, to=prefixed, accepted=False, reason=reason).stamped(tokens)


def _is_bare(name: str, source: str) -> bool:
    """Whether it is a verb alone, to which its source's name would add something."""
    words, owner = split_words(name), set(split_words(source)) - _NAMELESS_SOURCES
    if len(words) != 1 or not owner or words[0] in owner:
        return False
    return any(words[0] in verbs for verbs in (READ_VERBS, WRITE_VERBS, DESTRUCTIVE_VERBS))
