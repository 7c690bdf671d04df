"""Translates one server of any client's config into a plan's form."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from toolhone.clients.client import Client
from toolhone.clients.config import Setting
from toolhone.core.errors import InputError, nearest
from toolhone.core.jsontext import Json
from toolhone.files.document import fold_key
from toolhone.files.variables import WORKSPACE, variable_name
from toolhone.plan.source_entry import SourceEntry

# Each field under all the names that clients give it.
_KEYS = {
    fold_key(spelling): field
    for field, spellings in {
        "command": "",
        "args": "arguments",
        "env": "environment",
        "cwd": "",
        "url": "serverUrl httpUrl",
        "type": "transport transportType",
        "headers": "http_headers",
        "oauth": "auth",
        "enabled_tools": "includeTools",
        "disabled_tools": "excludeTools",
        "envFile": "",
        "startup_timeout_ms": "connectionTimeout",
        **dict.fromkeys(("scopes", "requestOptions", "apiKey"), ""),
        **dict.fromkeys(("env_http_headers", "bearer_token_env_var"), ""),
        "env_vars": "pass_env",
        **dict.fromkeys(("timeout", "tool_timeout_sec", "startup_timeout_sec"), ""),
        **dict.fromkeys(("enabled", "disabled", "required"), ""),
        **dict.fromkeys(("bearer_token", "headersHelper"), ""),
    }.items()
    for spelling in (field, *spellings.split())
}
_TRANSPORTS = {"stdio": "stdio", "sse": "sse", "http": "http", "streamablehttp": "http"}
_OAUTH_KEYS = {
    "clientid": "client_id",
    "clientsecret": "client_secret",
    "scope": "scope",
    "scopes": "scope",
    "callbackport": "callback_port",
    "redirecturi": "redirect_uri",
}
_PLACEHOLDER = re.compile(r"(?<!\$)\$\{([^{}]*)\}")
_CONTINUES = re.compile(r"\$\{\{\s*(?:secrets|inputs|env)\.(\w+)\s*\}\}", re.ASCII)
_PLACES = {
    **dict.fromkeys(("workspaceFolder", "workspaceRoot", "cwd", "CLAUDE_PROJECT_DIR"), WORKSPACE),
    **dict.fromkeys(("pathSeparator", "/"), "/"),
}


class ServerReader:
    """Reads one server of a config whose project is in `workspace`."""

    def __init__(self, server: Setting, workspace: Path, client: Client) -> None:
        self._document, self._steps, self._given = server.document, server.steps, server.value
        self._workspace, self._client = workspace, client
        self._fields: Json = {}
        self._spelt: dict[str, str] = {}
        self._inputs: dict[str, Json] = {}
        self.notes: list[InputError] = []

    def read(self, name: str) -> SourceEntry | None:
        """None for a server that is switched off."""
        self._take(self._given)
        if isinstance(limits := self._fields.get("timeout"), dict):  # opencode's, by phase
            self._fields["timeout"] = limits.get("execution") or limits.get("request") or 0
            self._fields["startup_timeout_ms"] = limits.get("startup") or 0
        if self._flag("disabled", False) or not self._flag("enabled", True):
            return None
        command, args = self._command_line()
        url = self._text("url").strip()
        if bool(command) == bool(url):
            raise self._error("", "a server needs a 'command' or a 'url', and not both")
        kept = {key: self._given[key] for key in self._client.entry_keys if key in self._given}
        return SourceEntry(
            name=name,
            command=command or None,
            args=args,
            env=self._mapping("env"),
            pass_env=self._passed_on(),
            env_file=self._text("envFile").strip() or None,
            cwd=self._text("cwd").strip() or None,
            url=url or None,
            transport=self._transport(is_remote=bool(url)),
            headers=self._headers(),
            oauth=self._oauth(),
            required=self._flag("required", False),
            startup_timeout=self._seconds("startup_timeout_sec", "startup_timeout_ms"),
            call_timeout=self._seconds("tool_timeout_sec", "timeout"),
            enabled_tools=self._list("enabled_tools") if "enabled_tools" in self._fields else None,
            disabled_tools=self._list("disabled_tools"),
            inputs=self._inputs,
            client_settings={self._client.name: kept} if kept else {},
        )

    def _take(self, given: Json) -> None:
        for key, value in given.items():
            if (field := _KEYS.get(fold_key(key))) is not None and value is not None:
                self._fields[field], self._spelt[field] = value, key
            elif key in self._client.entry_keys:
                continue
            elif field is None and (close := nearest(fold_key(key), _KEYS, 1, cutoff=0.75)):
                advice = f"Did you mean '{_KEYS[close[0]]}'?"
                error = self._document.error(
                    f"'{key}' is ignored", *self._steps, key, remedy=advice
                )
                self.notes.append(error)
        for field in self._fields.keys() & {"bearer_token", "headersHelper"}:
            remedy = (
                "Put the token in a variable, and name it in 'bearer_token_env_var' or a header."
            )
            raise self._error(field, f"'{field}' is not supported", remedy)

    def _error(self, field: str, problem: str, remedy: str = "") -> InputError:
        return self._document.error(
            problem, *self._steps, self._spelt.get(field, ""), remedy=remedy
        )

    def _typed(self, field: str, kind: type, called: str) -> Any:
        value = self._fields.get(field) or kind()
        if not isinstance(value, kind):
            raise self._error(field, f"'{self._spelt[field]}' must be {called}")
        return value

    def _scalar(self, field: str, value: Any) -> str:
        if isinstance(value, dict | list):
            raise self._error(field, f"'{self._spelt[field]}' must hold text", "Put it in quotes.")
        text = json.dumps(value) if isinstance(value, bool) else str(value)
        text = self._client.read_text(_CONTINUES.sub(r"${\1}", text), field, self._document.path)
        if field in ("env", "headers") and (bare := re.search(r"(?:^| )\$([A-Z_]{2}\w*)$", text)):
            remedy = f"To use the variable, write ${{{bare[1]}}}."
            self.notes.append(self._error(field, f"${bare[1]} is passed on as it is", remedy))
        return _PLACEHOLDER.sub(lambda match: self._translated(field, match), text)

    def _text(self, field: str) -> str:
        return self._scalar(field, self._typed(field, str, "text"))

    def _list(self, field: str) -> list[str]:
        items = self._typed(field, list, "a list")
        return [self._scalar(field, item) for item in items if item is not None]

    def _mapping(self, field: str) -> dict[str, str]:
        pairs = self._typed(field, dict, "a mapping of names to text").items()
        return {key.strip(): self._scalar(field, each) for key, each in pairs if each is not None}

    def _flag(self, field: str, default: bool) -> bool:
        word = str(self._fields.get(field, default)).strip().lower()
        if word not in ("true", "false", "yes", "no", "1", "0"):
            raise self._error(field, f"'{field}' must be true or false")
        return word in ("true", "yes", "1")

    def _seconds(self, in_seconds: str, in_milliseconds: str) -> float | None:
        field = in_seconds if in_seconds in self._fields else in_milliseconds
        if not re.fullmatch(r"\d{1,12}(\.\d*)?", given := str(self._fields.get(field, 0)).strip()):
            raise self._error(field, f"'{field}' must be a number above 0")
        # Other clients' `timeout` is in seconds, and nobody means under one second.
        is_seconds = field == in_seconds or (field == "timeout" and float(given) < 1000)
        return float(given) / (1 if is_seconds else 1000) or None

    def _translated(self, field: str, match: re.Match[str]) -> str:
        kind, _, rest = match[1].partition(":")
        if kind == "env":
            return f"${{{rest.strip()}}}"
        if kind == "input":
            return self._input(rest.strip())
        if kind in ("command", "config") and not rest.startswith("-"):
            problem = f"only an editor can fill in {match[0]}"
            raise self._error(field, problem, "Write the value, or ${env:NAME}.")
        return _PLACES.get(kind, match[0])

    def _input(self, identifier: str) -> str:
        """VS Code would prompt for it. A server has nobody to ask, so a variable holds it."""
        settings = self._document.value
        inputs = (settings["mcp"] if self._steps[0] == "mcp" else settings).get("inputs")
        name = variable_name("TOOLHONE_INPUT", identifier)
        for each in inputs if isinstance(inputs, list) else ():
            if isinstance(each, dict) and each.get("id") == identifier:
                hidden = ("default",) if each.get("password") else ()
                prompt = self._inputs[name] = {k: v for k, v in each.items() if k not in hidden}
                if "default" in prompt:
                    return f"${{{name}:-{prompt['default']}}}"
        return f"${{{name}}}"

    def _command_line(self) -> tuple[str, list[str]]:
        args = self._list("args")
        if isinstance(self._fields.get("command"), list):
            command, *first = self._list("command") or [""]
            return command, [*first, *args]
        command = self._text("command").strip()
        # Cursor takes a whole command line here, but a path may have spaces too.
        if args or not re.match(r"[\w.-]+\s", command) or os.path.exists(self._workspace / command):
            return command, args
        words = shlex.shlex(command, posix=True)
        words.whitespace_split, words.commenters = True, ""
        if re.search(r"\\[^\s\"']", command):  # a Windows path, in which nothing is escaped
            words.escape = ""
        try:
            command, *args = words
        except ValueError as error:
            raise self._error("command", f"the command cannot be split ({error})") from None
        return command, args

    def _transport(self, *, is_remote: bool) -> Any:
        declared = fold_key(self._text("type"))
        declared = declared or ("http" if self._spelt.get("url") == "httpUrl" else "")
        transport = _TRANSPORTS.get(declared)
        if transport is None and declared not in ("", "local", "remote"):
            raise self._error("type", f"unknown type '{declared}'", "Use stdio, http or sse.")
        if transport and (transport == "stdio") == is_remote:
            needed = "command" if is_remote else "url"
            raise self._error("type", f"a server of type {transport} needs a '{needed}'")
        return transport if is_remote else None

    def _passed_on(self) -> list[str]:
        listed = self._typed("env_vars", list, "a list")
        return [str(each.get("name") if isinstance(each, dict) else each) for each in listed]

    def _headers(self) -> dict[str, str]:
        options = self._typed("requestOptions", dict, "a mapping")
        if "headers" in options:
            self._fields.setdefault("headers", options["headers"])
            self._spelt.setdefault("headers", "requestOptions")
        headers = self._mapping("headers")
        if key := self._text("apiKey"):
            headers["Authorization"] = f"Bearer {key}"
        headers |= {
            key: f"${{{name}:-}}" for key, name in self._mapping("env_http_headers").items()
        }
        if name := self._text("bearer_token_env_var"):
            headers["Authorization"] = f"Bearer ${{{name}}}"
        return headers

    def _oauth(self) -> bool | dict[str, str | int] | None:
        given = self._fields.get("oauth")
        if given is not False and (scopes := self._fields.get("scopes")):
            given = (given if isinstance(given, dict) else {}) | {"scopes": scopes}
        if not isinstance(given, dict):
            return given if isinstance(given, bool) else None
        return {
            _OAUTH_KEYS[fold_key(key)]: self._scalar(
                "oauth", " ".join(map(str, value)) if isinstance(value, list) else value
            )
            for key, value in given.items()
            if fold_key(key) in _OAUTH_KEYS and value is not None
        } or None
