"""Writes sources down for a plan: complete, free of secrets, and valid from the plan's folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from toolhone.core.errors import InputError
from toolhone.plan import SourceEntry
from toolhone.sources.find import Loop, find_sources
from toolhone.sources.plans import PlanFile
from toolhone.sources.secrets import variables_to_set, without_secrets
from toolhone.sources.servers import Server
from toolhone.sources.source import Broken, Skipped, Source, each_source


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
    is_beside = source.origin and source.origin.resolve().parent == folder
    if source.entry and is_beside and not isinstance(source, Server | Broken):
        return source.entry
    settings = source.entry.model_dump(exclude_defaults=True) if source.entry else {}
    return SourceEntry(**settings | {"cwd": None} | source.written(folder) | {"name": source.name})
