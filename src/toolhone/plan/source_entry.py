"""One entry of a plan's `sources`."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from toolhone.core.jsontext import Json
from toolhone.plan.sections import Section


class SourceEntry(Section):
    """A file, a module or an MCP server. `${VAR}` and `${VAR:-default}` are still unexpanded."""

    name: str = ""
    path: str | None = None
    """`file` or `file.py:name`, relative to the plan."""
    module: str | None = None
    command: str | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    pass_env: list[str] = Field(default_factory=list)
    """Names or globs of the variables that the server gets from our environment, if set."""
    cwd: str | None = None
    """Where a command starts or a module is found, relative to the plan."""
    url: str | None = None
    transport: Literal["stdio", "http", "sse"] | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    oauth: bool | dict[str, str | int] | None = None
    required: bool = False
    startup_timeout: float | None = Field(default=None, gt=0)
    call_timeout: float | None = Field(default=None, gt=0)
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = Field(default_factory=list)
    inputs: dict[str, Json] = Field(default_factory=dict)
    """By variable, the prompt with which VS Code asks for it."""
    copied: str | None = None
    """A hash of the server as a config gave it, which tells who has changed it since."""

    @field_validator("args", "env", "headers", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {name: _text(value) for name, value in given.items()}
        return list(map(_text, given)) if isinstance(given, list) else given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(bool(place) for place in (self.path, self.module, self.command, self.url)) != 1:
            raise ValueError("a source needs exactly one of path, module, command and url")
        return self


def _text(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError("put a decimal number in quotes, since YAML reads 3.10 as 3.1")
    return str(value).lower() if isinstance(value, bool) else value
