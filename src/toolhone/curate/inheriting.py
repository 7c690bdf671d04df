"""What a new plan takes over from the one that it replaces."""

from collections.abc import Sequence

from toolhone.core import Catalog
from toolhone.plan import Absorb, Drift, Edit, Hide, KeepApart, Merge, Plan, Rename, fingerprints_of


def inherited(earlier: Plan, catalog: Catalog, drift: Sequence[Drift], *, refresh: bool) -> Plan:
    """The earlier plan with today's fingerprints, less the edits that curation writes anew.

    A person's edits always stay. On a `refresh` so do the generated ones, unless they touch an
    operation that has drifted or that a person's edit has claimed.
    """
    own = [edit for edit in earlier.edits if edit.by_person]
    stale = {each.operation for each in drift} | placed_by(own)
    edits = [
        edit
        for edit in earlier.edits
        if edit.by_person or (refresh and stale.isdisjoint(edit.operations))
    ]
    # Only its fingerprint tells an operation that is gone from a misspelt one.
    texts = _mentions(earlier.with_edits(own))
    gone = {
        name: mark
        for name, mark in earlier.fingerprints.items()
        if name not in catalog.routes and name in texts
    }
    return earlier.replace(
        edits=edits,
        fingerprints=fingerprints_of(catalog) | gone,
        examples={name: own for name, own in earlier.examples.items() if name in catalog.routes},
        evidence=earlier.evidence if len(edits) == len(earlier.edits) and not drift else {},
    )


def placed_by(edits: Sequence[Edit]) -> set[str]:
    """The operations whose name or tool these edits settle, so that no new merge may take them."""
    placed: set[str] = set()
    for edit in edits:
        alone = isinstance(edit, KeepApart) and len(edit.operations) == 1
        if isinstance(edit, Merge | Rename | Hide) or alone:
            placed.update(edit.operations)
        elif isinstance(edit, Absorb) and edit.accepted:
            placed.add(edit.absorb)
    return placed


def _mentions(plan: Plan) -> str:
    return str(plan.replace(fingerprints={}, examples={}, evidence={}, sources=[]).to_document())
