"""What every client answers, with the answers that most of them give."""

import os
import sys
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from math import inf
from pathlib import Path
from typing import ClassVar

from toolhone.clients.config import Setting
from toolhone.clients.rules import Rule, name_in_tools
from toolhone.clients.writer import Dialect
from toolhone.core.jsontext import Json, to_json

GATEWAY = "toolhone"
"""The name of the entry that is the gateway's own, and no server's."""


class Client(Dialect):
    """One MCP client: where its config is, how that is read and written, and what its rules say.

    Attributes:
        greeting: A pattern for the name by which it introduces itself to a server.
        prefix: What it puts before a tool's name for its model, with `{}` for the server's.
        defers_tools: Its model gets a tool's definition only after searching for it.
        prompt_tokens: About how long its own prompt and tools are.
        eager: What a tool's definition says so that it is not deferred.
        eager_entry: The same for an entry, which it then also waits for.
        longest_result: How many bytes of a result, as JSON text, it passes on to its model.
        most_tools: How many tools it takes, where a limit is known.
        folder: Its folder in a project.
        project_settings: Globs for the project's other files that hold rules.
        busy_files: Those among them that it writes all the time.
        entry_keys: The keys of a server's entry that only the client acts on. Ours keep them.
        passes_environment: Whether its servers inherit the variables of its shell.
        looks_upwards: Started in a subfolder, it finds the project's config and stays there.
    """

    greeting: ClassVar[str] = "(?!)"
    prefix: ClassVar[str] = "mcp_{}_"
    defers_tools: ClassVar[bool] = False
    prompt_tokens: ClassVar[int] = 0
    eager: ClassVar[Json] = {}
    eager_entry: ClassVar[Json] = {}
    longest_result: ClassVar[int | None] = None
    most_tools: ClassVar[int | None] = None
    folder: ClassVar[str | None] = None
    project_settings: ClassVar[tuple[str, ...]] = ()
    busy_files: ClassVar[tuple[str, ...]] = ()
    entry_keys: ClassVar[tuple[str, ...]] = ()
    passes_environment: ClassVar[bool] = True
    looks_upwards: ClassVar[bool] = False

    def tool_name(self, server: str, tool: str) -> str:
        """The name under which its model, its rules and its logs know a server's tool."""
        return self.prefix.format(name_in_tools(server)) + name_in_tools(tool)

    def deferred(self, tools: Iterable[tuple[str, str]]) -> str:
        """What its model is told of the tools that it defers, each given with its server."""
        return "\n".join(self.tool_name(server, tool) for server, tool in tools)

    def overflow(self, result: str) -> float:
        """Above 1 for a result that it would cut, by how many times it is too long."""
        return len(to_json(result).encode(errors="replace")) / (self.longest_result or inf)

    def keeps(self, path: Path) -> bool:
        """Whether a file of that name and place is its config."""
        names = (*self.project_configs, *(each.name for each in self.user_configs()))
        own = [name for name in names if name not in ("mcp.json", "settings.json")]
        return path.name in own or path.parent.name == self.folder or path in self.user_configs()

    def wrote(self, path: Path, value: Json, section: tuple[str, ...]) -> bool:
        """Whether a config that lies elsewhere has what only this client writes."""
        return False

    def user_configs(self) -> list[Path]:
        return []

    def user_settings(self) -> list[Path]:
        """The user's and an administrator's other files that hold rules. They may be globs."""
        return []

    def rules(self, roots: Sequence[Setting]) -> Iterable[Rule]:
        """Those of its files. Of two that match a tool, the later one wins."""
        return ()

    def entry_rules(self, name: str, entry: Setting) -> Iterable[Rule]:
        """Those under `entry_keys` in one server's entry."""
        return ()

    def flag_rules(self, flags: Setting) -> Iterable[Rule]:
        """Those among the words of its command line."""
        return ()

    def switches_off(self, root: Setting, name: str, entry: Setting) -> Setting | None:
        """The setting by which it does not start that server."""
        return None

    def read_text(self, text: str, field: str, config: Path) -> str:
        """A text of its config, with its own ways to name a variable as a plan's."""
        return text


def home_of(variable: str, default: str) -> Path:
    """A folder in the user's home, unless the variable moves it."""
    return Path(os.environ.get(variable) or Path.home() / default)


def application_data() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    return home_of("APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME", ".config")


def is_listed(name: str, entry: Setting, listed: Setting) -> bool:
    """Whether a list of servers has this one, by its name, its command line or its address."""
    own = entry.value
    line = [own.get("command"), *(own["args"] if isinstance(own.get("args"), list) else ())]
    return any(
        str(item.value).strip().casefold() == name.casefold()
        or item.at("serverName").value == name
        or item.at("serverCommand").value == line
        or ("url" in own and fnmatchcase(str(own["url"]), str(item.at("serverUrl").value)))
        for item in listed.members()
    )
