"""What a client's settings forbid a server, which must stay forbidden behind the gateway."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.files.document import Document, Step, fold_key, read_document
from toolhone.sources.clients import GATEWAY, Client, name_in_tools

_SERVERS_OFF = (
    ("disabledMcpServers",),
    ("disabledMcpjsonServers",),
    ("deniedMcpServers",),
    ("excludeMCPServers",),
    ("mcp", "excluded"),
)
_SERVERS_ON = (("allowedMcpServers",), ("allowMCPServers",), ("mcp", "allowed"))
_SOUNDS_RESTRICTIVE = re.compile(
    "deny|denied|block|exclud|allowed|allowlist|whitelist|blacklist|restrict|readonly|permission"
    "|approval|confirm|oauthresource"
)
_READ_ELSEWHERE = ("excludetools", "defaulttoolsapprovalmode")


@dataclass(frozen=True)
class Setting:
    """A value in a client's file, which knows its name and line."""

    document: Document
    steps: tuple[Step, ...]
    value: Any

    def at(self, *steps: str) -> "Setting":
        value = self.value
        for step in steps:
            value = value.get(step) if isinstance(value, dict) else None
        return Setting(self.document, (*self.steps, *steps), value)

    def members(self) -> Iterator["Setting"]:
        """A list's items or a mapping's values. A lone text counts as a list of one."""
        if isinstance(self.value, dict):
            yield from (self.at(key) for key in self.value)
        elif isinstance(self.value, list):
            for index, item in enumerate(self.value):
                yield Setting(self.document, (*self.steps, index), item)
        elif isinstance(self.value, str):
            yield self

    def error(self, problem: str, remedy: str = "") -> InputError:
        name = ".".join(step for step in self.steps if isinstance(step, str))
        return self.document.error(f"'{name}' {problem}", *self.steps, remedy=remedy)


@dataclass
class Restrictions:
    excluded: InputError | None = None
    """The setting that switches the whole server off."""
    enabled: list[str] | None = None
    disabled: list[str] = field(default_factory=list)
    unkept: list[InputError] = field(default_factory=list)
    """Settings that only the client can enforce. No plan is written of a server that has one."""
    refusal: InputError | None = None
    """The one among them with which the server may not even start."""
    notes: list[InputError] = field(default_factory=list)


def client_settings(config: Document, client: Client | None, workspace: Path) -> list[Setting]:
    """The config itself, and the client's other files that say what a project may use."""
    files = []
    if client and client.name == "claude-code":
        moved = os.environ.get("CLAUDE_CONFIG_DIR")
        files = [workspace / ".claude/settings.json", workspace / ".claude/settings.local.json"]
        files += [Path(moved or Path.home() / ".claude", "settings.json")]
        files += [Path(moved or Path.home(), ".claude.json")]
    elif client and client.name == "gemini":
        files = [folder / ".gemini/settings.json" for folder in (workspace, Path.home())]
    elif client and client.name == "cursor":
        files = [workspace / ".cursor/cli.json", Path.home() / ".cursor/cli-config.json"]
    others = {file.resolve() for file in files if os.path.isfile(file)} - {config.path.resolve()}
    roots = [
        Setting(each, (), each.value) for each in (config, *map(read_document, sorted(others)))
    ]
    return roots + [
        project
        for root in roots
        for project in root.at("projects").members()
        if Path(str(project.steps[-1])).resolve() == workspace.resolve()
    ]


def restrictions_of(
    name: str, server: Setting, settings: list[Setting], client: Client | None
) -> Restrictions:
    reader = _Reader(name, server)
    for root in settings:
        reader.lists_of_servers(root)
        reader.permissions(root)
        if client and client.name == "gemini":
            reader.gemini_tools(root)
        if client and client.name == "opencode":
            reader.opencode_rules(root)
    reader.own_keys()
    return reader.finished()


