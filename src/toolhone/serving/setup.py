"""The gateway's `Setup`: a command's sources as they are on disk now, under its options."""

import logging
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from toolhone.clients import CLIENTS, clients_using
from toolhone.clients.client import GATEWAY, Client
from toolhone.core import Catalog, ToolSpec
from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.tool import Middleware
from toolhone.execution.policy import Policy, idle_rules
from toolhone.layouts import kind_named
from toolhone.mcp.config import DEFAULT_CALL_TIMEOUT, LONGEST_CALL
from toolhone.mcp.gateway.setup import Connect, ProfileName, Served
from toolhone.plan import Plan
from toolhone.plan.lock import Lock, lock_path, read_lock, shown_instructions
from toolhone.plan.policy import warn_of_missing_hints
from toolhone.serving.exposure import Exposure
from toolhone.serving.guards import Guards
from toolhone.sources.loader import Loading
from toolhone.sources.source import Broken, each_source

logger = logging.getLogger("toolhone")


@dataclass
class Options:
    """What `toolhone serve` was told.

    Attributes:
        folder: Where a client has started the gateway. None on HTTP, where no rules can be read.
        greeting: The name by which that client introduced itself.
        flags: Its command line.
    """

    sources: Sequence[str]
    skip: Sequence[str] = ()
    profiles: Iterable[ProfileName] = (None,)
    layout: str | None = None
    policy: Policy = field(default_factory=Policy)
    middleware: Sequence[Middleware] = ()
    timeout: float | None = None
    folder: Path | None = None
    client: Client | None = None
    greeting: str = ""
    flags: Sequence[str] = ()


class PlanSetup:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._loadings = {
            profile: Loading(options.sources, options.skip, strict=False, profile=profile, only=())
            for profile in dict.fromkeys(options.profiles)
        }
        loadings = self._loadings.values()
        self._sources = {each.name: each for loading in loadings for each in loading.leaves}
        self.entries = [name for name, each in self._sources.items() if not each.is_skipped]
        self._unread = [
            each for each in self._sources.values() if isinstance(each, Broken) and not each.origin
        ]
        found = {each.path: each for loading in loadings for each in loading.plans}
        plans = {path: each.plan for path, each in found.items()}
        self._listed = [{one.name for one in each_source(each.sources)} for each in found.values()]
        self._locks: list[tuple[Plan, Lock | None]] = []
        self.sections: dict[str, list[object]] = {}
        for plan in plans.values():
            self._locks.append((plan, _lock_of(plan)))
            for key, value in plan.to_document().items():
                self.sections.setdefault(key, []).append(value)
        self.sections["the lock"] = [
            (lock.instructions, [tool.spec for tool in lock.operations.values()])
            for _, lock in self._locks
            if lock
        ]
        greeted = [c for c in CLIENTS.values() if re.match(c.greeting, options.greeting, re.I)]
        clients = [options.client] if options.client else greeted
        clients = clients or [each for path in plans for each in clients_using(path)]
        clients = clients if options.folder else []
        guards = Guards(clients, options.folder, list(self._sources.values()), options.flags)
        client = clients[0] if len(clients) == 1 else Client()
        self._exposure = Exposure(client, guards, plan=shlex.join(options.sources))
        self.sections["the client's rules"] = [(r.effect, r.pattern) for r in guards.rules]
        self.files = [file for path in plans for file in (path, lock_path(path))]
        self.files += guards.files if plans else ()
        # The client ends a call when it has waited as long as it would without the gateway.
        patience = max(client.patience or 0, DEFAULT_CALL_TIMEOUT)
        self.timeout = options.timeout or min(patience, LONGEST_CALL)

    def variables(self, entry: str) -> Collection[str]:
        if (source := self._sources.get(entry)) is not None:
            if isinstance(source, Broken):
                raise source.error
            return [*source.variables(), "PATH", "HOME"]
        if self._unread:
            raise self._unread[0].error
        if entry != GATEWAY:
            remedy = did_you_mean(entry, self._sources) or f"It has: {', '.join(self._sources)}."
            path = self._options.sources[0]
            raise InputError(f"has no source named '{entry}'", path=path, remedy=remedy)
        return ()

    def select(self, entries: Collection[str] | None) -> None:
        # A plan that cannot be read may hold any entry, so its failure counts for them all.
        names = None if entries is None else [*entries, *(each.name for each in self._unread)]
        for loading in self._loadings.values():
            loading.select(names)
        self._exposure.entries = entries

    def is_required(self, source: str) -> bool:
        found = self._sources.get(source)
        return bool(found and found.entry and found.entry.required)

    def locked(self, source: str) -> Sequence[ToolSpec] | None:
        known = (lock.specs_of(source) for _, lock in self._locks if lock)
        return next((specs for specs in known if specs is not None), None)

    def offers(self, source: str) -> Mapping[str, bool] | None:
        known = (lock.offers.get(source) for _, lock in self._locks if lock)
        return next((offers for offers in known if offers is not None), None)

    def instructions(self, source: str, live: str | None) -> str:
        for (plan, lock), sources in zip(self._locks, self._listed, strict=True):
            if source in sources:
                live = shown_instructions(plan, lock, source, live)
        return live or ""

    async def load(self, profile: ProfileName, connect: Connect) -> Catalog:
        loading = self._loadings[profile]
        self._exposure.owners = loading.owners
        return await loading.finish(connect, self._exposure.needs_name)

    def idle_rules(self, catalogs: Sequence[Catalog]) -> Mapping[str, Sequence[str]]:
        def idle(rule: str) -> list[str]:
            sentences = [idle_rules(catalog, [rule]) for catalog in catalogs]
            return sentences[0] if all(sentences) else []

        policy, entries = self._options.policy, self._exposure.entries
        is_whole = entries is None or set(self.entries) <= set(entries)
        rules = {"allow": policy.allow or (), "deny": policy.deny}
        found = {
            kind: [t for rule in rules[kind] if is_whole for t in idle(rule)] for kind in rules
        }
        mistakes = (error for each in self._loadings.values() for error in each.mistakes())
        return found | {"deny": [*found["deny"], *dict.fromkeys(map(str, mistakes))]}

    def served(self, catalog: Catalog, entries: Sequence[str | None]) -> Sequence[Served]:
        options = self._options
        layout = replace(catalog.layout, kind=options.layout or catalog.layout.kind)
        if kind_named(layout.kind).per_request:
            logger.warning(
                "The plan asks for top-k, which MCP cannot run: a server never sees the request. "
                "It is served in the search layout, which is not what was measured. To measure "
                "what is served, curate with --for mcp."
            )
        if kind_named(layout.kind).shows_all and layout.precedents:
            logger.warning(
                "The plan's precedents are not shown: an MCP server never sees the request. With "
                "--layout search they come with each search's results."
            )
        catalog = catalog.replace(layout=layout)
        warn_of_missing_hints(catalog, options.policy)
        return self._exposure.served(catalog, entries, options.policy, options.middleware)


def _lock_of(plan: Plan) -> Lock | None:
    try:
        return read_lock(plan)
    except InputError as error:  # The plan alone decides what is served.
        logger.warning("Tools are listed only once their servers start: %s", error)
        return None
