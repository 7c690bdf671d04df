"""Gemini CLI."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from toolhone.clients.client import Client, home_of, is_listed
from toolhone.clients.config import Setting
from toolhone.clients.rules import Effect, Rule, hook_rules
from toolhone.clients.writer import ConfigWriter
from toolhone.core.jsontext import Json

if TYPE_CHECKING:
    from toolhone.plan.source_entry import SourceEntry

_SYSTEM = ("/etc/gemini-cli", "/Library/Application Support/GeminiCli")
_BARE_VARIABLE = re.compile(r"(?<!\$)\$([A-Za-z_]\w*)", re.ASCII)
_DECISIONS: dict[str, Effect] = {"allow": "allow", "deny": "deny"}


class Gemini(Client):
    name = "gemini"
    prompt_tokens = 11_000
    title = "Gemini CLI"
    greeting = "gemini-cli"
    most_tools = 512
    longest_result = 40_000
    patience = 600
    folder = ".gemini"
    project_configs = (".gemini/settings.json",)
    project_settings = (".gemini/policies/*.toml", ".gemini/agents/*.md")
    entry_keys = ("trust",)
    has_defaults = True
    takes_globs = False

    def tool_name(self, server: str, tool: str) -> str:
        name = re.sub(r"[^\w.:-]", "_", self.prefix.format(server) + tool, flags=re.ASCII)
        return name if len(name) < 64 else f"{name[:30]}...{name[-30:]}"

    def keeps(self, path: Path) -> bool:
        is_own = path.name == "gemini-extension.json" or path.parent.name == "gemini-cli"
        return is_own or super().keeps(path)

    def wrote(self, path: Path, value: Json, section: tuple[str, ...]) -> bool:
        return section == ("mcpServers",) and (path.name == "settings.json" or "mcp" in value)

    def user_configs(self) -> list[Path]:
        return [home_of("GEMINI_CLI_HOME", "") / ".gemini/settings.json"]

    def user_settings(self) -> list[Path]:
        own = home_of("GEMINI_CLI_HOME", "") / ".gemini"
        system = [Path(at, name) for at in _SYSTEM for name in ("settings.json", "policies/*.toml")]
        names = ("mcp-server-enablement.json", "policies/*.toml", "agents/*.md")
        return [*(own / name for name in names), *system]

    def rules(self, roots: Sequence[Setting]) -> Iterator[Rule]:
        for root in roots:
            yield from self._named("allow", root.at("tools", "allowed"))
        policies = [rule for root in roots for rule in root.at("rule").members()]
        for policy in sorted((p for p in policies if isinstance(p.value, dict)), key=_rank):
            yield from self._policy(policy)
        for root in roots:
            yield from self._named("deny", root.at("tools", "exclude"))
            yield from self._named("deny", root.at("excludeTools"))
            yield from hook_rules(root, self.prefix, "BeforeTool", "AfterTool")
            if root.document.path.suffix == ".md":
                yield from self._named("grant", root.at("tools"))

    def _named(self, effect: Effect, names: Setting) -> Iterator[Rule]:
        for rule in names.members():
            if "(" not in (name := str(rule.value).strip()):
                prefix = self.prefix if name.startswith("mcp_") else "{}__" if "__" in name else ""
                yield Rule(effect, rule, name, prefix)

    def _policy(self, policy: Setting) -> Iterator[Rule]:
        effect = _DECISIONS.get(str(policy.at("decision").value), "ask")
        given = {key for key, value in policy.value.items() if value not in (None, [])}
        if given & {"modes", "interactive", "subagent", "toolAnnotations"}:
            effect = "grant" if effect == "allow" else "limit"
        elif "argsPattern" in given:
            effect = "grant" if effect == "allow" else "ask"
        server = policy.at("mcpName").value
        for name in [str(each.value) for each in policy.at("toolName").members()] or ["*"]:
            is_whole = not server or name.startswith("mcp_")
            yield Rule(effect, policy, name, self.prefix * is_whole, str(server or "*"))

    def entry_rules(self, name: str, entry: Setting) -> Iterator[Rule]:
        if entry.at("trust").value is True:
            yield Rule("allow", entry.at("trust"), "*", server=name)

    def switches_off(self, root: Setting, name: str, entry: Setting) -> Setting | None:
        if root.document.path.name == "mcp-server-enablement.json":
            switch = root.at(name.strip().lower(), "enabled")
            return switch if switch.value is False else None
        for off in (root.at("excludeMCPServers"), root.at("mcp", "excluded")):
            if is_listed(name, entry, off):
                return off
        for allowed in (root.at("allowMCPServers"), root.at("mcp", "allowed")):
            if allowed.value and not is_listed(name, entry, allowed):
                return allowed
        return None

    def read_text(self, text: str, field: str, config: Path) -> str:
        # In a script, a name that is not set is the script's own.
        is_script = field == "args" and " " in text
        return _BARE_VARIABLE.sub(r"${\1:-$\1}" if is_script else r"${\1}", text)

    def remote(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        fields = super().remote(entry, config)
        kind, url = fields.pop("type"), fields.pop("url")
        return ({"url": url, "type": "sse"} if kind == "sse" else {"httpUrl": url}) | fields

    def tool_lists(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        return {"includeTools": entry.enabled_tools, "excludeTools": config.whole_names(entry)}

    def literal(self, text: str, config: ConfigWriter) -> str:
        return re.sub(r"\$(?=[{A-Za-z_])", "${TOOLHONE_DOLLAR:-$}", text)


def _rank(policy: Setting) -> tuple[bool, int]:
    """An administrator's policies beat a user's, whatever their priority."""
    priority = policy.at("priority").value
    is_system = str(policy.document.path).startswith(_SYSTEM)
    return is_system, priority if isinstance(priority, int) else 0
