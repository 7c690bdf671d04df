"""Sources in Python: a user's file or module, or objects that were passed to `load`."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from toolhone.core import Catalog, Tool, ToolSpec
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.core.tool import as_tool
from toolhone.files.python import attribute_of, import_file, import_named
from toolhone.functions.signature import signature_of
from toolhone.mcp.config import ServerConfig
from toolhone.schema.validate import SchemaTool
from toolhone.sources.source import FileSource, Reference, Source, written_from

# A second load must keep the state of the first one's tools.
_made: dict[object, object] = {}
_RUN_SERVER = "import sys, toolhone.files.python as p; p.import_object(sys.argv.pop()).run()"
_FRAMEWORKS = {
    "langchain_core": "LangGraph",
    "pydantic_ai": "pydantic-ai",
    "agents": "openai-agents",
}


def find(reference: Reference) -> list[Source] | None:
    if reference.module:
        module, _, attribute = reference.module.partition(":")
        return [PythonModule(reference.name, module, attribute, reference.folder)]
    if reference.path and reference.path.suffix.lower() == ".py":
        return [PythonFile(reference.name, reference.path, reference.selector)]
    return None


@dataclass(eq=False)
class Given(Source):
    """A Python object passed to `load`."""

    value: object

    def open(self) -> Catalog | list[Tool]:
        return self.value if isinstance(self.value, Catalog) else tools_of(self.value)

    def written(self, folder: Path) -> Json:
        raise InputError("a plan cannot name a Python object", remedy="Give it as tools.py:name.")


class PythonFile(FileSource):
    def imported(self) -> ModuleType:
        return import_file(self.path)

    def open(self) -> Catalog | list[Tool] | ServerConfig:
        return _opened(self, str(self.path.absolute()), Path.cwd())


@dataclass(eq=False)
class PythonModule(Source):
    module: str
    selector: str
    folder: Path

    @property
    def identity(self) -> Hashable:
        return self.module, self.selector

    def imported(self) -> ModuleType:
        return import_named(self.module, self.folder)

    def open(self) -> Catalog | list[Tool] | ServerConfig:
        return _opened(self, self.module, self.folder)

    def written(self, folder: Path) -> Json:
        top = self.folder / self.module.partition(".")[0]
        is_installed = not (top.is_dir() or top.with_suffix(".py").is_file())
        return {
            "module": f"{self.module}:{self.selector}".removesuffix(":"),
            "cwd": None if is_installed else written_from(folder, self.folder),
        }


def _opened(
    source: PythonFile | PythonModule, home: str, folder: Path
) -> Catalog | list[Tool] | ServerConfig:
    """A module that is an MCP server is run as one, so that its contexts and lifespan work."""
    module = source.imported()
    if not (name := _server_in(module, source.selector)):
        return catalog_in(module, source.selector)
    args = ("-P", "-c", _RUN_SERVER, f"{home}:{name}")
    return ServerConfig(source.name, sys.executable, args, dict(os.environ), cwd=str(folder))


def _server_in(module: ModuleType, selector: str) -> str | None:
    values = {selector: attribute_of(module, selector)} if selector else vars(module)
    servers = {id(value): name for name, value in reversed(values.items()) if _is_server(value)}
    if not servers or any(_is_tool(each) for value in values.values() for each in _members(value)):
        return None
    name, *others = servers.values()
    if others:
        problem = f"it has several MCP servers ({', '.join(sorted(servers.values()))})"
        raise InputError(problem, remedy="Name one, as in server.py:name.")
    if not hasattr(values[name], "tool"):
        remedy = "Give the command that starts it in an MCP config."
        raise InputError(f"'{name}' is a low-level MCP server", remedy=remedy)
    return name


def _is_server(value: object) -> bool:
    return any(
        kind.__name__ in ("MCPServer", "FastMCP", "Server") and _package(kind) in ("mcp", "fastmcp")
        for kind in type(value).__mro__
    )


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _registered(value: Any) -> list[Tool] | None:
    """The tools of another framework's agent or toolset. None for any other value."""
    kinds = {(_package(kind), kind.__name__) for kind in type(value).__mro__}
    if ("agents", "Agent") in kinds:
        return [each for each in map(as_tool, value.tools) if isinstance(each, Tool)]
    if ("pydantic_ai", "Agent") in kinds:
        return [each for toolset in value.toolsets for each in _registered(toolset) or ()]
    if ("pydantic_ai", "FunctionToolset") in kinds:
        from toolhone.pydantic_ai import from_toolset

        return from_toolset(value)
    return None


def framework_of(source: Source) -> str:
    """The package of the agent framework that a source's tools were written for, if any."""
    if not isinstance(source, PythonFile | PythonModule):
        return ""
    module = source.imported()
    values = [attribute_of(module, source.selector)] if source.selector else vars(module).values()
    values = [_made.get(value, value) if _is_factory(value) else value for value in values]
    classes = [base for value in values for each in _members(value) for base in type(each).__mro__]
    packages = set(map(_package, classes))
    return next((name for package, name in _FRAMEWORKS.items() if package in packages), "")


