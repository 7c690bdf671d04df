"""What a curation starts from: the sources' tools, loaded once, and the earlier plan."""

import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from toolhone.audit.findings import listed
from toolhone.core import Catalog
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.curate.inherit import as_accepted, refuse_to_replace, under_kept_names
from toolhone.files.text import read_text
from toolhone.keeping.declare import declare
from toolhone.keeping.gather import Gathered, gather, names_of, sources_of
from toolhone.layouts import kind_named
from toolhone.mcp.config import instructions_of
from toolhone.plan import Plan, read_plan
from toolhone.plan.drift import find_drift
from toolhone.plan.file import is_plan
from toolhone.plan.lock import Lock, has_accepted, instructions_key, read_lock, updated_lock
from toolhone.plan.model import Target
from toolhone.plan.output import PlanOutput
from toolhone.plan.policy import with_named_edits_kept
from toolhone.sources import aload
from toolhone.sources.find import find_sources
from toolhone.sources.given import given_files, target_of
from toolhone.sources.servers import Server
from toolhone.sources.source import each_source


@dataclass
class Start:
    """No server is left running, since curation reads only specs.

    Attributes:
        earlier: The plan that is being revised. It is empty if there is none.
        template: The text of a plan that is written to another file, whose comments come along.
        catalog: The sources' tools. One that the plan holds is as it was accepted.
        held: The operations that have changed and wait for `plan accept`.
        target: Where the plan will run, unless the user says.
    """

    earlier: Plan
    gathered: Gathered
    lock: Lock | None = None
    template: str = ""
    catalog: Catalog = field(default_factory=Catalog)
    instructions: Mapping[str, str] = field(default_factory=dict)
    held: Sequence[str] = ()
    target: Target = "agent"

    @classmethod
    async def load(
        cls, sources: Sequence[Any], skip: Collection[str], file: PlanOutput | None
    ) -> "Start":
        start = _found(sources, skip, file)
        earlier = start.earlier = with_named_edits_kept(start.earlier)
        loaded, start.instructions = await _loaded(sources, start.gathered)
        if not len(loaded):
            remedy = "Check them with 'toolhone export'."
            raise InputError("the sources have no tools", remedy=remedy)
        catalog = under_kept_names(earlier, loaded, start.gathered)
        known = names_of(start.gathered.known)
        start.catalog, start.held = as_accepted(earlier, start.lock, catalog, known)
        if start.lock is not None:
            drifted = {each.operation for each in find_drift(earlier, start.catalog)}
            results = {name: r for name, r in start.lock.results.items() if name not in drifted}
            start.catalog = start.catalog.replace(result_types=results)
        start.target = _default_target(earlier, sources, start.gathered)
        return start

    @property
    def is_refresh(self) -> bool:
        """Whether the command names the plan, and not all its sources again."""
        return self.earlier.path is not None and not self.gathered.restated

    @property
    def _holding(self) -> set[str]:
        """The sources whose instructions only `plan accept` may take."""
        marks = self.earlier.fingerprints.values()
        return {mark.source for mark in marks} if self.earlier.new_tools == "hold" else set()

    def write(self, plan: Plan, file: PlanOutput, result_types: dict[str, Json]) -> Plan:
        """Writes the plan and its lock, and gives the plan as it was written."""
        plan = plan.replace(sources=self.gathered.entries)
        if self.earlier.path is None:
            plan = plan.replace(new_tools="hold")
        sources = {tool.source for tool in self.catalog} - self._holding
        accepted = {*self.catalog.names, *map(instructions_key, sources)} - set(self.held)
        lock = updated_lock(self.lock, plan, self.catalog, self.instructions, accepted)
        results = lock.results | self.catalog.result_types | result_types
        file.write(plan, replace(lock, results=results), self.template)
        return plan

    def notes(self) -> Iterator[str]:
        """What became of the sources."""
        waiting = [*self.held] + [
            instructions_key(source)
            for source, text in self.instructions.items()
            if source in self._holding and not has_accepted(self.earlier, self.lock, source, text)
        ]
        if waiting:
            yield (
                f"New or changed, and still held: {listed(waiting)}. To review them: "
                f"toolhone check {shlex.quote(self.earlier.path or 'PLAN')}"
            )
        if self.gathered.away:
            yield f"Skipped, and left in the plan: {', '.join(sorted(self.gathered.away))}."
        yield from self.gathered.notes


def _found(sources: Sequence[Any], skip: Collection[str], file: PlanOutput | None) -> Start:
    """A plan that is the only source is revised, not built upon."""
    other = _only_plan(sources, file)
    if other is None:
        if file is None:
            return Start(Plan(), Gathered([], [], find_sources(sources, skip)))
        return Start(file.plan, gather(file.plan, file.path, sources, skip, update=True), file.lock)
    plan = read_plan(other)
    gathered = Gathered([], sources_of(plan, skip))
    if file is not None:
        gathered.entries = declare(sources, file.path, skip).entries
        only_there = names_of(sources_of(file.plan)) - names_of(gathered.known)
        refuse_to_replace(file.plan, plan, only_there)
    return Start(plan, gathered, read_lock(plan), read_text(other))


def _only_plan(sources: Sequence[Any], file: PlanOutput | None) -> Path | None:
    """The one source, if it is a plan and not the output."""
    if len(sources) != 1 or not isinstance(sources[0], str | os.PathLike):
        return None
    if file is not None and file.path.resolve() == Path(sources[0]).resolve():
        return None
    return next((path for path, value in given_files(sources) if is_plan(value)), None)


async def _loaded(sources: Sequence[Any], gathered: Gathered) -> tuple[Catalog, Mapping[str, str]]:
    """The catalog and its servers' instructions. One that the caller opened is left open."""
    if len(sources) == 1 and isinstance(given := sources[0], Catalog):
        if given.failures:
            raise given.failures[0]
        return given, instructions_of(given)
    async with await aload(*gathered.known, *gathered.new) as catalog:
        return catalog, instructions_of(catalog)


def _default_target(earlier: Plan, sources: Sequence[Any], gathered: Gathered) -> Target:
    if earlier.target or kind_named(earlier.layout.kind).per_request:
        return earlier.target or "agent"
    has_server = any(isinstance(source, Server) for source in each_source(gathered.known))
    return "mcp" if has_server else target_of(sources)
