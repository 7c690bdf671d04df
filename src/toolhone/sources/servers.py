"""An MCP server as a source: its definition made ready to start, with its secrets kept quiet."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.core.secrets import register_secret
from toolhone.mcp.config import ServerConfig
from toolhone.sources.secrets import in_argument, in_setting
from toolhone.sources.source import Reference, Source, written_from
from toolhone.sources.variables import VARIABLE, Expander

if TYPE_CHECKING:
    from toolhone.plan import SourceEntry

# Each started server gets the list of those that led to it, so that a loop is caught even where
# a script hides the command.
_STARTED_BY = "TOOLHONE_STARTED_BY"
_SHELL_WORD = re.compile(r""""([^"]*)"|'([^']*)'|([^\s"';&|]+)""")


def find(reference: Reference) -> list[Source] | None:
    if reference.entry and (reference.entry.command or reference.entry.url):
        return [Server(reference.name, reference.folder, entry=reference.entry)]
    return None


@dataclass(eq=False)
class Server(Source):
    entry: SourceEntry = field(kw_only=True, repr=False)
    folder: Path
    """Where it starts, and what a relative `cwd` is relative to."""

    @property
    def identity(self) -> Hashable:
        return self.entry.model_dump_json(), self.entry.command and self.folder.resolve()

    def written(self, folder: Path) -> Json:
        cwd = self.entry.cwd
        is_fixed = cwd is not None and (os.path.isabs(cwd) or cwd.startswith(("~", "$")))
        if self.entry.command and not is_fixed and self.folder.resolve() != folder:
            cwd = "/".join(filter(None, [written_from(folder, self.folder), cwd]))
        return self.entry.model_dump(exclude_defaults=True) | {"cwd": cwd}


def server_config(server: Server) -> ServerConfig:
    """Raises `InputError` if a variable is not set."""
    entry, expand = server.entry, Expander()

    def settings(given: Mapping[str, str | int]) -> dict[str, str]:
        expanded = {name: expand(str(value)) for name, value in given.items()}
        # `${NAME:-}` passes a variable on only if it is set.
        return {n: v for n, v in expanded.items() if v or not VARIABLE.fullmatch(str(given[n]))}

    command = os.path.expanduser(expand(entry.command or ""))
    # A launcher such as mcp-remote fills these in from its own environment.
    args = tuple(expand(argument, keep=entry.env) for argument in entry.args)
    url, env, headers = expand(entry.url or ""), settings(entry.env), settings(entry.headers)
    oauth = settings(entry.oauth) if isinstance(entry.oauth, dict) else entry.oauth
    folder = start_folder(server, expand)
    _register([*env.items(), *headers.items(), *expand.used], [url, *args])
    if isinstance(oauth, dict):
        register_secret(oauth.get("client_secret", ""))
    expand.check()
    if os.path.dirname(command) and not os.path.isabs(command):
        command = os.path.join(folder, command)
    if command:
        env[_STARTED_BY] = " ".join([*_ancestors(), _identity(server)])
    try:
        return ServerConfig(
            server.name,
            command=command or None,
            args=args,
            env=env,
            cwd=str(folder) if command else None,
            url=url or None,
            transport=entry.transport,
            headers=headers,
            oauth=oauth,
            required=entry.required,
            startup_timeout=entry.startup_timeout,
            call_timeout=entry.call_timeout,
            enabled_tools=None if entry.enabled_tools is None else tuple(entry.enabled_tools),
            disabled_tools=tuple(entry.disabled_tools),
        )
    except ValueError as error:
        raise InputError(str(error), path=server.origin) from None


def start_folder(server: Server, expand: Expander) -> Path:
    return server.folder / os.path.expanduser(expand(server.entry.cwd or "."))


def served_by(server: Server) -> tuple[Path, list[str], list[str]]:
    """If the server runs `toolhone serve`: its folder, its files, and the sources that it skips."""
    expand = Expander()
    folder, words = start_folder(server, expand), []
    for word in map(expand, [server.entry.command or "", *server.entry.args]):
        is_script = re.search(r"toolhone\S*\s.*serve", word) and not os.path.exists(word)
        words += ["".join(each) for each in _SHELL_WORD.findall(word)] if is_script else [word]
    if "serve" not in words:
        return folder, [], []
    launcher, rest = words[: words.index("serve")], words[words.index("serve") + 1 :]
    if not any(re.match(r"toolhone\b", os.path.basename(word)) for word in launcher):
        return folder, [], []
    for flag, value in pairwise(launcher):
        folder = folder / value if flag in ("--directory", "cd") else folder
    rest = [part for word in rest for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    skipped = [value for flag, value in pairwise(rest) if flag == "--skip-source"]
    files = [word for word in rest if not word.startswith("-") and "://" not in word]
    return folder, [word for word in files if word not in skipped], skipped


def started_this_process(server: Server) -> bool:
    return _identity(server) in _ancestors()


def _ancestors() -> list[str]:
    return os.environ.get(_STARTED_BY, "").split()


def _identity(server: Server) -> str:
    origin = server.origin and server.origin.resolve()
    return sha256(f"{origin}\n{server.entry.name}".encode(errors="replace")).hexdigest()[:12]


def _register(settings: list[tuple[str, str]], words: list[str]) -> None:
    found = [(value, in_setting(name, value)) for name, value in settings]
    found += [(word, in_argument(word, previous)) for previous, word in pairwise(["", *words])]
    for text, spans in found:
        # A server may echo only the token out of a longer value, or a URL's password decoded.
        for start, end, _ in [*spans, *(in_argument(text) if spans else ())]:
            register_secret(text[start:end])
            register_secret(unquote(text[start:end]))
