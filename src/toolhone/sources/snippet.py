"""The entry that puts the gateway in a client's config, in that client's dialect."""

import json
import os
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path
from shutil import which

from toolhone.core.jsontext import Json
from toolhone.files.document import read_document


def client_snippet(
    plan_path: str | Path, sources: Iterable[object] = (), variables: Sequence[str] = ()
) -> str:
    """Text to paste into the client whose config is among `sources`, or else Claude Code's.

    Paths are absolute, since a desktop client has its own folder and a short `PATH`.
    """
    command, *args = [*_program(), "serve", str(Path(plan_path).resolve())]
    client = _client([Path(each) for each in sources if isinstance(each, str | os.PathLike)])
    server: Json = {"command": command, "args": args}
    if client == "codex":
        server |= {"env_vars": list(variables)} if variables else {}
        lines = [
            f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in server.items()
        ]
        return "\n".join(["[mcp_servers.toolhone]", *lines])
    # Claude Desktop expands nothing, so there the value itself goes in.
    reference = {"code": "${%s}", "desktop": "<the value of %s>"}.get(client, "${env:%s}")
    server |= {"env": {name: reference % name for name in variables}} if variables else {}
    if client == "vscode":
        config = {"servers": {"toolhone": {"type": "stdio"} | server}}
    else:
        config = {"mcpServers": {"toolhone": server}}
    return json.dumps(config, indent=2, ensure_ascii=False)


def _program() -> list[str]:
    """This installation, which has the libraries that the user's Python tools import."""
    script = which("toolhone", path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-m", "toolhone"]


def _client(paths: list[Path]) -> str:
    for path in paths:
        if path.suffix == ".toml":
            return "codex"
        if path.name == "claude_desktop_config.json":
            return "desktop"
        if path.absolute().parent.name == ".cursor":
            return "cursor"
        if path.absolute().parent.name == ".vscode" or _has_servers_key(path):
            return "vscode"
    return "code"


def _has_servers_key(path: Path) -> bool:
    if path.suffix not in (".json", ".jsonc") or not os.path.isfile(path):
        return False
    value = read_document(path).value
    return isinstance(value, dict) and ("servers" in value or "mcp" in value)
