"""Joins the sources that a command names to those that a plan has. The plan's are never lost."""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import count
from pathlib import Path

from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.jsontext import Json
from toolhone.keeping.declare import declare
from toolhone.plan import Plan
from toolhone.plan.source_entry import SourceEntry
from toolhone.sources.find import find_sources
from toolhone.sources.given import path_and_selector
from toolhone.sources.plans import PlanFile
from toolhone.sources.secrets import variables_to_set
from toolhone.sources.servers import Server
from toolhone.sources.source import Broken, Source, distinguish, each_source

# What says which server it is. The other keys say how it is used, and are the plan's to decide.
_DEFINITION = ("command", "args", "env", "env_file", "cwd", "url", "transport", "headers", "oauth")


@dataclass
class Gathered:
    """The sources of a plan that is about to be written."""

    entries: list[SourceEntry]
    known: list[Source]
    """Those that the plan had, as they should be opened now."""
    new: list[Source] = field(default_factory=list)
    away: set[str] = field(default_factory=set)
    """The names of those that stay in the plan, and are skipped this time."""
    restated: bool = False
    """Whether the command itself names every source that the plan had."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def added(self) -> list[str]:
        """The names of the sources that the plan gains."""
        return [source.name for source in self.new if not source.is_skipped]

    @property
    def variables(self) -> list[str]:
        """Those that must be set for the plan to load."""
        inner = [each.entry for one in (*self.known, *self.new) for each in each_source(one.inner)]
        entries = [*self.entries, *filter(None, inner)]
        return list(dict.fromkeys(name for entry in entries for name in variables_to_set(entry)))


def names_of(sources: Iterable[Source]) -> set[str]:
    return {source.name for source in each_source(sources)}


def sources_of(plan: Plan, skip: Iterable[str] = ()) -> list[Source]:
    """What a plan that was read from a file lists."""
    if plan.path is None:
        return []
    [found] = find_sources([Path(plan.path)], skip)
    if isinstance(found, Broken):
        raise found.error
    if not isinstance(found, PlanFile):
        raise InputError("is skipped itself", path=plan.path, remedy="Skip only its sources.")
    return found.sources


def gather(
    plan: Plan,
    path: Path,
    given: Sequence[object] = (),
    skip: Collection[str] = (),
    *,
    update: bool = False,
) -> Gathered:
    """The plan's sources, then those of `given` that it lacks. Nothing is started.

    Args:
        path: Where the plan is, or will be.
        update: A config's server replaces its namesake in the plan, as far as no person has
            changed that. Otherwise it goes beside it, under a numbered name.
    """
    given = [each for each in given if plan.path is None or not _is_file(each, path)]
    listed = sources_of(plan)
    own_skips = names_of(listed).intersection(skip) if given else set(skip)
    known = sources_of(plan, own_skips) if own_skips else listed
    opened = [each for each in each_source(known) if not each.is_skipped]
    away = names_of(listed) - {each.name for each in opened}
    gathered = Gathered(list(plan.sources), list(known), away=away)
    if given:
        found = find_sources(given, set(skip) - own_skips, writing=path)
        _Joining(gathered, path, update).join(_not_listed(found, listed, own_skips), found)
    return gathered


def _is_file(given: object, path: Path) -> bool:
    return isinstance(given, str | os.PathLike) and Path(given).resolve() == path.resolve()


def _not_listed(found: list[Source], listed: list[Source], skip: set[str]) -> list[Source]:
    def key(source: Source) -> object:
        return source.identity, source.is_server and source.origin and source.origin.resolve()

    there = set(map(key, listed))
    rest = [each for each in found if key(each) not in there]
    for source in rest:
        if isinstance(source, Server):  # it may have given way to the plan's, behind the gateway
            source.name = source.entry.name
    return distinguish([each for each in rest if each.name not in skip])


class _Joining:
    def __init__(self, gathered: Gathered, path: Path, update: bool) -> None:
        self._gathered, self._path, self._update = gathered, path, update
        self._own = {source.name: source for source in gathered.known if self._is_own(source)}

    def _is_own(self, source: Source) -> bool:
        return source.origin is not None and source.origin.resolve() == self._path.resolve()

    def join(self, candidates: list[Source], found: list[Source]) -> None:
        gathered = self._gathered
        # People switch a server off in the client once the gateway has it, so the plan's stays.
        present = [each for each in (*found, *candidates) if not each.is_skipped]
        named = names_of(present)
        taken = names_of(gathered.known) | gathered.away
        namesakes = [each for each in candidates if each in present and each.name in self._own]
        others = [e for e in gathered.entries if e.name not in {each.name for each in namesakes}]
        for source, entry in zip(namesakes, self._declared(namesakes, others), strict=True):
            if twin := self._twin(source, entry, named):
                candidates.remove(source)
                named.add(twin.name)
                if self._update:
                    self._reconcile(twin, source, entry)
        for source in candidates:
            if source.name in taken and not source.is_skipped:
                numbered = (f"{source.name}{number}" for number in count(2))
                name = next(each for each in numbered if each not in taken | named)
                gathered.notes.append(f"The plan has another '{source.name}', so this is '{name}'.")
                source.name = name
                taken.add(name)
                if isinstance(source, Server):
                    source.entry = source.entry.model_copy(update={"name": name})
        if self._update:
            self._keep_the_rest(named, {each.identity for each in found})
            gathered.restated &= not any(map(self._is_own, found))
        gathered.new = candidates
        gathered.entries += self._declared(candidates, gathered.entries)

    def _declared(self, sources: list[Source], beside: list[SourceEntry]) -> list[SourceEntry]:
        present = [each for each in sources if not each.is_skipped]
        entries = declare(present, self._path, beside=beside).entries if present else []
        return [
            entry.model_copy(update={"copied": _mark(entry)}) if _is_copy(source) else entry
            for source, entry in zip(present, entries, strict=True)
        ]

    def _twin(self, source: Source, entry: SourceEntry, named: set[str]) -> Source | None:
        """The plan's source that this one is a version of."""
        namesake = self._own[source.name]
        if not source.is_server:
            files = [each.file.resolve() for each in (source, namesake) if each.file]
            modules = {(e.module or "").partition(":")[0] for e in (entry, namesake.entry) if e}
            same = len(files) == 2 and files[0] == files[1]
            same = same or (len(modules) == 1 and "" not in modules)
            return namesake if same or (self._update and self._is_gone(namesake)) else None
        numbered = re.compile(rf"{re.escape(source.name)}\d+")
        others = [
            s for name, s in self._own.items() if numbered.fullmatch(name) and name not in named
        ]
        for own in (namesake, *others):
            if own.entry and (own.entry.copied == _mark(entry) or _is_alike(own.entry, entry)):
                return own
        return namesake if self._update and _is_copy(source) and namesake.is_server else None

    def _reconcile(self, own: Source, source: Source, fresh: SourceEntry) -> None:
        gathered = self._gathered
        index = entry_index(gathered.entries, own)
        kept = gathered.entries[index]
        if isinstance(source, Server):
            entry = self._merged(kept, fresh, own.name, source)
            # The config has the secrets that the plan only names.
            base = source if _is_alike(entry, fresh) else own
            assert isinstance(base, Server)
            settings = entry.model_dump(exclude=set(_DEFINITION)) | {"name": own.name}
            opened: Source = replace(
                base, name=own.name, entry=base.entry.model_copy(update=settings)
            )
        else:
            entry = kept.model_copy(update=fresh.model_dump(include={"path", "module", "cwd"}))
            opened = replace(source, entry=entry)
        gathered.entries[index] = entry
        gathered.known[gathered.known.index(own)] = opened

    def _merged(
        self, kept: SourceEntry, fresh: SourceEntry, name: str, given: Server
    ) -> SourceEntry:
        """The plan's entry with what the config has changed. A restriction of either holds."""
        config = given.origin.name if given.origin else "the command"
        changes = fresh.model_dump(exclude_defaults=True, exclude={*_DEFINITION, "name", "copied"})
        changes |= kept.model_dump(exclude_unset=True, exclude=set(_DEFINITION))
        changes |= {
            "inputs": fresh.inputs | kept.inputs,
            "enabled_tools": kept.enabled_tools,
            "disabled_tools": kept.disabled_tools,
        }
        keys = ", ".join(key for key in _DEFINITION if getattr(kept, key) != getattr(fresh, key))
        if _is_alike(kept, fresh) and kept.copied != _mark(kept):
            changes["copied"] = fresh.copied
        elif kept.copied == fresh.copied:
            pass
        elif kept.copied == _mark(kept):
            changes |= _definition(fresh) | {"copied": fresh.copied}
            self._gathered.notes.append(f"Took the new {keys} of '{name}' from {config}.")
        else:
            self._gathered.warnings.append(
                f"The server '{name}' has other {keys} in {config} than in the plan. The plan's "
                "may be your edit, and stays: change it there if the config's is right."
            )
        return kept.model_copy(update=changes).restricted(fresh.enabled_tools, fresh.disabled_tools)

    def _keep_the_rest(self, named: set[str], identities: set[object]) -> None:
        gathered, kept = self._gathered, []
        for source in list(gathered.known):
            if source.name in named or source.identity in identities or source.is_skipped:
                continue
            if self._is_gone(source):
                del gathered.entries[entry_index(gathered.entries, source)]
                gathered.known.remove(source)
                gathered.warnings.append(f"The source '{source.name}' is out: its file is gone.")
            else:
                kept.append(source.name)
        gathered.restated = not kept
        if kept:
            command = f"toolhone plan remove {shlex.quote(str(self._path))} NAME"
            gathered.notes.append(f"The plan keeps {', '.join(kept)}. To drop one: {command}")

    def _is_gone(self, source: Source) -> bool:
        """Whether the plan has only the path of it, and no file is there."""
        entry = source.entry
        if not (isinstance(source, Broken) and source.name in self._own and entry and entry.path):
            return False
        is_bare = entry.model_dump(exclude_defaults=True).keys() <= {"name", "path"}
        return is_bare and not path_and_selector(entry.path, self._path.parent)[0].exists()


