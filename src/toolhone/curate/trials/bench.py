"""Holds the best plan so far, and tries candidates against it on the dev split."""

from dataclasses import dataclass, field

from toolhone.core import Catalog, Json
from toolhone.core.errors import InputError
from toolhone.curate.constraints import lost_constraints
from toolhone.curate.trials.acceptance import Measure, decide
from toolhone.curate.trials.budget import Budget
from toolhone.evals import Runner, score_retrieval
from toolhone.evals.evaluation import shown_size
from toolhone.evals.fit import DoesNotFit
from toolhone.evals.scores import Confusion
from toolhone.models import ModelError
from toolhone.plan import Plan, apply_plan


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
            curated = apply_plan(plan, self.original)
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
    return curated.layout, tuple(spec.fingerprint for spec in curated.specs)
