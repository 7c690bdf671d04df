"""The plan over the operations that a host offers for one request, and calls in both its forms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from toolhone.adapter.tools import Declared, Heard, declared
from toolhone.core import Catalog, Tool, ToolCall
from toolhone.core.call import parse_arguments
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json
from toolhone.core.router import Router, Target
from toolhone.core.tool import Middleware, Stage, stage_of
from toolhone.execution import Executor
from toolhone.execution.journal import parts_of
from toolhone.execution.lean.middleware import LeanResults
from toolhone.layouts import kind_of, present
from toolhone.runtime import runnable


class View:
    """A catalog under its layout.

    Attributes:
        tools: All that a model may be shown, by the name that providers take.
    """

    def __init__(
        self, catalog: Catalog, middleware: Sequence[Middleware], query: str | None
    ) -> None:
        self.catalog = catalog
        ready = runnable(catalog, query=query, middleware=middleware)
        self.executor, self.listed = ready.executor, ready.catalog.names
        tools = {tool.spec.name: tool for tool in (*catalog, *ready.catalog)}
        self.tools = {each.name: each for each in declared(list(tools.values()), catalog)}
        self._by_own_name = {each.tool.spec.name: each for each in self.tools.values()}
        layers = self.executor.middleware
        self._lean = [layer for layer in layers if isinstance(layer, LeanResults)]

    @cached_property
    def untraced(self) -> Executor:
        catalog = self.executor.catalog
        layers = [layer for layer in catalog.middleware if stage_of(layer) is not Stage.TRACE]
        return Executor(catalog.replace(middleware=layers))

    def own_name(self, name: str) -> str:
        return self.tools[name].tool.spec.name if name in self.tools else name

    def shown(self, messages: Sequence[Heard] | None = None) -> list[Declared]:
        """The same for the whole of a conversation. It blocks while it ranks."""
        names = self.listed
        if messages is not None and kind_of(self.catalog).per_request:
            from toolhone.layouts.conversation import Said, select_by

            query, in_use = select_by(self.catalog, [Said(*each[:2]) for each in messages])
            if query:
                names = present(self.catalog, query, in_use=in_use).names
        return [self._by_own_name[name] for name in names]

    def requests(self, messages: Sequence[Heard]) -> dict[int, str]:
        """Each request that has something before it, by its place. It blocks while it ranks."""
        from toolhone.layouts.conversation import Said, requests_as_shown

        return requests_as_shown(self.catalog, [Said(*each[:2]) for each in messages])

    def parts(self, call: ToolCall) -> list[Target]:
        """What a host would have seen of the call without a plan. A mistake raises ToolError."""
        name, catalog = self.own_name(call.name), self.executor.catalog
        if (tool := catalog.get(name)) is None:
            raise catalog.unknown(name)
        arguments = parse_arguments(name, call.arguments)
        for layer in self._lean:
            arguments = layer.real(arguments)
        parts = parts_of(tool, arguments)
        # A mistake must be explained in the names that the model saw.
        for each, given, _ in parts if isinstance(tool, Router) else ():
            added = {name for layer in self._lean for name in layer.parameters_for(each)}
            each.prepare({key: value for key, value in given.items() if key not in added})
        return parts

    def as_shown(self, call: ToolCall, shown: Sequence[Declared]) -> ToolCall:
        """A call to an operation, as the model would make it with these tools."""
        if (route := self.catalog.routes.get(call.name)) is None:
            return call
        try:
            given = route.arguments_for(parse_arguments(call.name, call.arguments))
        except ToolError:
            return call
        way = self._by_own_name[route.tool]
        if isinstance(way.tool, Router):  # what a pin added is not for the model
            given = {key: given[key] for key in given if key in way.tool.spec.parameters}
        elif way in shown:
            return replace(call, name=way.name)
        wrapped: Json = {"name": route.tool, "arguments": given}
        for each in () if way in shown else shown:
            if not each.is_catalogs and _reaches(each.tool, wrapped):
                return ToolCall(call.id, each.name, wrapped)
        return ToolCall(call.id, way.name, given)


def _reaches(tool: Tool, arguments: Json) -> bool:
    try:
        return isinstance(tool, Router) and bool(tool.select(arguments))
    except ToolError:
        return False
