"""Cursor."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolhone.clients.client import Client
from toolhone.clients.config import Setting
from toolhone.clients.rules import Effect, Rule
from toolhone.clients.writer import ConfigWriter
from toolhone.files.variables import WORKSPACE

if TYPE_CHECKING:
    from toolhone.plan.source_entry import SourceEntry

_EFFECTS: tuple[Effect, ...] = ("allow", "deny")


class Cursor(Client):
    name = "cursor"
    title = "Cursor"
    greeting = "cursor"
    most_tools = 80
    folder = ".cursor"
    project_configs = (".cursor/mcp.json",)
    project_settings = (".cursor/cli.json", ".cursor/hooks.json")
    variable = "${env:%s}"
    workspace = WORKSPACE
    has_cwd = False
    reads_env_file = True

    def user_configs(self) -> list[Path]:
        return [Path.home() / ".cursor/mcp.json"]

    def user_settings(self) -> list[Path]:
        return [Path.home() / ".cursor" / name for name in ("cli-config.json", "hooks.json")]

    def rules(self, roots: Sequence[Setting]) -> Iterator[Rule]:
        for effect in _EFFECTS:
            for rule in (
                each for root in roots for each in root.at("permissions", effect).members()
            ):
                if named := re.fullmatch(r"Mcp\((.*?):(.*)\)", str(rule.value).strip()):
                    yield Rule(effect, rule, named[2], server=named[1])
        for root in roots:
            for event in ("beforeMCPExecution", "preToolUse"):
                yield from (Rule("hook", hook, "*") for hook in root.at("hooks", event).members())

    def oauth(self, entry: SourceEntry, config: ConfigWriter) -> Any:
        if isinstance(entry.oauth, dict):
            config.note(f"Check the OAuth settings of '{entry.name}' in Cursor.")
        return super().oauth(entry, config)
