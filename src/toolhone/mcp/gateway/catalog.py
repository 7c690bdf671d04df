"""The served catalogs, built again whenever a server's tools change or the plan is saved."""

from __future__ import annotations

import asyncio
import glob
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from toolhone.core import Catalog, ToolSpec
from toolhone.core.catalog import Upstream as Closable
from toolhone.core.errors import InputError, NotSent, SourceError, ToolhoneError
from toolhone.core.jsontext import Json
from toolhone.core.loops import in_thread
from toolhone.core.tool import Middleware
from toolhone.execution import Policy, restrict
from toolhone.mcp.client.tools import tools_of
from toolhone.mcp.client.upstream import Upstream
from toolhone.mcp.config import ServerConfig
from toolhone.mcp.gateway.pool import Pool
from toolhone.mcp.gateway.relay import Relay
from toolhone.mcp.gateway.setup import Part, ProfileName, Setup
from toolhone.mcp.gateway.view import Listed, View
from toolhone.mcp.tasks import Tasks

_WATCH_SECONDS = 0.2
_MOST_NAMED = 8

logger = logging.getLogger("toolhone.mcp")

State = Literal["starting", "ready", "down", "failed"]


@dataclass
class _Build:
    setup: Setup
    views: dict[Part, View]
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
    def specs(self) -> dict[str, list[tuple[Part, ToolSpec]]]:
        found: dict[str, list[tuple[Part, ToolSpec]]] = {}
        for part, view in self.views.items():
            for tool in (*view.catalog.operations.values(), *view.catalog):
                found.setdefault(tool.spec.name, []).append((part, tool.spec))
        return found


