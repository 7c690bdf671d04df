"""An ordered set of tools, and what is needed to run them."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal, Protocol, Self

from toolhone.core.call import Arguments, parse_arguments
from toolhone.core.errors import DefinitionError, SourceError, ToolError, UnknownTool, nearest
from toolhone.core.jsontext import Json
from toolhone.core.loops import run_blocking
from toolhone.core.names import portable
from toolhone.core.router import Router, Target, operations_of, resolve
from toolhone.core.spec import ToolSpec
from toolhone.core.tool import Middleware, Tool, as_tool


@dataclass(frozen=True)
class Layout:
    """How a model is shown the catalog.

    Attributes:
        kind: A name in `layouts.LAYOUTS`.
        precedents: How many solved requests are shown beside a new one.
        embedder: The model that ranks. By default it is chosen by the catalog's language.
        target: Where the plan is meant to run. An eval measures that form; hosts ignore it.
        direct: The tools that a host lists beside the layout's own, each with the name to call.
    """

    kind: str = "flat"
    k: int = 5
    pinned: tuple[str, ...] = ()
    precedents: int = 0
    embedder: str | None = None
    target: Literal["agent", "mcp"] = "agent"
    direct: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Precedent:
    """A solved request, and the name and arguments of each call that answered it, in order."""

    request: str
    calls: tuple[tuple[str, Json], ...] = ()
    script: str = ""
    """A script that made them, to show where the layout takes one."""


@dataclass(frozen=True)
class Route:
    """How an operation is reached: the tool, the arguments that pick it, and new key names."""

    tool: str
    fixed: Json = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)

    def arguments_for(self, arguments: Json) -> Json:
        """A call to the operation, rewritten as a call to `tool`."""
        return {
            self.renamed.get(name, name): value for name, value in arguments.items()
        } | self.fixed


Pattern = Literal["supervisor", "pipeline", "fan_out", "handoff", "blackboard"]


@dataclass(frozen=True)
class Specialist:
    """One agent of a team. `tools` are names or globs of operations."""

    name: str
    description: str
    tools: tuple[str, ...]


@dataclass(frozen=True)
class TeamPlan:
    pattern: Pattern
    specialists: tuple[Specialist, ...]


class Upstream(Protocol):
    """A live connection that a catalog's tools use."""

    async def aclose(self) -> None: ...


ON_PURPOSE = "the plan or a policy does not allow it"
"""Why an operation is withheld, when nobody is waiting to have it back."""


_NEAR = 0.81


def is_glob(pattern: str) -> bool:
    return any(sign in pattern for sign in "*?[")


def fits(name: str, pattern: str) -> bool:
    """Whether a name is the pattern, or matches it as a glob."""
    return name == pattern or fnmatchcase(name, pattern)


def nearly_named(rules: Iterable[str], names: Sequence[str]) -> list[str]:
    """What these rules, which match nothing, seem to mean, which must not stay open."""
    meant: list[str] = []
    for rule in rules:
        if is_glob(rule):
            text = max(re.split(r"[*?\[\]]", rule), key=len)
            parts = {name: [name[at : at + len(text)] for at in range(len(name))] for name in names}
            meant += [name for name in names if nearest(text, parts[name], 1, _NEAR)]
        else:
            meant += nearest(rule, names, 1, _NEAR)
    if meant := list(dict.fromkeys(meant)):
        message = "Withheld, since a rule that matches nothing nearly names it: %s."
        logging.getLogger("toolhone").warning(message, ", ".join(meant))
    return meant


def matches(operation: Tool, pattern: str) -> bool:
    """Whether a pattern fits the operation's name, the one its source gave, or `source/name`.

    Only a catalog knows the names that curation gave: see `Catalog.matching`.
    """
    given, source = operation.original_name, operation.source
    # The prefixed name counts even without a clash: the other server may be down today.
    names = (operation.spec.name, given, f"{source}/{given}", f"{source}_{given}")
    return any(fits(name, pattern) for name in names)


