"""Holds the best plan so far, and tries candidates against it on the dev split, within a budget."""

from dataclasses import dataclass, field, replace
from math import ceil
from typing import NamedTuple

from toolhone.core import Catalog
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.curate.constraints import lost_constraints
from toolhone.evals import Case, Runner, compare, score_retrieval
from toolhone.evals.cases import MIN_TEST_CASES, Splits, sample_cases
from toolhone.evals.evaluation import as_run, precedents_shown, shown_size
from toolhone.evals.model_cache import Meter
from toolhone.evals.scores import Confusion, Scores
from toolhone.evals.selectors import MOST_TURNS
from toolhone.models import ModelError
from toolhone.models.prompt_fit import DoesNotFit
from toolhone.plan import Plan, apply_plan

# A change that costs more must beat the noise of a few cases that flip either way.
_LEAST_GAIN = 2
_LEAST_GAIN_SHARE = 0.02
_TOKENS_THAT_MATTER = 0.1
_MOST_ERRORS = 0.2

# Half the requests at most are kept for the test: the original, and a layout that may search.
_TEST_RUNS = 1 + MOST_TURNS
_DEV_RUNS_AIMED_FOR = 16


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


@dataclass(frozen=True)
class Budget:
    """Samples of the splits that the meter's cap can pay for.

    Cached replies count as spent, so that a run which resumes takes the same decisions.
    """

    meter: Meter
    train: list[Case]
    dev: list[Case]
    test: list[Case]

    @classmethod
    def over(
        cls, splits: Splits, meter: Meter, dev_limit: int | None, test_limit: int | None
    ) -> "Budget":
        left = _left(meter)
        test = sample_cases(splits.test, test_limit or _share(left, 2 * _TEST_RUNS))
        if left is not None and (left := left - _TEST_RUNS * len(test)) < -2 * len(test):
            raise InputError(
                f"scoring {len(test)} test cases before and after takes {2 * len(test)} requests",
                remedy="Raise --max-requests.",
            )
        dev = sample_cases(splits.dev, dev_limit or _share(left, _DEV_RUNS_AIMED_FOR))
        return cls(meter, sample_cases(splits.train, len(dev)), dev, test)

    def affords(self, requests: int) -> bool:
        left = _left(self.meter)
        return left is None or requests <= left - _TEST_RUNS * len(self.test)

    @property
    def trials(self) -> int | None:
        """How many runs over the dev sample can be paid for, if no case needs a search."""
        left = _left(self.meter)
        if left is None or not self.dev:
            return None
        return max(0, left - _TEST_RUNS * len(self.test)) // len(self.dev)

    def affords_run(self, catalog: Catalog) -> bool:
        """Whether a run over the dev sample leaves enough for the test, at worst."""
        return self.affords(len(self.dev) * (1 if catalog.layout.kind == "flat" else MOST_TURNS))


def _left(meter: Meter) -> int | None:
    return None if meter.cap is None else meter.cap - meter.sent - meter.reused


def _share(requests: int | None, runs: int) -> int | None:
    return None if requests is None else max(MIN_TEST_CASES, requests // runs)


@dataclass
class Bench:
    original: Catalog
    plan: Plan
    curated: Catalog
    runner: Runner
    budget: Budget
    max_tools: int | None
    log: list[Json] = field(default_factory=list)
    """The prototype, then every candidate that was tried."""
    short_of_requests: bool = False
    _best: Measure | None = None
    _seen: set[object] = field(default_factory=set)
    _confusions: list[Confusion] | None = None

    async def start(self) -> None:
        """Measure the prototype. Raises ModelError if the model answers nothing."""
        self._seen.add(_appearance(self.curated))
        self._best, why = await self._measure(self.curated, "prototype")
        if self._best and not self._best.scores.scored:
            raise ModelError(self._best.scores.errors[0])
        self._record("prototype", self._best, self._best is not None, why)

    async def attempt(self, label: str, plan: Plan) -> None:
        """Try a candidate, unless it breaks a rule or shows a model nothing new."""
        if (curated := self._admissible(plan)) is None:
            return
        if not self.budget.affords_run(curated):
            self.short_of_requests = True
            return
        self._seen.add(_appearance(curated))
        measure, why = await self._measure(curated, label)
        accepted, why = decide(self._best, measure) if measure else (False, why)
        self._record(label, measure, accepted, why)
        if accepted:
            self.plan, self.curated, self._best = plan, curated, measure

    async def confusions(self) -> list[Confusion]:
        """The model's mistakes on the train split, if it can be afforded; then the search's."""
        if self._confusions is None:
            train = self.budget.train
            self._confusions = []
            if self._best and self.budget.affords_run(self.curated):
                self._confusions += (
                    await self.runner.score(self.curated, train, "train")
                ).confusions
            self._confusions += score_retrieval(self.curated, train, examples=False).confusions
        return [each for each in self._confusions if each.expected in self.curated.operations]

    def _admissible(self, plan: Plan) -> Catalog | None:
        if plan == self.plan:
            return None
        try:
            curated = as_run(apply_plan(plan, self.original))
        except InputError:  # such as a new name that a person's edit already uses
            return None
        if _appearance(curated) in self._seen:
            return None
        lost = lost_constraints(self.original, curated).keys()
        if lost - lost_constraints(self.original, self.curated).keys():
            return None
        tools, now = (shown_size(each, self.budget.dev)[0] for each in (curated, self.curated))
        return None if self.max_tools and tools > max(self.max_tools, now) else curated

    async def _measure(self, curated: Catalog, label: str) -> tuple[Measure | None, str]:
        try:
            scores = await self.runner.score(curated, self.budget.dev, label)
        except DoesNotFit as error:
            return None, str(error)
        return Measure(scores, scores.prompt_tokens or shown_size(curated, self.budget.dev)[1]), ""

    def _record(self, label: str, measure: Measure | None, accepted: bool, why: str) -> None:
        entry: Json = {"candidate": label, "accepted": accepted, "why": why}
        if measure:
            scores, tokens = measure
            entry |= {"right": scores.right, "scored": len(scores.scored), "tokens": round(tokens)}
        self.log.append(entry)
        tally = f"{entry['right']} of {entry['scored']} right on dev, " if measure else ""
        self.runner.notify(f"{label}: {tally}{'kept' if accepted else 'rejected'}")


def _appearance(curated: Catalog) -> object:
    layout = replace(curated.layout, precedents=precedents_shown(curated))
    return layout, tuple(spec.fingerprint for spec in curated.specs)
