"""A server's entry with paths that hold where a client starts it."""

import os
import posixpath
import re
from pathlib import Path

from toolhone.clients.writer import ConfigWriter
from toolhone.files.variables import WORKSPACE, Expander, escaped
from toolhone.plan.source_entry import SourceEntry
from toolhone.sources.servers import (
    Server,
    at_home,
    passed_variables,
    start_folder,
    variables_of_file,
)


def placed(server: Server, config: ConfigWriter) -> SourceEntry:
    client, entry, expand = config.client, server.entry, Expander(server.workspace)
    env, file = entry.env, entry.env_file
    if file and client.reads_env_file:
        file = file if file.startswith(("/", "~", "$")) else f"{WORKSPACE}/{file}"
    elif file:
        env, file = {n: f"${{{n}}}" for n in variables_of_file(server, expand)} | env, None
        config.note(f"{client.title} reads no .env: export the variables of '{server.name}'.")
    if config.project and client.workspace != WORKSPACE:
        # A server may read a relative path from elsewhere, as the memory server does.
        whole = escaped(os.path.abspath(server.workspace))
        for name in [name for name, value in env.items() if WORKSPACE in value]:
            env = env | {name: env[name].replace(WORKSPACE, whole)}
            config.note(
                f"{client.title} has no variable for the project's folder, so {name} of "
                f"'{server.name}' is a full path on this machine."
            )
    changes = {
        "name": server.name,
        "args": [at_home(entry, word) for word in entry.args],
        "env": {name: at_home(entry, value) for name, value in env.items()},
        "env_file": file,
        "pass_env": passed_variables(entry),
        "command": entry.command and at_home(entry, entry.command),
    }
    places = {"workspaceFolder": config.path(server.workspace)}
    if config.project != server.workspace or client.workspace != WORKSPACE:
        places["workspaceFolderBasename"] = escaped(server.workspace.name)
    entry = entry.model_copy(update=changes).with_places(places).rewritten(_without_detours)
    return _in_its_folder(entry, server, config) if entry.command else entry


def _in_its_folder(entry: SourceEntry, server: Server, config: ConfigWriter) -> SourceEntry:
    client, folder = config.client, start_folder(server, Expander(server.workspace))
    words = [entry.command or "", *entry.args]
    files = [w for w in words if re.match(r"(?![/$]).*[./]", w) and os.path.exists(folder / w)]
    is_chosen = server.entry.cwd and folder.resolve() != Path.cwd().resolve()
    cwd = entry.cwd if (server.entry.cwd or "").startswith("$") else config.path(folder)
    if folder.resolve() == config.project or not (files or is_chosen):
        cwd = None
    elif not (client.has_cwd or is_chosen):
        words, cwd = [config.path(folder / w) if w in files else w for w in words], None
    elif config.project and client.workspace != WORKSPACE:
        # This client can only say "here", which is no longer the project's folder.
        entry = entry.with_places({"workspaceFolder": os.path.relpath(config.project, folder)})
        words = [entry.command or "", *entry.args]
    if cwd and not client.has_cwd:
        words, cwd = [*config.in_shell(server.name, 'cd "$0" && exec "$@"'), cwd, *words], None
    return entry.model_copy(update={"command": words[0], "args": words[1:], "cwd": cwd})


def _without_detours(text: str) -> str:
    """`${workspaceFolder}/conf/..` is `${workspaceFolder}`."""
    detour = r"(?<=\$\{workspaceFolder\})((?:/[\w -][\w. -]*)+)((?:/\.\.(?![\w.]))+)"
    return re.sub(detour, lambda m: _joined(m[1], m[2]), text)


def _joined(down: str, up: str) -> str:
    return "" if (way := posixpath.normpath(f".{down}{up}")) == "." else f"/{way}"
