"""`@tool` and `BaseTool`: a Python function or class as a tool."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Generic, ParamSpec, Self, TypedDict, TypeVar, Unpack, overload

from toolhone.core.call import Arguments, ToolResult, parse_arguments
from toolhone.core.errors import DefinitionError
from toolhone.core.jsontext import Json
from toolhone.core.loops import in_thread, run_blocking
from toolhone.core.names import portable, split_words
from toolhone.core.spec import Hints, ToolSpec
from toolhone.core.tool import Tool, current_invocation
from toolhone.functions.signature import (
    Signature,
    as_returned,
    defining_function,
    read_docstring,
    return_schema,
    signature_of,
)

P = ParamSpec("P")
R = TypeVar("R")


class ToolOptions(TypedDict, total=False):
    name: str | None
    description: str | None
    read_only: bool | None
    destructive: bool | None
    idempotent: bool | None
    open_world: bool | None
    uses: Sequence[Tool | str]


class FunctionTool(Tool, Generic[P, R]):
    """A function with a spec. Calling it calls the plain function, with no validation."""

    def __init__(
        self,
        function: Callable[P, R],
        options: ToolOptions,
        local_names: Mapping[str, Any] | None = None,
        docstring: str | None = None,
    ) -> None:
        if unknown := options.keys() - ToolOptions.__annotations__.keys():
            known = ", ".join(ToolOptions.__annotations__)
            raise DefinitionError(f"@tool has no option '{min(unknown)}'. It has: {known}.")
        home = defining_function(function)
        name = options.get("name") or _name_of(function, home)
        docs = read_docstring(docstring or home.__doc__ or _class_docstring(function))
        functools.update_wrapper(self, function, updated=())
        self._function: Callable[..., Any] = function
        self._is_async = inspect.iscoroutinefunction(function)
        if self._is_async and hasattr(function, "__code__"):
            # With these, `inspect.iscoroutinefunction` tells other frameworks to await it.
            for attribute in ("__code__", "__defaults__", "__kwdefaults__"):
                setattr(self, attribute, getattr(function, attribute))
        self._needs_receiver = _is_unbound_method(function)
        described: Callable[..., Any] = self._function
        if self._needs_receiver:
            described = functools.partial(described, None)
        self._signature = Signature(name, described, docs.parameters, local_names or {})
        self.uses = tuple(options.get("uses", ()))
        self.spec = ToolSpec(
            name,
            options.get("description") or docs.description,
            self._signature.schema,
            hints=_hints(name, options),
        )

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._function(*args, **kwargs)
        return result

    def __set_name__(self, owner: type, name: str) -> None:
        self._attribute = name

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool[..., R]":
        """On an instance, a method's tool is bound to it."""
        if instance is None or not self._needs_receiver:
            return self
        bound = copy(self)
        bound._function = self._function.__get__(instance, owner)
        bound._needs_receiver = False
        # Kept, so that an executor knows it again when a sibling method calls it.
        if hasattr(instance, "__dict__") and hasattr(self, "_attribute"):
            vars(instance)[self._attribute] = bound
        return bound

    def result_schema(self) -> Json | None:
        return return_schema(self._function)

    def revived(self, data: Any) -> Any:
        return as_returned(self._function, data)

    def prepare(self, arguments: Json) -> Json:
        if self._needs_receiver:
            raise DefinitionError(
                f"Tool '{self.spec.name}' is a method. Take it from an instance of its class."
            )
        return self._signature.validate(arguments)

    async def execute(self, prepared: Json) -> Any:
        if self._is_async:
            value = await self._signature.call(self._function, prepared)
        else:
            value = await in_thread(self._signature.call, self._function, prepared)
        return await value if hasattr(type(value), "__await__") else value

    def invoke(self, arguments: Arguments = None) -> Any:
        if self._is_async or current_invocation.get() is not None:
            return super().invoke(arguments)
        # A plain function needs no event loop.
        prepared = self.prepare(parse_arguments(self.spec.name, arguments))
        value = self._signature.call(self._function, prepared)
        if hasattr(type(value), "__await__"):
            value = run_blocking(_awaited(value))
        return value.unwrap() if type(value) is ToolResult else value


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool of a function, a method, a partial or a callable object, sync or async.

    The name, description and parameters come from the signature and the docstring.

    Args:
        name: Replaces the function's name.
        description: Replaces the docstring's description.
        read_only: It changes nothing. Such a tool needs no approval, and may be cached.
        destructive: It may delete or overwrite something.
        idempotent: Calling it twice does no more than calling it once, so it may be retried.
        open_world: It reaches outside systems, such as the web.
        uses: The tools that it calls, or their names, for `toolhone graph`.
    """
    # Postponed annotations may name a class that is local to the caller.
    local_names = sys._getframe(1).f_locals
    if function is None:
        return lambda decorated: FunctionTool(decorated, options, local_names)
    if not callable(function):
        raise DefinitionError(
            f"@tool needs a function. For a name, write @tool(name={function!r})."
        )
    return FunctionTool(function, options, local_names)


async def _awaited(awaitable: Any) -> Any:
    return await awaitable


def _name_of(function: object, home: Any) -> str:
    name = str(getattr(function, "__name__", home.__name__))
    if name == "<lambda>":
        raise DefinitionError("A lambda has no name. Give it one: tool(function, name=...).")
    return snake_case(type(function).__name__) if name == "__call__" else name


def snake_case(class_name: str) -> str:
    return portable("_".join(split_words(class_name)))


def _class_docstring(function: object) -> str | None:
    is_instance = not inspect.isroutine(function) and not isinstance(function, functools.partial)
    return type(function).__doc__ if is_instance else None


def _is_unbound_method(function: object) -> bool:
    if not inspect.isfunction(function):
        return False
    owner = function.__qualname__.rpartition(".")[0]
    first = next(iter(signature_of(function).parameters), None)
    return bool(owner) and not owner.endswith("<locals>") and first in ("self", "cls")


def _hints(name: str, options: ToolOptions) -> Hints:
    read_only, destructive = options.get("read_only"), options.get("destructive")
    if read_only and destructive:
        raise DefinitionError(f"Tool '{name}' cannot be both read_only and destructive.")
    if read_only is None and destructive is not None:
        read_only = False
    return Hints(read_only, destructive, options.get("idempotent"), options.get("open_world"))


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

    def revived(self, data: Any) -> Any:
        return self._tool.revived(data)

    def prepare(self, arguments: Json) -> Json:
        return self._tool.prepare(arguments)

    async def execute(self, prepared: Json) -> Any:
        return await self._tool.execute(prepared)

    def invoke(self, arguments: Arguments = None) -> Any:
        if current_invocation.get() is None:
            return self._tool.invoke(arguments)
        return super().invoke(arguments)
