"""Chooses the merges that bring a catalog within a number of tools, the closest families first."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from toolhone.curate.merging import MergeWriter
from toolhone.families import Family, Kinship
from toolhone.families.kinship import CLOSE, RELATED


@dataclass
class Choice:
    """Families to merge now, families to suggest, and what stood in the way of more."""

    merged: list[Family] = field(default_factory=list)
    suggested: list[Family] = field(default_factory=list)
    obstacles: Counter[str] = field(default_factory=Counter)


def choose_families(
    kinship: Kinship,
    writer: MergeWriter,
    surplus: int,
    apart: Sequence[Collection[str]] = (),
    again: Sequence[Collection[str]] = (),
) -> Choice:
    """Merge until there are `surplus` fewer tools, or until nothing related is left.

    A merge that costs more tokens than it saves is only ever suggested. No two names in one
    collection of `apart` share a tool. Each of `again` is merged first, if it still can be.
    """
    choice = Choice()
    cost: dict[Family, int] = {}

    def allowed(family: Family) -> bool:
        together = set(family.members)
        kept_apart = any(len(together.intersection(names)) > 1 for names in apart)
        if obstacle := "keep_apart" if kept_apart else writer.excess(family):
            choice.obstacles[obstacle] += 1
            return False
        cost[family] = writer.write(family).tokens
        # A small group may start to pay as it grows, but one that pays must not stop paying.
        return cost[family] <= 0 or not any(map(paying.get, family.members))

    paying: dict[str, Family] = {}
    choice.merged = [f for names in again if (f := kinship.family(names)) and allowed(f)]
    grouping = kinship.grouping(allowed, (name for f in choice.merged for name in f.members))
    removed = 0

    def count(family: Family) -> None:
        nonlocal removed
        if cost[family] <= 0:
            parts = {paying[name] for name in family.members if name in paying}
            removed += _fewer([family]) - _fewer(parts)
            paying.update(dict.fromkeys(family.members, family))

    for family in grouping.grow(CLOSE):
        count(family)
    close = set(grouping.families)
    looser = grouping.grow(RELATED)
    while removed < surplus and (joined := next(looser, None)):
        count(joined)
    for family in sorted(grouping.families, key=lambda f: (f not in close, cost[f])):
        wanted = surplus > 0 and cost[family] <= 0
        (choice.merged if wanted else choice.suggested).append(family)
        surplus -= _fewer([family]) if wanted else 0
    return choice


def _fewer(families: Iterable[Family]) -> int:
    return sum(len(family.members) - 1 for family in families)
