"""Which tools call which, declared or not, and on what level each stands. Nothing here recurses."""

import dis
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from types import CodeType
from typing import Any

from toolhone.core.catalog import Catalog
from toolhone.core.errors import DefinitionError, did_you_mean
from toolhone.core.risk import Risk, risk_of
from toolhone.core.router import operations_of
from toolhone.core.tool import Tool, as_tool
from toolhone.functions import BaseTool
from toolhone.functions.function_tool import FunctionTool
from toolhone.functions.signature import defining_function

MOST_STEPS = 7


@dataclass
class Node:
    """An operation. Level 0 calls nothing; any other is one above the highest that it calls.

    Attributes:
        declared: What its `uses` or its steps name, once for each step.
        undeclared: What else its code refers to, or a trace saw it call.
    """

    name: str
    risk: Risk
    declared: list[str] = field(default_factory=list)
    undeclared: list[str] = field(default_factory=list)
    level: int = 0

    @property
    def calls(self) -> list[str]:
        return list(dict.fromkeys([*self.declared, *self.undeclared]))


@dataclass(frozen=True)
class Finding:
    rule: str
    tools: tuple[str, ...]
    message: str
    fix: str


def dependency_graph(
    tools: Catalog | Iterable[Tool], observed: Iterable[tuple[str, str]] = ()
) -> dict[str, Node]:
    """Every operation and all that it reaches, by name. Raises for a declared cycle.

    Args:
        observed: (caller, called) pairs that were seen at run time.
    """
    nodes = _Collector(Catalog.of(tools)).nodes()
    for caller, called in sorted(observed):
        if caller in nodes:
            nodes.setdefault(called, Node(called, Risk.WRITE))
            if called not in nodes[caller].calls:
                nodes[caller].undeclared.append(called)
    if cycle := find_cycle({name: node.declared for name, node in nodes.items()}):
        raise DefinitionError(f"These tools depend on each other: {cycle_path(cycle)}.")
    _assign_levels(nodes)
    return nodes


def find_cycle(dependencies: Mapping[str, Iterable[str]]) -> list[str]:
    """A path that ends where it starts, each name depending on the next. Empty if there is none."""
    try:
        TopologicalSorter(dependencies).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def cycle_path(cycle: Sequence[str]) -> str:
    hidden = f"... {len(cycle) - 20:,} more ..."
    return " -> ".join(cycle if len(cycle) <= 30 else [*cycle[:10], hidden, *cycle[-10:]])


