"""Writes sources down for a plan: complete, free of secrets, and valid from the plan's folder."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from toolhone.core.errors import InputError, SourceError
from toolhone.plan import SourceEntry
from toolhone.sources.find import Loop, find_sources, path_of
from toolhone.sources.kinds import (
    Broken,
    Given,
    PlanFile,
    PythonModule,
    Server,
    Skipped,
    Source,
    each_source,
)
from toolhone.sources.secrets import variables_to_set, without_secrets
from toolhone.sources.variables import escaped

# A path that climbs further says less than an absolute one, and breaks when the plan moves.
_MOST_STEPS_UP = 3


class Declared(NamedTuple):
    entries: list[SourceEntry]
    variables: list[str]
    """The variables that must be set for the plan to load."""


def declare(sources: Iterable[object], plan_path: str | Path, skip: Iterable[str] = ()) -> Declared:
    """The `sources` of the plan that is to be written at `plan_path`. Nothing is started.

    A plan given alone stands for its own sources, so that it can be curated again.

    Raises:
        InputError: A source cannot be read, or leads back to the plan.
    """
    given, skipped, target = list(sources), list(skip), Path(plan_path).resolve()
    found = find_sources(given, skipped)
    is_same_plan = False
    if len(found) == 1 and isinstance(plan := found[0], PlanFile):
        found, is_same_plan = plan.sources, plan.path.resolve() == target
    if not is_same_plan:
        _refuse_loop(given, skipped, target)
    kept = [source for source in found if not isinstance(source, Skipped)]
    entries = [_entry(source, target.parent) for source in kept]
    # What a person wrote into the plan itself is their choice; nothing is being copied.
    if not is_same_plan or any(each.origin and each.origin.resolve() != target for each in kept):
        entries = without_secrets(entries)
    inner = [each.entry for each in each_source(kept) if each.entry and each not in kept]
    names = [name for entry in (*entries, *inner) for name in variables_to_set(entry)]
    return Declared(entries, list(dict.fromkeys(names)))


def _refuse_loop(given: list[object], skip: list[str], target: Path) -> None:
    try:
        find_sources(given, skip, writing=target)
    except Loop as loop:
        again = f"To update that plan, run 'toolhone curate {target.name} -o {target.name}'."
        remedy = f"{loop.remedy} {again}" if target.exists() else loop.remedy
        raise InputError(loop.problem, path=loop.path, remedy=remedy) from None


def _entry(source: Source, folder: Path) -> SourceEntry:
    if isinstance(source, Broken):
        raise SourceError(str(source.error), source=source.name)
    if isinstance(source, Given):
        raise InputError("a plan cannot name a Python object", remedy="Give it as tools.py:name.")
    if isinstance(source, Server):
        return _server(source, folder)
    written = source.entry
    if written and source.origin and source.origin.resolve().parent == folder:
        return written
    attribute = getattr(source, "attribute", "")
    ending = f":{attribute}" if attribute else ""
    if isinstance(source, PythonModule):
        cwd = _from(folder, source.folder) if _is_local(source) else None
        return SourceEntry(name=source.name, module=source.module + ending, cwd=cwd)
    path = path_of(source)
    assert path is not None
    return SourceEntry(name=source.name, path=f"{_from(folder, path)}{ending}")


def _is_local(source: PythonModule) -> bool:
    """Whether it is found through the current folder, rather than installed."""
    top = source.folder / source.module.partition(".")[0]
    return top.is_dir() or top.with_suffix(".py").is_file()


def _server(source: Server, folder: Path) -> SourceEntry:
    cwd = source.entry.cwd
    is_fixed = cwd is not None and (os.path.isabs(cwd) or cwd.startswith(("~", "$")))
    if source.entry.command and not is_fixed and source.folder.resolve() != folder:
        cwd = "/".join(filter(None, [_from(folder, source.folder), cwd]))
    return source.entry.model_copy(update={"name": source.name, "cwd": cwd})


def _from(folder: Path, path: Path) -> str | None:
    """`path` as the plan in `folder` should write it. None for that folder itself."""
    path = path.resolve() if path.is_dir() else path.absolute().parent.resolve() / path.name
    for steps, ancestor in enumerate([folder, *folder.parents][: _MOST_STEPS_UP + 1]):
        if path.is_relative_to(ancestor) and (ancestor.name or not steps):
            path = Path(*[".."] * steps, path.relative_to(ancestor))
            break
    return escaped(path.as_posix()) if path.parts else None
