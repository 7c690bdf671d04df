"""What the clients' configs have in common: settings that know their place, and servers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from toolhone.core.errors import InputError
from toolhone.files.document import Document, Step, find_key

_SECTIONS = ("mcpServers", "servers", "context_servers", "mcp.servers")


@dataclass(frozen=True)
class Setting:
    """A value in a client's file, which knows its name and line."""

    document: Document
    steps: tuple[Step, ...]
    value: Any

    @classmethod
    def of(cls, document: Document) -> "Setting":
        return cls(document, (), document.value)

    @property
    def key(self) -> str:
        return str(self.steps[-1])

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
        problem = f"'{name}' {problem}" if name else problem
        return self.document.error(problem, *self.steps, remedy=remedy)


def servers_section(value: Any) -> tuple[str, ...] | None:
    """The keys that lead to a config's servers. None if the value is no config."""
    if not isinstance(value, dict):
        return None
    if key := find_key(value, *_SECTIONS):
        is_continues = isinstance(value[key], list) and key == find_key(value, "mcpServers")
        if is_continues or isinstance(value[key], dict | None):
            return (key,)
    if isinstance(inner := value.get("mcp"), dict) and not is_server(inner):
        if isinstance(inner.get("servers"), dict):
            return ("mcp", "servers")
        if any(map(is_server, inner.values())):
            return ("mcp",)
    return () if value and all(map(is_server, value.values())) else None


def is_server(value: Any) -> bool:
    return isinstance(value, dict) and find_key(value, "command", "url") is not None


def servers_in(holder: Setting) -> dict[str, Setting]:
    """Each server's entry, by name."""
    if (steps := servers_section(holder.value)) is None:
        return {}
    listed: dict[str, Setting] = {}
    for server in holder.at(*steps).members():
        key = server.steps[-1]
        # Continue keeps a list, in which each server names itself.
        name = key if isinstance(key, str) else str(server.at("name").value or f"server{key + 1}")
        if name.strip() in listed:
            raise server.error(f"has two servers named '{name.strip()}'", "Rename one.")
        if not name.startswith(("//", "$")):
            listed[name.strip()] = server
    return listed
