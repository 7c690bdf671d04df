"""The names that a host knows and those that a model does, and calls from one to the other."""

import re
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from cachetools import LRUCache

from toolhone.adapter.tools import (
    Declared,
    Heard,
    declared,
)
from toolhone.adapter.view import View
from toolhone.core import Catalog, Tool, ToolCall
from toolhone.core.call import parse_arguments
from toolhone.core.catalog import Layout
from toolhone.core.errors import DefinitionError, ToolError
from toolhone.core.jsontext import Json
from toolhone.core.router import Router, operations_of
from toolhone.core.tool import (
    Middleware,
)
from toolhone.execution.journal import Program, picks
from toolhone.execution.lean.middleware import PAGE_SPEC, PageTool
from toolhone.execution.lean.pages import PAGE_ARGUMENT, PAGE_TOOL

WITHHELD = "_withheld"
"""Joins the arguments of a call that no operation answers: which ones the host did not offer."""


class Naming:
    """Attributes:
    operations: What the host holds, by each one's own name.
    others: The names that only the model uses. The host answers searches and mistakes there.
    """

    def __init__(
        self, catalog: Catalog, middleware: Sequence[Middleware], query: str | None
    ) -> None:
        self.catalog, self._middleware, self._query = catalog, middleware, query
        self.view = View(catalog, middleware, query)
        self.executor = self.view.executor
        self._views: LRUCache[tuple[str, bool], View] = LRUCache(32)
        self._lock = threading.Lock()
        self._names: dict[object, str] = {}
        self.operations = self._operations()
        self.others = {n: each for n, each in self.view.tools.items() if n not in self.operations}
        if PAGE_TOOL not in self.operations:
            self.others[PAGE_TOOL] = declared([PageTool(PAGE_SPEC)], catalog)[0]

    def _operations(self) -> dict[str, Declared]:
        absorbed = (
            t for t in self.catalog.aliases.values() if isinstance(t, Router) and not picks(t)
        )
        found: dict[str, Tool] = {}
        waiting = [*self.catalog.operations.values(), *absorbed]
        for tool in waiting:
            if _identity(tool) not in self._names:
                name = tool.spec.name
                while name in found:  # a pipeline may hold a namesake that is in no catalog
                    name += "_"
                found[name], self._names[_identity(tool)] = tool, name
                waiting += self._steps_of(tool)
        listed = zip(found, declared(list(found.values()), self.catalog), strict=True)
        return {name: each._replace(name=name, is_catalogs=True) for name, each in listed}

    def _steps_of(self, tool: Tool) -> list[Tool]:
        used = tool.uses if isinstance(tool.base, Program) else ()
        steps = [each for each in used if isinstance(each, Tool)]
        behind = (op for step in steps for op in (operations_of(step) if picks(step) else [step]))
        return list(map(self.executor.catalogued, behind))

    def name_of(self, tool: Tool) -> str:
        return self._names.get(_identity(self.executor.catalogued(tool)), tool.spec.name)

    def hidden_by(self) -> list[str]:
        """The shown tools under whose names a guard would not see an operation."""
        return [
            each.name
            for each in self.view.tools.values()
            if isinstance(each.tool.base, Program)
            or not (each.is_catalogs or each.tool.searches)
            or [op.spec.name for op in operations_of(each.tool)] != [each.tool.spec.name]
        ]

    def reachable(self) -> list[Tool]:
        return list(self.executor.catalog.operations.values())

    def require_no_edge(self, function: str, remedy: str, unguarded: bool) -> None:
        if (names := self.hidden_by()) and not unguarded:
            listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
            raise DefinitionError(
                f"With {function}, a filter, review or limit on an operation would miss the calls "
                f"that reach it through {listed}. {remedy} If nothing in your agent goes by a "
                "tool's name, pass unguarded=True."
            )

    def stand_ins(self) -> dict[str, list[str]]:
        """The names that a host never sees on a call that runs, each with its operations."""
        behind = {
            name: [self.name_of(each) for each in operations_of(shown.tool)]
            for name, shown in self.others.items()
        }
        held = {n: [op for op in ops if op in self.operations] for n, ops in behind.items()}
        return {name: operations for name, operations in held.items() if operations}

    def require_operations(self, rule: str, names: Collection[str]) -> None:
        """Refuse a host's rule that would let through what it was written to stop."""
        for name, operations in self.stand_ins().items():
            if name in names and (missed := [op for op in operations if op not in names]):
                listed = ", ".join(missed[:12]) + ", ..." * (len(missed) > 12)
                raise DefinitionError(
                    f"{rule} names '{name}', which only the model calls, so it would never apply. "
                    f"In its place, name the operations that you mean: {listed}."
                )

    def require_history(self) -> None:
        """For a conversation that the provider keeps, where one call cannot become several."""
        for tool in (*self.catalog, *self.reachable()):
            if isinstance(tool.base, Program) or getattr(
                getattr(tool, "edit", 0), "several", False
            ):
                raise DefinitionError(
                    f"A call to {tool.spec.name} becomes several, which a conversation that the "
                    "provider keeps cannot hold. Keep the history yourself, as with a session."
                )

    def _view(self, withheld: str, flat: bool = False) -> View:
        if not (withheld or flat):
            return self.view
        with self._lock:
            if (view := self._views.get((withheld, flat))) is not None:
                return view
        bits = int(withheld or "0", 16)
        gone = {name for at, name in enumerate(self.operations) if bits >> at & 1}

        def allowed(tool: Tool) -> bool:
            return self.name_of(tool) not in gone and all(map(allowed, self._steps_of(tool)))

        catalog = self.catalog.only(allowed)
        view = View(
            catalog.replace(layout=Layout()) if flat else catalog, self._middleware, self._query
        )
        with self._lock:
            self._views[withheld, flat] = view
        return view

    def _as_made(self, call: ToolCall, reply: Heard) -> ToolCall | None:
        """The model's own words, unless the call or the plan has changed since."""
        plain, withheld = unmarked(call)
        if (made := reply.made.get(call.id)) is None:
            return None if withheld is None else plain
        own = ToolCall(call.id, made["name"], made["args"])
        again = [unmarked(each)[0] for each in self.inward(own, withheld or "")]
        return own if again == [plain] else None

    def inward(self, call: ToolCall, withheld: str) -> list[ToolCall]:
        """A call to each operation. Anything else keeps its name, and is marked."""
        view = self._view(withheld)
        try:
            call = replace(call, arguments=parse_arguments(call.name, call.arguments))
        except ToolError:
            return [call]
        call = unmarked(call)[0]
        is_ours = call.name in self.operations or call.name in self.others
        if not (is_ours or call.name in self.executor.catalog):
            return [call]
        tool = self.executor.catalog.get(view.own_name(call.name))
        given = parse_arguments(call.name, call.arguments)
        if PAGE_ARGUMENT in given and PAGE_ARGUMENT not in (tool.spec.parameters if tool else ()):
            # It runs nothing, so no guard should take it for a call to the operation.
            return [ToolCall(call.id, PAGE_TOOL, {PAGE_ARGUMENT: given[PAGE_ARGUMENT]})]
        with suppress(ToolError):
            parts = [(self.name_of(each.tool), each.arguments) for each in view.parts(call)]
            if all(name in self.operations for name, _ in parts):
                ids = [call.id, *(f"{call.id}_{n}" for n in range(2, len(parts) + 1))]
                return [ToolCall(key, *part) for key, part in zip(ids, parts, strict=True)]
        if not withheld and call.name not in self.operations:
            return [call]
        return [
            replace(call, arguments={**parse_arguments("", call.arguments), WITHHELD: withheld})
        ]

    def _program_of(self, call: ToolCall) -> tuple[Program, Json] | None:
        plain, withheld = unmarked(call)
        held = self.operations.get(call.name) or self._view(withheld or "").tools.get(call.name)
        if held is None or not isinstance(program := held.tool.base, Program):
            return None
        return program, parse_arguments(call.name, plain.arguments)


def unmarked(call: ToolCall) -> tuple[ToolCall, str | None]:
    with suppress(ToolError):
        given = dict(parse_arguments(call.name, call.arguments))
        mark = given.pop(WITHHELD, None)
        is_mark = isinstance(mark, str) and re.fullmatch("[0-9a-f]*", mark)
        return replace(call, arguments=given), mark if is_mark else None
    return call, None


def _identity(tool: Tool) -> object:
    return tool.spec.name if isinstance(tool, Router) else id(tool.base)
