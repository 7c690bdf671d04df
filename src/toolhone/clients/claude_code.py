"""Claude Code."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from toolhone.clients.client import Client, home_of, is_listed
from toolhone.clients.config import Setting
from toolhone.clients.rules import Effect, Rule, hook_rules
from toolhone.clients.writer import ConfigWriter
from toolhone.core.jsontext import Json

if TYPE_CHECKING:
    from toolhone.plan.source_entry import SourceEntry

_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
_EFFECTS: tuple[Effect, ...] = ("allow", "ask", "deny")
_IN_A_LIST = re.compile(r"mcp__[^\s,(]*(?:\([^)]*\))?")


class ClaudeCode(Client):
    name = "claude-code"
    prompt_tokens = 11_000
    title = "Claude Code"
    greeting = "claude-code"
    prefix = "mcp__{}__"
    defers_tools = True
    eager: ClassVar[Json] = {"_meta": {"anthropic/alwaysLoad": True}}
    eager_entry: ClassVar[Json] = {"alwaysLoad": True}
    longest_result = 50_000
    patience = 100_000
    folder = ".claude"
    project_configs = (".mcp.json",)
    project_settings = (
        ".claude/settings.json",
        ".claude/settings.local.json",
        ".claude/agents/**/*.md",
    )
    busy_files = (".claude.json",)
    entry_keys = ("alwaysLoad",)
    has_defaults = True
    has_cwd = False
    looks_upwards = True

    def user_configs(self) -> list[Path]:
        return [Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")]

    def user_settings(self) -> list[Path]:
        own = home_of("CLAUDE_CONFIG_DIR", ".claude")
        managed = [Path(folder, "managed-settings.json") for folder in _MANAGED]
        return [own / "settings.json", own / "agents/**/*.md", *managed]

    def rules(self, roots: Sequence[Setting]) -> Iterator[Rule]:
        for effect in _EFFECTS:  # In any file, a stricter rule wins.
            for root in roots:
                for rule in root.at("permissions", effect).members():
                    yield self._rule(effect, rule, str(rule.value))
        for root in roots:
            yield from hook_rules(root, self.prefix, "PreToolUse", "PermissionRequest")
            yield from hook_rules(root, self.prefix, "PostToolUse")
            if root.document.path.suffix == ".md":
                yield from self._listed("limit", root.at("disallowedTools"))
                yield from self._listed("grant", root.at("tools"))

    def flag_rules(self, flags: Setting) -> Iterator[Rule]:
        flag = ""
        for word in flags.members():
            flag = word.value if word.value.startswith("-") else flag
            if given := re.match(r"--(dis)?allowed-?tools", flag, re.I):
                yield from self._listed("deny" if given[1] else "allow", word)

    def _listed(self, effect: Effect, setting: Setting) -> Iterator[Rule]:
        for item in setting.members():
            for pattern in _IN_A_LIST.findall(str(item.value)):
                yield self._rule(effect, item, pattern)

    def _rule(self, effect: Effect, setting: Setting, text: str) -> Rule:
        pattern, _, arguments = text.strip().partition("(")
        pattern += "__*" if pattern.count("__") == 1 and not pattern.endswith("*") else ""
        # Only the client can judge arguments, so to us such a rule is one that asks.
        effect = "ask" if arguments and effect == "deny" else effect
        return Rule(effect, setting, pattern, self.prefix)

    def switches_off(self, root: Setting, name: str, entry: Setting) -> Setting | None:
        for key in ("disabledMcpServers", "disabledMcpjsonServers", "deniedMcpServers"):
            if is_listed(name, entry, root.at(key)):
                return root.at(key)
        allowed = root.at("allowedMcpServers")  # An empty one is a lockdown.
        return None if allowed.value is None or is_listed(name, entry, allowed) else allowed

    def scopes(self, scope: str) -> Json:
        return {"scopes": scope}

    def tool_lists(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        if entry.disabled_tools:
            denied = config.beside.setdefault("permissions", {"deny": []})["deny"]
            denied += [self.tool_name(entry.name, "") + tool for tool in entry.disabled_tools]
            config.note("Move 'permissions' to .claude/settings.json: only there is it obeyed.")
        config.cannot_switch_off(entry.name, entry.enabled_tools, [])
        return {}

    def literal(self, text: str, config: ConfigWriter) -> str:
        return text.replace("${", "${TOOLHONE_DOLLAR:-$}{")
