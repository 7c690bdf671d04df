"""opencode."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolhone.clients.client import Client, home_of
from toolhone.clients.config import Setting
from toolhone.clients.rules import Effect, Rule
from toolhone.clients.writer import ConfigWriter
from toolhone.core.jsontext import Json
from toolhone.files.text import read_text
from toolhone.files.variables import escaped

if TYPE_CHECKING:
    from toolhone.plan.source_entry import SourceEntry

_CONFIGS = ("opencode.json", "opencode.jsonc")
_EXTRAS = ("agent*/**/*.md", "plugin*/*.[jt]s")
_MOST_LINES = 2000
_PLACEHOLDER = re.compile(r"(?<!\$)\{(env|file):([^{}]+)\}")


class Opencode(Client):
    name = "opencode"
    prompt_tokens = 7_000
    title = "opencode"
    greeting = "opencode"
    prefix = "{}_"
    longest_result = 50_000
    patience = 60
    folder = ".opencode"
    project_configs = (*_CONFIGS, *(f".opencode/{name}" for name in _CONFIGS))
    project_settings = tuple(f".opencode/{name}" for name in _EXTRAS)
    section = "mcp"
    variable = "{env:%s}"
    looks_upwards = True

    def overflow(self, result: str) -> float:
        return max(super().overflow(result), (result.count("\n") + 1) / _MOST_LINES)

    def wrote(self, path: Path, value: Json, section: tuple[str, ...]) -> bool:
        return section == ("mcp",) or "opencode" in str(value.get("$schema"))

    def user_configs(self) -> list[Path]:
        return [_home() / name for name in _CONFIGS]

    def user_settings(self) -> list[Path]:
        named = filter(None, [os.environ.get("OPENCODE_CONFIG")])
        return [*map(Path, named), *(_home() / name for name in _EXTRAS)]

    def rules(self, roots: Sequence[Setting]) -> Iterator[Rule]:
        for root in roots:
            agents = [*root.at("agent").members(), *root.at("agents").members()]
            if root.document.path.suffix == ".md":
                agents = [root]
            elif isinstance(root.value, str):
                yield from [Rule("hook", root, "*")] * ("tool.execute" in root.value)
            else:
                for pattern, effect, rule in _rules(root):
                    yield Rule(effect, rule, pattern, self.prefix)
            for agent in agents:
                for pattern, effect, rule in _rules(agent):
                    yield Rule(
                        "grant" if effect == "allow" else "limit", rule, pattern, self.prefix
                    )

    def read_text(self, text: str, field: str, config: Path) -> str:
        def filled(match: re.Match[str]) -> str:
            if match[1] == "env":
                return f"${{{match[2].strip()}}}"
            return escaped(read_text(config.parent / os.path.expanduser(match[2])).strip())

        return _PLACEHOLDER.sub(filled, text)

    def local(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        fields = super().local(entry, config)
        words = [fields["command"], *(fields["args"] or ())]
        return {
            "type": "local",
            "command": words,
            "cwd": fields["cwd"],
            "environment": fields["env"],
        }

    def remote(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        return super().remote(entry, config) | {"type": "remote"}

    def oauth(self, entry: SourceEntry, config: ConfigWriter) -> Any:
        return False if entry.oauth is False else super().oauth(entry, config)

    def scopes(self, scope: str) -> Json:
        return {"scope": scope}

    def tool_lists(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        enabled, disabled = entry.enabled_tools, entry.disabled_tools
        rules = {} if enabled is None else {"*": False} | dict.fromkeys(enabled, True)
        rules = {tool: is_on for tool, is_on in rules.items() if tool not in disabled}
        for tool, is_on in (rules | dict.fromkeys(disabled, False)).items():
            config.beside.setdefault("tools", {})[self.tool_name(entry.name, "") + tool] = is_on
        return {}


def _home() -> Path:
    return home_of("XDG_CONFIG_HOME", ".config") / "opencode"


def _rules(holder: Setting) -> Iterator[tuple[str, Effect, Setting]]:
    for rule in holder.at("tools").members():
        yield rule.key, "allow" if rule.value is True else "deny", rule
    permission = holder.at("permission")
    for rule in permission.members():
        effects = {str(each.value) for each in rule.members()}
        yield "*" if rule is permission else rule.key, _effect(effects), rule
    for rule in holder.at("permissions").members():
        yield str(rule.at("action").value), _effect({str(rule.at("effect").value)}), rule


def _effect(said: set[str]) -> Effect:
    """A rule that depends on arguments is, to us, one that asks."""
    return "allow" if said == {"allow"} else "deny" if said == {"deny"} else "ask"