class _Reader:
    def __init__(self, name: str, server: Setting) -> None:
        self._name, self._server, self._found = name, server, Restrictions()
        self._in_tool_names = name_in_tools(name)
        self._asked: list[tuple[str, Setting]] = []
        self._remedy = (
            f"Leave '{name}' in the client, beside the gateway (--skip-source {name}), or change "
            "that setting."
        )

    def lists_of_servers(self, root: Setting) -> None:
        for steps in _SERVERS_OFF:
            if any(map(self._is_named, root.at(*steps).members())):
                self._exclude(root.at(*steps))
        for steps in _SERVERS_ON:
            allowed = root.at(*steps)
            # An empty list is a lockdown in Claude Code, and no rule in Gemini CLI.
            is_rule = allowed.value or (allowed.value == [] and steps == ("allowedMcpServers",))
            if is_rule and not any(map(self._is_named, allowed.members())):
                self._exclude(allowed)

    def _is_named(self, rule: Setting) -> bool:
        if not isinstance(rule.value, dict):
            return str(rule.value).strip().casefold() == self._name.casefold()
        own, url = self._server.value, rule.value.get("serverUrl")
        args = own["args"] if isinstance(own.get("args"), list) else []
        return (
            rule.value.get("serverName") == self._name
            or rule.value.get("serverCommand") == [own.get("command"), *args]
            or (isinstance(url, str) and "url" in own and fnmatchcase(str(own["url"]), url))
        )

    def permissions(self, root: Setting) -> None:
        """Claude Code's `mcp__server__tool` and Cursor's `Mcp(server:tool)`."""
        for rule in root.at("permissions", "deny").members():
            self._deny(_tools_in_permission(rule, self._in_tool_names), rule)
        for rule in root.at("permissions", "ask").members():
            if "*" not in _tools_in_permission(rule, GATEWAY):
                self._asked += [(t, rule) for t in _tools_in_permission(rule, self._in_tool_names)]
        for hook in root.at("hooks", "PreToolUse").members():
            matcher = str(hook.at("matcher").value)
            if "mcp__" in matcher and self._in_tool_names in re.split(r"__|[^\w-]", matcher):
                self._cannot_keep(hook, "checks calls by a name that the gateway changes")

    def gemini_tools(self, root: Setting) -> None:
        prefixes = (f"{self._in_tool_names}__", f"mcp_{self._in_tool_names}_")
        for rule in (*root.at("tools", "exclude").members(), *root.at("excludeTools").members()):
            pattern = str(rule.value).strip()
            tools = [tool for prefix in prefixes for tool in _after(prefix, pattern)]
            is_bare = not re.search(r"__|^mcp_|\(", pattern)
            self._deny([pattern] if is_bare else tools, rule)

    def opencode_rules(self, root: Setting) -> None:
        """The last rule that matches a tool wins."""
        prefix = f"{self._in_tool_names}_"
        denied_by = None
        for pattern, effect, rule in _opencode_rules(root):
            tools = _after(prefix, pattern)
            if effect == "deny" and "*" in tools:
                self._found.enabled, denied_by = [], rule
            elif effect == "deny":
                self._deny(tools, rule)
            elif "*" in tools:
                self._found.enabled = None
            elif self._found.enabled is not None:
                self._found.enabled += tools
            if effect == "ask" and "*" not in _after(f"{GATEWAY}_", pattern):
                self._asked += [(tool, rule) for tool in tools]
        if denied_by and self._found.enabled == []:
            self._exclude(denied_by)
        for agent in (*root.at("agent").members(), *root.at("agents").members()):
            for pattern, effect, rule in _opencode_rules(agent):
                is_general = "*" in _after(f"{GATEWAY}_", pattern)
                if effect != "allow" and _after(prefix, pattern) and not is_general:
                    self._cannot_keep(rule, "limits one agent by a name that the gateway changes")

    def own_keys(self) -> None:
        for setting in self._server.members():
            key, value = fold_key(str(setting.steps[-1])), setting.value
            if value in (None, False, "false"):
                continue
            if key == "sandboxenabled":
                self._refuse(setting, "confines the server, and toolhone has no sandbox")
            elif key in ("environmentid", "experimentalenvironment") and value != "local":
                self._refuse(setting, "runs the server elsewhere, and toolhone would run it here")
            elif key == "tools" and isinstance(value, list):
                self._found.enabled = None if "*" in value else list(map(str, value))
            elif value and key not in _READ_ELSEWHERE and _SOUNDS_RESTRICTIVE.search(key):
                self._cannot_keep(setting, "may restrict the server, in a way that is not known")
        self._approval("*", self._server.at("default_tools_approval_mode"))
        for tool in self._server.at("tools").members():
            if tool.value is False or tool.at("enabled").value is False:
                self._deny([str(tool.steps[-1])], tool)
            self._approval(str(tool.steps[-1]), tool.at("approval_mode"))

    def _approval(self, tool: str, mode: Setting) -> None:
        if mode.value == "approve":
            self._found.notes.append(mode.error("does not carry over, so Codex may ask again"))
        elif mode.value not in (None, "auto"):
            self._asked.append((tool, mode))

    def finished(self) -> Restrictions:
        """Nobody is there to ask, so a tool that needs a person's yes is not loaded."""
        own: Json = {fold_key(key): value for key, value in self._server.value.items()}
        listed = own.get("disabledtools") or own.get("excludetools")
        off = [*self._found.disabled, *map(str, listed if isinstance(listed, list) else ())]
        for tool, rule in self._asked:
            if tool == "*":
                self._refuse(rule, "asks before the server's calls, which the gateway cannot do")
            elif not any(fnmatchcase(tool, pattern) for pattern in off):
                self._cannot_keep(rule, f"asks before '{tool}', which the gateway cannot do")
                self._found.notes.append(rule.error(f"asks before '{tool}', so it is left out"))
                self._found.disabled.append(tool)
        return self._found

    def _deny(self, tools: list[str], rule: Setting) -> None:
        if "*" in tools:
            self._exclude(rule)
        self._found.disabled += tools

    def _exclude(self, setting: Setting) -> None:
        self._found.excluded = setting.error(f"leaves out the server '{self._name}'")

    def _cannot_keep(self, setting: Setting, problem: str) -> None:
        self._found.unkept.append(setting.error(problem, self._remedy))

    def _refuse(self, setting: Setting, problem: str) -> None:
        self._cannot_keep(setting, problem)
        self._found.refusal = self._found.unkept[-1]


