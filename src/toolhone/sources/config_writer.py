"""Writes servers in a client's dialect: the way back from `dialects`."""

import json
import os
import posixpath
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from toolhone.core.catalog import is_glob
from toolhone.core.jsontext import Json
from toolhone.plan.source_entry import SourceEntry
from toolhone.sources.clients import GATEWAY, Client, name_in_tools
from toolhone.sources.servers import (
    Server,
    at_home,
    passed_variables,
    start_folder,
    variables_of_file,
)
from toolhone.sources.variables import (
    PLACES,
    UNFILLED,
    VARIABLE,
    WORKSPACE,
    Expander,
    escaped,
    variables_in,
)

_OAUTH_KEYS = {"client_id": "clientId", "client_secret": "clientSecret"}
_GEMINI_LISTS = ("includeTools", "excludeTools")


class ConfigWriter:
    """One config. Its paths start from `project`, or are absolute if that is None.

    Attributes:
        notes: What a person still has to do, or should know.
        unkept: The restrictions that this client's config cannot hold.
    """

    def __init__(self, client: Client, project: Path | None) -> None:
        self.client = client
        self.project = None if client.name == "claude-desktop" else project
        self._servers: Json = {}
        self._prompts: dict[str, Json] = {}
        self._inputs: Json = {}
        self._rules: dict[str, bool] = {}
        self.notes: list[str] = []
        self.unkept: list[str] = []

    def add(self, server: Server) -> None:
        entry = self._placed(server)
        self._prompts = entry.inputs
        fields = self._local(entry) if entry.command else self._remote(entry)
        fields |= self._timeouts(entry) | self._tool_lists(entry)
        self._servers[entry.name] = {k: v for k, v in fields.items() if v not in (None, {}, ())}

    def text(self) -> str:
        config: Json = {"inputs": list(self._inputs.values())} if self._inputs else {}
        config[self.client.section] = self._servers
        if self.client.name == "codex":
            import tomli_w

            return tomli_w.dumps(config).rstrip()
        if self._rules and self.client.name == "opencode":
            config["tools"] = self._rules
        elif self._rules:
            config["permissions"] = {"deny": list(self._rules)}
        return json.dumps(config, indent=2, ensure_ascii=False)

    def path(self, path: Path) -> str:
        """In a plan's form, as the client should write it."""
        path = Path(os.path.abspath(path))
        if self.project is None or not path.is_relative_to(self.project):
            return escaped(str(path))
        way = escaped(path.relative_to(self.project).as_posix())
        return WORKSPACE if way == "." else f"{WORKSPACE}/{way}"

    def _note(self, note: str) -> None:
        self.notes += [note] * (note not in self.notes)

    def _placed(self, server: Server) -> SourceEntry:
        """The entry with paths that hold where the client starts it."""
        entry, expand = server.entry, Expander(server.workspace)
        env, file = entry.env, entry.env_file
        if file and self.client.variable == "${env:%s}":
            file = file if file.startswith(("/", "~", "$")) else f"{WORKSPACE}/{file}"
        elif file:
            env, file = {n: f"${{{n}}}" for n in variables_of_file(server, expand)} | env, None
            self._note(
                f"{self.client.title} reads no .env: export the variables of '{server.name}'."
            )
        if self.project and self.client.workspace != WORKSPACE:
            # A server may read a relative path from elsewhere, as the memory server does.
            whole = escaped(os.path.abspath(server.workspace))
            for name in [name for name, value in env.items() if WORKSPACE in value]:
                env = env | {name: env[name].replace(WORKSPACE, whole)}
                self._note(
                    f"{self.client.title} has no variable for the project's folder, so {name} of "
                    f"'{server.name}' is a full path on this machine."
                )
        changes = {
            "name": server.name,
            "args": [at_home(entry, word) for word in entry.args],
            "env": {name: at_home(entry, value) for name, value in env.items()},
            "env_file": file,
            "command": entry.command and at_home(entry, entry.command),
        }
        places = {"workspaceFolder": self.path(server.workspace)}
        if self.project != server.workspace or self.client.workspace != WORKSPACE:
            places["workspaceFolderBasename"] = escaped(server.workspace.name)
        entry = entry.model_copy(update=changes).with_places(places)
        entry = entry.rewritten(_without_detours)
        return self._in_its_folder(entry, server) if entry.command else entry

    def _in_its_folder(self, entry: SourceEntry, server: Server) -> SourceEntry:
        folder = start_folder(server, Expander(server.workspace))
        words = [entry.command or "", *entry.args]
        files = [
            word
            for word in words
            if re.match(r"(?![/$]).*[./]", word) and os.path.exists(folder / word)
        ]
        is_chosen = server.entry.cwd and folder.resolve() != Path.cwd().resolve()
        cwd = entry.cwd if (server.entry.cwd or "").startswith("$") else self.path(folder)
        if folder.resolve() == self.project or not (files or is_chosen):
            cwd = None
        elif not (self.client.has_cwd or is_chosen):
            words, cwd = [self.path(folder / w) if w in files else w for w in words], None
        elif self.project and self.client.workspace != WORKSPACE:
            # This client can only say "here", which is no longer the project's folder.
            entry = entry.with_places({"workspaceFolder": os.path.relpath(self.project, folder)})
            words = [entry.command or "", *entry.args]
        if cwd and not self.client.has_cwd:
            words, cwd = ["sh", "-c", 'cd "$0" && exec "$@"', cwd, *words], None
        return entry.model_copy(update={"command": words[0], "args": words[1:], "cwd": cwd})

    def _local(self, entry: SourceEntry) -> Json:
        name, passed = self.client.name, passed_variables(entry)
        if name == "codex":
            return self._codex_local(entry, passed)
        # A variable that is not set would arrive empty, which only the gateway understands.
        is_kept = self.client.has_defaults and entry.name == GATEWAY
        passed = [each for each in passed if is_kept or each in os.environ or each in entry.inputs]
        env = {each: f"${{{each}:-}}" for each in passed} | entry.env
        command = self._text(entry.command or "")
        # A launcher such as mcp-remote fills these in from its own environment.
        args = [self._text(word, keep=list(entry.env)) for word in entry.args]
        cwd = entry.cwd and self._text(entry.cwd)
        if name == "opencode":
            words = [command, *args]
            return {"type": "local", "command": words, "cwd": cwd, "environment": self._texts(env)}
        return {
            "type": "stdio" if name == "vscode" else None,
            "command": command,
            "args": args or None,
            "cwd": cwd,
            "env": self._texts(env),
            "envFile": entry.env_file and self._text(entry.env_file),
        }

    def _codex_local(self, entry: SourceEntry, passed: list[str]) -> Json:
        """Codex passes variables on by name alone, so a shell puts them anywhere else."""
        same = [n for n, value in entry.env.items() if value in (f"${{{n}}}", f"${{{n}:-}}")]
        env = {name: value for name, value in entry.env.items() if name not in same}
        made = {name: value for name, value in env.items() if _read_in([value])}
        words = [entry.command or "", *entry.args]
        read = _read_in([*words, *made.values()])
        if read:
            exports = [f"export {name}={self._for_shell(value)};" for name, value in made.items()]
            words = ["sh", "-c", " ".join([*exports, "exec", *map(self._for_shell, words)])]
        else:
            words = list(map(self._text, words))
        names = [*passed, *same, *(name for name in read if name not in env or name in made)]
        return {
            "command": words[0],
            "args": words[1:] or None,
            "cwd": entry.cwd and self._text(entry.cwd),
            "env_vars": list(dict.fromkeys(names)) or None,
            "env": self._texts({name: env[name] for name in env if name not in made}),
        }

    def _for_shell(self, text: str) -> str:
        parts, position = [], 0
        for match in VARIABLE.finditer(text):
            literal, position = text[position : match.start()], match.end()
            parts += [shlex.quote(literal)] if literal else []
            if not _read_in([match[0]]):
                parts.append(shlex.quote(self._text(match[0])))
            elif re.fullmatch(r"[\w./:@-]*", match["default"] or ""):
                parts.append(f'"{match[0]}"')
            else:
                inner = self._for_shell(match["default"])
                parts.append(f'"$(v=${{{match["name"]}:-{inner}}}; printf %s "$v")"')
        return "".join(
            [*parts, shlex.quote(text[position:]) if text[position:] or not parts else ""]
        )

    def _remote(self, entry: SourceEntry) -> Json:
        name, url = self.client.name, self._text(entry.url or "")
        if name == "codex":
            return {"url": url} | self._codex_remote(entry)
        headers = self._texts(entry.headers)
        if name == "claude-desktop":
            self._note(
                f"Claude Desktop's config takes no URL, so mcp-remote reaches '{entry.name}'."
            )
            flags = [word for key in headers for word in ("--header", f"{key}:{headers[key]}")]
            return {"command": "npx", "args": ["-y", "mcp-remote", url, *flags]}
        kind = entry.transport or ("sse" if re.search(r"/sse/?($|\?)", url) else "http")
        place = {
            "gemini": {"url": url, "type": "sse"} if kind == "sse" else {"httpUrl": url},
            "opencode": {"type": "remote", "url": url},
        }.get(name, {"type": kind, "url": url})
        return place | {"headers": headers, "oauth": self._oauth(entry)}

    def _codex_remote(self, entry: SourceEntry) -> Json:
        fields: Json = {"http_headers": {}, "env_http_headers": {}}
        for key, value in entry.headers.items():
            token = re.fullmatch(r"Bearer \$\{(\w+)\}", value)
            if token and key.lower() == "authorization":
                fields["bearer_token_env_var"] = token[1]
            elif whole := re.fullmatch(r"\$\{(\w+)(?::-)?\}", value):
                fields["env_http_headers"][key] = whole[1]
            else:
                fields["http_headers"][key] = self._text(value)
        if entry.transport == "sse":
            self._note(
                f"Codex does not speak SSE: give '{entry.name}' its Streamable HTTP address."
            )
        oauth = self._oauth(entry)
        if isinstance(oauth, dict):
            fields["scopes"] = oauth.pop("scopes", None)
            fields["oauth"] = {key: oauth[k] for key, k in _OAUTH_KEYS.items() if k in oauth}
        return fields

    def _oauth(self, entry: SourceEntry) -> Any:
        name = self.client.name
        if not isinstance(entry.oauth, dict):
            return False if entry.oauth is False and name == "opencode" else None
        given = self._texts({key: str(value) for key, value in entry.oauth.items()})
        oauth: Json = {spelt: given[key] for key, spelt in _OAUTH_KEYS.items() if key in given}
        if given.get("callback_port", "").isdecimal():
            oauth["callbackPort"] = int(given["callback_port"])
        if scope := given.get("scope"):
            key = "scope" if name == "opencode" else "scopes"
            oauth[key] = scope if name in ("opencode", "claude-code") else scope.split()
        if name in ("cursor", "vscode"):
            self._note(f"Check the OAuth settings of '{entry.name}' in {self.client.title}.")
        return oauth

    def _timeouts(self, entry: SourceEntry) -> Json:
        if self.client.name == "codex":
            return {
                "required": entry.required or None,
                "startup_timeout_sec": _whole(entry.startup_timeout),
                "tool_timeout_sec": _whole(entry.call_timeout),
            }
        if entry.call_timeout and self.client.name in ("claude-code", "gemini", "opencode"):
            return {"timeout": round(max(entry.call_timeout, 1) * 1000)}
        return {}

    def _tool_lists(self, entry: SourceEntry) -> Json:
        name, enabled, disabled = self.client.name, entry.enabled_tools, entry.disabled_tools
        prefix = name_in_tools(entry.name)
        if name == "opencode":
            rules = {} if enabled is None else {"*": False} | dict.fromkeys(enabled, True)
            rules = {k: v for k, v in rules.items() if k not in disabled}
            rules |= dict.fromkeys(disabled, False)
            self._rules |= {f"{prefix}_{tool}": is_on for tool, is_on in rules.items()}
            return {}
        fields: Json = {}
        if name in ("codex", "gemini"):
            keys = ("enabled_tools", "disabled_tools") if name == "codex" else _GEMINI_LISTS
            fields = {keys[0]: enabled, keys[1]: [t for t in disabled if not is_glob(t)] or None}
            enabled, disabled = None, list(filter(is_glob, disabled))
        elif name == "claude-code" and disabled:
            self._rules |= {f"mcp__{prefix}__{tool}": False for tool in disabled}
            self._note("Move 'permissions' to .claude/settings.json: only there is it obeyed.")
            disabled = []
        limits = [f"all but {', '.join(enabled) or 'none'}"] if enabled is not None else []
        if limits := limits + disabled:
            self.unkept.append(
                f"{self.client.title}'s config cannot switch these tools of '{entry.name}' off: "
                f"{', '.join(limits)}. Switch them off in {self.client.title} itself."
            )
        return fields

    def _texts(self, given: dict[str, str]) -> dict[str, str]:
        return {key: self._text(value) for key, value in given.items()}

    def _text(self, text: str, keep: Sequence[str] = ()) -> str:
        if self.client.workspace != WORKSPACE and text.startswith(f"{WORKSPACE}/"):
            text = "./" + text.removeprefix(f"{WORKSPACE}/")
        return VARIABLE.sub(lambda m: m[0] if m["name"] in keep else self._variable(m), text)

    def _variable(self, match: re.Match[str]) -> str:
        client, name, default = self.client, match["name"], match["default"]
        if not name:
            return "${"
        if name.startswith("workspaceFolder") and name in PLACES:
            return match[0] if client.workspace == WORKSPACE else "."
        if name == "userHome":
            if client.workspace == WORKSPACE:
                return match[0]
            return client.variable % "HOME" if client.variable else str(Path.home())
        if client.name == "vscode" and (prompt := self._prompts.get(name)):
            prompt = {"id": name, "type": "promptString", "description": name} | prompt
            self._inputs[name] = prompt
            return f"${{input:{prompt['id']}}}"
        if default is not None and client.has_defaults:
            return f"${{{name}:-{self._text(default)}}}"
        if default and name not in os.environ:
            self._note(f"{client.title} takes no defaults, so {name} is fixed at its default.")
            return self._text(default)
        if client.variable:
            return client.variable % name
        self._note(f"Replace {UNFILLED % name}: {client.title} expands no variable there.")
        return UNFILLED % name


def _without_detours(text: str) -> str:
    """`${workspaceFolder}/conf/..` is `${workspaceFolder}`."""
    detour = r"(?<=\$\{workspaceFolder\})((?:/[\w -][\w. -]*)+)((?:/\.\.(?![\w.]))+)"
    return re.sub(detour, lambda m: _joined(m[1], m[2]), text)


def _joined(down: str, up: str) -> str:
    return "" if (way := posixpath.normpath(f".{down}{up}")) == "." else f"/{way}"


def _whole(seconds: float | None) -> float | None:
    return int(seconds) if seconds and seconds == int(seconds) else seconds


def _read_in(texts: Sequence[str]) -> list[str]:
    return [name for text in texts for name, _ in variables_in(text)]
