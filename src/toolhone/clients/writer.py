"""Writes servers as a client's config: the way back from `reader`."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from toolhone.core.catalog import is_glob
from toolhone.core.jsontext import Json
from toolhone.files.variables import PLACES, UNFILLED, VARIABLE, WORKSPACE, escaped

if TYPE_CHECKING:
    from toolhone.plan.source_entry import SourceEntry


class Dialect:
    """How a client's config is written.

    Attributes:
        patience: The seconds that it waits for a call, where an entry can change that.
        project_configs: The files of a project that list servers.
        section: The key that holds its servers.
        variable: How it writes a variable. None if it expands none.
        workspace: How it writes the project's folder.
        has_defaults: Whether it understands `${NAME:-default}`.
        takes_globs: Whether its lists of tools do.
    """

    name: ClassVar[str] = ""
    title: ClassVar[str] = "the client"
    patience: ClassVar[float | None] = None
    project_configs: ClassVar[tuple[str, ...]] = ()
    section: ClassVar[str] = "mcpServers"
    variable: ClassVar[str | None] = "${%s}"
    workspace: ClassVar[str] = "."
    has_defaults: ClassVar[bool] = False
    has_cwd: ClassVar[bool] = True
    reads_env_file: ClassVar[bool] = False
    takes_globs: ClassVar[bool] = True

    def local(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        """The keys for a server that it starts."""
        # A variable that is not set would arrive empty, which only the gateway understands.
        is_kept = self.has_defaults and config.is_gateway
        passed = [n for n in entry.pass_env if is_kept or n in os.environ or n in entry.inputs]
        return {
            "command": config.text(entry.command or ""),
            # A launcher such as mcp-remote fills these in from its own environment.
            "args": [config.text(word, keep=list(entry.env)) for word in entry.args] or None,
            "cwd": entry.cwd and config.text(entry.cwd),
            "env": config.texts({name: f"${{{name}:-}}" for name in passed} | entry.env),
            "envFile": entry.env_file and config.text(entry.env_file),
        }

    def remote(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        """The keys for a server at a URL."""
        url = config.text(entry.url or "")
        kind = entry.transport or ("sse" if re.search(r"/sse/?($|\?)", url) else "http")
        headers, oauth = config.texts(entry.headers), self.oauth(entry, config)
        return {"type": kind, "url": url, "headers": headers, "oauth": oauth}

    def oauth(self, entry: SourceEntry, config: ConfigWriter) -> Any:
        if not isinstance(entry.oauth, dict):
            return None
        given = config.texts({key: str(value) for key, value in entry.oauth.items()})
        port = given.get("callback_port", "")
        oauth = {
            "clientId": given.get("client_id"),
            "clientSecret": given.get("client_secret"),
            "callbackPort": int(port) if port.isdecimal() else None,
            "redirectUri": given.get("redirect_uri"),
        }
        oauth |= self.scopes(given["scope"]) if given.get("scope") else {}
        return {key: value for key, value in oauth.items() if value is not None}

    def scopes(self, scope: str) -> Json:
        return {"scopes": scope.split()}

    def timeouts(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        seconds = self.patience and entry.call_timeout
        return {"timeout": round(max(seconds, 1) * 1000)} if seconds else {}

    def tool_lists(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        """The keys that switch the server's tools off."""
        config.cannot_switch_off(entry.name, entry.enabled_tools, entry.disabled_tools)
        return {}

    def variable_text(self, name: str, entry: SourceEntry, config: ConfigWriter) -> str | None:
        """A way of its own to write this variable."""
        return None

    def literal(self, text: str, config: ConfigWriter) -> str:
        """Text that holds no variable, written so that it is not taken for one."""
        if self.variable and (start := self.variable.partition("%")[0]) in text:
            config.note(f"{self.title} may take '{start}' in '{text}' for a variable.")
        return text

    def dumps(self, config: Json) -> str:
        return json.dumps(config, indent=2, ensure_ascii=False)


