"""Chooses the merges that bring a catalog within a number of tools, the closest families first."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from toolhone.curate.merging import MergeWriter
from toolhone.families import Family, Kinship
from toolhone.families.kinship import CLOSE, RELATED


@dataclass
class Choice:
    """Families to merge now, families to suggest, and what stood in the way of more."""

    merged: list[Family]
    suggested: list[Family]
    obstacles: Counter[str]


def choose_families(
    kinship: Kinship,
    writer: MergeWriter,
    surplus: int,
    apart: Sequence[Collection[str]] = (),
    again: Sequence[Collection[str]] = (),
) -> Choice:
    """Merge until there are `surplus` fewer tools, or until nothing related is left.

    A merged tool that would cost more tokens than its members do as published is only ever
    suggested. No two names in one collection of `apart` share a tool. Each of `again` is merged
    first, if it still can be.
    """
    ledger = _Ledger(writer, apart)
    restored = [f for names in again if (f := kinship.family(names)) and ledger.within_limits(f)]
    grouping = kinship.grouping(name for family in restored for name in family.members)
    for family in grouping.grow(CLOSE, ledger.saves):
        ledger.record(family)
    close = set(grouping.families)
    # Looser families that save come before any that only cost no more than was published.
    for allowed, count in ((ledger.saves, ledger.saving), (ledger.is_bearable, ledger.paying)):
        looser = grouping.grow(RELATED, allowed)
        while count.removed < surplus and (joined := next(looser, None)):
            ledger.record(joined)
    choice = Choice(restored, [], ledger.obstacles)

    def rank(family: Family) -> tuple[bool, bool, int]:
        return ledger.tokens(family) > 0, family not in close, ledger.tokens(family)

    for family in sorted(grouping.families, key=rank):
        wanted = surplus > 0 and ledger.pays(family)
        (choice.merged if wanted else choice.suggested).append(family)
        surplus -= _fewer([family]) if wanted else 0
    return choice


class _Ledger:
    """What each family would cost. One pays if it costs no more than its members as published."""

    def __init__(self, writer: MergeWriter, apart: Sequence[Collection[str]]) -> None:
        self._writer, self._apart = writer, apart
        self._tokens: dict[Family, int | None] = {}
        self.obstacles: Counter[str] = Counter()
        self.saving, self.paying = _Tally(), _Tally()

    def within_limits(self, family: Family) -> bool:
        if family not in self._tokens:
            together = set(family.members)
            apart = any(len(together.intersection(names)) > 1 for names in self._apart)
            trial = "keep_apart" if apart else self._writer.attempt(family)
            if isinstance(trial, str):
                self.obstacles[trial] += 1
            self._tokens[family] = None if isinstance(trial, str) else trial.tokens
        return self._tokens[family] is not None

    def tokens(self, family: Family) -> int:
        return self._tokens[family] or 0

    def pays(self, family: Family) -> bool:
        return self.tokens(family) <= self._writer.saved_already(family)

    def saves(self, family: Family) -> bool:
        """Whether joining saves more than the parts did. Small groups may yet start to pay."""
        if not self.within_limits(family):
            return False
        parts = self.paying.parts(family)
        return not parts or self.tokens(family) <= sum(map(self.tokens, parts))

    def is_bearable(self, family: Family) -> bool:
        return self.within_limits(family) and (self.pays(family) or not self.paying.parts(family))

    def record(self, family: Family) -> None:
        self.saving.replace_parts(family, counts=self.tokens(family) <= 0)
        self.paying.replace_parts(family, counts=self.pays(family))


class _Tally:
    """Some of the families so far, and how many tools merging them would remove."""

    def __init__(self) -> None:
        self._homes: dict[str, Family] = {}
        self.removed = 0

    def parts(self, family: Family) -> set[Family]:
        return {self._homes[name] for name in family.members if name in self._homes}

    def replace_parts(self, family: Family, *, counts: bool) -> None:
        self.removed += _fewer([family] if counts else []) - _fewer(self.parts(family))
        for name in family.members:
            self._homes.pop(name, None)
        self._homes.update(dict.fromkeys(family.members if counts else (), family))


def _fewer(families: Iterable[Family]) -> int:
    return sum(len(family.members) - 1 for family in families)
