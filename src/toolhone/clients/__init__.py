"""The MCP clients. A client is one module here, and one row in `CLIENTS`."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolhone.clients.claude_code import ClaudeCode
from toolhone.clients.claude_desktop import ClaudeDesktop
from toolhone.clients.client import Client
from toolhone.clients.codex import Codex
from toolhone.clients.config import Setting, servers_in, servers_section
from toolhone.clients.cursor import Cursor
from toolhone.clients.gemini import Gemini
from toolhone.clients.opencode import Opencode
from toolhone.clients.vscode import VSCode
from toolhone.core.errors import InputError, did_you_mean
from toolhone.files.document import read_document

CLIENTS: dict[str, Client] = {
    client.name: client
    for client in (ClaudeCode(), ClaudeDesktop(), Cursor(), VSCode(), Codex(), Gemini(), Opencode())
}


def client_named(name: str) -> Client:
    if name not in CLIENTS:
        remedy = did_you_mean(name, CLIENTS) or f"The clients are: {', '.join(CLIENTS)}."
        raise InputError(f"there is no client named '{name}'", remedy=remedy)
    return CLIENTS[name]


def client_of_config(path: Path, value: Any) -> Client | None:
    """By the file's name and folder, or else by what only one client writes."""
    found = [client for client in CLIENTS.values() if client.keeps(path.absolute())]
    if not found and (section := servers_section(value)) is not None:
        found = [client for client in CLIENTS.values() if client.wrote(path, value, section)]
    return found[0] if found else None


def client_of_file(path: Path) -> Client | None:
    """The client of a config; or, for a plan, the one that runs it or its servers."""
    value = read_document(path).value
    if isinstance(value, dict) and isinstance(listed := value.get("sources"), list):
        names = {each.get("name") for each in listed if isinstance(each, dict)}
        return next(iter(clients_using(path, names)), None)
    return client_of_config(path, value)


def clients_using(plan: Path, servers: Collection[object] = ()) -> list[Client]:
    """Those whose config, for the plan's project or else the user, has it or one of `servers`."""

    def lists_it(config: Path) -> bool:
        with suppress(InputError):
            return any(
                name in servers or plan.name in str(entry.value)
                for name, entry in servers_in(Setting.of(read_document(config))).items()
            )
        return False

    folder, clients = plan.absolute().parent, CLIENTS.values()
    own = [c for c in clients if any(lists_it(folder / name) for name in c.project_configs)]
    return own or [client for client in clients if any(map(lists_it, client.user_configs()))]


def project_of(config: Path) -> Path | None:
    """The folder of the project that a config is part of. A user's own config has none."""
    folder = config.absolute().parent
    folder = folder.parent if folder.parts[-2:] == (".continue", "mcpServers") else folder
    is_inner = folder.name in (".continue", *(client.folder for client in CLIENTS.values()))
    own = (each for client in CLIENTS.values() for each in client.user_configs())
    is_personal = config.absolute() in own or folder.name in ("Claude", "User")
    folder = folder.parent if is_inner else folder
    return None if is_personal or folder == Path.home() or not config.is_file() else folder