class ConfigWriter:
    """One config. Its paths start from `project`, or are absolute if that is None.

    Attributes:
        is_gateway: Its entries start toolhone, and not the servers themselves.
        beside: The config's keys other than its servers.
        notes: What a person still has to do, or should know.
        unkept: The restrictions that this client's config cannot hold.
    """

    _entry: SourceEntry

    def __init__(self, client: Dialect, project: Path | None, *, is_gateway: bool = False) -> None:
        self.client, self.is_gateway = client, is_gateway
        self.project = project.resolve() if project and client.project_configs else None
        self.beside: Json = {}
        self.notes: list[str] = []
        self.unkept: list[str] = []
        self._servers: Json = {}

    def add(self, entry: SourceEntry) -> None:
        """Its paths must already hold where the client starts it."""
        client, self._entry = self.client, entry
        fields = client.local(entry, self) if entry.command else client.remote(entry, self)
        fields |= client.timeouts(entry, self) | client.tool_lists(entry, self)
        fields |= entry.client_settings.get(client.name, {})
        self._servers[entry.name] = {k: v for k, v in fields.items() if v not in (None, {})}

    def dumps(self) -> str:
        first = {key: self.beside[key] for key in self.beside.keys() & {"inputs"}}
        return self.client.dumps(first | {self.client.section: self._servers} | self.beside)

    def path(self, path: Path) -> str:
        """In a plan's form, as the client should write it."""
        path = Path(os.path.abspath(path))
        if self.project is None or not path.is_relative_to(self.project):
            return escaped(str(path))
        way = escaped(path.relative_to(self.project).as_posix())
        return WORKSPACE if way == "." else f"{WORKSPACE}/{way}"

    def note(self, note: str) -> None:
        self.notes += [note] * (note not in self.notes)

    def in_shell(self, server: str, script: str) -> list[str]:
        if sys.platform == "win32":
            self.unkept.append(
                f"{self.client.title} can start '{server}' as the plan does only through sh, "
                "which Windows lacks. Write its folder and variables into its entry by hand."
            )
        return ["sh", "-c", script]

    def cannot_switch_off(self, server: str, enabled: list[str] | None, off: list[str]) -> None:
        limits = [f"all but {', '.join(enabled) or 'none'}"] if enabled is not None else []
        if limits := limits + off:
            self.unkept.append(
                f"{self.client.title}'s config cannot switch these tools of '{server}' off: "
                f"{', '.join(limits)}. Switch them off in {self.client.title} itself."
            )

    def whole_names(self, entry: SourceEntry) -> list[str] | None:
        """The disabled tools, for a client that takes no globs."""
        self.cannot_switch_off(entry.name, None, list(filter(is_glob, entry.disabled_tools)))
        return [tool for tool in entry.disabled_tools if not is_glob(tool)] or None

    def texts(self, given: dict[str, str]) -> dict[str, str]:
        return {key: self.text(value) for key, value in given.items()}

    def text(self, text: str, keep: Sequence[str] = ()) -> str:
        """A plan's text in the client's dialect. The variables in `keep` stay as they are."""
        if self.client.workspace != WORKSPACE and text.startswith(f"{WORKSPACE}/"):
            text = "./" + text.removeprefix(f"{WORKSPACE}/")
        parts, position = [], 0
        for match in filter(lambda each: each["name"], VARIABLE.finditer(text)):
            parts.append(self._literal(text[position : match.start()]))
            parts.append(match[0] if match["name"] in keep else self._variable(match))
            position = match.end()
        return "".join(parts) + self._literal(text[position:])

    def _literal(self, text: str) -> str:
        return self.client.literal(text.replace("$${", "${"), self)

    def _variable(self, match: re.Match[str]) -> str:
        client, name, default = self.client, match["name"], match["default"]
        if name in PLACES and client.workspace == WORKSPACE:
            return match[0]
        if name == "userHome":
            return client.variable % "HOME" if client.variable else str(Path.home())
        if name in PLACES:
            return "."
        if own := client.variable_text(name, self._entry, self):
            return own
        if default is not None and client.has_defaults:
            inner = default if default == f"${name}" else self.text(default)
            return f"${{{name}:-{inner}}}"
        if default and name not in os.environ:
            self.note(f"{client.title} takes no defaults, so {name} is fixed at its default.")
            return self.text(default)
        if client.variable:
            return client.variable % name
        self.note(f"Replace {UNFILLED % name}: {client.title} expands no variable there.")
        return UNFILLED % name
