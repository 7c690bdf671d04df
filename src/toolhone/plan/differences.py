"""How the sources differ from what a plan has accepted, line by line."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from toolhone.core.catalog import Catalog
from toolhone.plan.apply import outcome_of
from toolhone.plan.drift import DriftKind, drift_of, find_drift
from toolhone.plan.globs import expanded
from toolhone.plan.lock import LOCK_NAME, Lock, has_accepted, instructions_key, spec_diff, text_diff
from toolhone.plan.model import Plan


@dataclass(frozen=True)
class Difference:
    operation: str
    """What `plan accept` calls it. For a server's instructions, `SOURCE:instructions`."""
    source: str
    kind: DriftKind | Literal["instructions", "lock"]
    summary: str
    diff: list[str]
    """From the lock to the source. Empty if the lock does not have the accepted version."""


def differences(
    plan: Plan, lock: Lock | None, curated: Catalog, instructions: Mapping[str, str]
) -> list[Difference]:
    """`curated` is the plan applied to its sources. One that is skipped has no differences."""
    catalog = curated.original if curated.original is not None else curated
    live = dict(zip(catalog.names, catalog, strict=True))
    locked = lock.operations if lock else {}
    # With `hold`, a plan that has accepted nothing differs in everything.
    drift = find_drift(plan.replace(new_tools="hold"), catalog)
    spelt_out = expanded(plan, catalog, drift)
    found = []
    for each in drift:
        name, mark = each.operation, plan.fingerprints.get(each.operation)
        source = live[name].source if name in live else plan.fingerprints[name].source
        old = None if each.kind == "added" else locked.get(name)
        is_known = each.kind == "added" or (old is not None and not drift_of(old, mark))
        diff = spec_diff(old, live.get(name)) if is_known else []
        found.append(
            Difference(name, source, each.kind, outcome_of(spelt_out, each, curated), diff)
        )
    drifted = {each.operation for each in drift}
    for name, mark in plan.fingerprints.items():
        if name in live and name not in drifted and live[name].base.endpoint and not mark.endpoint:
            drifted.add(name)
            summary = f"{name} was accepted without its address, method and path"
            diff = spec_diff(locked.get(name), live[name]) if name in locked else []
            found.append(Difference(name, live[name].source, "moved", summary, diff))
    if lock is not None:
        found += (each for each in _in_lock(plan, lock, catalog) if each.operation not in drifted)
    return [*found, *_in_instructions(plan, lock, instructions)]


def _in_lock(plan: Plan, lock: Lock, catalog: Catalog) -> Iterator[Difference]:
    """A reviewer reads the lock, so it must say what the plan has accepted."""
    skipped = {error.source for error in catalog.failures}
    for each in find_drift(plan, lock.catalog()):
        name = each.operation
        old, new = lock.operations.get(name), catalog.get(name)
        source = old.source if old is not None else plan.fingerprints[name].source
        if source not in skipped:
            summary = f"{name} is not in {LOCK_NAME} as the plan accepted it"
            yield Difference(name, source, "lock", summary, spec_diff(old, new))


def _in_instructions(
    plan: Plan, lock: Lock | None, live: Mapping[str, str]
) -> Iterator[Difference]:
    for source, text in live.items():
        diff = text_diff(lock.instructions.get(source, "") if lock else "", text)
        if not has_accepted(plan, lock, source, text):
            summary = "the server's instructions for the model have changed"
            yield Difference(instructions_key(source), source, "instructions", summary, diff)
        elif diff and lock is not None:
            summary = f"the server's instructions are not in {LOCK_NAME} as the plan accepted them"
            yield Difference(instructions_key(source), source, "lock", summary, diff)
