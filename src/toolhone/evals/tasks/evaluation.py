"""Runs every task under each layout, one layout after another."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from time import perf_counter
from typing import Any, TypeVar

from toolhone.compose.result_types import learn_types
from toolhone.core import Catalog
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.core.loops import in_own_thread
from toolhone.core.secrets import redact
from toolhone.evals.cases import MIN_TEST_CASES, learnt_keys
from toolhone.evals.evaluation import CURRENT, TEAM, as_run, default_layouts, laid_out
from toolhone.evals.runner import FAILURES_BEFORE_GIVING_UP, Runner
from toolhone.evals.selectors import Crash, FunctionSelector, ModelSelector
from toolhone.evals.tasks.attempt import Attempt, by_function, by_model, watched
from toolhone.evals.tasks.environment import (
    Environment,
    MakeEnvironment,
    Subject,
    fresh_environment,
)
from toolhone.evals.tasks.goal import Goal, differences, replay
from toolhone.evals.tasks.results import TaskEvaluation, TaskSide
from toolhone.evals.tasks.task import Task
from toolhone.layouts import present
from toolhone.models import ModelError
from toolhone.models.prompt_fit import DoesNotFit
from toolhone.plan.mentions import stale_mentions, stale_warnings
from toolhone.runtime import ranks
from toolhone.search.finder import finder_of, share_finder
from toolhone.usage.bill import Bill

T = TypeVar("T")
Evaluator = Callable[..., Coroutine[Any, Any, TaskEvaluation]]

MAX_STEPS = 20
_ORIGINALS_TOP_K = "original, top-k"


async def evaluate_tasks(
    tasks: Sequence[Task],
    environment: MakeEnvironment,
    runner: Runner,
    subject: Subject | str | PathLike[str] | None = None,
    *,
    layouts: Sequence[str] = (),
    k: int | None = None,
    repeats: int = 1,
    max_steps: int = MAX_STEPS,
    against: Subject | None = None,
) -> TaskEvaluation:
    """By default the original runs, and then the curated catalog if there is a plan.

    Args:
        environment: Makes a fresh environment from a task's dict.
        runner: Its selector is the model, or the user's agent as a function.
        subject: A plan or another source, whose tools are shown in place of the environment's.
        max_steps: The most model calls for one turn of a task.
        against: Another plan, to be the baseline instead of the original.
    """
    agent = runner.selector
    if not isinstance(agent, ModelSelector | FunctionSelector):
        raise InputError(f"{agent.name} cannot run a task", remedy="Give a model or a function.")
    if isinstance(agent, FunctionSelector) and not agent.takes_tools:
        remedy = "Define it as function(query, tools): only those reach the environment."
        raise InputError(f"the agent '{agent.name}' takes no tools", remedy=remedy)
    if isinstance(subject, str | PathLike):
        subject = await in_own_thread(Subject.load, subject)
    subject = subject or Subject()
    job = _Job(tasks, environment, subject, against, runner, agent, k, repeats, max_steps)
    async with fresh_environment(environment, tasks[0]) as first:
        catalog, lacking = job.subject.bound(first.catalog), job.subject.lacking(first.catalog)
    if lacking and len(lacking) == len(catalog.uncurated):
        remedy = "Give its tools the names that they have in the sources, or give no SOURCE."
        raise InputError("the environment has none of the sources' tools", remedy=remedy)
    layouts = layouts or default_layouts(catalog, has_baseline=against is not None)
    for layout in layouts:
        laid_out(catalog, layout, k)  # a wrong name is told before any request is paid for
    layouts = list(dict.fromkeys(layouts if against is None else [CURRENT, *layouts]))
    await job.find_goals()
    if isinstance(agent, ModelSelector):
        turns = sum(len(task.turns) for task in tasks) * repeats * len(layouts)
        runner.notify(f"{turns:,} turns of up to {max_steps} requests each to {agent.name}.")
    sides = [await job.side_or_stand_in(layout, len(layouts) > 1) for layout in layouts]
    sides = [job.without_unjudged(side) for side in sides]
    warnings = [*_cautions(job, catalog, lacking), *job.warnings, *_errors(sides)]
    idle = [task.id for task in tasks if job.goals[task].idle]
    prices = runner.bill().prices.to_json()
    return TaskEvaluation(agent.name, len(tasks), repeats, sides, idle, warnings, catalog, prices)


async def result_types(
    tasks: Sequence[Task], environment: MakeEnvironment, sources: Catalog
) -> dict[str, Json]:
    """The shapes of what the tasks' own calls return, for a script's stubs."""
    results: list[tuple[str, Json, str]] = []
    for task in tasks:
        async with fresh_environment(environment, task) as made:
            results += (await replay(made, Subject(sources))).results
    known = ((sources[n].spec.name, given, text) for n, given, text in results if n in sources)
    return learn_types(known, sources.result_types)


@dataclass
class _Job:
    tasks: Sequence[Task]
    make: MakeEnvironment
    subject: Subject
    against: Subject | None
    runner: Runner
    agent: ModelSelector | FunctionSelector
    k: int | None
    repeats: int
    max_steps: int
    goals: dict[Task, Goal] = field(default_factory=dict)
    confirmed: set[Task] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    failures: list[ModelError] = field(default_factory=list)
    answered: bool = False
    ranked: Catalog | None = None

    async def find_goals(self) -> None:
        async def find(task: Task) -> None:
            self.goals[task] = await self._replayed(task)

        await self._each("replaying", self.tasks, find)

    async def _replayed(self, task: Task) -> Goal:
        async with fresh_environment(self.make, task) as environment:
            return await replay(environment, self.subject)

    async def side_or_stand_in(self, layout: str, is_compared: bool) -> TaskSide:
        side = await self._side(layout)
        too_large = next((each for each in self.failures if isinstance(each, DoesNotFit)), None)
        if too_large is None or self.answered:
            return side
        self.warnings.append(f"The {layout} layout does not fit {self.agent.name}. {too_large}")
        if layout != "original" or not is_compared:
            return side
        self.warnings.append("The baseline is the original catalog's top k instead.")
        return await self._side(_ORIGINALS_TOP_K)

    async def _side(self, layout: str) -> TaskSide:
        self.failures, self.answered, self.ranked = [], False, None
        # A whole round before the next, so that a run that is stopped has the most tasks.
        attempts = [Attempt(task, repeat) for repeat in range(self.repeats) for task in self.tasks]
        await self._each(layout, attempts, partial(self._attempt, layout, self.runner.bill()))
        return TaskSide(layout, attempts)

    async def _each(
        self, label: str, items: Sequence[T], work: Callable[[T], Awaitable[None]]
    ) -> None:
        waiting, done = iter(items[1:]), []

        async def worker(queue: Iterator[T]) -> None:
            for item in queue:
                await work(item)
                done.append(item)
                advance(len(done))

        with self.runner.progress(label, len(items)) as advance:
            # Alone, the first finds a wrong setting once, and fills the prompt cache.
            await worker(iter(items[:1]))
            try:
                async with asyncio.TaskGroup() as group:
                    for _ in range(self.runner.concurrency):
                        group.create_task(worker(waiting))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from errors.exceptions[0].__cause__

    async def _attempt(self, layout: str, bill: Bill, attempt: Attempt) -> None:
        task = attempt.task
        if self.goals[task].unjudged:
            return
        if not self.answered and len(self.failures) >= FAILURES_BEFORE_GIVING_UP:
            attempt.error = redact(str(self.failures[-1]))
            return
        async with fresh_environment(self.make, task) as environment:
            await self._run(attempt, await self._shown(environment, layout, attempt), bill)
            if attempt.error:
                return
            wrong = differences(self.goals[task].state, await environment.state())
        # An agent that crashed or ran out of steps has failed, whatever state it left.
        unsaid = [] if attempt.stops else task.unsaid(attempt.answers)
        unrun = [f"{name} did not run" for name in task.needs if name not in attempt.ran]
        attempt.faults = [*attempt.stops, *wrong, *unrun]
        attempt.faults += [redact(f"The answer does not hold '{text}'") for text in unsaid]
        if wrong and task not in self.confirmed:
            await self._confirm(task)

    async def _run(self, attempt: Attempt, tools: Catalog, bill: Bill) -> None:
        started = perf_counter()
        try:
            if isinstance(self.agent, ModelSelector):
                await by_model(attempt, self.agent, tools, bill, self.max_steps)
            else:
                await by_function(attempt, self.agent, tools, bill)
        except Crash as crash:
            attempt.stops.append(redact(str(crash)))
        except ModelError as error:
            self.failures.append(error)
            attempt.error = redact(str(error))
        attempt.seconds += perf_counter() - started
        self.answered |= bool(attempt.answers or attempt.model_calls or attempt.stops)

    async def _shown(self, environment: Environment, layout: str, attempt: Attempt) -> Catalog:
        binding = environment.catalog, attempt.note_call, environment
        if self.against is not None and layout == CURRENT:
            catalog = as_run(self.against.bound(*binding))
        elif layout == _ORIGINALS_TOP_K:
            original = self.subject.bound(*binding).uncurated
            catalog = laid_out(original, "top-k", self.k)
        else:
            catalog = laid_out(self.subject.bound(*binding), layout, self.k)
        catalog = catalog if layout == TEAM else catalog.replace(team=None)
        catalog = watched(catalog, attempt, only_nested=isinstance(self.agent, ModelSelector))
        if ranks(catalog):
            # A running agent has its index, so building one is no part of a task's time.
            last = self.ranked
            if last and (last.specs, last.solved) == (catalog.specs, catalog.solved):
                share_finder(catalog, last)
            self.ranked = catalog
            await in_own_thread(finder_of(catalog).warm)
        if catalog.layout.target != "mcp":
            return catalog
        # A gateway never sees the request, and gives precedents only with search results.
        served = present(catalog)
        return served.replace(layout=replace(served.layout, precedents=0))

    async def _confirm(self, task: Task) -> None:
        """A state that holds the time or a temporary path would fail every attempt."""
        self.confirmed.add(task)
        again = await self._replayed(task)
        if unsteady := differences(self.goals[task].state, again.state):
            reason = (
                f"Replaying its own calls twice left two states: {unsteady[0]}. "
                "Leave out of state() what changes from run to run."
            )
            self.goals[task] = Goal(None, unjudged=reason)

    def without_unjudged(self, side: TaskSide) -> TaskSide:
        attempts = [
            replace(attempt, error=self.goals[attempt.task].unjudged or attempt.error)
            for attempt in side.attempts
        ]
        return TaskSide(side.layout, attempts)


def _cautions(job: _Job, catalog: Catalog, lacking: Sequence[str]) -> Iterator[str]:
    tasks, agent, plan = job.tasks, job.agent, job.subject.plan
    learnt = learnt_keys(catalog, plan.learnt_from if plan else ())
    if seen := sum(task.case.key in learnt for task in tasks):
        yield (
            f"The plan learnt from {seen} of these {len(tasks)} tasks, which flatters it. "
            "Pass --split test to run only held-out ones."
        )
    if len(tasks) < MIN_TEST_CASES:
        yield f"With fewer than {MIN_TEST_CASES} tasks no verdict is claimed."
    if idle := [task.id for task in tasks if job.goals[task].idle]:
        yield (
            f"Doing nothing passes {len(idle)} of {len(tasks)} tasks, such as '{idle[0]}'. "
            "Give a task that only reads an 'answer'."
        )
    if keys := dict.fromkeys(f"'{key:.80}'" for task in tasks for key in task.unread_keys):
        yield f"Only a turn's 'calls' and 'answer' are checked, and not {', '.join(keys):.300}."
    if failed := [(t.id, said) for t in tasks if (said := job.goals[t].complaint)]:
        name, complaint = failed[0]
        yield (
            f"A task's own call fails in {len(failed)} of {len(tasks)} tasks. "
            f"In '{name}', {complaint:.300}"
        )
    if isinstance(agent, ModelSelector):
        yield from stale_warnings(stale_mentions(agent.system or "", catalog))
    if lacking:
        yield (
            f"The environment lacks {len(lacking)} of the sources' tools, such as {lacking[0]}. "
            "If a model calls one, the call fails."
        )
    free = sum(not turn.calls for task in tasks for turn in task.turns)
    if isinstance(agent, ModelSelector) and agent.tool_choice == "required" and free:
        yield f"{free} turns need no tool, so they ran with the tool choice 'auto'."
    long = sum(len(task.turns) > 1 for task in tasks)
    if isinstance(agent, FunctionSelector) and not agent.takes_history and long:
        yield (
            f"{long} tasks have several turns, and {agent.name} was not given the earlier ones. "
            "A function gets them in a parameter named 'history'."
        )


def _errors(sides: Sequence[TaskSide]) -> Iterator[str]:
    for side in sides:
        if errors := [attempt for attempt in side.attempts if attempt.error]:
            yield (
                f"{side.layout}: {len(errors)} of {len(side.attempts)} attempts ended in an error "
                f"and are not scored. The first, '{errors[0].task.id}': {errors[0].error}"
            )
