"""One step of a pipeline, steps in a row, and the record of their runs."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, Unpack, get_args

from toolhone.compose.values import Outputs, Reader, as_arguments, type_check
from toolhone.core.call import ToolResult
from toolhone.core.errors import DefinitionError, Failure, ToolError, did_you_mean
from toolhone.core.jsontext import Json
from toolhone.core.tool import Tool, as_tool
from toolhone.execution.journal import NO_FALLBACK, may_have_written, seems_to_write

Status = Literal["ok", "failed", "skipped", "fallback", "not_run"]
DEGRADED = "toolhone/degraded"
"""The key in a result's `meta` that lists the failures which its pipeline went on from."""

OnError = Literal["abort", "skip", "fallback"]
RESERVED_NAMES = ("input", "item", "previous")


@dataclass(frozen=True, slots=True)
class StepRun:
    """The outcome of one step.

    Attributes:
        status: `skipped` and `fallback` mean that the step failed and the pipeline went on.
        value: What the step passed on.
        error: Why it failed, also when the pipeline went on.
        parts: The outcome of each item, branch or inner step, in order.
        degraded: If the step's tool is a pipeline, the failures that it went on from.
    """

    name: str
    status: Status
    value: Any = None
    seconds: float = 0.0
    error: str | None = None
    failure: Failure | None = None
    parts: tuple["StepRun", ...] = ()
    degraded: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether it passed a value on."""
        return self.status not in ("failed", "not_run")


@dataclass(slots=True)
class Details:
    """What a step gathers while it runs, which is kept even if it then fails."""

    parts: list[StepRun] = field(default_factory=list)
    degraded: Sequence[str] = ()


@dataclass(frozen=True)
class PipelineRun:
    """One run of a pipeline, with an entry in `steps` for every step."""

    steps: tuple[StepRun, ...]
    seconds: float

    @property
    def ok(self) -> bool:
        """Whether it reached the end. See also `degraded`."""
        return self.steps[-1].ok

    @property
    def value(self) -> Any:
        """What the last step passed on, or None after an abort."""
        return self.steps[-1].value

    @property
    def outputs(self) -> dict[str, Any]:
        """What each finished step passed on, by its name. An abort keeps these."""
        return {step.name: step.value for step in self.steps if step.ok}

    @property
    def error(self) -> str | None:
        """Why it aborted."""
        failed = first_failed(self.steps)
        return f"Step '{failed.name}' failed: {failed.error}" if failed else None

    @property
    def degraded(self) -> list[str]:
        """A line for each failure that the pipeline went on from."""
        return list(_survived(self.steps, "", tolerated=False))


def first_failed(runs: Sequence[StepRun]) -> StepRun | None:
    return next((run for run in runs if run.status == "failed"), None)


def _survived(runs: Sequence[StepRun], prefix: str, *, tolerated: bool) -> Iterator[str]:
    for run in runs:
        if run.status == "ok":
            yield from (f"{prefix}{run.name}/{line}" for line in run.degraded)
            yield from _survived(run.parts, f"{prefix}{run.name}/", tolerated=True)
        elif run.ok or (tolerated and run.status == "failed"):
            yield f"{prefix}{run.name} ({run.status}): {run.error}"


class StepOptions(TypedDict, total=False):
    name: str
    transform: Callable[..., Any] | None
    expect: Any
    on_error: OnError
    fallback: Any


class SupportsAsTool(Protocol):
    """A pipeline or an agent."""

    def as_tool(self) -> Tool: ...


Work: TypeAlias = "Step | Tool | SupportsAsTool | Sequence[Work]"
"""What a step can run. A list is steps in a row."""


@dataclass(frozen=True, slots=True)
class Flow:
    """What a running step can reach: the executor, and the outputs so far."""

    call: Callable[[Tool, Json, tuple[str, ...]], Awaitable[ToolResult]]
    outputs: Outputs
    one_by_one: bool = False
    """Whether parallel steps must take turns, so that approvals are asked in a fixed order."""
    path: tuple[str, ...] = ()
    """The names of the steps that led here, which tell one call from every other."""
    writes: tuple[list[str | None], ...] = ()
    """For each of those steps, the tools that wrote under it; None for one that may have."""

    def including(self, name: str, value: Any) -> "Flow":
        return replace(self, outputs={**self.outputs, name: value})

    def inside(self, name: str) -> "Flow":
        return replace(self, path=(*self.path, name), writes=(*self.writes, []))


class Step:
    """Calls a tool with what the previous step passed on.

    Args:
        tool: A tool, a pipeline or an agent.
        name: How later steps and the run refer to it. By default the tool's name.
        transform: Makes the tool's arguments from `(value)` or `(value, outputs)`, where `outputs`
            holds `"input"` and each earlier step's output by name.
        expect: A type that the output must have, such as `list[str]`.
        on_error: `abort` the pipeline, `skip` (pass the previous value on) or use `fallback`.
        fallback: A value, a tool that gets the same arguments, or a `Step` that gets the same
            previous value.
    """

    def __init__(self, tool: Tool | SupportsAsTool, **options: Unpack[StepOptions]) -> None:
        self._tool = _as_tool(tool)
        self._configure(self._tool.spec.name, options)

    def _configure(self, default_name: str, options: StepOptions) -> None:
        self.named = "name" in options
        self.name = options.get("name", default_name)
        _check_options(self.name, options)
        transform, expected = options.get("transform"), options.get("expect")
        self._transform = None if transform is None else Reader(transform, "transform")
        self._check = None if expected is None else type_check(expected)
        self._on_error = options.get("on_error", "fallback" if "fallback" in options else "abort")
        fallback = as_tool(options.get("fallback"))
        self._fallback_sees_previous = isinstance(fallback, Step)
        is_tool = isinstance(fallback, Tool) or hasattr(fallback, "as_tool")
        self._fallback: Any = as_step(fallback) if is_tool else fallback

    def tools(self) -> Iterator[Tool]:
        """Every tool that this step may call."""
        yield from self._own_tools()
        if isinstance(self._fallback, Step):
            yield from self._fallback.tools()

    def entry(self) -> Tool | None:
        """The tool whose schema describes this step's input, if one does."""
        return self._tool

    def _own_tools(self) -> Iterator[Tool]:
        yield self._tool

    async def _perform(self, given: Any, flow: Flow, details: Details) -> Any:
        """Do the step's work, and return its value or raise."""
        result = await flow.call(self._tool, as_arguments(given, self._tool.spec), flow.path)
        spec = self._tool.spec
        if may_have_written(spec, result) if result.is_error else seems_to_write(spec):
            for noted in flow.writes:
                noted.append(None if result.is_error else spec.name)
        details.degraded = (result.meta or {}).get(DEGRADED, ())
        return result.unwrap()

    async def run(self, previous: Any, flow: Flow, name: str | None = None) -> StepRun:
        """Run the step under its error rule. A failure is an outcome, never an exception."""
        started, details = perf_counter(), Details()
        given, name = previous, name or self.name
        flow = flow.inside(name)
        try:
            if self._transform is not None:
                given = await self._transform(previous, flow.outputs)
            value = await self._perform(given, flow, details)
            value = value if self._check is None else self._check(value)
            seconds, parts = perf_counter() - started, tuple(details.parts)
            return StepRun(name, "ok", value, seconds, None, None, parts, tuple(details.degraded))
        except (Exception, SystemExit) as raised:
            failed = ToolResult.from_exception(raised)
        try:
            status, value = await self._recover(previous, given, flow, failed)
            error = failed.text
        except ToolError as second:
            why = NO_FALLBACK if str(second) == NO_FALLBACK else f"(and its fallback: {second})"
            status, value, error = "failed", None, f"{failed.text} {why}"
        seconds = perf_counter() - started
        return StepRun(name, status, value, seconds, error, failed.failure, tuple(details.parts))

    async def _recover(
        self, previous: Any, given: Any, flow: Flow, failed: ToolResult
    ) -> tuple[Status, Any]:
        if self._on_error == "abort":
            return "failed", None
        if self._on_error == "skip":
            return "skipped", previous
        if not isinstance(self._fallback, Step):
            return "fallback", _fresh(self._fallback)
        if not all(tool.spec.hints.read_only for tool in self._fallback.tools()):
            if failed.failure == "denied":  # nothing may work round a refusal
                return "failed", None
            # Steps in a row may fall back to undoing their work, but never to doing it again.
            written, again = set(flow.writes[-1]), {t.spec.name for t in self._fallback.tools()}
            if written & {None, *again} or (written and not isinstance(self, Chain)):
                raise ToolError(NO_FALLBACK)
        value = previous if self._fallback_sees_previous else given
        run = await self._fallback.run(value, flow.inside("fallback"))
        if not run.ok:
            raise ToolError(str(run.error))
        return "fallback", run.value if self._check is None else self._check(run.value)


