"""VS Code."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolhone.clients.client import Client, application_data
from toolhone.clients.writer import ConfigWriter
from toolhone.core.jsontext import Json
from toolhone.files.variables import WORKSPACE

if TYPE_CHECKING:
    from toolhone.plan.source_entry import SourceEntry


class VSCode(Client):
    name = "vscode"
    title = "VS Code"
    greeting = "visual studio code"
    most_tools = 128
    folder = ".vscode"
    project_configs = (".vscode/mcp.json",)
    section = "servers"
    variable = "${env:%s}"
    workspace = WORKSPACE
    reads_env_file = True

    def wrote(self, path: Path, value: Json, section: tuple[str, ...]) -> bool:
        return section in (("servers",), ("mcp", "servers"), ("mcp.servers",)) and (
            "opencode" not in str(value.get("$schema"))
        )

    def user_configs(self) -> list[Path]:
        return [application_data() / "Code/User/mcp.json"]

    def local(self, entry: SourceEntry, config: ConfigWriter) -> Json:
        return {"type": "stdio"} | super().local(entry, config)

    def oauth(self, entry: SourceEntry, config: ConfigWriter) -> Any:
        if isinstance(entry.oauth, dict):
            config.note(f"Check the OAuth settings of '{entry.name}' in VS Code.")
        return super().oauth(entry, config)

    def variable_text(self, name: str, entry: SourceEntry, config: ConfigWriter) -> str | None:
        if name not in entry.inputs:
            return None
        prompt = {"id": name, "type": "promptString", "description": name} | entry.inputs[name]
        if prompt not in (prompts := config.beside.setdefault("inputs", [])):
            prompts.append(prompt)
        return f"${{input:{prompt['id']}}}"
