"""Imports a user's Python: a file, a module, or one name in either."""

import importlib.util
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any

from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.names import with_digest
from toolhone.files.stdout import in_command, stdout_to_stderr
from toolhone.files.text import read_text

_lock = threading.RLock()
_imported: dict[Path, tuple[str, ModuleType]] = {}
_importing: set[Path] = set()
_folders: set[Path] = set()


def import_object(reference: str) -> Any:
    """What `file.py:name` or `package.module:name` names. Raises InputError."""
    home, _, name = reference.rpartition(":")
    if not home or not name:
        remedy = "Write it as file.py:name or package.module:name."
        raise InputError(f"'{reference}' does not name a Python object", remedy=remedy)
    is_file = home.lower().endswith(".py")
    module = import_file(Path(home).expanduser()) if is_file else import_named(home, Path.cwd())
    try:
        return attribute_of(module, name)
    except InputError as error:
        raise InputError(f"has no '{name}'", path=home, remedy=error.remedy) from None


def attribute_of(module: ModuleType, dotted: str) -> Any:
    found: Any = module
    for step in dotted.split("."):
        if not hasattr(found, step):
            known = [name for name in dir(found) if not name.startswith("_")]
            raise InputError(f"it has no '{dotted}'", remedy=did_you_mean(step, known))
        found = getattr(found, step)
    return found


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
        with stdout_to_stderr() if in_command.get() else nullcontext():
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
