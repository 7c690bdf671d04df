"""The MCP client and gateway: the only package that imports the SDK, and only on first use."""

from typing import TYPE_CHECKING

from toolhone.core.lazy import lazy_exports
from toolhone.mcp.config import ServerConfig

if TYPE_CHECKING:
    from toolhone.mcp.client.tools import connect

__all__ = ["ServerConfig", "connect"]

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_exports(globals(), {".client.tools": "connect"})
