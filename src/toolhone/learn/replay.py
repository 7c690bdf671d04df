"""Checks a pipeline against recorded calls. No real tool runs."""

from collections.abc import Sequence
from typing import Any

from toolhone.core import Catalog, ToolSpec
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json
from toolhone.core.secrets import REDACTED
from toolhone.evals.tasks.environment import Subject
from toolhone.execution import Executor
from toolhone.learn.flows import Flow, Run
from toolhone.learn.pipelines import inputs_of
from toolhone.plan import Plan
from toolhone.schema.validate import SchemaTool


class Replay:
    """The plan as it would run, over tools that answer only the recorded calls, in their order."""

    def __init__(self, plan: Plan, original: Catalog) -> None:
        self._waiting: list[tuple[str, Json, Any]] = []
        recorded = Catalog(_Recorded(spec, self._waiting) for spec in original.specs)
        # A cache or a retry would change which calls are made.
        self.catalog = Subject(original, plan.replace(resilience={})).bound(recorded)

    async def agreeing(self, name: str, flow: Flow, runs: Sequence[Run]) -> int:
        """In how many runs the pipeline makes exactly the calls that the model made."""
        executor, inputs, agreeing = Executor(self.catalog), inputs_of(flow), 0
        for run in runs:
            calls = zip(run.occurrence.calls, run.results, strict=True)
            self._waiting[:] = [(call.name, call.arguments or {}, value) for call, value in calls]
            given = {key: run.arguments[step].get(taken) for (step, taken), key in inputs.items()}
            result = await executor.dispatch(
                name, {k: v for k, v in given.items() if v is not None}
            )
            agreeing += not result.is_error and not self._waiting
        return agreeing


class _Recorded(SchemaTool):
    def __init__(self, spec: ToolSpec, waiting: list[tuple[str, Json, Any]]) -> None:
        super().__init__(spec)
        self._waiting = waiting

    async def execute(self, prepared: Json) -> Any:
        name, arguments, _ = self._waiting[0]
        sent, recorded = self._set(prepared), self._set(self.prepare(arguments))
        hidden = {key: REDACTED for key in sent if recorded.get(key) == REDACTED}
        if name != self.spec.name or sent | hidden != recorded:
            raise ToolError("This is not the recorded call.")
        return self._waiting.pop(0)[2]

    def _set(self, arguments: Json) -> Json:
        """Without what only says the default."""
        schemas = {k: v for k, v in self.spec.parameters.items() if isinstance(v, dict)}
        return {
            key: value
            for key, value in arguments.items()
            if value is not None and value != schemas.get(key, {}).get("default")
        }
