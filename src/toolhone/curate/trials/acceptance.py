"""Whether the dev split supports a candidate."""

from math import ceil
from typing import NamedTuple

from toolhone.evals import Scores, compare

# A change that costs more must beat the noise of a few cases that flip either way.
_LEAST_GAIN = 2
_LEAST_GAIN_SHARE = 0.02
_TOKENS_THAT_MATTER = 0.1
_MOST_ERRORS = 0.2


class Measure(NamedTuple):
    """A plan's dev scores, and its tokens per case."""

    scores: Scores
    tokens: float


def decide(best: Measure | None, candidate: Measure) -> tuple[bool, str]:
    """Accept a gain, or the same accuracy for clearly fewer tokens. `best` is None if unfit."""
    errors = len(candidate.scores.errors)
    if errors > _MOST_ERRORS * len(candidate.scores.outcomes):
        return False, f"{errors} cases ended in an error"
    if best is None:
        return True, "it fits the model"
    _, _, gained, lost, paired = compare(best.scores, candidate.scores)
    change = candidate.tokens / max(best.tokens, 1) - 1
    why = f"{gained} gained, {lost} lost, {change:+.0%} tokens"
    if change > 0:
        return gained - lost >= max(_LEAST_GAIN, ceil(_LEAST_GAIN_SHARE * paired)), why
    # Two plans that get nothing right are no evidence that the cheaper is as good.
    as_good_for_less = change <= -_TOKENS_THAT_MATTER and candidate.scores.right > 0
    return gained > lost or (gained == lost and as_good_for_less), why
