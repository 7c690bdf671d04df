"""The attempts of each layout summed up, and two layouts compared task by task."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean

from toolhone.core import Catalog
from toolhone.core.jsontext import Json
from toolhone.evals.scores import (
    MOST_ERRORS,
    Comparison,
    Confusion,
    Verdict,
    mean_interval,
    paired_test,
    wilson,
)
from toolhone.evals.tasks.attempt import MEASURES, Attempt

_SIZES = ("spec_tokens", "cached_tokens")


@dataclass(frozen=True)
class TaskSide:
    """One layout's attempts. Those that ended in an error count as neither success nor failure."""

    layout: str
    attempts: Sequence[Attempt]

    @property
    def errors(self) -> list[str]:
        return [attempt.error for attempt in self.attempts if attempt.error]

    @property
    def error_share(self) -> float:
        return len(self.errors) / max(len(self.attempts), 1)

    def mean(self, measure: str) -> float | None:
        values = self.by_task(measure).values()
        return fmean(values) if values else None

    @property
    def confusions(self) -> list[Confusion]:
        """What ran in place of a task's own calls, in the attempts that failed."""
        pairs = Counter[tuple[str, str]]()
        for attempt in (each for each in self.attempts if each.faults):
            own = {name for turn in attempt.task.turns for name, _ in turn.calls}
            pairs.update(product(sorted(own - attempt.ran), sorted(attempt.ran - own)))
        return [Confusion(*pair, times) for pair, times in pairs.most_common()]

    def by_task(self, measure: str) -> dict[str, float]:
        """A mean for each task. Its repeats are not independent evidence, so it counts once."""
        values = defaultdict(list)
        for attempt in self.attempts:
            if attempt.error is None and (value := getattr(attempt, measure)) is not None:
                values[attempt.task.id].append(value)
        return {task: fmean(repeats) for task, repeats in values.items()}

    def to_json(self, idle: Sequence[str]) -> Json:
        scored = self.by_task("success")
        shares = list(scored.values())
        values = {name: list(self.by_task(name).values()) for name in (*MEASURES, *_SIZES)}
        return {
            "layout": self.layout,
            "scored": len(shares),
            "errors": len(self.errors),
            "success": fmean(shares) if shares else None,
            "interval": wilson(sum(shares), len(shares)) if shares else None,
            "always": shares.count(1) / len(shares) if shares else None,
            "doing_nothing": len(scored.keys() & idle) / len(shares) if shares else None,
            **{name: fmean(known) if known else None for name, known in values.items()},
            "intervals": {name: mean_interval(values[name]) for name in MEASURES},
            "cut_short": sum(bool(attempt.stops) for attempt in self.attempts),
            "attempts": [attempt.to_json() for attempt in self.attempts],
        }

    def against(self, before: "TaskSide") -> Comparison:
        return paired_test(before.by_task("success"), self.by_task("success"))

    def change_in(self, measure: str, before: "TaskSide") -> Json | None:
        """The mean difference on the tasks that both sides have. Less is better."""
        was, now = before.by_task(measure), self.by_task(measure)
        changes = [now[task] - was[task] for task in was if task in now]
        if not changes:
            return None
        test = paired_test(now, was)
        return {
            "mean": fmean(changes),
            "interval": mean_interval(changes),
            "fewer": test.gained,
            "more": test.lost,
            "p": test.p,
            "verdict": test.verdict,
        }


@dataclass(frozen=True)
class TaskEvaluation:
    """The first side is the baseline. `idle` has the tasks that doing nothing would pass."""

    agent: str
    tasks: int
    repeats: int
    sides: Sequence[TaskSide]
    idle: Sequence[str]
    warnings: Sequence[str]
    catalog: Catalog
    """As the first task was shown it. Its environment is closed."""
    prices: Json

    @property
    def after(self) -> TaskSide:
        return next((side for side in self.sides[1:] if side.layout == "curated"), self.sides[-1])

    @property
    def comparison(self) -> Comparison | None:
        return self.after.against(self.sides[0]) if self.sides[1:] else None

    @property
    def verdict(self) -> Verdict | None:
        if (comparison := self.comparison) is None:
            return None
        before, after = self.sides[0], self.after
        bills = before.mean("bill"), after.mean("bill") if after.mean("success") else None
        return comparison.weighed(bills, max(before.error_share, after.error_share))

    @property
    def failed(self) -> bool:
        """Whether it is worse, or too much of it ended in errors to tell."""
        errors = max(self.sides[0].error_share, self.after.error_share)
        return self.verdict == "worse" or errors > MOST_ERRORS

    def to_json(self) -> Json:
        """What `toolhone eval --tasks --json` prints."""
        before = self.sides[0]
        sides = {side.layout: side.to_json(self.idle) for side in self.sides}
        whole = {
            "agent": self.agent,
            "tasks": self.tasks,
            "repeats": self.repeats,
            "passed_by_doing_nothing": list(self.idle),
            "warnings": list(self.warnings),
            "prices": self.prices,
        }
        for side in self.sides[1:]:
            changes = {name: side.change_in(name, before) for name in MEASURES}
            sides[side.layout]["against_before"] = side.against(before)._asdict()
            sides[side.layout]["changes"] = changes
        brief = {
            layout: {key: value for key, value in side.items() if key != "attempts"}
            for layout, side in sides.items()
        }
        result = whole | brief[self.after.layout]
        if self.comparison is not None:
            result |= self.comparison._asdict() | {"verdict": self.verdict}
            result |= {"margin": self.comparison.margin}
            result |= {"before": brief[before.layout], "after": brief[self.after.layout]}
        return result | {"layouts": list(sides.values())}