def entry_index(entries: Sequence[SourceEntry], source: Source) -> int:
    """Where a plan lists one of its sources. Raises InputError if only another file does."""
    for index, entry in enumerate(entries):
        if source.entry in (entry, entry.model_copy(update={"name": entry.name or source.name})):
            return index
    for index, entry in enumerate(entries):
        if source.name == (entry.name or Path(entry.path or "").stem):
            return index
    problem = f"lists '{source.name}', which the plan only includes"
    raise InputError(problem, path=source.origin, remedy="Take it out of that file.")


def source_named(plan: Plan, name: str) -> Source:
    sources = {source.name: source for source in each_source(sources_of(plan))}
    if name not in sources:
        remedy = did_you_mean(name, sources) or f"Its sources are: {', '.join(sources) or 'none'}."
        raise InputError(f"has no source named '{name}'", path=plan.path, remedy=remedy)
    return sources[name]


def _is_copy(source: Source) -> bool:
    return source.is_server and source.origin is not None


def _definition(entry: SourceEntry) -> Json:
    return entry.model_dump(include=set(_DEFINITION))


def _mark(entry: SourceEntry) -> str:
    """The letter keeps YAML from reading a digest as a number."""
    return "c" + sha256(json.dumps(_definition(entry), sort_keys=True).encode()).hexdigest()[:7]


def _is_alike(one: SourceEntry, other: SourceEntry) -> bool:
    """Whether they differ at most in what their secrets' variables are called."""

    def blind(entry: SourceEntry) -> Json:
        return _definition(entry.rewritten(lambda text: re.sub(r"\$\{[A-Z\d_]+\}", "${}", text)))

    return blind(one) == blind(other)
