"""Codex."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from toolhone.clients.client import Client, home_of
from toolhone.clients.config import Setting
from toolhone.clients.rules import Rule, hook_rules
from toolhone.clients.writer import ConfigWriter
from toolhone.core.jsontext import Json
from toolhone.files.variables import VARIABLE, escaped, variables_in

if TYPE_CHECKING:
    from toolhone.plan.source_entry import SourceEntry


class Codex(Client):
    name = "codex"
    prompt_tokens = 11_000
    title = "Codex"
    greeting = "codex"
    prefix = "mcp__{}__"
    defers_tools = True
    longest_result = 38_000
    patience = 60
    folder = ".codex"
    project_configs = (".codex/config.toml",)
    project_settings = (".codex/hooks.json",)
    section = "mcp_servers"
    entry_keys = ("default_tools_approval_mode", "tools", "supports_parallel_tool_calls")
    variable = None
    passes_environment = False
    looks_upwards = True
    takes_globs = False

    def deferred(self, tools: Iterable[tuple[str, str]]) -> str:
        return "\n".join(dict.fromkeys(self.tool_name(server, "") for server, _ in tools))

    def tool_name(self, server: str, tool: str) -> str:
        return super().tool_name(server, tool).replace("-", "_")

    def keeps(self, path: Path) -> bool:
        return path.suffix.lower() == ".toml"

    def user_configs(self) -> list[Path]:
        return [home_of("CODEX_HOME", ".codex") / "config.toml"]

    def user_settings(self) -> list[Path]:
        return [home_of("CODEX_HOME", ".codex") / "hooks.json"]

    def rules(self, roots: Sequence[Setting]) -> Iterator[Rule]:
        for root in roots:
            yield from hook_rules(
                root, self.prefix, "PreToolUse", "PermissionRequest", "PostToolUse"
            )

    def entry_rules(self, name: str, entry: Setting) -> Iterator[Rule]:
        modes = {tool.key: tool.at("approval_mode") for tool in entry.at("tools").members()}
        for tool, mode in ({"*": entry.at("default_tools_approval_mode")} | modes).items():
            if mode.value not in (None, "auto"):
                yield Rule("allow" if mode.value == "approve" else "ask", mode, tool, server=name)

    def read_text(self, text: str, field: str, config: Path) -> str:
        """Codex expands nothing, so `${x}` in an argument is meant for a shell."""
        return escaped(text) if field == "args" else text

    def local(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        """Codex passes variables on by name alone, so a shell puts them anywhere else."""
        same = [n for n, value in entry.env.items() if value in (f"${{{n}}}", f"${{{n}:-}}")]
        env = {name: value for name, value in entry.env.items() if name not in same}
        made = {name: value for name, value in env.items() if _read_in([value])}
        words = [entry.command or "", *entry.args]
        if read := _read_in([*words, *made.values()]):
            # Only `env` takes a name with dots, and only `export` keeps a secret out of `ps`.
            odd = [f"{name}={value}" for name, value in made.items() if not name.isidentifier()]
            script = [
                f"export {n}={_for_shell(made[n], config)};" for n in made if n.isidentifier()
            ]
            script += ["exec", *["env"] * bool(odd), *(_for_shell(w, config) for w in odd + words)]
            words = config.in_shell(entry.name, " ".join(script))
        else:
            words = list(map(config.text, words))
        names = [*entry.pass_env, *same, *(n for n in read if n not in env or n in made)]
        if config.is_gateway and "CODEX_HOME" in os.environ:
            names.append("CODEX_HOME")  # where its rules are
        return {
            "command": words[0],
            "args": words[1:] or None,
            "cwd": entry.cwd and config.text(entry.cwd),
            "env_vars": list(dict.fromkeys(names)) or None,
            "env": config.texts({name: env[name] for name in env if name not in made}),
        }

    def remote(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        fields: Json = {"url": config.text(entry.url or ""), "http_headers": {}}
        fields["env_http_headers"] = {}
        for key, value in entry.headers.items():
            token = re.fullmatch(r"Bearer \$\{(\w+)\}", value)
            if token and key.lower() == "authorization":
                fields["bearer_token_env_var"] = token[1]
            elif whole := re.fullmatch(r"\$\{(\w+)(?::-)?\}", value):
                fields["env_http_headers"][key] = whole[1]
            else:
                fields["http_headers"][key] = config.text(value)
        if entry.transport == "sse":
            config.note(
                f"Codex does not speak SSE: give '{entry.name}' its Streamable HTTP address."
            )
        if oauth := self.oauth(entry, config):
            app = {"client_id": oauth.get("clientId"), "client_secret": oauth.get("clientSecret")}
            fields["scopes"] = oauth.get("scopes")
            fields["oauth"] = {key: value for key, value in app.items() if value}
        return fields

    def timeouts(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        return {
            # Codex begins its first turn without a server that is neither ready nor required.
            "required": entry.required or config.is_gateway or None,
            "startup_timeout_sec": _whole(entry.startup_timeout),
            "tool_timeout_sec": _whole(entry.call_timeout),
        }

    def tool_lists(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        return {"enabled_tools": entry.enabled_tools, "disabled_tools": config.whole_names(entry)}

    def dumps(self, config: Json) -> str:
        import tomli_w

        return tomli_w.dumps(config).rstrip()


def _for_shell(text: str, config: ConfigWriter) -> str:
    parts, position = [], 0
    for match in VARIABLE.finditer(text):
        literal, position = text[position : match.start()], match.end()
        parts += [shlex.quote(literal)] if literal else []
        if not _read_in([match[0]]):
            parts.append(shlex.quote(config.text(match[0])))
        elif re.fullmatch(r"[\w./:@-]*", match["default"] or ""):
            parts.append(f'"{match[0]}"')
        else:
            inner = _for_shell(match["default"], config)
            parts.append(f'"$(v=${{{match["name"]}:-{inner}}}; printf %s "$v")"')
    return "".join([*parts, shlex.quote(text[position:]) if text[position:] or not parts else ""])


def _whole(seconds: float | None) -> float | None:
    return int(seconds) if seconds and seconds == int(seconds) else seconds


def _read_in(texts: Sequence[str]) -> list[str]:
    return [name for text in texts for name, _ in variables_in(text)]
