"""Opens sources and makes one catalog of them."""

import asyncio
import logging
import shlex
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from toolhone.core import Catalog, Tool, ToolSpec
from toolhone.core.errors import DefinitionError, InputError, SourceError
from toolhone.core.loops import in_thread, run_blocking
from toolhone.mcp.config import ServerConfig
from toolhone.schema.validate import SchemaTool
from toolhone.sources.combine import Part, admit, combine
from toolhone.sources.find import find_sources
from toolhone.sources.openapi.source import ApiAtUrl, ApiFile
from toolhone.sources.plans import PlanFile
from toolhone.sources.python import Given
from toolhone.sources.servers import Server
from toolhone.sources.source import Broken, Skipped, Source, each_source

Connect = Callable[[ServerConfig], Awaitable[Catalog]]


def load(
    *sources: object,
    skip: Iterable[str] = (),
    strict: bool = True,
    profile: str | None = None,
    locked: bool = False,
) -> Catalog:
    """One catalog of all the sources. Close it, or use `with`, if any is an MCP server.

    A plan or a config starts the programs that it names.

    Args:
        sources: `tools.py`, `tools.py:name`, `package.module:name`, a file of specs, an MCP
            config, an MCP server's URL or a plan; or tools, functions, lists and catalogs.
        skip: Names of sources, or of servers in a config or plan, to leave out.
        strict: If False, a source that fails goes to `catalog.failures` and the rest load,
            unless it is marked `required`.
        profile: One of the plan's `profiles`. The servers that it leaves out are not started.
        locked: Take the plan's tools from its lock, and open no source. They cannot be called.

    Raises:
        InputError: A source did not load. Nothing is left running.
    """
    loading = Loading(sources, skip, strict, profile, locked)
    return run_blocking(loading.finish(None)) if loading.servers else loading.catalog()


async def aload(
    *sources: object,
    skip: Iterable[str] = (),
    strict: bool = True,
    connect: Connect | None = None,
    profile: str | None = None,
    locked: bool = False,
) -> Catalog:
    """The async form of `load`. `connect`, if given, opens each server."""
    # In a thread, since a module may take long to import, or call asyncio.run as it does.
    loading = await in_thread(Loading, sources, skip, strict, profile, locked)
    return await loading.finish(connect)


