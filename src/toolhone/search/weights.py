"""What each signal counts for in a tool's score. `benchmarks/search_weights.py` fits them."""

from collections.abc import Sequence

import numpy as np

from toolhone.search.embedding import Vectors

# The columns are the fields of `dense.Signals`, then BM25, then spelling.
# The first row is for tools without examples, and the second for tools with them. A fit without
# examples cannot weigh `head_start`, so the first rows have a cautious value of their own.
ENGLISH = (
    (0.15, 0.29, 0.33, 0.2, 0.13, -0.045, 1.0, 0.0),  # an earlier fit, as good as the script's
    (0.515, 0.313, 0.097, 0.22, 0.015, -0.103, 0.295, 0.0),
)
# An earlier fit, which holds up better from ten examples a tool: their words then tell more, and
# the description's clauses less.
ENGLISH_WITH_MANY = (0.45, 0.25, 0.2, 0.1, 0.1, -0.103, 1.0, 0.0)
MULTILINGUAL = (
    (0.258, 0.309, 0.144, -0.013, -0.167, -0.045, 0.08, 0.289),
    (0.625, 0.265, -0.031, 0.076, 0.04, -0.077, 0.133, 0.39),
)
ODDS_SCALE = 20
"""From a score, which is on the scale of a cosine, to log odds."""
_ENOUGH_EXAMPLES = 3
_MANY_EXAMPLES = (5, 10)
_CLOSE_ENOUGH = (0.4, 0.55)  # set by hand, without examples and with them


def weights_for(examples: Sequence[int], *, multilingual: bool) -> Vectors:
    """Between the two rows, by how many examples each tool has."""
    without, with_them = np.array(MULTILINGUAL if multilingual else ENGLISH, np.float32)
    if not multilingual:
        many = np.float32(np.interp(examples, _MANY_EXAMPLES, (0, 1)).mean())
        with_them = (1 - many) * with_them + many * np.array(ENGLISH_WITH_MANY, np.float32)
    learnt = _learnt(examples)
    blend: Vectors = (1 - learnt) * without + learnt * with_them
    return blend


def close_enough(examples: Sequence[int]) -> float:
    """The closeness at which a tool fits. Examples bring every request closer, so it rises."""
    return float(np.interp(_learnt(examples), (0, 1), _CLOSE_ENOUGH))


def _learnt(examples: Sequence[int]) -> float:
    return float(np.minimum(examples, _ENOUGH_EXAMPLES).mean()) / _ENOUGH_EXAMPLES
