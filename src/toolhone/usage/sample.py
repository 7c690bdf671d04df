"""The conversations that a plan is priced on: the latest in the logs, or typical ones."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from toolhone.core import Catalog
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.text.sentences import summary_of
from toolhone.usage.logs import Logs
from toolhone.usage.outline import Outline, Step, Use, outline_of
from toolhone.usage.results import Results, result_types
from toolhone.usage.transcript import Transcript

TYPICAL = (
    "three requests, each answered after one call to any tool with a result of 300 tokens, under "
    "a system prompt of 500, in steady traffic"
)
_TYPICAL_CONVERSATIONS = 100
_MOST_STEPS = 20_000
_LATER_SHARE = 0.3
_FEWEST_TO_SPLIT = 10


@dataclass
class Sample:
    """A plan is chosen on `earlier` and reported on `later`. Too few to split are in both.

    Attributes:
        logs: None for typical conversations.
        calls: To each operation, in all the logs.
    """

    earlier: Sequence[Outline] = ()
    later: Sequence[Outline] = ()
    logs: Logs | None = None
    calls: Counter[str] = field(default_factory=Counter)
    results: dict[str, Results] = field(default_factory=lambda: defaultdict(Results))
    result_types: dict[str, Json] = field(default_factory=dict)

    @classmethod
    def of(cls, logs: Logs, catalog: Catalog) -> "Sample":
        sample = cls(logs=logs)
        calls = (call for each in sample.read(logs, catalog) for call in each.calls)
        sample.result_types = result_types(call for call in calls if call.name in catalog.routes)
        if not sample.calls:
            problem = "has no call to any of these tools"
            remedy = (
                "Give the logs of an agent that used them. `toolhone trace` lists what it called."
            )
            raise InputError(problem, path=", ".join(map(str, logs.paths)), remedy=remedy)
        return sample

    def read(self, logs: Logs, catalog: Catalog) -> Iterator[Transcript]:
        """Passes each on, for more to be learnt in the same pass."""
        latest: list[tuple[float, int, Outline]] = []
        steps = 0
        for number, transcript in enumerate(logs):
            for call in (call for call in transcript.calls if call.name in catalog.routes):
                self.calls[call.name] += 1
                if call.result is not None:
                    self.results[call.name].add(call)
            if (outline := outline_of(transcript)).steps:
                heapq.heappush(latest, (outline.start, number, outline))
                steps += len(outline.steps)
                while steps > _MOST_STEPS and len(latest) > _FEWEST_TO_SPLIT:
                    steps -= len(heapq.heappop(latest)[2].steps)
            yield transcript
        self.earlier = self.later = outlines = [outline for _, _, outline in sorted(latest)]
        if len(outlines) >= _FEWEST_TO_SPLIT:
            cut = len(outlines) - round(_LATER_SHARE * len(outlines))
            self.earlier, self.later = outlines[:cut], outlines[cut:]

    @classmethod
    def typical(cls, catalog: Catalog) -> "Sample":
        specs, count = catalog.specs, 3 * _TYPICAL_CONVERSATIONS
        steps = []
        for number in range(count):
            # A conversation's three tools lie far apart.
            spec = specs[(number // 3 + number % 3 * _TYPICAL_CONVERSATIONS) * len(specs) // count]
            request, use = summary_of(spec.description) or spec.name, Use(spec.name, 50, 300, 300)
            steps += [Step(0, 40, 8, (use,), request), Step(0, 0, 80)]
        outlines = [Outline(steps[at : at + 6], system=500) for at in range(0, len(steps), 6)]
        return cls(outlines, outlines)
