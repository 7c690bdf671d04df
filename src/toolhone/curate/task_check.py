"""Whole tasks in a curation: the train split is learnt from, and the rest may refuse the plan."""

from collections.abc import Sequence
from dataclasses import dataclass

from toolhone.core import Catalog
from toolhone.core.jsontext import Json
from toolhone.evals.cases import MIN_TEST_CASES, Splits
from toolhone.evals.tasks.environment import Subject
from toolhone.evals.tasks.evaluation import Evaluator
from toolhone.evals.tasks.task import Task, chosen_tasks, solved_requests, train_and_held_out
from toolhone.plan import Plan

_RECORDED = ("success", "scored", "model_calls", "tokens")


@dataclass(frozen=True)
class TaskCheck:
    """Without `evaluate`, the tasks are only learnt from. `limit` is the most that are run."""

    tasks: Sequence[Task]
    evaluate: Evaluator | None = None
    limit: int | None = None

    def joined(self, splits: Splits | None, catalog: Catalog) -> Splits:
        """The cases' splits, with the train tasks' requests that no held-out one repeats."""
        train, dev, test = splits or Splits([], [], [])
        learnt, held_out = train_and_held_out(self.tasks)
        unseen = {case.key for case in (*dev, *test, *(task.case for task in held_out))}
        solved = [case for case in solved_requests(learnt, catalog) if case.key not in unseen]
        return Splits([*train, *solved], dev, test)

    async def judge(self, plan: Plan, catalog: Catalog) -> tuple[Plan, Json]:
        """The plan with its evidence, and the keys `tasks` and `refused` of the result."""
        if self.evaluate is None:
            return plan, {}
        _, held_out = train_and_held_out(self.tasks)
        # The tasks that it learnt from can only flatter a plan, so a loss on them still counts.
        tasks = held_out if len(held_out) >= MIN_TEST_CASES else self.tasks
        tasks = chosen_tasks(tasks, None, self.limit)
        result = (await self.evaluate(tasks, subject=Subject(catalog, plan))).to_json()
        evidence = {"agent": result["agent"], "verdict": result["verdict"]} | {
            side: {
                key: round(value, 3)
                for key in _RECORDED
                if (value := result[side][key]) is not None
            }
            for side in ("before", "after")
        }
        plan = plan.replace(evidence=plan.evidence | {"tasks": evidence})
        return plan, {"tasks": result, "refused": _refusal(result)}


def _refusal(result: Json) -> str | None:
    """A refusal costs nothing and a bad plan much, so it does not wait for significance."""
    if result["lost"] > result["gained"]:
        return f"it does worse on {result['lost']} of the tasks, and better on {result['gained']}"
    if not result["paired"]:
        return "no task was scored on both sides"
    if (more := result["after"]["errors"] - result["before"]["errors"]) > 0:
        return f"errors kept {more} more of its attempts from being scored than of the original's"
    return None