class Chain(Step):
    """Steps in a row, each of which can read the outputs before it."""

    def __init__(self, steps: Sequence[Work], **options: Unpack[StepOptions]) -> None:
        if not isinstance(steps, list | tuple) or not steps:
            raise DefinitionError("A pipeline needs a list of at least one step.")
        built = [as_step(step) for step in steps]
        names = step_names([(step.name, step.named) for step in built])
        self._steps = dict(zip(names, built, strict=True))
        self._configure("steps", options)

    def entry(self) -> Tool | None:
        return next(iter(self._steps.values())).entry()

    def _own_tools(self) -> Iterator[Tool]:
        for step in self._steps.values():
            yield from step.tools()

    async def run_each(self, value: Any, flow: Flow) -> list[StepRun]:
        runs: list[StepRun] = []
        for name, step in self._steps.items():
            if runs and not runs[-1].ok:
                runs.append(StepRun(name, "not_run"))
                continue
            runs.append(await step.run(value, flow, name))
            value = runs[-1].value
            flow = flow.including(name, value)
        return runs

    async def _perform(self, given: Any, flow: Flow, details: Details) -> Any:
        details.parts = await self.run_each(given, flow)
        require_all(details.parts)
        return details.parts[-1].value


def as_step(work: Work) -> Step:
    if isinstance(work, Step):
        return work
    return Chain(work) if isinstance(work, list | tuple) else Step(_as_tool(work))


