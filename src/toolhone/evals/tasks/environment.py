"""A task's environment, and the catalog under test with its calls sent there."""

import inspect
import os
import traceback
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from toolhone.core import Catalog, Tool, ToolResult
from toolhone.core.catalog import TeamPlan
from toolhone.core.errors import InputError, ToolError
from toolhone.core.jsontext import Json
from toolhone.core.loops import OneThread, in_thread
from toolhone.core.tool import current_invocation
from toolhone.evals.cases import Case, examples_from, precedents_from
from toolhone.evals.tasks.runtimes import executed
from toolhone.evals.tasks.task import Task, solved_requests, train_and_held_out
from toolhone.functions import tool
from toolhone.plan import Plan, apply_plan
from toolhone.schema.validate import SchemaTool
from toolhone.sources import aload, load
from toolhone.sources.combine import Part, combine
from toolhone.sources.find import find_sources
from toolhone.sources.plans import PlanFile

MakeEnvironment = Callable[[Json], Any]
OnCall = Callable[[str, Json, ToolResult], None]

_CONTRACT = "Name(task) must make an object with 'tools' and a method state()."


@dataclass(frozen=True)
class Environment:
    """The user's object, made for one task, and its tools.

    Its blocking code has one thread, so SQLite works and the calls of one reply keep their order.
    """

    task: Task
    made: Any
    catalog: Catalog
    thread: OneThread

    async def state(self) -> Any:
        """A copy, since the object may go on changing what it returned."""
        with _users_code(self.task, "state()"), self.thread.chosen():
            return deepcopy(await _called(self.made.state))


@asynccontextmanager
async def fresh_environment(make: MakeEnvironment, task: Task) -> AsyncIterator[Environment]:
    """Its servers are stopped at the end, and then its own `close` or `aclose` is called."""

    async def close(method: Callable[[], Any]) -> None:
        with _users_code(task, "close()"), thread.chosen():
            await _called(method)

    async with AsyncExitStack() as stack:
        thread = stack.enter_context(closing(OneThread()))
        with _users_code(task, "constructor"), thread.chosen():
            made = await _called(make, deepcopy(task.row.fields))
        if method := getattr(made, "aclose", None) or getattr(made, "close", None):
            stack.push_async_callback(close, method)
        with _users_code(task, "'tools'"), thread.chosen():
            tools = await in_thread(getattr, made, "tools", None)
            if inspect.ismethod(tools):
                tools = await _called(tools)
        if tools is None:
            raise InputError("the environment has no 'tools'", remedy=_CONTRACT)
        if isinstance(tools, Mapping):
            tools = [_under_its_key(*pair) for pair in tools.items()]
        given = tools if isinstance(tools, list | tuple) else [tools]
        catalog = await stack.enter_async_context(await aload(*given))
        if not callable(getattr(made, "state", None)):
            raise InputError("the environment has no method state()", remedy=_CONTRACT)
        yield Environment(task, made, catalog, thread)


def _under_its_key(name: str, value: Any) -> Any:
    is_plain = inspect.isroutine(value) or isinstance(value, partial)
    return tool(value, name=name) if is_plain else value


async def _called(function: Callable[..., Any], *arguments: Any) -> Any:
    value = await in_thread(function, *arguments)
    return await value if inspect.isawaitable(value) else value


