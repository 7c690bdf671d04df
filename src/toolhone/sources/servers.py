"""Makes a server's definition ready to start, and has its secrets kept out of all output."""

import os
from collections.abc import Mapping
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

from toolhone.core.errors import InputError
from toolhone.core.secrets import register_secret
from toolhone.mcp.config import ServerConfig
from toolhone.sources.kinds import Server
from toolhone.sources.secrets import in_argument, in_setting
from toolhone.sources.variables import VARIABLE, Expander

# Each started server gets the list of those that led to it, so that a loop is caught even where
# a script hides the command.
_STARTED_BY = "TOOLHONE_STARTED_BY"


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
