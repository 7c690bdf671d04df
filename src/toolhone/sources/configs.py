"""An MCP client's config as a source: the servers that the client would start."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolhone.clients import client_of_config, project_of
from toolhone.clients.claude_code import ClaudeCode
from toolhone.clients.config import Setting, servers_in, servers_section
from toolhone.clients.restrictions import restrictions_of
from toolhone.clients.settings import read_all, settings_files
from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.jsontext import Json
from toolhone.files.document import Document
from toolhone.sources.servers import Server, variables_left_behind
from toolhone.sources.source import Broken, Reference, Skipped, Source

_Listed = dict[str, Setting]


def find(reference: Reference) -> list[Source] | None:
    document = reference.document
    if document and (servers_section(document.value) is not None or _projects(document.value)):
        return read_config(document, reference.selector)
    return None


def read_config(document: Document, selector: str = "") -> list[Source]:
    """The enabled servers. `selector` picks one of them, or a project of `~/.claude.json`."""
    root = Setting.of(document)
    listed, folder, settings = servers_in(root), project_of(document.path) or Path.cwd(), []
    if project := _chosen_project(document, selector, bool(listed)):
        settings = [root.at("projects", project)]
        listed |= servers_in(settings[0])
        folder = Path(project) if Path(project).is_dir() else folder
    if selector and not (project and selector not in listed and _is_path(selector)):
        if selector not in listed:
            remedy = did_you_mean(selector, listed) or f"It has: {', '.join(listed)}."
            raise document.error(f"has no server named '{selector}'", remedy=remedy)
        listed = {selector: listed[selector]}
    servers = list(_servers(document, listed, folder, settings))
    _note_variables(document, servers)
    if all(isinstance(server, Skipped) for server in servers):
        reasons = "".join(f" ({note.rstrip('.')})" for server in servers for note in server.notes)
        remedy = "Add one, or give another file."
        raise document.error(f"lists no enabled server{reasons}", remedy=remedy)
    return servers


def _note_variables(document: Document, sources: list[Source]) -> None:
    """Most clients give a server the whole environment, so it may rely on more than `env`."""
    client = client_of_config(document.path, document.value)
    if client and not client.passes_environment:
        return
    local = [each for each in sources if isinstance(each, Server) and each.entry.command]
    missed = {server: variables_left_behind(server.entry) for server in local}
    if names := sorted({name for each in missed.values() for name in each}):
        note = (
            f"{document.path}: its servers do not get these variables of your shell: "
            f"{', '.join(names)}. If one needs any, name it in that server's 'env', or add "
            f"'pass_env: [{names[0]}]' to the server in the plan."
        )
        for server in filter(missed.get, local):
            server.notes = [*server.notes, note]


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


def _servers(
    document: Document, listed: _Listed, folder: Path, project: list[Setting]
) -> Iterator[Source]:
    from toolhone.clients.reader import ServerReader

    known = client_of_config(document.path, document.value)
    # Clients that are not known here mostly write as Claude Code does.
    client, files = known or ClaudeCode(), settings_files(known, [folder]) if known else []
    others = [file for file in files if file.resolve() != document.path.resolve()]
    roots, unread = read_all(others, [folder])
    for rule in unread:
        if rule.setting.document.path.suffix != ".md":
            raise rule.setting.value
    roots += [Setting.of(document), *project]
    rules = list(client.rules(roots))
    for name, given in listed.items():
        if not isinstance(given.value, dict):
            remedy = "Give it a 'command' or a 'url'."
            error = document.error("this is not a server", *given.steps, remedy=remedy)
            yield Broken(name, error, origin=document.path)
            continue
        limits = restrictions_of(name, given, client, roots, rules)
        if limits.excluded:
            yield Skipped(name, origin=document.path, notes=[str(limits.excluded)])
            continue
        reader = ServerReader(given, folder, client)
        try:
            entry = reader.read(name)
        except InputError as error:
            yield Broken(name, error, origin=document.path)
            continue
        if entry is not None:
            start = _start_folder([entry.command or "", *entry.args], folder)
            for enabled, disabled in limits.lists:
                entry = entry.restricted(enabled, disabled)
            yield Server(
                name,
                folder if entry.cwd else start,
                folder,
                origin=document.path,
                entry=entry,
                restrictions=limits,
                notes=list(map(str, reader.notes + limits.notes)),
            )


def _start_folder(words: list[str], workspace: Path) -> Path:
    """The current folder instead, if the command line names files that are only there."""

    def count_in(folder: Path) -> int:
        return sum(os.path.exists(folder / word) for word in words if "." in word or "/" in word)

    return max((workspace, Path.cwd()), key=count_in)
