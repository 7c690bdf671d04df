"""Finds a client's files for a project, and the rules in them."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from toolhone.clients.client import Client
from toolhone.clients.config import Setting, servers_in
from toolhone.clients.rules import Rule, read_settings
from toolhone.core.errors import InputError
from toolhone.files.document import Document, find_key


def settings_files(client: Client, folders: Sequence[Path]) -> list[Path]:
    """Where its rules may be, the user's first. A file may not exist yet."""
    names = (*client.project_configs, *client.project_settings)
    wanted = [*client.user_configs(), *client.user_settings()]
    wanted += [folder / name for folder in folders for name in names]
    return list(dict.fromkeys(file for each in wanted for file in _expanded(each)))


def _expanded(pattern: Path) -> list[Path]:
    """Only our own part of a path is a glob, and that part always starts with a `*`."""
    head, star, rest = str(pattern).partition("*")
    found = glob.glob(glob.escape(head) + star + rest, recursive=True) if star else [head]
    return sorted(map(Path, found))


def read_all(files: Iterable[Path], folders: Sequence[Path]) -> tuple[list[Setting], list[Rule]]:
    """Each file, with its parts for these projects. One that cannot be read may say anything."""
    roots, unread = [], []
    for file in filter(Path.is_file, files):
        try:
            roots.append(read_settings(file))
        except InputError as error:
            unread.append(Rule("hook", Setting.of(Document(file, error, lambda *_: None)), "*"))
    here = {folder.resolve() for folder in folders}
    projects = [each for root in roots for each in root.at("projects").members()]
    return roots + [each for each in projects if Path(each.key).resolve() in here], unread


def rules_in(client: Client, roots: Sequence[Setting]) -> Iterator[Rule]:
    """All that the files say of tools, inside servers' entries too."""
    yield from client.rules(roots)
    for root in roots:
        for name, entry in servers_in(root).items():
            yield from client.entry_rules(name, entry)
            yield from list_rules(name, entry)


def list_rules(name: str, entry: Setting) -> Iterator[Rule]:
    """An entry's own lists of tools, in any client's spelling."""
    own, tools = entry.value if isinstance(entry.value, dict) else {}, entry.at("tools")
    enabled = entry.at(find_key(own, "enabled_tools", "includeTools") or "tools")
    if isinstance(enabled.value, list):
        yield Rule("deny", enabled, "*", server=name)
        yield from (Rule("allow", each, str(each.value), server=name) for each in enabled.members())
    for each in entry.at(find_key(own, "disabled_tools", "excludeTools") or "").members():
        yield Rule("deny", each, str(each.value), server=name)
    for each in tools.members():
        if each.value is False or each.at("enabled").value is False:
            yield Rule("deny", each, each.key, server=name)
