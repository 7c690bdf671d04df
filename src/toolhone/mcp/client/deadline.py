"""A timeout that measures the server alone."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Self

_LONGEST_CALL = 3600.0


class Deadline:
    """Like `asyncio.timeout`, but progress restarts it and it stops while a person is asked."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.restarted = 0.0
        self.loop = asyncio.get_running_loop()
        self._latest = self.loop.time() + max(seconds, _LONGEST_CALL)
        self._timeout = asyncio.timeout(seconds)
        self._pauses = 0
        self._open = False

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self._open = True
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._open = False
        await self._timeout.__aexit__(kind, error, traceback)

    def restart(self) -> None:
        if self._open and not self._timeout.expired():
            self.restarted = self.loop.time()
            when = min(self.restarted + self.seconds, self._latest)
            self._timeout.reschedule(None if self._pauses else when)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses += 1
        self.restart()
        try:
            yield
        finally:
            self._pauses -= 1
            self.restart()
