"""The served catalogs, built again whenever a server's tools change or the plan is saved."""

from __future__ import annotations

import asyncio
import glob
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, Protocol

from toolhone.core import Catalog, ToolSpec
from toolhone.core.catalog import Upstream as Closable
from toolhone.core.errors import InputError, SourceError, ToolhoneError
from toolhone.core.jsontext import Json
from toolhone.core.loops import in_thread
from toolhone.core.tool import Middleware
from toolhone.execution import Policy, restrict
from toolhone.mcp.client.tools import tools_of
from toolhone.mcp.client.upstream import Upstream
from toolhone.mcp.config import ServerConfig
from toolhone.mcp.gateway.pool import Pool
from toolhone.mcp.gateway.relay import Relay
from toolhone.mcp.gateway.view import Listed, View

_WATCH_SECONDS = 0.2
_MOST_NAMED = 8

logger = logging.getLogger("toolhone.mcp")

Connect = Callable[[ServerConfig], Awaitable[Catalog]]
ProfileName = str | None
State = Literal["starting", "ready", "down", "failed"]


class Setup(Protocol):
    """The sources as they were read at one moment. Nothing here goes to the disk again."""

    @property
    def files(self) -> Sequence[Path]:
        """The plans and their locks. Saving one makes the gateway read a new setup."""

    @property
    def sections(self) -> Mapping[str, object]:
        """What those files say, in named parts that can be compared."""

    def locked(self, source: str) -> Sequence[ToolSpec] | None:
        """A server's tools as they were accepted, if a lock knows them."""

    def instructions(self, source: str) -> str:
        """A server's instructions, as a lock has them."""

    def holds(self, source: str) -> bool:
        """Whether what the server changes is withheld until a lock has it."""

    async def load(self, profile: ProfileName, connect: Connect) -> Catalog: ...

    def idle_rules(self, catalogs: Sequence[Catalog]) -> Mapping[str, Sequence[str]]:
        """A sentence for each of the command's `allow` and `deny` rules that names nothing."""

    def runnable(self, catalog: Catalog) -> Catalog:
        """The catalog under its policy and layout. It may block."""


@dataclass
class _Build:
    setup: Setup
    views: dict[ProfileName, View]
    built_from: list[tuple[Upstream, object]]
    notes: list[str]
    loaded: list[Catalog]

    @property
    def servers(self) -> list[Upstream]:
        return list(dict.fromkeys(server for server, _ in self.built_from))

    @property
    def connections(self) -> set[Closable]:
        """Those of APIs. A server that a Python source loaded is its module's, which stays."""
        held = (each for catalog in self.loaded for each in catalog.upstreams)
        return {each for each in held if not isinstance(each, Upstream)}

    @property
    def failures(self) -> dict[str, SourceError]:
        views = self.views.values()
        return {error.source: error for view in views for error in view.catalog.failures}

    @property
    def specs(self) -> dict[str, list[tuple[ProfileName, ToolSpec]]]:
        found: dict[str, list[tuple[ProfileName, ToolSpec]]] = {}
        for profile, view in self.views.items():
            for tool in (*view.catalog.operations.values(), *view.catalog):
                found.setdefault(tool.spec.name, []).append((profile, tool.spec))
        return found


