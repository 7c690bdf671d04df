"""Steps in a fixed order, run from code or offered as one tool."""

from collections.abc import Awaitable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

from toolhone.compose.step import DEGRADED, Chain, Flow, PipelineRun, Work, first_failed
from toolhone.core.call import ToolResult
from toolhone.core.errors import ArgumentError, DefinitionError, Failure, ToolError
from toolhone.core.jsontext import Json
from toolhone.core.router import Router, Target
from toolhone.core.spec import Hints, ToolSpec
from toolhone.core.tool import Dispatcher, Tool, current_invocation, run_in_call
from toolhone.execution import Executor
from toolhone.execution.approval import answers_go_by_order
from toolhone.execution.executor import for_one_user
from toolhone.execution.journal import (
    PARTIAL,
    STEP,
    Journal,
    Program,
    ProgramHost,
    Wanted,
    Written,
    cannot_pause,
    may_have_written,
    picks,
    place_of,
    program_host,
    seems_to_write,
)
from toolhone.schema.validate import expected_shape

Path = tuple[str, ...]


class Pipeline:
    """Runs steps in order, each on what the one before passed on.

    Args:
        steps: Steps. A bare tool stands for `Step(tool)`.
        name: The default name for `as_tool`.
        description: The default description for `as_tool`.
    """

    def __init__(
        self, steps: Sequence[Work], *, name: str = "pipeline", description: str = ""
    ) -> None:
        self.name, self.description = name, description
        self._chain = Chain(steps)
        self._tools = tuple(self._chain.tools())
        self._own_executor = Executor([])

    def run(self, value: Any = None, *, executor: Dispatcher | None = None) -> PipelineRun:
        """The blocking form of `arun`."""
        return run_in_call(self.arun(value, executor=executor))

    async def arun(self, value: Any = None, *, executor: Dispatcher | None = None) -> PipelineRun:
        """Run on `value`, usually the first tool's arguments. A step's failure never raises.

        Args:
            executor: Makes the calls, with its middleware. Inside a tool, the default is the
                executor that runs the tool.
        """
        with for_one_user():
            return await self._run({} if value is None else value, executor, _Writes(ProgramHost()))

    async def _run(self, value: Any, executor: Dispatcher | None, writes: "_Writes") -> PipelineRun:
        started, parent = perf_counter(), current_invocation.get()
        dispatcher = executor or (parent.executor if parent else self._own_executor)

        async def call(tool: Tool, arguments: Json, path: Path) -> ToolResult:
            result = writes.earlier(tool, arguments)
            result = result or await dispatcher.dispatch(tool, arguments, parent=parent)
            return writes.note(tool, arguments, result)

        flow = Flow(call, {"input": value}, answers_go_by_order(dispatcher))
        runs = await self._chain.run_each(value, flow)
        return PipelineRun(tuple(runs), perf_counter() - started)

    def as_tool(
        self,
        name: str | None = None,
        description: str | None = None,
        *,
        input_schema: Json | None = None,
    ) -> Tool:
        """The pipeline as one tool, with the most cautious of its steps' hints.

        Args:
            input_schema: By default, the first step's.
        """
        name = name or self.name
        entry = self._chain.entry() if input_schema is None else None
        if (schema := entry.spec.input_schema if entry else input_schema) is None:
            raise DefinitionError(
                f"Pipeline '{name}' does not start with one tool, so its parameters are unknown. "
                "Give as_tool an input_schema."
            )
        names = ", ".join(dict.fromkeys(tool.spec.name for tool in self._tools))
        description = description or self.description or f"Runs {names} as one call."
        hints = Hints.most_cautious(tool.spec.hints for tool in self._tools)
        spec = ToolSpec(name, description, schema, hints=hints)
        return PipelineTool(spec, self, self._tools, entry)


