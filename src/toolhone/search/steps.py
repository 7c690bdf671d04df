"""Brings along the operations that must run before those that a request asks for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from toolhone.core import ToolSpec
from toolhone.search.embedding import Vectors
from toolhone.search.ids import IdLinks, Kind
from toolhone.text.words import names_something, states_an_id

# The odds were fitted to pick one tool, and a request may need several.
_FLATTENING = 0.5
# A request that names nothing often means a thing from earlier in its conversation.
_NEEDED_WITHOUT_A_NAME = 0.4
_SECOND_STEP = 0.5
_ASIDE = 0.3
# Log odds, in the choice among the operations that give one kind of id.
_FINDS_BY_NAME, _NEEDS_AN_ID_TOO = 7.0, -1.5
_SEEN = 0.75

_Chances = Mapping[int, float]


class Steps:
    """Knows what comes first from the schemas, and from the sequences that were seen in use.

    Args:
        sources: Each operation's source, by its name.
        used: The operations that each solved request called, in order.
    """

    def __init__(
        self, specs: Sequence[ToolSpec], sources: Mapping[str, str], used: Iterable[Sequence[str]]
    ) -> None:
        self._links = IdLinks(specs, sources)
        rows = {spec.name: row for row, spec in enumerate(specs)}
        self._uses = Counter[int]()
        self._before: dict[int, Counter[int]] = defaultdict(Counter)
        for names in used:
            called = list(dict.fromkeys(rows[name] for name in names if name in rows))
            self._uses.update(called)
            for place, row in enumerate(called[1:], 1):
                self._before[row].update(called[:place])

    def raised(self, request: str, odds: Vectors, best: Sequence[int]) -> dict[int, float]:
        """The log odds of being needed at all, for the rows that another row needs.

        Args:
            odds: Each row's log odds of being what is asked for.
            best: The likeliest rows, best first.
        """
        top = float(odds[best[0]])
        chances = np.exp(_FLATTENING * (odds.astype(float) - top))
        asked = {row: float(chances[row]) for row in best}
        brought: dict[int, float] = defaultdict(float)
        if not states_an_id(request):
            named = names_something(request)
            needed = 1.0 if named else _NEEDED_WITHOUT_A_NAME
            first = self._look_ups(asked, odds, named)
            for share, step in ((1.0, first), (_SECOND_STEP, self._look_ups(first, odds, named))):
                for row, chance in step.items():
                    brought[row] += needed * share * chance
        for row, chance in asked.items():
            for earlier, times in self._before.get(row, {}).items():
                brought[earlier] += _SEEN * chance * times / (self._uses[row] + 1)
        return {
            row: top + float(np.log(chances[row] + chance)) / _FLATTENING
            for row, chance in brought.items()
            if chance > 0
        }

    def _look_ups(self, asked: _Chances, odds: Vectors, named: bool) -> _Chances:
        """Shares each operation's chance among those that could give it an id."""
        demand: dict[Kind, float] = defaultdict(float)
        for row, chance in asked.items():
            for kind in self._links.needs.get(row, ()):
                demand[kind] += chance
        found: dict[int, float] = defaultdict(float)
        for kind, chance in demand.items():
            suppliers = self._links.suppliers[kind]
            fit = [
                odds[each.row]
                + _FINDS_BY_NAME * (named and each.by_name)
                + _NEEDS_AN_ID_TOO * len(self._links.needs.get(each.row, ()))
                for each in suppliers
            ]
            shares = np.exp(np.array(fit) - max(fit))
            for each, share in zip(suppliers, shares / shares.sum(), strict=True):
                found[each.row] += chance * share * (_ASIDE if each.aside else 1.0)
        return found