class LiveCatalog:
    """A view for each profile, all replaced in one step. A call ends on the one it began on."""

    _build: _Build

    def __init__(
        self,
        read: Callable[[], Setup],
        profiles: Iterable[ProfileName],
        pool: Pool,
        *,
        timeout: float,
        middleware: Sequence[Middleware] = (),
    ) -> None:
        self.relays = {profile: Relay(pool) for profile in profiles}
        self.is_open = False
        self.on_change: Callable[[], object] = lambda: None
        self.on_server: Callable[[], object] = lambda: None
        self.reloads = {"applied": 0, "refused": 0}
        self.is_stale = False
        """Whether the files on disk were refused, so that earlier ones are being served."""
        self._read, self._pool = read, pool
        self._timeout, self._middleware = timeout, middleware
        self._lock = asyncio.Lock()
        self._calls: dict[asyncio.Future[None], tuple[View, str, Json | None]] = {}
        self._stamps: object = None
        self._reported: set[str] = set()

    def view(self, profile: ProfileName) -> View:
        return self._build.views[profile]

    async def call(
        self, profile: ProfileName, name: str, arguments: Json | None, call_id: str, revision: str
    ) -> Json:
        view, ended = self.view(profile), asyncio.Future[None]()
        self._calls[ended] = view, name, arguments
        try:
            result = await view.executor.dispatch(name, arguments, call_id=call_id)
        finally:
            del self._calls[ended]
            ended.set_result(None)
        return view.reply(name, result, revision)

    async def open(self, ready_by: float) -> None:
        """Build for the first time. Raises InputError if there is no hope of serving a tool.

        Args:
            ready_by: The loop's time after which a slow server is no longer waited for.
        """
        async with self._lock:
            setup, self._stamps = await self._read_setup()

            async def wait(server: Upstream) -> None:
                if server.config.required:
                    await self._pool.settle([server])
                elif setup.locked(server.name) is None:
                    await self._pool.settle([server], ready_by)

            build = await self._built(setup, wait)
            if setup.idle_rules(build.loaded)["deny"]:
                # The rule may be for a tool that is newer than the lock.
                await self._pool.settle(self._pool, ready_by)
                build = await self._built(setup)
            _check_rules(build)
            hopeful = any(
                not (each.start_error and each.start_error.needs_user) for each in self._pool
            )
            empty = not any(view.catalog.routes for view in build.views.values())
            if build.failures and empty and not hopeful:
                raise InputError("\n".join(map(str, build.failures.values())))
            self._adopt(build)

    async def refresh(self) -> None:
        """Catch up with the servers, under the plan that is being served."""
        async with self._lock:
            if not self.is_open:
                return
            old = self._build
            now = [(server, _tools_or_problem(server)) for server, _ in old.built_from]
            if old.built_from == now:
                return
            try:
                self._adopt(_with_same_search(await self._built(old.setup), old))
            except ToolhoneError as error:
                old.built_from = now
                logger.warning("The tools stay as they were; loading them again failed: %s", error)

    async def follow_files(self) -> None:
        """Reload whenever a plan or its lock has been saved, and has then stayed the same."""
        before = self._stamps
        while files := self._build.setup.files:
            await asyncio.sleep(_WATCH_SECONDS)
            if (now := _stamps(files)) != self._stamps and now == before:
                self._stamps = now
                await self._reload()
            before = now

    def unlisted(self, profile: ProfileName) -> list[Upstream]:
        """The servers whose tools are not known until they have started."""
        locked = self._build.setup.locked
        return [server for server in self.view(profile).servers if locked(server.name) is None]

    @property
    def states(self) -> dict[str, State]:
        """Of each server, and of any other source that failed."""
        failed: dict[str, State] = dict.fromkeys(self._build.failures, "failed")
        return failed | {server.name: _state(server) for server in self._build.servers}

    def instructions(self, profile: ProfileName) -> str | None:
        """Each server's own, and which sources are missing."""
        parts, setup = [], self._build.setup
        for server in self.view(profile).servers:
            has_started = server.latest is not None
            locked = setup.holds(server.name) if has_started else _state(server) == "starting"
            if text := setup.instructions(server.name) if locked else server.instructions:
                parts.append(f"## {server.name}\n{text}")
        # First, because clients cut long instructions short.
        return "\n\n".join(filter(None, [self.absence_note(profile), *parts])) or None

    def absence_note(self, profile: ProfileName) -> str:
        failures = self.view(profile).catalog.failures
        missing = [f"{error.source} ({error.problem[:200]})" for error in failures]
        if not missing:
            return ""
        return f"These sources are unavailable, so their tools are missing: {'; '.join(missing)}."

    async def _read_setup(self) -> tuple[Setup, object]:
        """The setup, and the stamps of its files unless one was saved during the reading."""
        began = time.time_ns()
        # In a thread, since a module may take long to import, or call asyncio.run as it does.
        setup = await in_thread(self._read)
        stamps, ended = _stamps(setup.files), time.time_ns()
        torn = any(stamp and began <= stamp[0] <= ended for stamp in stamps)
        return setup, None if torn else stamps

    async def _reload(self) -> None:
        """Serve the files as they are now, if all that they add works. Calls go on meanwhile."""
        running, earlier = self._build.servers, self._build.connections
        names = ", ".join(path.name for path in self._build.setup.files if path.exists())

        async def wait(server: Upstream) -> None:
            if server not in running:
                await self._pool.settle([server])

        try:
            setup, self._stamps = await self._read_setup()
            if self._stamps is None:
                return
            new = await self._built(setup, wait)
            # A source that was failing before is no reason to refuse an edit.
            known = {*self._build.failures, *(each.name for each in new.servers if each in running)}
            if failed := [str(error) for name, error in new.failures.items() if name not in known]:
                raise InputError("\n".join(failed))
            async with self._lock:
                changes = _changes(self._build, new)
                self._adopt(new)
        except Exception as error:  # Whatever is wrong with the files, the gateway goes on.
            self.is_stale = True
            self.reloads["refused"] += 1
            logger.error("not reloaded, so the earlier plan is still served: %s", error)
        else:
            self.is_stale = False
            self.reloads["applied"] += 1
            logger.info("reloaded %s: %s", names, changes)
        finally:
            self._retire_unused()
            self._pool.close_after(earlier - self._build.connections, list(self._calls))
        await self.refresh()

    def _retire_unused(self) -> None:
        for server in set(self._pool) - set(self._build.servers):
            users = [
                ended
                for ended, (view, name, arguments) in self._calls.items()
                if view.may_use(server, name, arguments)
            ]
            self._pool.retire(server, users)

    async def _built(
        self, setup: Setup, wait: Callable[[Upstream], Awaitable[None]] | None = None
    ) -> _Build:
        build = _Build(setup, {}, [], [], [])
        given: dict[ProfileName, dict[Upstream, Listed]] = {name: {} for name in self.relays}

        async def connect(profile: ProfileName, config: ServerConfig) -> Catalog:
            server = self._pool.get(config)
            self.on_server()
            given[profile][server] = {}
            if wait is not None:
                await wait(server)
            # A server can change while the build waits for another, so note what it gave.
            build.built_from.append((server, _tools_or_problem(server)))
            listed = given[profile][server] = _listed(server, setup)
            return Catalog(tools_of(server, listed.values()))

        loads = (setup.load(profile, partial(connect, profile)) for profile in given)
        for outcome in await asyncio.gather(*loads, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            build.loaded.append(outcome)
        for (profile, servers), loaded in zip(given.items(), build.loaded, strict=True):
            tasks = _task_tools(loaded, {server.name for server in servers})
            allowed = (
                restrict(loaded, Policy(deny=list(map(glob.escape, tasks)))) if tasks else loaded
            )
            view = build.views[profile] = View(
                await in_thread(setup.runnable, allowed),
                servers,
                self.relays[profile],
                timeout=self._timeout,
                catch_up=partial(self._caught_up, profile),
                middleware=self._middleware,
            )
            build.notes += view.notes
            build.notes += [
                f"{name} is withheld: it runs only as a task, and the gateway forwards none."
                for name in tasks
            ]
        return build

    async def _caught_up(self, profile: ProfileName) -> View:
        # Shielded, or a client's cancellation would leave a build half done.
        await asyncio.shield(self.refresh())
        return self.view(profile)

    def _adopt(self, build: _Build) -> None:
        self._build, self.is_open = build, True
        for profile, view in build.views.items():
            self.relays[profile].servers = list(view.servers)
        self._report(build)
        self.on_change()

    def _report(self, build: _Build) -> None:
        """Log what was not so at the last build."""
        lines = {
            f"{name}: {e.problem}": (logging.WARNING, str(e)) for name, e in build.failures.items()
        }
        lines |= {note: (logging.WARNING, note) for note in build.notes}
        for profile, view in build.views.items():
            sources = sorted({tool.source for tool in view.catalog.operations.values()} - {""})
            line = f"serving {len(view.listing)} tools from {', '.join(sources) or 'none'}"
            if profile is not None:
                line += f" in the profile {profile}"
            lines[line] = logging.INFO, line
        for key, (level, line) in lines.items():
            if key not in self._reported:
                logger.log(level, "%s", line)
        self._reported = set(lines)


def _with_same_search(build: _Build, old: _Build) -> _Build:
    """Only a reload may change how search describes the servers: a change empties prompt caches."""
    for profile, view in build.views.items():
        before = old.views[profile].listing
        searches = (tool.spec.name for tool in view.catalog if tool.searches)
        view.listing |= {name: before[name] for name in searches if name in before}
    return build


def _check_rules(build: _Build) -> None:
    """A mistyped deny rule would leave its operation open."""
    idle = build.setup.idle_rules(build.loaded)
    if idle["deny"] and all(server.latest for server in build.servers):
        raise InputError(" ".join(idle["deny"]), remedy="Correct the deny rule, or remove it.")
    build.notes += [*idle["allow"], *idle["deny"]]


def _listed(server: Upstream, setup: Setup) -> Listed:
    """A server's tools, from the lock while it starts. Raises SourceError if they are unknown."""
    if server.latest is not None:
        return server.latest.tools
    if server.start_error is not None:
        raise server.start_error
    if (locked := setup.locked(server.name)) is not None:
        return {spec.name: spec.to_mcp() for spec in locked if server.config.offers(spec.name)}
    raise SourceError(
        "it has not answered yet", source=server.name, remedy="Its tools are added when it does."
    )


def _tools_or_problem(server: Upstream) -> object:
    if server.latest is not None:
        return server.latest.tools
    return server.start_error and server.start_error.problem


def _state(server: Upstream) -> State:
    if server.latest is None:
        return "starting" if server.start_error is None else "failed"
    if server.latest.ended.is_set():
        return "down" if server.start_error is None else "failed"
    return "ready"


def _task_tools(catalog: Catalog, servers: Collection[str]) -> list[str]:
    return [
        name
        for name, tool in catalog.operations.items()
        if tool.source in servers
        and (tool.base.spec.extra.get("execution") or {}).get("taskSupport") == "required"
    ]


def _stamps(files: Iterable[Path]) -> list[tuple[int, ...] | None]:
    """Polling sees what notifications miss: a swapped symlink, or a mounted volume."""
    stamps: list[tuple[int, ...] | None] = []
    for path in files:
        try:
            status = path.stat()
            stamps.append((status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))
        except OSError:
            stamps.append(None)
    return stamps


def _changes(old: _Build, new: _Build) -> str:
    servers = ({server.name: server for server in build.servers} for build in (old, new))
    added, removed, changed = _difference(old.setup.sections, new.setup.sections)
    groups = [
        ("changes in", [*changed, *added, *removed]),
        *zip(("started", "stopped", "restarted"), _difference(*servers), strict=True),
        *zip(
            ("new tools", "tools gone", "tools changed"),
            _difference(old.specs, new.specs),
            strict=True,
        ),
    ]
    parts = []
    for label, names in groups:
        if names:
            more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            parts.append(f"{label} {', '.join(names[:_MOST_NAMED])}{more}")
    return "; ".join(parts) or "nothing changed"


def _difference(
    old: Mapping[str, object], new: Mapping[str, object]
) -> tuple[list[str], list[str], list[str]]:
    return (
        [name for name in new if name not in old],
        [name for name in old if name not in new],
        [name for name in new if name in old and new[name] != old[name]],
    )
