"""Counts in bounded memory."""

from collections import Counter
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class Tally(Generic[K]):
    """Past `most` keys the rarer half is forgotten, so a count is never more than the truth."""

    def __init__(self, most: int) -> None:
        self.counts: Counter[K] = Counter()
        self._most = most

    def add(self, key: K) -> bool:
        """Count it. True if keys were forgotten."""
        is_full = len(self.counts) >= self._most and key not in self.counts
        if is_full:
            # Among equals the newest stay, which may yet recur.
            ranked = sorted(self.counts.items(), key=lambda item: item[1])
            self.counts = Counter(dict(ranked[self._most // 2 :]))
        self.counts[key] += 1
        return is_full
