"""The served catalog, built again whenever a server joins or its tools change."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable

from toolhone.core import Catalog
from toolhone.core.errors import InputError, SourceError, ToolhoneError
from toolhone.mcp.config import ServerConfig
from toolhone.mcp.gateway.pool import Pool, why_absent
from toolhone.mcp.gateway.view import View

Connect = Callable[[ServerConfig], Awaitable[Catalog]]
Load = Callable[[Connect], Awaitable[Catalog]]
"""Builds the catalog to serve, reaching every live server through the function that it is given."""

logger = logging.getLogger("toolhone.mcp")


class LiveCatalog:
    view: View

    def __init__(self, load: Load, pool: Pool, timeout: float) -> None:
        self._load = load
        self._pool = pool
        self._timeout = timeout
        self._lock = asyncio.Lock()
        self._built_from: list[object] | None = None
        self._reported: set[str] = set()

    async def open(self) -> None:
        """Build it for the first time. Raises InputError if there is no hope of serving a tool."""
        async with self._lock:
            catalog, built_from = await self._build()
            hopeful = any(
                not (each.start_error and each.start_error.needs_user) for each in self._pool
            )
            if catalog.failures and not catalog.routes and not hopeful:
                raise InputError("\n".join(map(str, catalog.failures)))
            self._adopt(catalog, built_from)

    async def refresh(self) -> bool:
        """Catch up with the servers. Returns whether the list of tools changed."""
        async with self._lock:
            if not self.is_open or self._built_from == self._state():
                return False
            before = self.view
            try:
                catalog, built_from = await self._build()
                known = {each.source for each in before.catalog.failures}
                for failure in self._other_failures(catalog):
                    if failure.source not in known:
                        raise failure
            except ToolhoneError as error:
                self._built_from = self._state()
                logger.warning("The tools stay as they were; loading them again failed: %s", error)
                return False
            self._adopt(catalog, built_from)
            return self.view.listing != before.listing

    @property
    def is_open(self) -> bool:
        return self._built_from is not None

    @property
    def unavailable(self) -> list[SourceError]:
        return [*map(why_absent, self._pool.absent), *self._other_failures(self.view.catalog)]

    @property
    def instructions(self) -> str | None:
        """Each server's own, and which sources are missing."""
        parts = [
            f"## {upstream.name}\n{text.strip()}"
            for upstream in self._pool
            if upstream.latest is not None and (text := upstream.latest.session.instructions)
        ]
        # First, because clients cut long instructions short.
        return "\n\n".join(filter(None, [self.absence_note, *parts])) or None

    @property
    def absence_note(self) -> str:
        missing = [f"{error.source} ({error.problem[:200]})" for error in self.unavailable]
        if not missing:
            return ""
        return f"These sources are unavailable, so their tools are missing: {'; '.join(missing)}."

    async def _build(self) -> tuple[Catalog, list[object]]:
        # A server can change while the build waits for another, so note what the build was given.
        given: dict[int, object] = {}

        async def connect(config: ServerConfig) -> Catalog:
            try:
                return await self._pool.connect(config)
            finally:
                for position, upstream in enumerate(self._pool):
                    if upstream.name == config.name:
                        given[position] = self._state()[position]

        catalog = await self._load(connect)
        return catalog, [given.get(position, now) for position, now in enumerate(self._state())]

    def _state(self) -> list[object]:
        return [
            upstream.latest.tools if upstream.latest else why_absent(upstream).problem
            for upstream in self._pool
        ]

    def _other_failures(self, catalog: Catalog) -> list[SourceError]:
        servers = {upstream.name for upstream in self._pool}
        return [failure for failure in catalog.failures if failure.source not in servers]

    def _adopt(self, catalog: Catalog, built_from: list[object]) -> None:
        self.view, self._built_from = View(catalog, self._timeout), built_from
        problems = {f"{error.source}: {error.problem}": error for error in self.unavailable}
        for key, error in problems.items():
            if key not in self._reported:
                logger.warning("%s", error)
        self._reported = set(problems)
        sources = {operation.source for operation in catalog.operations.values()} - {""}
        logger.info("serving %d tools from %s", len(catalog), ", ".join(sorted(sources)) or "none")
