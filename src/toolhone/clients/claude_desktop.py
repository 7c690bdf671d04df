"""Claude Desktop."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from toolhone.clients.client import Client, application_data
from toolhone.clients.writer import ConfigWriter
from toolhone.core.jsontext import Json

if TYPE_CHECKING:
    from toolhone.plan.source_entry import SourceEntry


class ClaudeDesktop(Client):
    name = "claude-desktop"
    title = "Claude Desktop"
    greeting = "claude-ai"
    prefix = "{}:"
    variable = None
    has_cwd = False
    passes_environment = False

    def user_configs(self) -> list[Path]:
        return [application_data() / "Claude/claude_desktop_config.json"]

    def remote(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        url, headers = config.text(entry.url or ""), config.texts(entry.headers)
        config.note(f"Claude Desktop's config takes no URL, so mcp-remote reaches '{entry.name}'.")
        flags = [word for key in headers for word in ("--header", f"{key}:{headers[key]}")]
        return {"command": "npx", "args": ["-y", "mcp-remote", url, *flags]}
