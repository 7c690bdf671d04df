"""An MCP server as a source: its definition made ready to start, with its secrets kept quiet."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from toolhone.clients.restrictions import Restrictions
from toolhone.core.catalog import is_glob
from toolhone.core.errors import InputError, SourceError
from toolhone.core.jsontext import Json
from toolhone.core.secrets import register_secret
from toolhone.files.variables import VARIABLE, WORKSPACE, Expander, read_dotenv, variables_in
from toolhone.mcp.config import ServerConfig
from toolhone.sources.secrets import in_argument, in_setting
from toolhone.sources.source import Reference, Source, written_from

if TYPE_CHECKING:
    from toolhone.plan.source_entry import SourceEntry

# Each started server gets the list of those that led to it, so that a loop is caught even where
# a script hides the command.
_STARTED_BY = "TOOLHONE_STARTED_BY"
_SHELL_WORD = re.compile(r""""([^"]*)"|'([^']*)'|([^\s"';&|]+)""")
_HOME = re.compile(r"^(--?[\w.-]+=)?~(?=/|$)")
# What follows these runs on another machine, which has its own home.
_REMOTE = ("ssh", "wsl", "kubectl")
# Each chooses an account or a machine, whatever the server is called.
_OF_A_PLATFORM = re.compile(
    r"AWS_(PROFILE|(DEFAULT_)?REGION|\w*ACCESS_KEY\w*|SESSION_TOKEN|CONFIG_FILE|ENDPOINT_URL)"
    r"|AZURE_(TENANT|CLIENT|SUBSCRIPTION)_\w+|GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_PROJECT)"
    r"|KUBECONFIG|DOCKER_(HOST|CONTEXT)|PG(HOST|PORT|USER|PASSWORD|DATABASE|SERVICE)|DATABASE_URL"
)
_TOO_COMMON = {"MCP", "NODE", "NPM", "PIP", "PYTHON", "SERVER", "SSL", "TOOLHONE", "HTTP", "HTTPS"}
_SOURCE_FILES = (".py", ".json", ".jsonc", ".yaml", ".yml", ".toml")

logger = logging.getLogger("toolhone")


def find(reference: Reference) -> list[Source] | None:
    if reference.entry and (reference.entry.command or reference.entry.url):
        return [Server(reference.name, reference.folder, reference.folder, entry=reference.entry)]
    return None


@dataclass(eq=False)
class Server(Source):
    is_server = True

    entry: SourceEntry = field(kw_only=True, repr=False)
    folder: Path
    """Where it starts, and what a relative `cwd` is relative to."""
    workspace: Path
    """What `${workspaceFolder}` stands for."""
    restrictions: Restrictions = field(default_factory=Restrictions)
    stays_in_client: bool = False
    """It is read for a plan, whose entries leave the client's rules in force."""

    @property
    def identity(self) -> Hashable:
        if self.restrictions.unkept:
            return id(self)
        definition = self.entry.model_dump_json(exclude={"copied"})
        return definition, self.entry.command and self.folder.resolve()

    def open(self) -> ServerConfig:
        if self.restrictions.refusal:
            raise self.restrictions.refusal
        asked = {} if self.stays_in_client else self.restrictions.asked
        if "*" in asked:
            remedy = f"Leave it out with --skip-source {self.name}, or curate it into a plan."
            raise asked["*"].error("asks before each call, and nobody is here to ask", remedy)
        for tool, rule in asked.items():
            logger.warning("%s", rule.error(f"asks before '{tool}', so it is left out"))
        return _server_config(replace(self, entry=self.entry.restricted(None, list(asked))))

    def written(self, folder: Path) -> Json:
        if self.restrictions.unkept:
            raise SourceError("\n".join(map(str, self.restrictions.unkept)), source=self.name)
        entry = self.seen_from(folder)
        return entry.model_dump(exclude_defaults=True)

    def seen_from(self, folder: Path) -> SourceEntry:
        """Its entry with paths that hold for a file in `folder`."""
        entry = self.entry
        if way := written_from(folder, self.workspace):
            if entry.env_file and not _is_fixed(entry.env_file):
                entry = entry.model_copy(update={"env_file": f"{WORKSPACE}/{entry.env_file}"})
            place = way if os.path.isabs(way) else f"{WORKSPACE}/{way}"
            moved = {"workspaceFolder": place, "workspaceFolderBasename": self.workspace.name}
            entry = entry.with_places(moved)
        cwd = entry.cwd
        if entry.command and not _is_fixed(cwd or "") and self.folder.resolve() != folder:
            cwd = "/".join(filter(None, [written_from(folder, self.folder), cwd]))
        return entry.model_copy(update={"name": self.name, "cwd": cwd})


