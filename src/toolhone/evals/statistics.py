"""Intervals and the paired test behind a verdict."""

from math import comb, sqrt

_Z_95 = 1.959963984540054
SIGNIFICANCE = 0.05


def wilson(right: int, total: int) -> tuple[float, float]:
    """The 95% Wilson score interval for a proportion."""
    if not total:
        return 0.0, 1.0
    share, z2 = right / total, _Z_95**2
    centre = share + z2 / (2 * total)
    margin = _Z_95 * sqrt(share * (1 - share) / total + z2 / (4 * total**2))
    scale = 1 + z2 / total
    low = 0.0 if right == 0 else (centre - margin) / scale
    high = 1.0 if right == total else (centre + margin) / scale
    return low, high


def exact_mcnemar(gained: int, lost: int) -> float:
    """The two-sided chance of so uneven a split if gains and losses were equally likely."""
    changed = gained + lost
    tail = sum(comb(changed, count) for count in range(min(gained, lost) + 1))
    return min(1.0, 2 * tail / (1 << changed))
