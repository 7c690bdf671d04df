"""The plan's `pipelines` section."""

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from toolhone.core.jsontext import Json
from toolhone.core.tool import Tool
from toolhone.plan.edits import Name
from toolhone.plan.section import Section

if TYPE_CHECKING:
    from toolhone.plan.model import Plan

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a part of the plan."""

_KINDS = ("tool", "value", "steps", "branches", "switch")
_GOES_WITH = {
    "args": "tool",
    "fixed": "tool",
    "fallback_tool": "tool",
    "cases": "switch",
    "default": "switch",
    "concurrency": "for_each",
    "min_successes": "for_each",
    "max_item_chars": "for_each",
}


class StepSettings(Section):
    """A step. Every string in `args`, `value`, `for_each` and `switch` is JMESPath."""

    name: Name | None = None
    for_each: str | None = None
    tool: Name | None = None
    args: Any = None
    fixed: Json = Field(default_factory=dict)
    value: Any = None
    steps: list["StepSettings"] | None = Field(default=None, min_length=1)
    branches: dict[Name, "StepSettings"] | None = Field(default=None, min_length=1)
    switch: str | None = None
    cases: dict[str, "StepSettings"] = Field(default_factory=dict)
    default: "StepSettings | None" = None
    concurrency: int = Field(default=8, gt=0)
    min_successes: int | None = Field(default=None, ge=0)
    max_item_chars: int | None = Field(default=None, gt=0)
    expect: Literal["string", "number", "integer", "boolean", "array", "object"] | None = None
    on_error: Literal["abort", "skip", "fallback"] | None = None
    fallback: Any = None
    fallback_tool: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"tool": given}
        return {"steps": given} if isinstance(given, list) else given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len([kind for kind in _KINDS if getattr(self, kind) is not None]) != 1:
            raise ValueError(f"A step needs exactly one of: {', '.join(_KINDS)}")
        for key, needed in _GOES_WITH.items():
            if key in self.model_fields_set and getattr(self, needed) is None:
                raise ValueError(f"'{key}' goes with '{needed}'")
        if self.switch is not None and not self.cases:
            raise ValueError("A switch needs 'cases'")
        fallbacks = (self.fallback is not None) + (self.fallback_tool is not None)
        if fallbacks > (self.on_error in (None, "fallback")):
            raise ValueError("Choose one of: on_error: abort or skip, fallback, fallback_tool")
        return self

    def walk(self, place: Place) -> Iterator[tuple["StepSettings", Place]]:
        """This step and every step inside it."""
        yield self, place
        for index, step in enumerate(self.steps or ()):
            yield from step.walk((*place, "steps", index))
        for key, named in (("branches", self.branches or {}), ("cases", self.cases)):
            for name, step in named.items():
                yield from step.walk((*place, key, name))
        if self.default is not None:
            yield from self.default.walk((*place, "default"))


class PipelineSettings(Section):
    description: str = ""
    parameters: dict[Name, Any] | None = None
    """A type's name or a JSON Schema for each. One without a `default` is required."""
    steps: list[StepSettings] = Field(min_length=1)


def pipeline_tools(
    plan: "Plan",
    tools: Mapping[str, Tool],
    absent: Collection[str],
    changed: Collection[str] = (),
    *,
    partial: bool = False,
) -> list[Tool]:
    """A tool for each pipeline that can run today. A mistake raises, with its line.

    Args:
        absent: Operations that the plan knows and the catalog lacks.
        changed: Operations whose parameters have drifted.
        partial: A source is down, so an unknown name may be one of its operations.
    """
    if not plan.pipelines:
        return []
    from toolhone.plan.pipeline_tools import build_pipelines

    return build_pipelines(plan, tools, absent, changed, partial)