class PipelineTool(Program):
    def __init__(
        self, spec: ToolSpec, pipeline: Pipeline, uses: Sequence[Tool], entry: Tool | None
    ) -> None:
        super().__init__(spec)
        self.uses, self._pipeline = uses, pipeline
        # Straight to the innermost, so that nested pipelines validate once and do not recurse.
        self._entry: Tool | None = entry._entry or entry if type(entry) is PipelineTool else entry

    def prepare(self, arguments: Json) -> Json:
        if self._entry is None:
            # No function stands behind the pipeline's own schema to apply its defaults.
            schemas = self.spec.parameters.items()
            unset = {k: s["default"] for k, s in schemas if isinstance(s, dict) and "default" in s}
            return deepcopy(unset) | super().prepare(arguments)
        try:
            self._entry.prepare(arguments)
        except ArgumentError as error:
            raise error.reworded(
                self.spec.name, {}, expected_shape(self.spec.input_schema)
            ) from None
        return arguments

    async def execute(self, prepared: Json) -> ToolResult:
        writes = _Writes(program_host.get() or ProgramHost())
        try:
            return self._result(await self._pipeline._run(prepared, None, writes), writes)
        except BaseException as error:
            writes.keep()
            if (result := cannot_pause(error, writes.made)) is None:
                raise
            return result

    async def resume(self, prepared: Json, journal: Journal) -> ToolResult:
        writes = _Writes(journal)
        return self._result(await self._replayed(prepared, journal, writes, ()), writes)

    async def _replayed(
        self, prepared: Json, journal: Journal, writes: "_Writes", path: Path
    ) -> PipelineRun:
        flow = Flow(partial(_recorded, journal, writes), {"input": prepared}, path=path)
        return PipelineRun(tuple(await self._pipeline._chain.run_each(prepared, flow)), 0.0)

    def _result(self, run: PipelineRun, writes: "_Writes", *, is_step: bool = False) -> ToolResult:
        failed = first_failed(run.steps)
        if (failed or run.degraded) and not is_step:
            writes.keep()
        if failed is None:
            result = ToolResult.of(run.value)
            result.meta = {DEGRADED: degraded} if (degraded := run.degraded) else None
            if writes.reused and not is_step:
                result.text += (
                    f"\nThe failed run had done these already: {', '.join(writes.reused)}."
                )
            return result
        # What already ran may have had effects, which the caller must know before it tries again.
        finished = f"\nFinished before it: {', '.join(run.outputs)}." if run.outputs else ""
        return ToolResult(
            text=f"{run.error}{finished}",
            value=run.outputs,
            failure=_outward(failed.failure),
            meta={PARTIAL: True} if writes.made else None,
        )


class _Writes:
    """Those of one run. If it fails, a second run for the same request takes their results."""

    def __init__(self, request: ProgramHost | Journal) -> None:
        self._request = request
        self.made: list[Written] = []
        self.reused: list[str] = []

    def earlier(self, tool: Tool, arguments: Json) -> ToolResult | None:
        known = self._request.unrepaired
        found = next((each for each in known if each.is_call(tool, arguments)), None)
        self._request.unrepaired = [each for each in known if each is not found]
        self.reused += [found.name] if found else []
        return found and found.result

    def note(self, tool: Tool, arguments: Json, result: ToolResult) -> ToolResult:
        wrote = (
            may_have_written(tool.spec, result) if result.is_error else seems_to_write(tool.spec)
        )
        # A pipeline that failed has kept its own, and must run again to finish.
        if wrote and not (result.is_error and isinstance(tool.base, Program)):
            self.made.append(Written(tool.spec.name, arguments, result))
        return result

    def keep(self) -> None:
        self._request.unrepaired = [*self._request.unrepaired, *self.made]


async def _recorded(
    journal: Journal, writes: _Writes, tool: Tool, arguments: Json, path: Path
) -> ToolResult:
    """A step's result from the journal, which holds only calls to operations."""

    def send(target: Target) -> Awaitable[ToolResult]:
        return _recorded(journal, writes, target.tool, target.arguments, (*path, target.label))

    try:
        prepared = tool.prepare(arguments)
    except ToolError as error:
        return ToolResult.from_exception(error)
    if isinstance(tool, Router) and picks(tool):
        return await tool.deliver(prepared, send)
    if isinstance(inner := tool.base, PipelineTool):
        run = await inner._replayed(prepared, journal, writes, path)
        return inner._result(run, writes, is_step=True)
    call = Wanted(place_of(STEP, path, tool.spec.name), tool, arguments)
    result = writes.note(tool, arguments, writes.earlier(tool, arguments) or journal.answer(call))
    return result if result.is_error else replace(result, value=tool.base.revived(result.value))


def _outward(failure: Failure | None) -> Failure:
    """A step's bad arguments are not the caller's."""
    return "tool_error" if failure in (None, "invalid_arguments", "unknown_tool") else failure
