"""Tools in Python: a user's file or module, and the objects that it holds."""

import importlib.util
import inspect
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any

from toolhone.core import Catalog, Tool, ToolSpec
from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.names import with_digest
from toolhone.files import read_text, stdout_to_stderr
from toolhone.langchain import from_langchain, is_langchain_tool
from toolhone.schema import SchemaTool

_lock = threading.RLock()
_imported: dict[Path, tuple[str, ModuleType]] = {}
_importing: set[Path] = set()
_folders: set[Path] = set()

# A second load must keep the state of the first one's tools.
_made: dict[object, object] = {}


def import_file(path: Path) -> ModuleType:
    """The file as a module that can import its siblings. It runs again only if it has changed."""
    text, file = read_text(path), path.resolve()
    with _lock:
        if file in _importing:
            raise InputError("loads itself", path=path, remedy="Give load() its tools instead.")
        if file in _imported and _imported[file][0] == text:
            return _imported[file][1]
        root, name = _home_of(file)
        module = None if file in _imported else _running(file, name)
        if module is None:
            _importing.add(file)
            try:
                with _users_code(str(path)), _searching(root):
                    module = _execute(file, name, text)
            finally:
                _importing.discard(file)
        _imported[file] = text, module
        return module


def import_named(name: str, folder: Path) -> ModuleType:
    """An installed module, or one under `folder`."""
    with _lock:
        if name in sys.modules and folder in _folders:
            return sys.modules[name]
        with _users_code(name), _searching(folder):
            return import_module(name)


def _home_of(file: Path) -> tuple[Path, str]:
    """The folder that holds the file's top package, and the file's dotted name from there."""
    root, parts = file.parent, [] if file.stem == "__init__" else [file.stem.replace(".", "_")]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    return root, ".".join(parts) or file.stem


def _running(file: Path, name: str) -> ModuleType | None:
    modules = (sys.modules.get(name), sys.modules.get("__main__"))
    return next((module for module in modules if _file_of(module) == file), None)


def _file_of(module: ModuleType | None) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file).resolve() if file else None


def _execute(file: Path, name: str, text: str) -> ModuleType:
    if package := name.rpartition(".")[0]:
        import_module(package)
        if file not in _imported and (running := _running(file, name)):
            return running
    elif name in sys.stdlib_module_names or (name in sys.modules and not _running(file, name)):
        name = with_digest(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file.with_suffix(".py"))
    assert spec is not None  # None only for an unknown suffix
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # From the text: cached bytecode misses an edit made within the same second.
        exec(compile(text, file, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


@contextmanager
def _searching(folder: Path) -> Iterator[None]:
    """Imports look in the folder first now, and last afterwards, for those inside functions."""
    _forget_namesakes(folder)
    invalidate_caches()
    sys.path.insert(0, entry := str(folder))
    try:
        yield
    finally:
        if entry in sys.path:
            sys.path.remove(entry)
        if entry not in sys.path:
            sys.path.append(entry)
            _folders.add(folder)


def _forget_namesakes(folder: Path) -> None:
    """Two sources may each have a `helpers.py`, and the second must not get the first's."""
    others = _folders - {folder}
    for name in {Path(entry).stem for entry in os.listdir(folder)} & sys.modules.keys():
        file = _file_of(sys.modules[name])
        if file and (file.parent.parent if file.stem == "__init__" else file.parent) in others:
            for loaded in [each for each in sys.modules if each.partition(".")[0] == name]:
                del sys.modules[loaded]


@contextmanager
def _users_code(label: str) -> Iterator[None]:
    """What it prints stays out of our results, and what it raises is told with its line."""
    try:
        with stdout_to_stderr():
            yield
    except SyntaxError as error:
        problem = f"is not valid Python ({error.msg})"
        raise InputError(problem, path=error.filename or label, line=error.lineno) from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name == "<module>"][:1]
        remedy = "Correct it; --debug shows the traceback."
        if isinstance(error, ModuleNotFoundError):
            remedy = f"Check the name, or install it for {sys.executable}."
        elif isinstance(error, SystemExit):
            remedy = "Put its script code under: if __name__ == '__main__'."
        problem = f"cannot be imported ({type(error).__name__}: {error})"
        line = own[0].lineno if own and label.endswith(Path(own[0].filename).name) else None
        raise InputError(problem, path=label, line=line, remedy=remedy) from error


def catalog_in(module: ModuleType, attribute: str = "") -> Catalog | list[Tool]:
    """What `module:attribute` names, or every public tool of the module."""
    if not attribute:
        return _public_tools(module)
    found: Any = module
    for step in attribute.split("."):
        if not hasattr(found, step):
            known = [name for name in dir(found) if not name.startswith("_")]
            raise InputError(f"it has no '{attribute}'", remedy=did_you_mean(step, known))
        found = getattr(found, step)
    if _is_factory(found):
        found = _made_by(found)
    return found if isinstance(found, Catalog) else tools_of(found, attribute.rpartition(".")[2])


def tools_of(value: Any, name: str = "") -> list[Tool]:
    """The tools that a value stands for. `name` names a pipeline or an agent."""
    if isinstance(value, Tool):
        return [value]
    if isinstance(value, ToolSpec):
        return [SchemaTool(value)]
    if is_langchain_tool(value):
        return [from_langchain(value)]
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
    return isinstance(value, Tool) or is_langchain_tool(value)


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
    return re.search(r"Tool\b|Catalog\b", str(value.__annotations__.get("return"))) is not None


def _binds(function: Any, *arguments: object) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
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
