"""How long each operation's results are, what another format would save, and their type."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from toolhone.compose.result_types import learn_types
from toolhone.core.jsontext import Json
from toolhone.execution.lean.formats import format_costs
from toolhone.execution.tracing.span import Span
from toolhone.usage.outline import PAGE_TOKENS

_TOKENS_WORTH_A_FORMAT = 200
_RESULTS_MEASURED = 8
_RESULTS_TYPED = 200


@dataclass
class Results:
    """Of one operation's calls that worked, as a model read them."""

    calls: int = 0
    tokens: int = 0
    largest: int = 0
    long: int = 0
    past_the_page: int = 0
    measured: int = 0
    _costs: Counter[str] = field(default_factory=Counter)

    def add(self, call: Span) -> None:
        tokens = call.result_tokens
        self.calls += 1
        self.tokens += tokens
        self.largest = max(self.largest, tokens)
        self.long += tokens > PAGE_TOKENS
        self.past_the_page += max(tokens - PAGE_TOKENS, 0)
        if call.result and tokens >= _TOKENS_WORTH_A_FORMAT and self.measured < _RESULTS_MEASURED:
            self.measured += 1
            # A text that is no JSON stays as it is in any format.
            costs = format_costs(call.result) or dict.fromkeys(("json", "markdown", "xml"), tokens)
            self._costs.update(costs | {"logged": tokens})

    def share_as(self, format: str | None) -> float:
        """The part of a sample's tokens that is left in that format."""
        return self._costs[format] / self._costs["logged"] if format and self.measured else 1.0


def result_types(calls: Iterable[Span], known: Mapping[str, Json] | None = None) -> dict[str, Json]:
    """From each operation's first results, and any later one that is its shortest or longest."""

    def telling() -> Iterator[tuple[str, Json, str]]:
        seen: dict[str, tuple[int, int, int]] = {}
        for call in calls:
            if (text := call.result) is not None:
                count, least, most = seen.get(call.name, (0, len(text), 0))
                seen[call.name] = (count + 1, min(least, len(text)), max(most, len(text)))
                if count < _RESULTS_TYPED or not least <= len(text) <= most:
                    yield call.name, call.arguments or {}, text

    return learn_types(telling(), known)