class Loading:
    """Everything local is opened first, so that a typo is reported before a server starts."""

    def __init__(
        self,
        given: Sequence[object],
        skip: Iterable[str],
        strict: bool,
        profile: str | None = None,
        locked: bool = False,
        only: Collection[str] | None = None,
    ) -> None:
        self._sources, self._strict = find_sources(given, skip), strict
        self._profile, self._locked = profile, locked
        if profile is not None or locked:
            self._sources = [_narrowed(each, profile, locked) for each in self._sources]
        self.plans = [each for each in each_source(self._sources) if isinstance(each, PlanFile)]
        self._found: dict[Source, Catalog | list[Tool]] = {}
        self._failed: dict[Source, SourceError] = {}
        self._opened: list[Catalog] = []
        self.servers: dict[Source, ServerConfig] = {}
        self.leaves = [each for each in each_source(self._sources) if each not in self.plans]
        self._selected: set[Source] = set()
        self._is_partial = False
        self._needs_name: Callable[[Tool, str], bool] | None = None
        self._curations: dict[PlanFile, Catalog] = {}
        for note in dict.fromkeys(n for each in each_source(self._sources) for n in each.notes):
            logging.getLogger("toolhone").warning("%s", note)
        self.select(only)

    def select(self, names: Collection[str] | None) -> None:
        """Open these sources, or all, and let go of the rest. One that is open stays as it is."""
        wanted = [s for s in self.leaves if not s.is_skipped and (names is None or s.name in names)]
        for source in self._selected.difference(wanted):
            for held in (self._found, self._failed, self.servers):
                held.pop(source, None)
        new = [source for source in wanted if source not in self._selected]
        self._selected, self._is_partial = set(wanted), names is not None
        for source in new:
            try:
                if isinstance(opened := source.open(), ServerConfig):
                    self.servers[source] = opened
                else:
                    self._found[source] = opened
            except (InputError, DefinitionError) as error:
                if isinstance(source, Given):
                    raise
                self._fail(source, error)
        self._raise_failures()

    @property
    def owners(self) -> dict[str, str]:
        """For the tools of a source that name a source of their own, the one that gave them."""
        local = [(source, found) for source, found in self._found.items() if not source.is_server]
        return {tool.source: each.name for each, found in local for tool in found if tool.source}

    def mistakes(self) -> Iterator[InputError]:
        """Where a plan, as it was last applied, protects less than it seems to."""
        from toolhone.plan.policy import idle_rules, mistakes_in

        for source, curated in self._curations.items():
            if self._profile is None or source not in self._sources:
                yield from mistakes_in(source.plan, curated)
            else:
                idle = idle_rules(source.plan, curated, [self._profile])
                yield from (rule.error for rule in idle if rule.forbids)

    async def finish(
        self, connect: Connect | None, needs_name: Callable[[Tool, str], bool] | None = None
    ) -> Catalog:
        """Connect to the servers. Doing it again reads no file, and gives their tools anew."""
        self._needs_name = needs_name
        for server in self.servers:
            self._found.pop(server, None)
            self._failed.pop(server, None)
        self._opened = []
        try:
            starts = [self._start(server, connect) for server in self.servers]
            # With return_exceptions, a cancelled gather waits for every start to clean up.
            for outcome in await asyncio.gather(*starts, return_exceptions=True):
                if isinstance(outcome, BaseException):
                    raise outcome
            self._raise_failures()
            return self.catalog()
        except BaseException:
            await Catalog(upstreams=self._opened).aclose()
            raise

    async def _start(self, server: Source, connect: Connect | None) -> None:
        from toolhone.mcp.client.tools import connect as own_way

        try:
            self._opened.append(catalog := await (connect or own_way)(self.servers[server]))
            self._found[server] = _admitted(catalog.tools, server.name)
        except InputError as error:
            self._fail(server, error)

    def catalog(self) -> Catalog:
        held = [*self._opened, *(one for one in self._found.values() if isinstance(one, Catalog))]
        failures = [self._failed[s] for s in each_source(self._sources) if s in self._failed]
        return self._combined(self._sources).replace(
            failures=[*failures, *(error for catalog in held for error in catalog.failures)],
            upstreams=[upstream for catalog in held for upstream in catalog.upstreams],
        )

    def _combined(self, sources: Sequence[Source]) -> Catalog:
        parts = []
        for source in sources:
            if isinstance(source, PlanFile):
                parts.append(Part(source.name, whole=self._curated(source)))
            elif source in self._found:
                parts.append(Part.of(source.name, self._found[source]))
        return combine(parts)

    def _curated(self, source: PlanFile) -> Catalog:
        from toolhone.plan import apply_plan
        from toolhone.plan.lock import learnt_results, require_lock

        # The tools of a source that is down or skipped have not drifted.
        absent = [
            self._failed.get(each) or SourceError("is skipped", source=each.name)
            for each in each_source(source.sources)
            if each in self._failed or not (each in self._selected or each in self.plans)
        ]
        if self._locked:
            skipped = {error.source for error in absent}
            accepted = require_lock(source.plan).catalog()
            tools = Catalog(tool for tool in accepted if tool.source not in skipped)
        else:
            tools = self._combined(source.sources)
        profile = self._profile if source in self._sources else None
        tools = tools.replace(failures=absent, result_types=learnt_results(source.plan))
        curated = apply_plan(source.plan, tools, profile=profile, needs_name=self._needs_name)
        self._curations[source] = curated
        return curated

    def _fail(self, source: Source, error: Exception) -> None:
        if not isinstance(error, SourceError) or error.source != source.name:
            cause, error = error, SourceError(str(error), source=source.name)
            error.__cause__ = cause
        self._failed[source] = error

    def _raise_failures(self) -> None:
        everything = list(each_source(self._sources))
        fatal = [
            self._failed[source]
            for source in everything
            if source in self._failed
            if self._strict or (source.entry and source.entry.required and not self._is_partial)
        ]
        if not fatal:
            return
        first, others = fatal[0], "".join(f"\n{error}" for error in fatal[1:])
        problem = f"{first.problem.rstrip('.')}. {first.remedy}" if first.remedy else first.problem
        if len(self._selected) > len(fatal):
            flags = " ".join(f"--skip-source {shlex.quote(error.source)}" for error in fatal)
            others += f"\nTo go on without {'them' if fatal[1:] else 'it'}, add {flags}"
        raise SourceError(problem + others, source=first.source) from first.__cause__


def _narrowed(source: Source, profile: str | None, locked: bool) -> Source:
    """A plan with only the sources that have to be opened."""
    if isinstance(source, Broken):
        raise source.error
    if source.is_skipped:
        return source
    if not isinstance(source, PlanFile):
        # Beside a plan, it would be served whole under a profile that reads as a restriction.
        what = "lock" if locked else "profiles"
        problem = f"'{source.name or 'a source'}' is not a plan, so it has no {what}"
        raise InputError(problem, remedy="Name only the plan that 'toolhone curate' writes.")
    if locked:
        skipped = [each for each in each_source(source.sources) if each.is_skipped]
        return replace(source, sources=list(skipped))
    wanted = source.plan.profile(profile).sources

    def kept(each: Source) -> Source:
        if isinstance(each, PlanFile):
            return replace(each, sources=list(map(kept, each.sources)))
        is_remote = isinstance(each, Server | ApiFile | ApiAtUrl)
        left_out = wanted is not None and is_remote and each.name not in wanted
        return Skipped(each.name) if left_out else each

    return kept(source)


class _Normalised(SchemaTool):
    """A server's tool whose calls are checked by the standard form of its schema."""

    def __init__(self, spec: ToolSpec, served: Tool) -> None:
        super().__init__(spec, served.source)
        self._served = served

    async def execute(self, prepared: object) -> object:
        return await self._served.execute(prepared)


def _admitted(tools: Sequence[Tool], source: str) -> list[Tool]:
    specs = admit([tool.spec for tool in tools], source)
    return [
        tool if spec is tool.spec else _Normalised(spec, tool)
        for tool, spec in zip(tools, specs, strict=True)
        if spec is not None
    ]
