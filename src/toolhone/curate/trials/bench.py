"""Holds the best plan so far, and tries candidates against it on cases or on tasks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import ceil
from typing import NamedTuple, Protocol

from toolhone.core import Catalog
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.curate.constraints import lost_constraints
from toolhone.evals import Case
from toolhone.evals.evaluation import as_run, precedents_shown, shown_size
from toolhone.evals.model_cache import Meter
from toolhone.evals.scores import MOST_ERRORS, SAVING_THAT_MATTERS, Confusion, paired_test
from toolhone.models import ModelError
from toolhone.models.prompt_fit import DoesNotFit
from toolhone.plan import Plan, apply_plan

# A change that costs more must beat the noise of a few cases that flip either way.
_LEAST_GAIN = 2
_LEAST_GAIN_SHARE = 0.02


class Candidate(NamedTuple):
    label: str
    plan: Plan
    layout: str = "curated"
    """How an eval runs the plan: as it is, or as its team."""


class Measure(NamedTuple):
    """A candidate's result on the dev sample. `marks` has the share that was right, by item."""

    marks: Mapping[str, float]
    errors: list[str]
    tokens: float
    bill: float | None = None
    """Of an item once the prompt cache is filled. Without it, tokens are what it costs."""
    value_marks: Mapping[str, float] = {}


class Exam(Protocol):
    """What candidates are scored on."""

    @property
    def dev(self) -> list[Case]:
        """The requests of the dev sample."""

    def requests(self, curated: Catalog) -> int:
        """The most that a run over the dev sample is likely to send."""

    async def measure(self, candidate: Candidate, curated: Catalog) -> Measure:
        """Raises DoesNotFit."""

    async def confusions(self, plan: Plan, curated: Catalog) -> list[Confusion]:
        """What is mistaken for what in the train split, with no precedent to give it away."""


def decide(best: Measure | None, candidate: Measure) -> tuple[bool, str]:
    """Accept a gain, or as many right for clearly less. `best` is None if it did not fit."""
    errors = len(candidate.errors)
    if errors > MOST_ERRORS * (errors + len(candidate.marks)):
        return False, f"{errors} ended in an error"
    if best is None:
        return True, "it fits the model"
    test = paired_test(best.marks, candidate.marks).with_values(
        best.value_marks, candidate.value_marks
    )
    if best.bill and candidate.bill:
        change, cost = candidate.bill / best.bill - 1, "bill"
    else:
        change, cost = candidate.tokens / max(best.tokens, 1) - 1, "tokens"
    values = f", {test.values_lost} with values gone wrong" if test.values_lost else ""
    why = f"{test.gained} gained, {test.lost} lost{values}, {cost} {change:+.0%}"
    if test.verdict == "worse":
        return False, why
    if change > 0:
        return test.net >= max(_LEAST_GAIN, ceil(_LEAST_GAIN_SHARE * test.paired)), why
    # Two plans that get nothing right are no evidence that the cheaper is as good.
    as_good_for_less = change <= -SAVING_THAT_MATTERS and any(candidate.marks.values())
    return test.net > 0 or (test.net == 0 and as_good_for_less), why


@dataclass
class Budget:
    """The meter's cap, less what is `reserved` for the test.

    Cached replies count as spent, so that a run which resumes takes the same decisions.
    """

    meter: Meter
    reserved: int = 0
    ran_short: bool = False

    @property
    def left(self) -> int | None:
        meter = self.meter
        return None if meter.cap is None else meter.cap - meter.sent - meter.reused - self.reserved

    def affords(self, requests: int) -> bool:
        enough = self.left is None or requests <= self.left
        self.ran_short |= not enough
        return enough


@dataclass
class Bench:
    original: Catalog
    best: Candidate
    exam: Exam
    budget: Budget
    max_tools: int | None
    notify: Callable[[str], None]
    log: list[Json] = field(default_factory=list)
    """The prototype, then every candidate that was tried."""
    measure: Measure | None = None
    """The best candidate's, unless that did not fit the model."""
    _seen: set[object] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.curated = as_run(apply_plan(self.plan, self.original, quiet=True))

    @property
    def plan(self) -> Plan:
        return self.best.plan

    async def start(self) -> None:
        """Measure the prototype. Raises ModelError if the model answers nothing."""
        self.measure, why = await self._measured(self.best, self.curated)
        if self.measure and not self.measure.marks:
            raise ModelError(self.measure.errors[0])
        self._record(self.best.label, self.measure, self.measure is not None, why)

    async def attempt(self, candidate: Candidate) -> None:
        """Try a candidate, unless it breaks a rule or shows a model nothing new."""
        curated = self._admissible(candidate)
        if curated is None or not self.budget.affords(self.exam.requests(curated)):
            return
        measure, why = await self._measured(candidate, curated)
        accepted, why = decide(self.measure, measure) if measure else (False, why)
        self._record(candidate.label, measure, accepted, why)
        if accepted:
            self.best, self.curated, self.measure = candidate, curated, measure

    def _admissible(self, candidate: Candidate) -> Catalog | None:
        try:
            curated = as_run(apply_plan(candidate.plan, self.original, quiet=True))
            tools, now = (shown_size(each, self.exam.dev)[0] for each in (curated, self.curated))
        except (InputError, ImportError) as error:  # such as a name in use, or a missing extra
            self.notify(f"{candidate.label}: not tried. {error}")
            return None
        if _appearance(candidate, curated) in self._seen:
            return None
        lost = lost_constraints(self.original, curated).keys()
        if lost - lost_constraints(self.original, self.curated).keys():
            return None
        return None if self.max_tools and tools > max(self.max_tools, now) else curated

    async def _measured(self, candidate: Candidate, curated: Catalog) -> tuple[Measure | None, str]:
        self._seen.add(_appearance(candidate, curated))
        try:
            return await self.exam.measure(candidate, curated), ""
        except DoesNotFit as error:
            return None, str(error)

    def _record(self, label: str, measure: Measure | None, accepted: bool, why: str) -> None:
        entry: Json = {"candidate": label, "accepted": accepted, "why": why}
        if measure:
            entry |= {"right": round(sum(measure.marks.values())), "scored": len(measure.marks)}
            entry |= {"tokens": round(measure.tokens), "bill": measure.bill}
        self.log.append(entry)
        tally = f"{entry['right']} of {entry['scored']} right on dev, " if measure else ""
        self.notify(f"{label}: {tally}{'kept' if accepted else 'rejected'}")


def _appearance(candidate: Candidate, curated: Catalog) -> object:
    layout = replace(curated.layout, precedents=precedents_shown(curated))
    return candidate.layout, layout, tuple(spec.fingerprint for spec in curated.specs)
