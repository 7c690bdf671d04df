"""Finds the servers in a config of Claude Desktop, Claude Code, Cursor, VS Code or Codex."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.jsontext import Json
from toolhone.files.document import Document, Step, find_key
from toolhone.sources.servers import Server
from toolhone.sources.source import Broken, Reference, Source

_SECTIONS = ("mcpServers", "servers", "context_servers", "mcp.servers")
CLIENT_FOLDERS = (".vscode", ".cursor", ".codex", ".gemini", ".claude")
_Listed = dict[str, tuple[Any, tuple[Step, ...]]]


def find(reference: Reference) -> list[Source] | None:
    document = reference.document
    if document and (_section(document.value) is not None or _projects(document.value)):
        return read_config(document, reference.selector)
    return None


def read_config(document: Document, selector: str = "") -> list[Source]:
    """The enabled servers. `selector` picks one of them, or a project of `~/.claude.json`."""
    listed = _listed(document, _section(document.value))
    folder = _workspace(document.path)
    if project := _chosen_project(document, selector, bool(listed)):
        settings = _projects(document.value)[project]
        listed |= _listed(document, ("projects", project, *(_section(settings) or ())))
        for name in settings.get("disabledMcpServers") or ():
            listed.pop(name, None)
        folder = Path(project) if Path(project).is_dir() else folder
    if selector and not (project and selector not in listed and _is_path(selector)):
        if selector not in listed:
            remedy = did_you_mean(selector, listed) or f"It has: {', '.join(listed)}."
            raise document.error(f"has no server named '{selector}'", remedy=remedy)
        listed = {selector: listed[selector]}
    if not (servers := list(_servers(document, listed, folder))):
        raise document.error("lists no enabled server", remedy="Add one, or give another file.")
    return servers


def _section(value: Any) -> tuple[str, ...] | None:
    """The keys that lead to the servers, if there are any."""
    if not isinstance(value, dict):
        return None
    if (key := find_key(value, *_SECTIONS)) and isinstance(value[key], dict | None):
        return (key,)
    if isinstance(inner := value.get("mcp"), dict) and isinstance(inner.get("servers"), dict):
        return ("mcp", "servers")
    entries = value.values()
    is_bare = all(isinstance(each, dict) and find_key(each, "command", "url") for each in entries)
    return () if value and is_bare else None


def _listed(document: Document, steps: tuple[str, ...] | None) -> _Listed:
    section = document.value
    for step in steps or ():
        section = section[step]
    if steps is None or not section:
        return {}
    named = {name: entry for name, entry in section.items() if not name.startswith(("//", "$"))}
    return {name.strip(): (entry, (*steps, name)) for name, entry in named.items()}


def _projects(value: Any) -> dict[str, Json]:
    """The projects of `~/.claude.json`, by folder."""
    projects = value.get("projects") if isinstance(value, dict) else None
    return {
        folder: settings
        for folder, settings in (projects.items() if isinstance(projects, dict) else ())
        if isinstance(settings, dict) and isinstance(settings.get("mcpServers"), dict)
    }


def _is_path(selector: str) -> bool:
    return selector.startswith((".", "~")) or "/" in selector or "\\" in selector


def _chosen_project(document: Document, selector: str, has_own_servers: bool) -> str | None:
    """The project that holds the current folder, as Claude Code would choose."""
    if not (projects := _projects(document.value)):
        return None
    here = Path(selector).expanduser().resolve() if _is_path(selector) else Path.cwd()
    around = [folder for folder in projects if here.is_relative_to(Path(folder).resolve())]
    nearest = max(around, key=len, default=None)
    useful = [folder for folder, settings in projects.items() if settings["mcpServers"]]
    if nearest in useful or (nearest and has_own_servers) or not useful:
        return nearest
    if len(useful) == 1 and not has_own_servers and not _is_path(selector):
        return useful[0]
    advice = f"Name one as {document.path}:FOLDER, from: {', '.join(useful[:10])}."
    if _is_path(selector) or not has_own_servers:
        raise document.error(f"has no servers for the project {here}", remedy=advice)
    logging.getLogger("toolhone").warning("Other projects' servers are not loaded. %s", advice)
    return None


def _workspace(config: Path) -> Path:
    """The folder that a client would start the servers in. A user's own config has none."""
    folder = config.absolute().parent
    folder = folder.parent if folder.name in CLIENT_FOLDERS else folder
    is_personal = folder == Path.home() or folder.name in ("Claude", "User")
    return Path.cwd() if is_personal or not config.is_file() else folder


def _servers(document: Document, listed: _Listed, folder: Path) -> Iterator[Source]:
    from toolhone.sources.dialects import ServerReader

    for name, (given, steps) in listed.items():
        try:
            entry = ServerReader(document, steps, folder).read(name, given)
        except InputError as error:
            yield Broken(name, error, origin=document.path)
            continue
        if entry is not None:
            start = _start_folder([entry.command or "", *entry.args], folder)
            yield Server(name, folder if entry.cwd else start, origin=document.path, entry=entry)


def _start_folder(words: list[str], workspace: Path) -> Path:
    """The current folder instead, if the command line names files that are only there."""

    def count_in(folder: Path) -> int:

        return sum(os.path.exists(folder / word) for word in words if "." in word or "/" in word)

    return max((workspace, Path.cwd()), key=count_in)