@contextmanager
def _users_code(task: Task, part: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
        cause = f"{type(error).__name__}: {error}, at {place}"
        problem = f"the environment's {part} failed for the task '{task.id}' ({cause})"
        raise task.row.error(problem, "Correct either; --debug shows the traceback.") from error


@dataclass(frozen=True)
class Subject:
    """What a model is shown. No tool of `sources` ever runs: the environment's namesake does.

    Attributes:
        sources: The catalog before any plan. None shows the environment's own tools.
        precedents: How many to show, in place of the plan's number.
        solved: Requests to show them from, for a catalog that has none.
        unplanned: The operations of sources that were given beside the plan.
        team: In place of the plan's.
    """

    sources: Catalog | None = None
    plan: Plan | None = None
    profile: str | None = None
    precedents: int | None = None
    solved: Sequence[Case] = ()
    unplanned: frozenset[str] = frozenset()
    team: TeamPlan | None = None

    @classmethod
    def load(
        cls,
        *sources: str | os.PathLike[str],
        profile: str | None = None,
        skip: Iterable[str] = (),
        **options: Any,
    ) -> "Subject":
        """From at most one plan, and any other sources. The options are those of `load`."""
        found = find_sources(sources, skip) if sources else []
        plans = [each for each in found if isinstance(each, PlanFile)]
        plan = plans[0].plan if plans else None
        if plan is None and profile is not None:
            raise InputError("--profile names a part of a plan", remedy="Give the plan as SOURCE.")
        if plans[1:]:
            remedy = "To compare two, give one of them as --against."
            raise InputError("a task eval takes one plan as SOURCE", remedy=remedy)
        if not found or (plan is not None and not plan.sources and not found[1:]):
            return cls(None, plan, profile)
        parts = []
        groups: list[Sequence[Any]] = [plans, [each for each in found if each not in plans]]
        for group in filter(None, groups):
            with load(*group, profile=profile, **options) as catalog:
                parts.append(Part.of("", catalog))
            if group is not plans and catalog.original is not None:
                remedy = "Give the plan's own file as SOURCE."
                raise InputError("the source is a catalog that a plan has curated", remedy=remedy)
        whole = catalog.uncurated if len(parts) == 1 else combine(parts).uncurated
        planned = parts[0].whole.uncurated.names if parts[1:] and parts[0].whole else whole.names
        return cls(whole, plan, profile, unplanned=frozenset(whole.names) - frozenset(planned))

    def with_precedent_count(
        self, tasks: Sequence[Task], count: int
    ) -> "tuple[Subject, list[Task]]":
        """This, showing `count` precedents, and the tasks on which that can be scored.

        Without a plan's solved requests it takes the train split's, which is then left out.
        """
        if not count or (self.plan and (self.plan.examples or self.plan.precedents)):
            return replace(self, precedents=count), list(tasks)
        train, held_out = train_and_held_out(tasks)
        if not (train and held_out):
            problem = "--precedents needs solved tasks, and others to run"
            raise InputError(problem, remedy="Add tasks, so that some fall in each split.")
        return replace(
            self, precedents=count, solved=solved_requests(train, self.sources)
        ), held_out

    def lacking(self, environment: Catalog) -> list[str]:
        """The sources' operations that the environment cannot run."""
        return [name for name, _, runs in self._pairs(environment) if runs is None]

    def bound(
        self,
        environment: Catalog,
        on_call: OnCall = lambda *_: None,
        within: Environment | None = None,
    ) -> Catalog:
        """The catalog, with a plan's caches and limits as fresh as the environment.

        `on_call` is told of the calls that no executor sees.
        """
        catalog = environment
        if self.sources is not None or environment.original is None:
            tools = [
                _StandIn(shown, runs, on_call, within).relabelled(name=name)
                for name, shown, runs in self._pairs(environment)
            ]
            like = environment if self.sources is None else self.sources
            catalog = like.replace(tools=tools, aliases={}, routes=None, upstreams=())
        if self.plan is not None:
            catalog = self._curated(self.plan, catalog.uncurated)
        if self.solved:
            examples, precedents = examples_from(self.solved), precedents_from(self.solved)
            original = catalog.uncurated
            catalog = catalog.replace(examples=examples, precedents=precedents, original=original)
        if self.precedents is not None:
            catalog = catalog.replace(layout=replace(catalog.layout, precedents=self.precedents))
        return catalog.replace(team=self.team) if self.team else catalog

    def _curated(self, plan: Plan, original: Catalog) -> Catalog:
        if not self.unplanned:
            return apply_plan(plan, original, profile=self.profile, quiet=True)
        own = Catalog(each for each in original if each.spec.name not in self.unplanned)
        others = [each for each in original if each.spec.name in self.unplanned]
        return combine([Part("", whole=apply_plan(plan, own, quiet=True)), Part("", others)])

    def _pairs(self, environment: Catalog) -> Iterator[tuple[str, Tool, Tool | None]]:
        own = environment.uncurated
        shown = own if self.sources is None else self.sources
        for name, each in shown.operations.items():
            # Two servers may give one name, and then it stands for neither.
            is_its_own = shown.get(each.original_name) is each
            runs = own.get(name) or (own.get(each.original_name) if is_its_own else None)
            yield name, each, runs


class _StandIn(Tool):
    """Looks like one tool, and runs another."""

    def __init__(
        self, shown: Tool, runs: Tool | None, on_call: OnCall, within: Environment | None
    ) -> None:
        self.spec, self.source = replace(shown.spec, name=shown.original_name), shown.source
        self._shown, self._runs, self._on_call, self._within = shown, runs, on_call, within
        self.traits = shown.base.traits
        self.reads_context = runs is not None and runs.base.reads_context

    def result_schema(self) -> Json | None:
        return self._shown.result_schema()

    def prepare(self, arguments: Json) -> tuple[Json, Any]:
        if self._shown is not self._runs and isinstance(self._shown.base, SchemaTool):
            arguments = self._shown.prepare(arguments)
        return arguments, self._runs and self._runs.prepare(arguments)

    async def execute(self, prepared: tuple[Json, Any]) -> Any:
        if current_invocation.get() is not None:
            return await self._run(prepared[1])
        try:
            value = await self._run(prepared[1])
        except Exception as error:
            self._on_call(self.spec.name, prepared[0], ToolResult.from_exception(error))
            raise
        result = value if isinstance(value, ToolResult) else ToolResult.of(value)
        self._on_call(self.spec.name, prepared[0], result)
        return value

    async def _run(self, prepared: Any) -> Any:
        if self._runs is None:
            raise ToolError(f"{self.spec.name} is not available.", failure="unavailable")
        if self._within is None:
            return await self._runs.execute(prepared)
        with self._within.thread.chosen():
            return await executed(self._runs, prepared, self._within.made)