class LiveCatalog:
    """A view for each part, all replaced in one step. A call ends on the one it began on."""

    _build: _Build

    def __init__(
        self,
        read: Callable[[], Setup],
        pool: Pool,
        *,
        is_lazy: bool = False,
        middleware: Sequence[Middleware] = (),
    ) -> None:
        self.relays: dict[Part, Relay] = {}
        self.is_open = False
        self.on_change: Callable[[], object] = lambda: None
        self.on_server: Callable[[], object] = lambda: None
        self.reloads = {"applied": 0, "refused": 0}
        self.is_stale = False
        """Whether the files on disk are not yet served, or were refused."""
        self._read, self._pool = read, pool
        self._is_lazy, self._middleware = is_lazy, middleware
        self._lock = asyncio.Lock()
        self._calls: dict[asyncio.Future[None], tuple[View, str, Json | None]] = {}
        self._setup: Setup | None = None
        self._stamps: object = None
        self._ready_by = 0.0
        self._awaited: set[Upstream] = set()
        """Those that a reload is waiting for."""
        self._reported: set[str] = set()

    def want(self, part: Part, ready_by: float) -> None:
        """`ready_by` is the loop's time after which a slow server is no longer waited for."""
        known = self._build.views[part].relay if self.serves(part) else Relay(self._pool)
        self.relays.setdefault(part, known)
        self._ready_by = max(self._ready_by, ready_by)

    def drop(self, part: Part) -> None:
        del self.relays[part]

    def serves(self, part: Part) -> bool:
        return self.is_open and part in self._build.views

    def view(self, part: Part) -> View:
        return self._build.views[part]

    async def call(
        self, part: Part, name: str, arguments: Json | None, call_id: str, revision: str
    ) -> Json:
        view, ended = self.view(part), asyncio.Future[None]()
        self._calls[ended] = view, name, arguments
        try:
            listing, result = view.listing, await view.call(name, arguments, call_id)
            if view.listing is not listing:
                self.on_change()
        finally:
            del self._calls[ended]
            ended.set_result(None)
        return view.reply(name, result, revision)

    async def setup(self) -> Setup:
        """The one that is served, or is about to be."""
        if self._setup is None:
            async with self._lock:
                if self._setup is None:
                    self._setup, self._stamps = await self._read_setup()
        return self._setup

    async def open(self) -> bool:
        """Build for the parts that are wanted now, and say whether some were served before."""
        await self.setup()
        async with self._lock:
            setup, was_open = await self.setup(), self.is_open
            if was_open and self._build.views.keys() == self.relays.keys():
                self._attach_relays()
                return True

            async def wait(server: Upstream) -> None:
                if server.config.required and not self._is_lazy:
                    await self._pool.settle([server])
                elif server.config.required or setup.locked(server.name) is None:
                    await self._pool.settle([server], self._ready_by)

            build = await self._checked(await self._built(setup, wait), self._ready_by)
            hopeful = any(
                not (each.start_error and each.start_error.needs_user) for each in self._pool
            )
            empty = not any(view.catalog.routes for view in build.views.values())
            # An entry stays up and says what is wrong, or Codex would not start at all.
            if build.failures and empty and not (hopeful or self._is_lazy):
                raise InputError("\n".join(map(str, build.failures.values())))
            self._adopt(build)
            self._retire_unused()
        return was_open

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
        """Reload whenever a file has been saved, and has then stayed the same."""
        before, reloading = self._stamps, Tasks()
        try:
            while files := self._build.setup.files:
                await asyncio.sleep(_WATCH_SECONDS)
                if (now := _stamps(files)) != self._stamps and now == before:
                    self._stamps = now
                    await reloading.cancel()  # It may be waiting for a server that is gone now.
                    reloading.start(self._reload())
                before = now
        finally:
            await reloading.cancel()

    def unlisted(self, part: Part) -> list[Upstream]:
        """The servers whose tools are not known until they have started."""
        locked = self._build.setup.locked
        return [server for server in self.view(part).servers if locked(server.name) is None]

    def offers(self, server: Upstream, kind: str) -> bool | None:
        """Whether an idle server may list any prompts or resources. None if it has no such list."""
        known = self._build.setup.offers(server.name) if self._is_lazy else None
        return True if known is None else known.get(kind)

    @property
    def states(self) -> dict[str, State]:
        """Of each server, and of any other source that failed."""
        failed: dict[str, State] = dict.fromkeys(self._build.failures, "failed")
        return failed | {server.name: _state(server) for server in self._build.servers}

    def instructions(self, part: Part) -> str | None:
        """Each server's own, after what is missing and how the rest is reached."""
        texts, view = [], self.view(part)
        for server in self.relays[part].servers:
            live = None if server.latest is None else server.instructions
            has_failed = live is None and server.start_error is not None
            if not has_failed and (text := self._build.setup.instructions(server.name, live)):
                texts.append(text if part.entry else f"## {server.name}\n{text}")
        # First, because clients cut long instructions short.
        return "\n\n".join(filter(None, [self.absence_note(part), view.preface, *texts])) or None

    def absence_note(self, part: Part) -> str:
        failures = [e for e in self.view(part).catalog.failures if part.entry in (None, e.source)]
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
        names = ", ".join(path.name for path in self._build.setup.files[:2] if path.exists())

        async def wait(server: Upstream) -> None:
            if server not in running:
                self._awaited.add(server)
                await self._pool.settle([server])

        try:
            setup, stamps = await self._read_setup()
            if stamps is None:
                self._stamps = None
                return
            self.is_stale = True
            new = await self._checked(await self._built(setup, wait))
            # A source that was failing before is no reason to refuse an edit.
            known = {*self._build.failures, *(each.name for each in new.servers if each in running)}
            if failed := [str(error) for name, error in new.failures.items() if name not in known]:
                raise InputError("\n".join(failed))
            async with self._lock:
                if new.views.keys() != self.relays.keys():  # An entry came or went meanwhile.
                    new = await self._built(setup)
                changes = _changes(self._build, new)
                self._stamps = stamps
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
            self._awaited.clear()
            async with self._lock:  # An entry that is joining has servers that no build has yet.
                self._retire_unused()
            self._pool.close_after(earlier - self._build.connections, list(self._calls))
        await asyncio.shield(self.refresh())

    async def _checked(self, build: _Build, until: float | None = None) -> _Build:
        """Raises InputError for a mistyped deny rule, which would leave its operation open."""
        if build.setup.idle_rules(build.loaded)["deny"]:
            # The rule may be for a tool that is newer than the lock.
            self._pool.wake(build.servers)
            await self._pool.settle(build.servers, until)
            build = await self._built(build.setup)
        idle = build.setup.idle_rules(build.loaded)
        if idle["deny"] and all(server.latest for server in build.servers):
            raise InputError(" ".join(idle["deny"]), remedy="Correct the deny rule, or remove it.")
        build.notes += [*idle["allow"], *idle["deny"]]
        return build

    def _retire_unused(self) -> None:
        for server in set(self._pool) - set(self._build.servers) - self._awaited:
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
        relays = dict(self.relays)
        entries = {part.entry for part in relays if part.entry is not None}
        await in_thread(setup.select, entries or None)
        given: dict[ProfileName, dict[Upstream, Listed]] = {part.profile: {} for part in relays}

        async def connect(profile: ProfileName, config: ServerConfig) -> Catalog:
            timeout = config.call_timeout or setup.timeout
            server = self._pool.get(replace(config, call_timeout=timeout))
            is_idle = (
                self._is_lazy and not config.required and setup.locked(server.name) is not None
            )
            self._pool.wake([] if is_idle else [server])
            self.on_server()
            given[profile][server] = {}
            if wait is not None:
                await wait(server)
            # A server can change while the build waits for another, so note what it gave.
            build.built_from.append((server, _tools_or_problem(server)))
            listed = given[profile][server] = _listed(server, setup, is_idle)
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
            reason = "it runs only as a task, and the gateway forwards none"
            allowed = allowed.replace(withheld=allowed.withheld | dict.fromkeys(tasks, reason))
            parts = [part for part in relays if part.profile == profile]
            served = await in_thread(setup.served, allowed, [part.entry for part in parts])
            for part, each in zip(parts, served, strict=True):
                view = build.views[part] = View(
                    each,
                    servers,
                    relays[part],
                    timeout=setup.timeout,
                    catch_up=partial(self._caught_up, part),
                    middleware=self._middleware,
                )
                build.notes += view.notes
            build.notes += [f"{name} is withheld: {reason}." for name in tasks]
        return build

    async def _caught_up(self, part: Part) -> View:
        # Shielded, or a client's cancellation would leave a build half done.
        await asyncio.shield(self.refresh())
        if not self.serves(part):
            raise NotSent("The client has closed this entry.")
        return self.view(part)

    def _adopt(self, build: _Build) -> None:
        self._build, self._setup, self.is_open = build, build.setup, True
        self._attach_relays()
        self._report(build)
        self.on_change()

    def _attach_relays(self) -> None:
        for part, view in self._build.views.items():
            if relay := self.relays.get(part):
                relay.servers = [each for each in view.servers if part.entry in (None, each.name)]

    def _report(self, build: _Build) -> None:
        """Log what was not so at the last build."""
        lines = {
            f"{name}: {e.problem}": (logging.WARNING, str(e)) for name, e in build.failures.items()
        }
        lines |= {note: (logging.WARNING, note) for note in build.notes}
        for (profile, entry), view in build.views.items():
            sources = sorted({tool.source for tool in view.catalog.operations.values()} - {""})
            line = f"serving {len(view.listing)} tools from {entry or ', '.join(sources) or 'none'}"
            if profile is not None:
                line += f" in the profile {profile}"
            lines[line] = logging.INFO, line
        for key, (level, line) in lines.items():
            if key not in self._reported:
                logger.log(level, "%s", line)
        self._reported = set(lines)


def _with_same_search(build: _Build, old: _Build) -> _Build:
    """Only a reload may change how search describes the servers: a change empties prompt caches."""
    for part, view in build.views.items():
        before = old.views[part].listing if part in old.views else {}
        searches = (tool.spec.name for tool in view.catalog if tool.searches)
        view.listing |= {name: before[name] for name in searches if name in before}
    return build


def _listed(server: Upstream, setup: Setup, is_idle: bool) -> Listed:
    """A server's tools, from the lock while it starts. Raises SourceError if they are unknown."""
    if server.latest is not None:
        return server.latest.tools
    if server.start_error is not None and not is_idle:  # Else each call says why it did not start.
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
