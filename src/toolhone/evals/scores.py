"""What happened on each case, summed up with intervals, and two such sums compared."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import comb, hypot, log2, sqrt
from random import Random
from statistics import fmean, median, quantiles
from typing import Literal, NamedTuple

from toolhone.core.jsontext import Json
from toolhone.core.secrets import redact
from toolhone.evals.cases import MIN_TEST_CASES, Case

_Z_95 = 1.959963984540054
SIGNIFICANCE = 0.05
_RESAMPLES = 1000
MOST_ERRORS = 0.2
"""The share of errors beyond which the rest are no fair sample."""

SAVING_THAT_MATTERS = 0.1

Verdict = Literal["better", "worse", "no worse and cheaper", "inconclusive", "unmeasured"]
NO_TOOL = "(no tool)"
RANKS = 5


def wilson(right: float, total: int) -> tuple[float, float]:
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


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """A 95% bootstrap interval for the mean, the same on every run. It takes two values."""
    if len(values) < 2:
        return None
    draw = Random(0).choices
    cuts = quantiles((fmean(draw(values, k=len(values))) for _ in range(_RESAMPLES)), n=40)
    return cuts[0], cuts[-1]


def exact_mcnemar(gained: int, lost: int) -> float:
    """The two-sided chance of so uneven a split if gains and losses were equally likely."""
    changed = gained + lost
    tail = sum(comb(changed, count) for count in range(min(gained, lost) + 1))
    return min(1.0, 2 * tail / (1 << changed))


@dataclass(frozen=True)
class Outcome:
    """One case's result. None stands for what does not apply, or was not measured."""

    case: Case
    chosen: tuple[str, ...] = ()
    right: bool = False
    """Whether the operations were the right ones, whatever their arguments."""
    tool_right: bool | None = None
    arguments_valid: bool | None = None
    values_right: bool | None = None
    ranks: tuple[int, ...] | None = None
    """For retrieval: where each needed operation stands in the top five, from 0."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float | None = None
    bill: float | None = None
    cached_tokens: int | None = None
    problem: str | None = None
    """What was wrong with the arguments, or why no choice was made. It counts as a miss."""
    error: str | None = None
    """Why the model's provider did not answer. Such a case is not scored."""

    @property
    def whole(self) -> bool:
        """The right operations, with no arguments that their schemas refuse."""
        return self.right and self.arguments_valid is not False

    def to_json(self) -> Json:
        return {
            "query": redact(self.case.query),
            "expected": list(self.case.expected or self.case.any_of),
            "chosen": list(self.chosen),
            "right": None if self.error else self.right,
            "problem": self.problem,
            "error": self.error,
        }


class Confusion(NamedTuple):
    expected: str
    chosen: str
    times: int


@dataclass(frozen=True)
class Scores:
    """A selector's results. Cases that ended in an error count as neither hit nor miss."""

    selector: str
    outcomes: Sequence[Outcome]

    @property
    def scored(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.error is None]

    @property
    def errors(self) -> list[str]:
        return [outcome.error for outcome in self.outcomes if outcome.error is not None]

    @property
    def right(self) -> int:
        return sum(outcome.right for outcome in self.scored)

    @property
    def marks(self) -> dict[str, float]:
        """A request that is repeated counts once, since its copies are not independent evidence."""
        return {outcome.case.key: outcome.whole for outcome in self.scored}

    @property
    def value_marks(self) -> dict[str, float]:
        """Of the whole calls whose case gives values, so that no loss counts in both marks."""
        checked = (outcome for outcome in self.scored if outcome.whole)
        return {o.case.key: o.values_right for o in checked if o.values_right is not None}

    @property
    def accuracy(self) -> float | None:
        """The share of cases in which exactly the right operations were chosen."""
        return _mean(outcome.right for outcome in self.scored)

    @property
    def whole_accuracy(self) -> float | None:
        """The share in which the arguments were valid too."""
        return _mean(outcome.whole for outcome in self.scored)

    @property
    def bill(self) -> float | None:
        """The mean per case in dollars, with the prompt cache."""
        return _mean(outcome.bill for outcome in self.scored)

    @property
    def error_share(self) -> float:
        return len(self.errors) / max(len(self.outcomes), 1)

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.right, len(self.scored))

    @property
    def prompt_tokens(self) -> float | None:
        """The mean per case as the provider counted, over all the case's requests."""
        return _mean(outcome.input_tokens for outcome in self.scored)

    @property
    def recall_at_5(self) -> float | None:
        return _mean(len(ranks) / needed for ranks, needed in self._rankings())

    @property
    def ndcg_at_5(self) -> float | None:
        return _mean(
            _gain(ranks) / _gain(range(min(needed, RANKS))) for ranks, needed in self._rankings()
        )

    def _rankings(self) -> list[tuple[tuple[int, ...], int]]:
        return [(o.ranks, len(o.case.expected) or 1) for o in self.scored if o.ranks is not None]

    @property
    def confusions(self) -> list[Confusion]:
        """What was chosen in place of what, most frequent first."""
        pairs: Counter[tuple[str, str]] = Counter()
        for outcome in self.scored:
            if outcome.right:
                continue
            wanted = outcome.case.expected or outcome.case.any_of[:1]
            missed = [name for name in wanted if name not in outcome.chosen]
            extra = [name for name in outcome.chosen if name not in wanted]
            pairs.update((a, b) for a in missed or wanted or [NO_TOOL] for b in extra or [NO_TOOL])
        return [Confusion(*pair, times) for pair, times in pairs.most_common()]

    def to_json(self) -> Json:
        scored = self.scored
        seconds = [outcome.seconds for outcome in scored if outcome.seconds is not None]
        whole = sum(outcome.whole for outcome in scored)
        return {
            "selector": self.selector,
            "cases": len(self.outcomes),
            "scored": len(scored),
            "right": self.right,
            "errors": len(self.errors),
            "whole_calls": whole,
            "whole_accuracy": self.whole_accuracy,
            "whole_interval": list(wilson(whole, len(scored))) if scored else None,
            "accuracy": self.accuracy,
            "interval": list(self.interval) if scored else None,
            "tool_accuracy": _mean(outcome.tool_right for outcome in scored),
            "arguments_valid": _mean(outcome.arguments_valid for outcome in scored),
            "argument_values": _mean(outcome.values_right for outcome in scored),
            "recall_at_5": self.recall_at_5,
            "ndcg_at_5": self.ndcg_at_5,
            "by_kind": _by_kind(scored),
            "prompt_tokens": self.prompt_tokens,
            "cached_tokens": _mean(outcome.cached_tokens for outcome in scored),
            "bill": self.bill,
            "reply_tokens": _mean(outcome.output_tokens for outcome in scored),
            "median_seconds": median(seconds) if seconds else None,
            "confusions": [confusion._asdict() for confusion in self.confusions[:20]],
            "misses": [outcome.to_json() for outcome in self.outcomes if not outcome.whole],
        }


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _gain(ranks: Iterable[int]) -> float:
    return sum(1 / log2(rank + 2) for rank in ranks)


