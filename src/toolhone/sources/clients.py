"""The MCP clients whose configs are read and written, and which of them a file belongs to."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from toolhone.core.errors import InputError, did_you_mean
from toolhone.files.document import find_key, read_document
from toolhone.sources.variables import WORKSPACE

GATEWAY = "toolhone"
"""The gateway's name in a client's config."""
CLIENT_FOLDERS = (".vscode", ".cursor", ".codex", ".gemini", ".claude", ".opencode", ".continue")


@dataclass(frozen=True)
class Client:
    name: str
    title: str
    section: str
    """The key that holds its servers."""
    variable: str | None
    """How it writes a variable. None if it expands none."""
    workspace: str = "."
    """How it writes the project's folder."""
    has_defaults: bool = False
    """Whether it understands `${NAME:-default}`."""
    has_cwd: bool = True
    passes_environment: bool = True
    """Whether its servers inherit the variables of the shell that started it."""
    most_tools: int | None = None
    """How many tools it takes, where a limit is known."""


CLIENTS = {
    client.name: client
    for client in (
        Client(
            "claude-code",
            "Claude Code",
            "mcpServers",
            "${%s}",
            has_defaults=True,
            has_cwd=False,
        ),
        Client(
            "claude-desktop",
            "Claude Desktop",
            "mcpServers",
            None,
            has_cwd=False,
            passes_environment=False,
        ),
        Client(
            "cursor", "Cursor", "mcpServers", "${env:%s}", WORKSPACE, has_cwd=False, most_tools=80
        ),
        Client("vscode", "VS Code", "servers", "${env:%s}", WORKSPACE, most_tools=128),
        Client("codex", "Codex", "mcp_servers", None, passes_environment=False),
        Client("gemini", "Gemini CLI", "mcpServers", "${%s}", has_defaults=True, most_tools=512),
        Client("opencode", "opencode", "mcp", "{env:%s}"),
    )
}
_BY_PLACE = {
    ".mcp.json": "claude-code",
    ".claude.json": "claude-code",
    "claude_desktop_config.json": "claude-desktop",
    "opencode.json": "opencode",
    "opencode.jsonc": "opencode",
    "gemini-extension.json": "gemini",
    ".cursor": "cursor",
    ".vscode": "vscode",
    ".gemini": "gemini",
    "gemini-cli": "gemini",
}
_MAKES_SERVER = re.compile(rb"^\w[^=\n]*=\s*[\w.]*(MCPServer|FastMCP)\(", re.M)
_SECTIONS = ("mcpServers", "servers", "context_servers", "mcp.servers")


def client_named(name: str) -> Client:
    if name not in CLIENTS:
        remedy = did_you_mean(name, CLIENTS) or f"The clients are: {', '.join(CLIENTS)}."
        raise InputError(f"there is no client named '{name}'", remedy=remedy)
    return CLIENTS[name]


def name_in_tools(server: str) -> str:
    """A server's name as clients put it before its tools'."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", server)


def servers_section(value: Any) -> tuple[str, ...] | None:
    """The keys that lead to a config's servers. None if the value is no config."""
    if not isinstance(value, dict):
        return None
    if key := find_key(value, *_SECTIONS):
        is_continues = isinstance(value[key], list) and key == find_key(value, "mcpServers")
        if is_continues or isinstance(value[key], dict | None):
            return (key,)
    if isinstance(inner := value.get("mcp"), dict) and not _is_server(inner):
        if isinstance(inner.get("servers"), dict):
            return ("mcp", "servers")
        if any(map(_is_server, inner.values())):
            return ("mcp",)
    return () if value and all(map(_is_server, value.values())) else None


def _is_server(value: Any) -> bool:
    return isinstance(value, dict) and find_key(value, "command", "url") is not None


def client_of_config(path: Path, value: Any) -> Client | None:
    """By the file's name and folder, or else by what only one client writes."""
    name = _BY_PLACE.get(path.name) or _BY_PLACE.get(path.absolute().parent.name)
    name = "codex" if path.suffix.lower() == ".toml" else name
    if name or (section := servers_section(value)) is None:
        return CLIENTS.get(name or "")
    if section == ("mcp",) or "opencode" in str(value.get("$schema")):
        return CLIENTS["opencode"]
    if section in (("servers",), ("mcp", "servers"), ("mcp.servers",)):
        return CLIENTS["vscode"]
    if section == ("mcpServers",) and (path.name == "settings.json" or "mcp" in value):
        return CLIENTS["gemini"]
    return None


def client_of(sources: Iterable[object]) -> Client | None:
    """The client whose config is among the sources, if that can be told."""
    found = (client_of_config(path, value) for path, value in given_files(sources))
    return next(filter(None, found), None)


def target_of(sources: Iterable[object]) -> Literal["agent", "mcp"]:
    """`mcp` for a client's config, a server's URL or a plan of those; else `agent`."""
    given = list(sources)
    if any(isinstance(each, str) and re.match("https?://", each, re.I) for each in given):
        return "mcp"
    for path, value in given_files(given):
        if client_of_config(path, value) or servers_section(value) is not None:
            return "mcp"
        if (
            path.suffix == ".py"
            and os.path.isfile(path)
            and _MAKES_SERVER.search(path.read_bytes())
        ):
            return "mcp"
        if isinstance(value, dict) and isinstance(listed := value.get("sources"), list):
            target = value.get("target") or ("mcp" if any(map(_is_server, listed)) else "agent")
            if target == "mcp":
                return "mcp"
    return "agent"


def given_files(sources: Iterable[object]) -> Iterator[tuple[Path, Any]]:
    """Each source's path and content, which is None for Python and for what `load` will refuse."""
    for each in sources:
        if isinstance(each, str | os.PathLike):
            path = path_and_selector(os.fspath(each), Path())[0]
            is_data = path.suffix.lower() != ".py" and os.path.isfile(path)
            try:
                value = read_document(path).value if is_data else None
            except InputError:
                value = None
            yield path, value


def path_and_selector(text: str, folder: Path) -> tuple[Path, str]:
    """`file` or `file:name`. A colon may also be part of a file's name, or follow a drive."""
    split = re.fullmatch(r"(.+?\.\w{2,6}):(.+)", text)
    whole = folder / os.path.expanduser(text)
    if split and not os.path.exists(whole):
        return folder / os.path.expanduser(split[1]), split[2]
    return whole / "__init__.py" if os.path.isfile(whole / "__init__.py") else whole, ""