def catalog_in(module: ModuleType, attribute: str = "") -> Catalog | list[Tool]:
    """What `module:attribute` names, or every public tool of the module."""
    if not attribute:
        return _public_tools(module)
    found = attribute_of(module, attribute)
    if _is_factory(found):
        found = _made_by(found)
    return found if isinstance(found, Catalog) else tools_of(found, attribute.rpartition(".")[2])


def tools_of(value: Any, name: str = "") -> list[Tool]:
    """The tools that a value stands for. `name` names a pipeline or an agent."""
    if isinstance(value := as_tool(value), Tool):
        return [value]
    if isinstance(value, ToolSpec):
        return [SchemaTool(value)]
    if (registered := _registered(value)) is not None:
        return registered
    if _is_server(value):
        remedy = "Give its file, as in server.py:name."
        raise InputError("an MCP server object cannot be loaded as it is", remedy=remedy)
    if isinstance(value, ModuleType):
        return list(_public_tools(value))
    if inspect.isclass(value):
        return tools_of(_made_by(value), name)
    if isinstance(value, Mapping | list | tuple | Catalog):
        members = value.values() if isinstance(value, Mapping) else value
        return [found for member in members for found in tools_of(member)]
    if name and hasattr(value, "as_tool"):
        return [value.as_tool(name)]
    if methods := [key for key, member in inspect.getmembers(type(value)) if _is_tool(member)]:
        return tools_of([getattr(value, key) for key in methods])
    if callable(value):
        from toolhone.functions import tool

        return [tool(value)]
    raise InputError(
        f"{name or 'one value'} is a {type(value).__name__}, not a tool",
        remedy="Give a tool, a function, a list of them or a catalog.",
    )


def _public_tools(module: ModuleType) -> Catalog | list[Tool]:
    namespace = vars(module)
    names = namespace.get("__all__") or [name for name in namespace if not name.startswith("_")]
    values: list[Any] = [getattr(module, name, None) for name in names]
    declared = [each for value in values for each in _members(value) if _is_tool(each)]
    own: list[Any] = [
        value
        for value in values
        if "__all__" in namespace or getattr(value, "__module__", None) == module.__name__
    ]
    declared += [value for value in own if _is_unused_tool_class(value, [*declared, *own])]
    if registered := [each for value in values for each in _registered(value) or ()]:
        # An agent may hold tools that the module also names.
        tools = [*tools_of(declared), *registered]
        return list({(each.spec.name, each.spec.description): each for each in tools}.values())
    if declared:
        return tools_of(list({id(value): value for value in declared}.values()))
    if catalogs := [value for value in values if isinstance(value, Catalog)]:
        return catalogs[-1]
    functions = [value for value in own if inspect.isfunction(inspect.unwrap(value))]
    if plain := [function for function in dict.fromkeys(functions) if function.__name__ != "main"]:
        return tools_of(plain)
    raise InputError(
        "it has no tools and no public functions",
        remedy="Decorate a function with @tool, or name what to load, as in tools.py:name.",
    )


def _members(value: Any) -> Iterable[Any]:
    """A module's value, or what is in it if it is a list of tools."""
    if not isinstance(value, list | tuple | dict):
        return [value]
    return value.values() if isinstance(value, dict) else value


def _is_tool(value: object) -> bool:
    return isinstance(as_tool(value), Tool)


def _is_unused_tool_class(value: Any, others: list[Any]) -> bool:
    """A `BaseTool` subclass that needs no arguments, and has no instance or subclass here."""
    if not (inspect.isclass(value) and issubclass(value, Tool) and hasattr(value, "run")):
        return False
    heirs = [each if inspect.isclass(each) else type(each) for each in others if each is not value]
    used = any(issubclass(heir, value) for heir in heirs)
    return not used and not inspect.isabstract(value) and _binds(value.__init__, None)


def _is_factory(value: Any) -> bool:
    if not inspect.isfunction(value) or inspect.iscoroutinefunction(value) or not _binds(value):
        return False
    return re.search(r"Tool\b|Catalog\b", str(signature_of(value).return_annotation)) is not None


def _binds(function: Any, *arguments: object) -> bool:
    try:
        signature_of(function).bind(*arguments)
    except TypeError:
        return False
    return True


def _made_by(maker: Any) -> Any:
    try:
        if maker not in _made:
            _made[maker] = maker()
        return _made[maker]
    except Exception as error:
        problem = f"{maker.__name__}() failed ({type(error).__name__}: {error})"
        raise InputError(problem, remedy="Make the object in the module, and name it.") from error
