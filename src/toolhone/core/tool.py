"""A spec and a way to call it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from toolhone.core.call import Arguments, ToolResult, parse_arguments
from toolhone.core.context import current_invocation, run_in_call
from toolhone.core.jsontext import Json
from toolhone.core.spec import ToolSpec


class Tool(ABC):
    """What every kind of tool implements. To write one, use `@tool` or `BaseTool`."""

    spec: ToolSpec
    source: str = ""
    uses: Sequence["Tool | str"] = ()
    """The tools that this one declares it calls."""
    delegates: bool = False
    """True if it has no effect but through the tools it calls, which are approved one by one."""

    @property
    def original_name(self) -> str:
        """The name that its source gave it."""
        return self.base.spec.name

    @property
    def base(self) -> "Tool":
        """The tool as it was defined, under any relabelling."""
        return self

    def result_schema(self) -> Json | None:
        """The shape of its result, as far as that is known. Nothing is validated against it."""
        return self.spec.output_schema

    @abstractmethod
    def prepare(self, arguments: Json) -> Any:
        """Validate, without side effects. Returns what `execute` takes, or raises ArgumentError."""

    @abstractmethod
    async def execute(self, prepared: Any) -> Any:
        """Do the work, and return a value or a `ToolResult`."""

    def invoke(self, arguments: Arguments = None) -> Any:
        """Validate and call. Returns the value or raises.

        Inside a running tool the call goes through that tool's executor.
        """
        return run_in_call(self.ainvoke(arguments))

    async def ainvoke(self, arguments: Arguments = None) -> Any:
        """The async form of `invoke`."""
        if (running := current_invocation.get()) is not None:
            return (await running.executor.dispatch(self, arguments, parent=running)).unwrap()
        value = await self.execute(self.prepare(parse_arguments(self.spec.name, arguments)))
        return value.unwrap() if isinstance(value, ToolResult) else value

    def relabelled(self, *, source: str | None = None, **changes: Any) -> "Tool":
        """The same tool under another source or with other spec fields, such as `name`."""
        spec = replace(self.spec, **changes) if changes else self.spec
        return _Relabelled(self.base, spec, self.source if source is None else source)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.spec.name}>"


class _Relabelled(Tool):
    def __init__(self, base: Tool, spec: ToolSpec, source: str) -> None:
        self._base, self.spec, self.source, self.uses = base, spec, source, base.uses
        self.delegates = base.delegates

    @property
    def base(self) -> Tool:
        return self._base

    def result_schema(self) -> Json | None:
        return self._base.result_schema()

    def prepare(self, arguments: Json) -> Any:
        return self._base.prepare(arguments)

    async def execute(self, prepared: Any) -> Any:
        return await self._base.execute(prepared)
