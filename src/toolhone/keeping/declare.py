"""Writes sources down for a plan: complete, free of secrets, and valid from the plan's folder."""

import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from toolhone.core.errors import InputError
from toolhone.plan.source_entry import SourceEntry
from toolhone.sources.find import Loop, find_sources
from toolhone.sources.plans import PlanFile
from toolhone.sources.secrets import variables_to_set, without_secrets
from toolhone.sources.servers import Server
from toolhone.sources.source import Broken, Source, each_source


class Declared(NamedTuple):
    entries: list[SourceEntry]
    variables: list[str]
    """The variables that must be set for the plan to load."""


def declare(
    sources: Iterable[object],
    plan_path: str | Path,
    skip: Iterable[str] = (),
    *,
    beside: Iterable[SourceEntry] = (),
) -> Declared:
    """The `sources` of the plan that is to be written at `plan_path`. Nothing is started.

    A plan given alone stands for its own sources, so that it can be curated again, and so does
    its gateway in a client's config. A secret gets no variable that an entry of `beside` uses.

    Raises:
        InputError: A source cannot be read, leads back to the plan, or has a restriction that
            the plan cannot keep.
    """
    given, skipped, target = list(sources), list(skip), Path(plan_path).resolve()
    found = _sources_of_plan(given, skipped, target)
    kept = [source for source in found if not source.is_skipped]
    entries = {source: _entry(source, target.parent) for source in kept}
    # What a person wrote into the plan itself is their choice; nothing is being copied.
    own = [each for each in kept if each.origin and each.origin.resolve() == target]
    copied = [each for each in kept if each not in own]
    others = [*beside, *(entries[each] for each in own)]
    masked = without_secrets([entries[each] for each in copied], others)
    entries |= zip(copied, masked, strict=True)
    for entry in masked:
        _warn_of_home(entry)
    inner = [each.entry for each in each_source(kept) if each.entry and each not in kept]
    names = [name for entry in (*entries.values(), *inner) for name in variables_to_set(entry)]
    return Declared(list(entries.values()), list(dict.fromkeys(names)))


def _sources_of_plan(given: list[object], skip: list[str], target: Path) -> list[Source]:
    is_itself = len(given) == 1 and isinstance(given[0], str | os.PathLike)
    is_itself = is_itself and Path(str(given[0])).resolve() == target
    try:
        found = find_sources(given, skip, writing=None if is_itself else target)
    except Loop as loop:
        again = f"To update that plan, run 'toolhone curate {target.name} -o {target.name}'."
        remedy = f"{loop.remedy} {again}" if target.exists() and not is_itself else loop.remedy
        raise InputError(loop.problem, path=loop.path, remedy=remedy) from None
    if len(found) == 1 and isinstance(found[0], PlanFile) and found[0] not in given:
        return found[0].sources
    if is_itself and not isinstance(found[0], Broken):
        raise InputError("would load itself", path=target, remedy="Write the plan to another file.")
    return found


def _warn_of_home(entry: SourceEntry) -> None:
    own = [re.escape(str(Path.home()))] if Path.home().name else []
    homes = "|".join([*own, r"(?:/home|/Users|[A-Za-z]:[/\\]Users)[/\\][\w.-]+"])
    if found := re.search(rf"(?<![\w./}}-])(?:{homes})(?![\w.-]).*", "\n".join(entry.texts())):
        logging.getLogger("toolhone").warning(
            "The source '%s' names a path in one person's home folder, which a teammate will not "
            "have: %s. In the plan, start it with ${workspaceFolder} or ${userHome}.",
            entry.name,
            found[0],
        )


def _entry(source: Source, folder: Path) -> SourceEntry:
    is_beside = source.origin and source.origin.resolve().parent == folder
    if source.entry and is_beside and not isinstance(source, Server | Broken):
        return source.entry
    settings = source.entry.model_dump(exclude_defaults=True) if source.entry else {}
    settings |= {"cwd": None, **source.written(folder), "name": source.name}
    return SourceEntry(**settings)
