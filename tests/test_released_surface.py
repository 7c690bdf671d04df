"""Every name, call and flag that a release offered still works.

Each file in `released/` lists what one release offered. Never edit one. To record another, run
this on its commit: `python tests/test_released_surface.py COMMIT`.
"""

import ast
import inspect
import io
import pkgutil
import re
import sys
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest
from pydantic import BaseModel

import toolhone
from toolhone.cli.main import main

RELEASED = Path(__file__).parent / "released"
# promptfoo imports this by name, so it is public with or without `__all__`.
ENTRY_POINTS = ["toolhone.promptfoo:call_api"]


@cache
def help_text(*command):
    with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
        main([*command, "--help"])
    return printed.getvalue()


def flags(*command):
    declarations = re.findall(r"^  (-\S+(?: \S+)*)", help_text(*command), re.M)
    return set(re.findall(r"(?:^|, )(--?\w[\w-]*)", "\n".join(declarations), re.M))


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "toolhone"


def parameter_list(thing):
    """Such as `(name, k=..., *, strict=...)`; empty for what is not our class or function."""
    if not is_ours(thing):
        return ""
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        thing.model_rebuild()  # until its first use, a deferred model shows only `**data`
    try:
        parameters = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return ""
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else 0)
        for each in parameters
    ]
    return str(inspect.Signature(bare)).replace("=0", "=...")


def exported_paths():
    yield from ENTRY_POINTS
    found = pkgutil.walk_packages(toolhone.__path__, "toolhone.")
    for module in ["toolhone", *(each.name for each in found)]:
        if not module.endswith("__main__"):
            yield from (f"{module}:{n}" for n in getattr(import_module(module), "__all__", ()))


def member_lines(path, cls):
    for name in {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}:
        if not name.startswith(("_", "model_")):  # pydantic owns `model_*`
            member = getattr(cls, name, None)
            yield f"{path}.{name}{parameter_list(member) if inspect.isroutine(member) else ''}"


def surface():
    lines = {f"toolhone {flag}" for flag in flags()}
    for command in re.findall(r"^    (\w+)  ", help_text(), re.M):
        lines |= {f"toolhone {command} {flag}" for flag in flags(command)}
    for path in exported_paths():
        thing = pkgutil.resolve_name(path)
        lines.add(path + parameter_list(thing))
        if inspect.isclass(thing):
            lines.update(member_lines(path, thing))
    return sorted(lines)


def parse(parameters):
    """The names that go by position, those that go by keyword, the required, and the stars."""
    found = ast.parse(f"def _{parameters}: ...").body[0].args
    ordered = [each.arg for each in found.posonlyargs + found.args]
    keywords = {each.arg for each in found.args + found.kwonlyargs}
    required = set(ordered[: len(ordered) - len(found.defaults)])
    defaults = zip(found.kwonlyargs, found.kw_defaults, strict=True)
    required |= {each.arg for each, default in defaults if default is None}
    stars = {star for star in ("vararg", "kwarg") if getattr(found, star)}
    return ordered, keywords, required, stars


def takes_every_old_call(old, new):
    old_order, old_keywords, old_required, old_stars = parse(old)
    order, keywords, required, stars = parse(new)
    return (
        order[: len(old_order)] == old_order
        and keywords >= old_keywords
        and required <= old_required
        and stars >= old_stars
    )


def fault(line):
    """How the promise on this line is broken, or None."""
    if line.startswith("toolhone "):
        _, *command, flag = line.split()
        return None if flag in flags(*command) else f"{line} is gone"
    path = line.partition("(")[0]
    try:
        thing = pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return f"{path} is gone"
    old, new = line.removeprefix(path), parameter_list(thing)
    if old and not takes_every_old_call(old, new or "()"):
        return f"{line} now takes {new}"
    return None


@pytest.mark.parametrize("release", sorted(RELEASED.glob("*.txt")), ids=lambda path: path.stem)
def test_what_a_release_offered_still_works(release):
    lines = release.read_text(encoding="utf-8").splitlines()
    assert len(lines) > 1000
    assert list(filter(None, map(fault, lines))) == []


def test_a_release_is_recorded():
    assert list(RELEASED.glob("*.txt"))


@pytest.mark.parametrize(
    "line",
    [
        "toolhone:no_such_name",
        "toolhone.no_such_module:load",
        "toolhone:Agent.no_such_method(self)",
        "toolhone:Agent.run(self, no_such_parameter)",
        "toolhone curate --no-such-flag",
        "toolhone no-such-command --help",
    ],
)
def test_a_broken_promise_is_found(line):
    assert fault(line)


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        ("(a, b=..., d=..., *, c=..., e=..., **rest)", True),
        ("(a=..., b=..., c=..., **rest)", True),
        ("(b, a=..., *, c=..., **rest)", False),
        ("(a, b, *, c=..., **rest)", False),
        ("(a, /, b=..., *, c=..., **rest)", False),
        ("(a, b=..., *, c=..., d, **rest)", False),
        ("(a, b=..., **rest)", False),
        ("(a, b=..., *, c=...)", False),
    ],
)
def test_parameters_may_only_grow(new, fits):
    assert takes_every_old_call("(a, b=..., *, c=..., **rest)", new) == fits


if __name__ == "__main__":
    recorded = "\n".join(surface()) + "\n"
    with (RELEASED / f"{sys.argv[1]}.txt").open("x", encoding="utf-8") as file:
        file.write(recorded)