def _by_kind(outcomes: Iterable[Outcome]) -> Json:
    kinds: Json = {}
    for outcome in outcomes:
        kind = ("no_tool", "one_tool", "several_tools")[min(len(outcome.case.answers[0]), 2)]
        tally = kinds.setdefault(kind, {"cases": 0, "right": 0})
        tally["cases"] += 1
        tally["right"] += outcome.whole
    return kinds


class Comparison(NamedTuple):
    """`gained` cases are right only after, and `lost` only before, of `paired` in all.

    Of those that are right on both sides, `values_gained` and `values_lost` count the same for
    the labelled values of their arguments.
    """

    verdict: Verdict
    p: float
    gained: int
    lost: int
    paired: int
    values_gained: int = 0
    values_lost: int = 0

    @property
    def net(self) -> int:
        """Gains less losses. Values count only against a change."""
        return self.gained - self.lost + min(0, self.values_gained - self.values_lost)

    def with_values(self, was: Mapping[str, float], now: Mapping[str, float]) -> "Comparison":
        """No gain in the choice of operations makes up for calling them with wrong values."""
        values = paired_test(was, now)
        worse = values.net < 0 and values.p < SIGNIFICANCE and self.paired >= MIN_TEST_CASES
        verdict = "worse" if worse else self.verdict
        return self._replace(verdict=verdict, values_gained=values.gained, values_lost=values.lost)

    @property
    def margin(self) -> float:
        """The largest loss, as a share of all, that the sample cannot rule out at 95%."""
        if not self.paired:
            return 1.0
        lost, gained = self.lost / self.paired, self.gained / self.paired
        most, least = wilson(self.lost, self.paired)[1], wilson(self.gained, self.paired)[0]
        return max(0.0, lost - gained + hypot(most - lost, gained - least))

    def weighed(self, bills: tuple[float | None, float | None], errors: float) -> Verdict:
        """The verdict, given each side's bill and the larger share of errors."""
        if not self.paired or errors > MOST_ERRORS:
            return "unmeasured"
        before, after = bills
        cheaper = before and after is not None and after <= (1 - SAVING_THAT_MATTERS) * before
        no_worse = self.net >= 0 and self.paired >= MIN_TEST_CASES
        if self.verdict == "inconclusive" and cheaper and no_worse:
            return "no worse and cheaper"
        return self.verdict


def compare(before: Scores, after: Scores) -> Comparison:
    """An exact paired test of whole calls and their values, on the cases that both sides scored."""
    return paired_test(before.marks, after.marks).with_values(before.value_marks, after.value_marks)


def paired_test(was: Mapping[str, float], now: Mapping[str, float]) -> Comparison:
    """A sign test on the keys that both have. More is better."""
    changes = [now[key] - was[key] for key in was if key in now]
    gained, lost = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
    p = exact_mcnemar(gained, lost)
    verdict: Verdict = "inconclusive"
    if p < SIGNIFICANCE and len(changes) >= MIN_TEST_CASES:
        verdict = "better" if gained > lost else "worse"
    return Comparison(verdict, p, gained, lost, len(changes))
