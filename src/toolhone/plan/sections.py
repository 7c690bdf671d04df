"""The sections of a plan other than its edits: sources, resilience, results and pipelines."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from toolhone.core.errors import did_you_mean
from toolhone.core.jsontext import Json
from toolhone.execution.lean.rules import TextFormat
from toolhone.execution.resilience import Per

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(gt=0)]
Failures = list[Literal["timeout", "unavailable", "exception", "tool_error"]]
FROM_FILE = "file"
NARROWS = "narrows"
"""Marks a list that stays an empty list when its last item is commented out."""
GUARDS = "guards"
"""Marks a key that is refused if it has no value, since leaving it unset would open something."""
Allowed = Annotated[list[Name] | None, NARROWS]
"""Left out, everything. Empty, nothing."""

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


def clean_key(key: object) -> str:
    """A key as people type it, in its one spelling."""
    return str(key).strip().lower().replace("-", "_").replace(" ", "_")


class Section(BaseModel):
    """Frozen data that refuses an unknown key with a suggestion. An empty key counts as unset."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any, reading: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        fields = {info.alias or name: info for name, info in cls.model_fields.items()}
        cleaned = {}
        for key, value in given.items():
            if (name := clean_key(key)) not in fields:
                advice = did_you_mean(name, fields) or f"The keys here are: {', '.join(fields)}."
                details = {"key": key, "advice": advice}
                raise PydanticCustomError("unknown_key", "unknown key '{key}'", details)
            if name in cleaned:
                details = {"key": key, "advice": "Keep one of them."}
                raise PydanticCustomError("repeated_key", "the key '{key}' is there twice", details)
            marks = fields[name].metadata if value is None and reading.context == FROM_FILE else []
            if GUARDS in marks:
                details = {"key": key, "advice": "Give it one, or take the key out."}
                raise PydanticCustomError("empty_key", "the key '{key}' has no value", details)
            if NARROWS in marks:
                value = []
            if value is not None or fields[name].annotation is Any:
                cleaned[name] = value
        return cleaned


@dataclass
class Origin:
    """Where a part of a plan was read. It never makes two plans differ."""

    path: str | None = field(default=None, compare=False)
    line: int | None = field(default=None, compare=False)
    document: Any = field(default=None, compare=False, repr=False)
    commented: bool = field(default=False, compare=False)


def _main_setting(key: str) -> BeforeValidator:
    """Lets a bare value stand for a section with that one key, and `true` for the defaults."""

    def expand(given: Any) -> Any:
        if isinstance(given, bool):
            return {} if given else None
        return given if isinstance(given, dict | Section | None) else {key: given}

    return BeforeValidator(expand)


# What is left unset takes the middleware's own default.
class RetrySettings(Section):
    attempts: Count | None = None
    delay: Seconds | None = None
    max_delay: Seconds | None = None
    on: Failures | None = None
    unsafe: bool | None = None


class BreakerSettings(Section):
    failures: Count | None = None
    reset_after: Seconds | None = None
    per: Per | None = None
    on: Failures | None = None


class CacheSettings(Section):
    ttl: Seconds | None = None
    max_entries: Count | None = None
    max_chars: Count | None = None


class ConcurrencySettings(Section):
    limit: Count
    per: Per | None = None


class FallbackSettings(Section):
    tool: Name
    on: Failures | None = None


class ResilienceSettings(Section):
    timeout: Seconds | None = None
    retry: Annotated[RetrySettings | None, _main_setting("attempts")] = None
    breaker: Annotated[BreakerSettings | None, _main_setting("failures")] = None
    cache: Annotated[CacheSettings | None, _main_setting("ttl")] = None
    concurrency: Annotated[ConcurrencySettings | None, _main_setting("limit")] = None
    fallback: Annotated[FallbackSettings | None, _main_setting("tool")] = None


class ResultSettings(Section):
    """A `ResultRule` as a plan holds it."""

    fields: list[str] | None = None
    format: TextFormat | None = None
    max_tokens: int | None = None
    handles: bool | None = None
    page_tool: bool | None = None
    top_k: int | None = None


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