def require_all(parts: Sequence[StepRun]) -> None:
    """Fail a step as its first failed part did."""
    if failed := first_failed(parts):
        raise ToolError(f"{failed.name}: {failed.error}", failure=failed.failure or "tool_error")


def _as_tool(candidate: object) -> Tool:
    # First, since a LangChain tool has an `as_tool` too, which gives another LangChain tool.
    candidate = as_tool(candidate)
    if isinstance(candidate, Tool):
        return candidate
    if hasattr(candidate, "as_tool"):
        return _as_tool(candidate.as_tool())
    raise DefinitionError(
        f"A step needs a tool, and {candidate!r} is not one. Decorate a function with @tool, "
        "or take a tool from a catalog: catalog['name']."
    )


def _check_options(name: str, options: StepOptions) -> None:
    known = StepOptions.__annotations__
    if unknown := options.keys() - known.keys():
        wrong = min(unknown)
        raise DefinitionError(f"A step has no option '{wrong}'. {did_you_mean(wrong, known)}")
    if options.get("name") in RESERVED_NAMES:
        raise DefinitionError(f"A step cannot be named '{name}'. Choose another name.")
    if (on_error := options.get("on_error")) is None:
        return
    if on_error not in get_args(OnError):
        raise DefinitionError(f"Step '{name}': on_error must be abort, skip or fallback.")
    if (on_error == "fallback") != ("fallback" in options):
        raise DefinitionError(f"Step '{name}': on_error='fallback' and fallback= go together.")


def step_names(wanted: Sequence[tuple[str, bool]]) -> list[str]:
    """Unique names for each (name, whether the user chose it). A repeated tool gets `name_2`."""
    taken = {*RESERVED_NAMES, *(name for name, chosen in wanted if chosen)}
    uses: Counter[str] = Counter()
    names: dict[str, None] = {}
    for base, chosen in wanted:
        name = base
        if chosen and name in names:
            raise DefinitionError(f"Two steps are named '{name}'. Rename one.")
        while not chosen and (name in names or name in taken):
            uses[base] += 1
            name = f"{base}_{uses[base] + 1}"
        names[name] = None
    return list(names)


def _fresh(value: Any) -> Any:
    """A copy of plain containers, so that one run cannot change the next run's fallback."""
    if type(value) is list:
        return [_fresh(item) for item in value]
    if type(value) is dict:
        return {key: _fresh(item) for key, item in value.items()}
    return value
