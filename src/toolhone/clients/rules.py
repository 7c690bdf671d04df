"""A client's rule about tools. toolhone reads one only to see that it still holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from toolhone.clients.config import Setting
from toolhone.files.document import Document, parse_document, read_document
from toolhone.files.text import read_text

Effect = Literal["allow", "ask", "deny", "grant", "limit", "hook"]
"""A `grant` allows, and a `limit` forbids, for one agent or mode. A `hook` is code."""

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)---", re.S)


@dataclass(frozen=True)
class Rule:
    """One rule, about the tools whose names it matches.

    Attributes:
        pattern: A glob for the name that `prefix` and a tool's own name make together.
        prefix: With `{}` for the server's name.
        server: A glob for the servers that it is about.
    """

    effect: Effect
    setting: Setting
    pattern: str
    prefix: str = ""
    server: str = "*"
    is_regex: bool = False

    def __str__(self) -> str:
        keys = ".".join(step for step in self.setting.steps if isinstance(step, str))
        file = self.setting.document.path
        return f"the rule '{keys}' in {file}" if keys else f"a rule in {file}"

    @property
    def guards(self) -> bool:
        """Whether a call that it fails to see might do what it was written to stop."""
        return self.effect not in ("allow", "grant")

    def matches(self, server: str, tool: str) -> bool:
        names = {tool, name_in_tools(tool)}
        if not self.is_regex:
            return any(fnmatchcase(name, glob) for glob in self.globs(server) for name in names)
        try:
            whole = [prefix + name for prefix in self._prefixes(server) for name in names]
            return any(re.search(self.pattern, each) for each in whole)
        except re.error:  # The client's dialect may well understand it.
            return True

    def is_about(self, server: str) -> bool:
        """Whether it may match some tool of that server."""
        return "mcp" in self.pattern if self.is_regex else bool(self.globs(server))

    def covers(self, server: str) -> bool:
        """Whether it matches whatever a tool of that server is called."""
        return self.matches(server, "q0")

    def globs(self, server: str) -> list[str]:
        """The server's own names for the tools that it matches."""
        if self.server != server and not fnmatchcase(server, self.server):
            return []
        if not self.prefix:
            return [self.pattern]
        rests = [
            self.pattern[end - 1 if self.pattern[end - 1] == "*" else end :]
            for prefix in self._prefixes(server)
            for end in range(1, len(self.pattern) + 1)
            if fnmatchcase(prefix, self.pattern[:end])
        ]
        return ["*"] if "*" in rests else list(dict.fromkeys(filter(None, rests)))

    def _prefixes(self, server: str) -> list[str]:
        """Clients differ in which signs they keep in a name."""
        spellings = (server, name_in_tools(server), re.sub(r"\W", "_", server))
        return [self.prefix.format(each) for each in dict.fromkeys(spellings)]


def name_in_tools(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def hook_rules(root: Setting, prefix: str, *events: str) -> Iterator[Rule]:
    for event in events:
        for hook in root.at("hooks", event).members():
            matcher = str(hook.at("matcher").value or "").strip()
            yield Rule("hook", hook, "" if matcher == "*" else matcher, prefix, is_regex=True)


def read_settings(path: Path) -> Setting:
    """Of an agent's Markdown file, its front matter. Of a plugin, its text."""
    if path.suffix in (".js", ".ts"):
        return Setting.of(Document(path, read_text(path), lambda *_: None))
    if path.suffix != ".md":
        return Setting.of(read_document(path))
    head = _FRONT_MATTER.match(read_text(path))
    # Clients forgive a colon in a description, and YAML does not.
    text = re.sub(r"(?m)^description:.*(\n[ \t].*)*", _blank, head[1]) if head else ""
    document = parse_document(f"\n{text}", path.with_suffix(".yaml"))
    return Setting.of(Document(path, document.value, document.line))


def _blank(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")
