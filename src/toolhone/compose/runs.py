"""What happened when a pipeline ran."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from toolhone.core.errors import Failure

Status = Literal["ok", "failed", "skipped", "fallback", "not_run"]
DEGRADED = "toolhone/degraded"
"""The key in a result's `meta` that lists the failures which its pipeline went on from."""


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
