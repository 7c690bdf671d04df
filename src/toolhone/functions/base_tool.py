"""`BaseTool`: a class as a tool, for tools with configuration or state."""

from functools import cached_property
from typing import Any, Self

from toolhone.core.call import Arguments
from toolhone.core.context import current_invocation
from toolhone.core.errors import DefinitionError
from toolhone.core.jsontext import Json
from toolhone.core.spec import ToolSpec
from toolhone.core.tool import Tool
from toolhone.functions.docstrings import read_docstring
from toolhone.functions.function_tool import FunctionTool, ToolOptions, snake_case


class BaseTool(Tool):
    """Subclass it and write `run`, sync or async, whose signature gives the parameters.

    The name defaults to the class's in snake case, and the description to the docstring of the
    class or of `run`. Set the attributes below on the class, or on the instance in `__init__`.
    """

    name: str | None = None
    description: str | None = None
    read_only: bool | None = None
    destructive: bool | None = None
    idempotent: bool | None = None
    open_world: bool | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if not callable(getattr(cls, "run", None)):
            raise DefinitionError(f"{cls.__name__} needs a run(self, ...) method.")
        return super().__new__(cls)

    @cached_property
    def _tool(self) -> FunctionTool[..., Any]:
        options = ToolOptions(
            name=self.name or snake_case(type(self).__name__),
            description=self.description or read_docstring(type(self).__doc__).description,
            read_only=self.read_only,
            destructive=self.destructive,
            idempotent=self.idempotent,
            open_world=self.open_world,
        )
        run = getattr(self, "run")  # noqa: B009 (subclasses choose its signature)
        return FunctionTool(run, options, docstring=run.__doc__ or type(self).__doc__)

    @cached_property
    def spec(self) -> ToolSpec:  # type: ignore[override]
        return self._tool.spec

    def result_schema(self) -> Json | None:
        return self._tool.result_schema()

    def prepare(self, arguments: Json) -> Json:
        return self._tool.prepare(arguments)

    async def execute(self, prepared: Json) -> Any:
        return await self._tool.execute(prepared)

    def invoke(self, arguments: Arguments = None) -> Any:
        if current_invocation.get() is None:
            return self._tool.invoke(arguments)
        return super().invoke(arguments)