class _Collector:
    """Knows a tool by its definition, since a composite holds it without its catalog name."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._nodes: dict[str, Node] = {}
        self._names: dict[int, str] = {}
        self._pending: list[tuple[Node, Tool]] = []

    def nodes(self) -> dict[str, Node]:
        for operation in self._catalog.operations.values():
            self._add(operation)
        while self._pending:
            node, tool = self._pending.pop()
            node.declared = self._named(self._found(used, node.name) for used in tool.uses)
            mentioned = dict.fromkeys(self._named(mentioned_tools(tool)))
            node.undeclared = [name for name in mentioned if name not in node.declared]
        return self._nodes

    def _found(self, used: Tool | str, user: str) -> Tool:
        if isinstance(used := as_tool(used), Tool):
            return used
        if isinstance(used, str) and (tool := self._catalog.get(used)) is not None:
            return tool
        advice = did_you_mean(str(used), self._catalog.names) or "Add the source that has it."
        raise DefinitionError(f"'{user}' uses {used!r}, which is not a tool here. {advice}")

    def _named(self, tools: Iterable[Tool]) -> list[str]:
        operations = (operation for tool in tools for operation in operations_of(tool))
        return [self._names.get(id(each.definition)) or self._add(each) for each in operations]

    def _add(self, tool: Tool) -> str:
        name = tool.spec.name
        if name in self._nodes:  # a namesake that is not in the catalog
            name = f"{name}#{len(self._nodes)}"
        self._nodes[name] = Node(name, risk_of(tool.spec).risk)
        self._names.setdefault(id(tool.definition), name)
        self._pending.append((self._nodes[name], tool))
        return name


def _assign_levels(nodes: dict[str, Node]) -> None:
    """A tool that declares its calls stands where it says. A call that closes a loop adds none."""
    entered: set[str] = set()
    settled: set[str] = set()
    # Tools with declarations go first, so that a loop is broken at an undeclared call.
    for first in sorted(nodes.values(), key=lambda node: not node.declared):
        stack = [] if first.name in entered else [(first, iter(first.declared or first.calls))]
        entered.add(first.name)
        while stack:
            node, remaining = stack[-1]
            if (name := next((each for each in remaining if each not in entered), None)) is None:
                below = (nodes[each] for each in node.declared or node.calls if each in settled)
                node.level = 1 + max((each.level for each in below), default=-1)
                settled.add(stack.pop()[0].name)
            else:
                entered.add(name)
                stack.append((nodes[name], iter(nodes[name].declared or nodes[name].calls)))


def structure_findings(nodes: Mapping[str, Node], most_steps: int = MOST_STEPS) -> list[Finding]:
    """Calls that do not go down a level, and composites that do too much."""
    return [found for node in nodes.values() for found in _findings(node, nodes, most_steps)]


def _findings(node: Node, nodes: Mapping[str, Node], most_steps: int) -> Iterator[Finding]:
    called = [nodes[name] for name in node.calls]
    for other in called:
        if other.level >= node.level:
            target = "itself" if other is node else f"{other.name} (level {other.level})"
            yield Finding(
                "not-downward",
                (node.name, other.name),
                f"{node.name} (level {node.level}) calls {target}.",
                "Move the shared work into a lower tool, or declare the call in uses=.",
            )
    if (steps := len(node.declared) + len(node.undeclared)) > most_steps:
        message = f"{node.name} has {steps} steps, over the limit of {most_steps}."
        yield Finding("too-many-steps", (node.name,), message, "Group them into smaller tools.")
    reads = [other.name for other in called if other.risk is Risk.READ]
    effects = [other.name for other in called if other.risk is not Risk.READ and other is not node]
    if reads and len(effects) > 1:
        yield Finding(
            "mixed-effects",
            (node.name, *effects),
            f"{node.name} mixes reads ({', '.join(reads)}) with {len(effects)} side effects "
            f"({', '.join(effects)}), so a failure leaves its work half done.",
            "Split it into one tool that reads and one for each effect.",
        )


def mentioned_tools(tool: Tool) -> list[Tool]:
    """The tools among its function's globals and closure, and a `BaseTool`'s attributes."""
    defined = tool.definition
    if isinstance(defined, FunctionTool):
        names = ["__wrapped__"]
    elif isinstance(defined, BaseTool):
        names = ["run"]
    elif isinstance(defined, Tool):
        return []
    else:  # LangChain's, made from functions or as a class
        names = ["func", "coroutine"] if hasattr(defined, "func") else ["_run", "_arun"]
    owner = defined if names[0].endswith("run") else None
    functions = [getattr(defined, name, None) for name in names]
    values = [value for function in functions if function for value in _mentioned(function, owner)]
    return [found for value in values if isinstance(found := as_tool(value), Tool)]


def _mentioned(function: Any, owner: object) -> Iterator[object]:
    function = defining_function(function)
    if not isinstance(code := getattr(function, "__code__", None), CodeType):
        return
    yield from _closure(function)
    for operation, name in _loads(code):
        if operation == "LOAD_GLOBAL":
            yield function.__globals__.get(name)
        elif owner is not None:
            yield inspect.getattr_static(owner, name, None)


def _closure(function: Any) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            yield cell.cell_contents


def _loads(code: CodeType) -> Iterator[tuple[str, str]]:
    """The globals and attributes that the code reads, in its lambdas and comprehensions too."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD"):
            yield instruction.opname, instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _loads(constant)
