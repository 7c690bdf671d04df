"""Agreeing on a protocol revision with a server of either era."""

from __future__ import annotations

import asyncio

from mcp import ClientSession, MCPError
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

# Some old servers never answer a method that they do not know. Giving up early is safe: a new
# server that was only slow refuses the handshake that follows, and is then asked again.
_STDIO_PROBE_SECONDS = 2.0


async def negotiate(session: ClientSession, *, handshake_first: bool, stdio: bool) -> None:
    """Try `server/discover` and `initialize`, in the order given, until one is accepted."""
    if not handshake_first and await _discovered(session, _STDIO_PROBE_SECONDS if stdio else None):
        return
    try:
        await session.initialize()
    except ConnectionClosedError:
        raise
    except MCPError:
        if not await _discovered(session, None):
            raise


async def _discovered(session: ClientSession, patience: float | None) -> bool:
    try:
        async with asyncio.timeout(patience):
            await session.discover()
    except ConnectionClosedError:
        raise
    except (MCPError, TimeoutError, ValidationError, RuntimeError):
        # RuntimeError: it answered, but lists only revisions that use the handshake.
        return False
    return True
