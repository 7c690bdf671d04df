"""One entry of a plan's `sources`."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from toolhone.core.catalog import fits
from toolhone.core.jsontext import Json
from toolhone.plan.sections import NARROWS, Allowed, Section


def _not_empty(given: list[str]) -> list[str]:
    if not given:
        raise ValueError("this selects nothing. List some, or take the key out to select all")
    return given


Selection = Annotated[list[str], AfterValidator(_not_empty), NARROWS]


class SourceEntry(Section):
    """A file, a module, an MCP server or an API. `${VAR}` and its like are still unexpanded."""

    name: str = ""
    path: str | None = None
    """`file` or `file.py:name`, relative to the plan."""
    module: str | None = None
    command: str | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    pass_env: list[str] = Field(default_factory=list)
    """Names or globs of the variables that the server gets from our environment, if set."""
    env_file: str | None = None
    """A `.env` file whose variables the server gets, under those of `env`."""
    cwd: str | None = None
    """Where a command starts or a module is found, relative to the plan."""
    url: str | None = None
    transport: Literal["stdio", "http", "sse"] | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    oauth: bool | dict[str, str | int] | None = None
    openapi: bool = False
    """Says that `url` is an OpenAPI document, where neither its ending nor another key does."""
    base_url: str | None = None
    auth: dict[str, str] = Field(default_factory=dict)
    """An API's credentials, by the name of its security scheme."""
    tags: Selection = Field(default_factory=list)
    paths: Selection = Field(default_factory=list)
    """With `tags`, globs that select an API's operations. One match is enough."""
    required: bool = False
    startup_timeout: float | None = Field(default=None, gt=0)
    call_timeout: float | None = Field(default=None, gt=0)
    enabled_tools: Allowed = None
    disabled_tools: list[str] = Field(default_factory=list)
    inputs: dict[str, Json] = Field(default_factory=dict)
    """By variable, the prompt with which VS Code asks for it."""
    client_settings: dict[str, Json] = Field(default_factory=dict)
    """By client, the keys of its entry that only the client acts on, such as an approval mode."""
    copied: str | None = None
    """A hash of the server as a config gave it, which tells who has changed it since."""

    @field_validator("args", "env", "headers", "auth", "tags", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {name: _text(value) for name, value in given.items()}
        return list(map(_text, given)) if isinstance(given, list) else given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(bool(place) for place in (self.path, self.module, self.command, self.url)) != 1:
            raise ValueError("a source needs exactly one of path, module, command and url")
        if self.is_api and (self.module or self.command):
            raise ValueError("base_url, auth, tags and paths are only for an OpenAPI document")
        return self

    @property
    def is_api(self) -> bool:
        """Whether it has a key that only an OpenAPI document takes."""
        return bool(self.openapi or self.base_url or self.auth or self.tags or self.paths)

    def restricted(self, enabled: Sequence[str] | None, disabled: Sequence[str]) -> Self:
        """With only the tools that both it and these lists allow."""
        own = self.enabled_tools
        if own is not None and enabled is not None:
            enabled = [*_among(own, enabled), *_among(enabled, own)]
        changes = {
            "enabled_tools": own if enabled is None else list(dict.fromkeys(enabled)),
            "disabled_tools": list(dict.fromkeys([*self.disabled_tools, *disabled])),
        }
        return self.model_copy(update=changes)

    def offers(self, tool: str) -> bool:
        is_enabled = self.enabled_tools is None or _among([tool], self.enabled_tools)
        return bool(is_enabled) and not _among([tool], self.disabled_tools)

    def with_places(self, places: Mapping[str, str]) -> Self:
        """With these texts in the place of variables such as `workspaceFolder`."""
        variable = re.compile(r"(?<!\$)\$\{(\w+)\}")
        return self.rewritten(lambda text: variable.sub(lambda m: places.get(m[1], m[0]), text))

    def texts(self) -> list[str]:
        """Every text in which variables are expanded."""
        places = [self.path, self.module, self.command, self.url, self.cwd, self.env_file]
        oauth = self.oauth if isinstance(self.oauth, dict) else {}
        settings = [*self.env.values(), *self.headers.values(), *map(str, oauth.values())]
        return [*filter(None, [*places, self.base_url]), *self.args, *settings, *self.auth.values()]

    def rewritten(self, change: Callable[[str], str]) -> Self:
        """With each of those texts changed."""

        def changed(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: changed(each) for key, each in value.items()}
            if isinstance(value, list):
                return list(map(changed, value))
            return change(value) if isinstance(value, str) else value

        keys = "path module command url cwd env_file args env headers oauth base_url auth".split()
        return self.model_copy(update={key: changed(getattr(self, key)) for key in keys})


def _among(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    return [name for name in names if any(fits(name, each) for each in patterns)]


def _text(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError("put a decimal number in quotes, since YAML reads 3.10 as 3.1")
    return str(value).lower() if isinstance(value, bool) else value