class Catalog:
    """Tools in order. Iterate it, index it by name, and close it when it holds connections.

    Attributes:
        tools: What a model is shown in the flat layout.
        aliases: Other names that can be called, such as an operation's name before a merge.
        routes: How each operation is reached, by its name before curation.
        examples: Requests that each operation answers, for the search index.
        precedents: Solved requests that `examples` cannot hold: those with arguments, with
            several calls or with none. They name operations.
        planned: The operations that each merge or rename of the plan names, also those that it
            does not hold today because they drifted or are hidden.
        edited: Every operation with the plan's edits, also one that no name reaches. A tool
            may still call that as an object, and the rules must know its hints.
        reserved: The names that the plan has for operations. While one is withheld or away, a
            call to its name must not reach another source's namesake.
        team: How the plan would divide the tools among agents. Only `teams` reads it.
        withheld: Why each operation that a model may know of is not here.
        result_types: The shapes that each operation's results were seen to have.
        failures: The sources that did not load.
        middleware: What every executor of this catalog applies, outermost first.
        original: The catalog before a plan was applied, if one was.
    """

    def __init__(
        self,
        tools: Iterable[Tool] = (),
        *,
        aliases: Mapping[str, Tool] | None = None,
        routes: Mapping[str, Route] | None = None,
        examples: Mapping[str, Sequence[str]] | None = None,
        layout: Layout | None = None,
        failures: Sequence[SourceError] = (),
        middleware: Sequence[Middleware] = (),
        upstreams: Sequence[Upstream] = (),
        original: "Catalog | None" = None,
        precedents: Sequence[Precedent] = (),
        planned: Mapping[str, Sequence[str]] | None = None,
        edited: Sequence[Tool] = (),
        reserved: Iterable[str] = (),
        result_types: Mapping[str, Json] | None = None,
        team: TeamPlan | None = None,
        withheld: Mapping[str, str] | None = None,
    ) -> None:
        self.tools: tuple[Tool, ...] = tuple(
            tool if isinstance(tool, Tool) else as_tool(tool) for tool in tools
        )
        self.aliases = dict(aliases or {})
        self._by_name = self.aliases | _index(self.tools)
        if routes is None:
            routes = {tool.spec.name: Route(tool.spec.name) for tool in self.tools}
        self.routes = dict(routes)
        self.examples = dict(examples or {})
        self.layout = layout or Layout()
        self.failures = tuple(failures)
        self.middleware = tuple(middleware)
        self.upstreams = tuple(upstreams)
        self.original = original
        self.precedents = tuple(precedents)
        self.planned = dict(planned or {})
        self.edited = tuple(edited)
        self.reserved = frozenset(reserved)
        self.team = team
        self.withheld = dict(withheld or {})
        self.result_types = dict(result_types or {})

    @classmethod
    def of(cls, tools: "Catalog | Iterable[Tool]") -> "Catalog":
        """`tools` itself if it is a catalog already."""
        return tools if isinstance(tools, Catalog) else cls(tools)

    def replace(self, **changes: Any) -> "Catalog":
        """A copy with some constructor arguments changed. It shares the connections."""
        kept = ("tools", "aliases", "routes", "examples", "layout", "failures", "middleware")
        kept_too = ("upstreams", "original", "precedents", "planned", "edited", "reserved")
        more = ("result_types", "team", "withheld")
        current = {name: getattr(self, name) for name in (*kept, *kept_too, *more)}
        return Catalog(**current | changes)

    def only(self, allowed: Callable[[Tool], bool]) -> "Catalog":
        """The catalog less the operations that are not allowed, down to a merged tool's values."""

        def narrowed(tool: Tool) -> Tool | None:
            if isinstance(tool, Router):
                return tool.restricted(allowed)
            return tool if allowed(tool) else None

        tools = [kept for tool in self if (kept := narrowed(tool)) is not None]
        aliases = {name: kept for name, tool in self.aliases.items() if (kept := narrowed(tool))}
        names = {tool.spec.name for tool in tools}
        gone = {name for name, operation in self.operations.items() if not allowed(operation)}
        gone |= self.aliases.keys() - aliases.keys()
        routes = {
            name: route
            for name, route in self.routes.items()
            if name not in gone and route.tool in names
        }
        examples = {name: queries for name, queries in self.examples.items() if name in routes}
        return self.replace(tools=tools, aliases=aliases, routes=routes, examples=examples)

    @property
    def for_model(self) -> "Catalog":
        """The catalog less what only an app's view may call. It is the same object each time."""
        return self if self._without_app_tools is None else self._without_app_tools

    @cached_property
    def _without_app_tools(self) -> "Catalog | None":
        if all(operation.spec.for_model for operation in self.operations.values()):
            return None
        return self.only(lambda operation: operation.spec.for_model)

    @cached_property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self.tools)

    @property
    def uncurated(self) -> "Catalog":
        """`original`, or this catalog if no plan was applied."""
        return self if self.original is None else self.original

    @property
    def names(self) -> list[str]:
        return [tool.spec.name for tool in self.tools]

    @cached_property
    def operations(self) -> dict[str, Tool]:
        """Every tool that does the work behind this catalog's names, by its own name."""
        callable_tools = (*self.tools, *self.aliases.values())
        return {found.spec.name: found for tool in callable_tools for found in operations_of(tool)}

    def matching(self, pattern: str, *, hidden: bool = False) -> list[Tool]:
        """The operations that a name or a glob means, in the catalog's order.

        It may give an operation's name, the one that its source gave it, `source/name`, or the
        name of a merged or renamed tool, which means the operations behind that. A name that is
        both a merged tool's and an operation's means the operation.

        Args:
            hidden: Also those that a plan hides, absorbs or keeps out of their merge today. A rule
                that forbids needs them, since a tool may still call them.
        """
        behind: set[str] = set()
        for name, tool in self._renamed.items():
            if fits(name, pattern):
                behind.update(operation.spec.name for operation in operations_of(tool))
        if hidden:
            for name, members in self.planned.items():
                if name not in self._every_operation and fits(name, pattern):
                    behind.update(members)
        known = self._every_operation if hidden else self.operations
        return [tool for name, tool in known.items() if name in behind or matches(tool, pattern)]

    @property
    def versions(self) -> list[Tool]:
        """Each operation as it was loaded, then as it was edited. Its last version counts."""
        return [*self.uncurated.operations.values(), *self.edited, *self.operations.values()]

    @cached_property
    def _every_operation(self) -> dict[str, Tool]:
        return self.uncurated.operations | self.operations

    @cached_property
    def _renamed(self) -> dict[str, Tool]:
        """The routers under a name of their own. A layout's call tools are on no route."""
        names = {route.tool for route in self.routes.values()} - self._every_operation.keys()
        return {name: tool for name in names if isinstance(tool := self.get(name), Router)}

    @cached_property
    def solved(self) -> list[Precedent]:
        """The precedents and the examples together, less those of an operation with no route."""
        plain = [
            Precedent(request, ((name, {}),))
            for name, requests in self.examples.items()
            for request in requests
        ]
        by_request = {each.request: each for each in (*plain, *self.precedents)}
        return [
            each
            for each in by_request.values()
            if all(name in self.routes for name, _ in each.calls)
        ]

    def get(self, name: str) -> Tool | None:
        """The tool that answers to a name: today's, an old one, or the one its source gave it."""
        return self._by_name.get(name) or self._by_original_name.get(name)

    @cached_property
    def _by_original_name(self) -> dict[str, Tool | None]:
        found: dict[str, Tool | None] = {}
        for name, operation in self.operations.items():
            given = operation.original_name
            # An export makes a name portable, and the model then calls it by that form.
            for known_as in {given, portable(name)} - self.reserved:
                found[known_as] = None if known_as in found else self._by_name.get(name)
        return found

    def unknown(self, name: str, listed: Sequence[str] | None = None) -> ToolError:
        """The error for a name that is not here, with the nearest that are, or are `listed`."""
        if name in self.withheld:
            return UnknownTool(f"The tool '{name}' is withheld: {self.withheld[name]}.", name)
        names = self.names if listed is None else listed
        close = nearest(name, names) or nearest(name, names, 5, cutoff=0)
        advice = f"The nearest are: {', '.join(close)}." if close else "There are no tools."
        return UnknownTool(f"There is no tool named '{name[:200]}'. {advice}", name)

    def resolve(self, name: str, arguments: Arguments = None) -> list[Target]:
        """The operations that a call would run, without running them. Raises ToolError."""
        if (tool := self.get(name)) is None:
            raise self.unknown(name)
        return resolve(tool, parse_arguments(name, arguments))

    def __getitem__(self, name: str) -> Tool:
        if (tool := self.get(name)) is None:
            raise KeyError(str(self.unknown(str(name))))
        return tool

    def __contains__(self, name: object) -> bool:
        return self.get(name) is not None if isinstance(name, str) else name in self.tools

    def __iter__(self) -> Iterator[Tool]:
        return iter(self.tools)

    def __len__(self) -> int:
        return len(self.tools)

    def __repr__(self) -> str:
        return f"<Catalog of {len(self)} tools>"

    async def aclose(self) -> None:
        """Close the connections, and stop the servers that were started for them."""
        closings = (upstream.aclose() for upstream in self.upstreams)
        for outcome in await asyncio.gather(*closings, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    def close(self) -> None:
        if self.upstreams:
            run_blocking(self.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


def _index(tools: Sequence[object]) -> dict[str, Tool]:
    by_name: dict[str, Tool] = {}
    for tool in tools:
        if not isinstance(tool, Tool):
            raise DefinitionError(
                f"{tool!r} is not a tool. Decorate a function with @tool, or give an instance of "
                "a BaseTool, ours or LangChain's."
            )
        if tool.spec.name in by_name:
            raise DefinitionError(
                f"Two tools are named '{tool.spec.name}'. Give one another name with "
                "tool.relabelled(name=...), or use load(), which adds each source as a prefix."
            )
        by_name[tool.spec.name] = tool
    return by_name