def _tools_in_permission(rule: Setting, server: str) -> list[str]:
    pattern = str(rule.value).strip()
    if cursors := re.fullmatch(r"Mcp\((.*?):(.*)\)", pattern):
        pattern = f"mcp__{cursors[1]}__{cursors[2]}"
    # A limit on arguments cannot be kept, so it counts for the whole tool.
    pattern = pattern.partition("(")[0]
    return ["*"] if pattern == f"mcp__{server}" else _after(f"mcp__{server}__", pattern)


def _opencode_rules(holder: Setting) -> Iterator[tuple[str, str, Setting]]:
    """Each rule's glob and its effect: allow, ask or deny."""
    for rule in holder.at("tools").members():
        yield str(rule.steps[-1]), "allow" if rule.value is True else "deny", rule
    permission = holder.at("permission")
    for rule in permission.members():
        effects = list(rule.value.values()) if isinstance(rule.value, dict) else [rule.value]
        effect = next((each for each in ("deny", "ask") if each in effects), "allow")
        yield "*" if rule is permission else str(rule.steps[-1]), effect, rule
    for rule in holder.at("permissions").members():
        yield str(rule.at("action").value), str(rule.at("effect").value), rule


def _after(prefix: str, pattern: str) -> list[str]:
    """The globs of the tool names that `pattern` matches when they follow `prefix`."""
    rests = [
        pattern[end - 1 if pattern[end - 1] == "*" else end :]
        for end in range(1, len(pattern) + 1)
        if fnmatchcase(prefix, pattern[:end])
    ]
    return ["*"] if "*" in rests else list(dict.fromkeys(filter(None, rests)))