def _is_fixed(path: str) -> bool:
    return os.path.isabs(path) or path.startswith(("~", "$"))


def variables_left_behind(entry: SourceEntry) -> list[str]:
    """The shell's variables that the server may well read, and is not given."""
    words = [entry.name, *(os.path.basename(w) for w in (entry.command or "", *entry.args))]
    prefixes = {word.upper() for word in re.findall(r"[A-Za-z]{3,}", " ".join(words))} - _TOO_COMMON
    given = {*entry.env, *passed_variables(entry)}
    given |= {name for text in entry.texts() for name, _ in variables_in(text)}
    given |= {name for name in os.environ if re.search(r"_CA_|CAINFO|CERT|_PROXY$", name)}
    return sorted(
        name
        for name in os.environ.keys() - given
        if _OF_A_PLATFORM.fullmatch(name) or ("_" in name and name.partition("_")[0] in prefixes)
    )


def at_home(entry: SourceEntry, text: str) -> str:
    """With `${userHome}` for a leading `~`, as a shell would read it."""
    if Path(entry.command or "").stem in _REMOTE:
        return text
    return _HOME.sub(lambda match: (match[1] or "") + "${userHome}", text)


def passed_variables(entry: SourceEntry) -> list[str]:
    """The names in `pass_env`, with each glob matched against our environment."""
    plain = [name for name in entry.pass_env if not is_glob(name)]
    found = [name for name in os.environ if any(fnmatchcase(name, p) for p in entry.pass_env)]
    return list(dict.fromkeys([*plain, *sorted(found)]))


def _server_config(server: Server) -> ServerConfig:
    """Raises `InputError` if a variable is not set."""
    entry, expand = server.entry, Expander(server.workspace)

    def settings(given: Mapping[str, str | int]) -> dict[str, str]:
        expanded = {name: expand(str(value)) for name, value in given.items()}
        # `${NAME:-}` passes a variable on only if it is set.
        return {n: v for n, v in expanded.items() if v or not VARIABLE.fullmatch(str(given[n]))}

    command = os.path.expanduser(expand(entry.command or ""))
    # A launcher such as mcp-remote fills these in from its own environment.
    args = tuple(expand(at_home(entry, argument), keep=entry.env) for argument in entry.args)
    url, headers = expand(entry.url or ""), settings(entry.headers)
    env = {name: os.environ[name] for name in passed_variables(entry) if os.environ.get(name)}
    env |= settings(variables_of_file(server, expand))
    env |= settings({name: at_home(entry, value) for name, value in entry.env.items()})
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


def variables_of_file(server: Server, expand: Expander) -> dict[str, str]:
    if not server.entry.env_file:
        return {}
    path = server.workspace / os.path.expanduser(expand(server.entry.env_file))
    expand.check()
    return read_dotenv(path)


def start_folder(server: Server, expand: Expander) -> Path:
    return server.folder / os.path.expanduser(expand(server.entry.cwd or "."))


def served_by(server: Server) -> tuple[Path, list[str], list[str]]:
    """If the server runs `toolhone serve`: its folder, its files, and the sources that it skips."""
    expand = Expander(server.workspace)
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
    named = ("--skip-source", "--source", "--client")
    files = [word for flag, word in pairwise(["", *rest]) if flag not in named]
    return folder, [word for word in files if word[:1] != "-" and "://" not in word], skipped


def serves(server: Server, plan: Path) -> bool:
    """Whether the server is a gateway to that plan, and to no other file."""
    folder, served, _ = served_by(server)
    files = {(folder / os.path.expanduser(word)).resolve() for word in served}
    others = [file for file in files - {plan.resolve()} if file.suffix in _SOURCE_FILES]
    return plan.resolve() in files and not others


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
