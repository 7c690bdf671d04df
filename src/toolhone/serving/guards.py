"""Which of a client's rules bear on an operation, and whether they still hold behind toolhone."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from toolhone.clients.client import Client
from toolhone.clients.config import Setting
from toolhone.clients.rules import Rule
from toolhone.clients.settings import read_all, rules_in, settings_files
from toolhone.files.document import Document
from toolhone.sources.source import Source

Name = tuple[str, str]
"""An entry of the client's config, and a tool of it."""

_RANKED = ("allow", "ask", "deny")


class Guards:
    """The rules of some clients for the project around a folder.

    Args:
        sources: Those of the plan, which keeps what their entries said.
        flags: The client's command line.
    """

    def __init__(
        self,
        clients: Iterable[Client] = (),
        folder: Path | None = None,
        sources: Sequence[Source] = (),
        flags: Sequence[str] = (),
    ) -> None:
        here = folder or Path.cwd()
        folders = [each for each in (*reversed(here.parents), here) if each != Path.home()]
        self.rules: list[Rule] = []
        self.files: list[Path] = []
        """Those that are worth watching."""
        for client in clients:
            files = settings_files(client, folders)
            self.files += [file for file in files if file.name not in client.busy_files]
            roots, unread = read_all(files, folders)
            said = _setting("the command line", list(flags))
            self.rules += [*_kept(client, sources), *rules_in(client, roots), *unread]
            self.rules += client.flag_rules(said)

    def on(self, name: Name) -> list[Rule]:
        """Those that decide: the last of the ranked ones, and all the others."""
        found = [rule for rule in self.rules if rule.matches(*name)]
        ranked = [rule for rule in found if rule.effect in _RANKED]
        return ranked[-1:] + [rule for rule in found if rule.effect not in _RANKED]

    def needs_name(self, was: Name, own: Name, behind: Name, is_read: bool) -> bool:
        """Whether an operation must be listed as `own`, and not be reached through `behind`."""
        rules = self.on(was) + self.on(own)
        named = [rule for rule in rules if not rule.covers(behind[0])]
        if any(rule.guards for rule in named):
            return True
        if any(rule.guards and rule not in rules for rule in self.on(behind)):
            return False  # It is guarded where it is, and would not be under its own name.
        # A hook for all tools may tell them apart by name. If that is unknown, hide no write.
        return bool(named) or (not is_read and any(rule.effect == "hook" for rule in rules))

    def lost(self, was: Name, now: Name) -> Rule | None:
        """A guard on the first name for which the second has nothing as strict."""
        kept = {rule.effect for rule in self.on(now) if not _is_habit(rule, was, now)}
        for rule in self.on(was):
            is_kept = rule.matches(*now) or kept & {rule.effect, "deny"}
            if rule.guards and not is_kept:
                return rule
        return None

    def hidden_by(self, step: Name, program: Name, is_read: bool) -> Rule | None:
        """A guard that would not see this step. A rule for the program itself speaks for it."""
        is_judged = any(not rule.covers(program[0]) for rule in self.on(program))
        for rule in self.on(step):
            is_blind = not rule.covers(program[0]) or (rule.effect == "hook" and not is_read)
            if rule.effect == "deny" or (rule.guards and is_blind and not is_judged):
                return rule
        return None


def _is_habit(rule: Rule, was: Name, now: Name) -> bool:
    """One that was there for both names all along takes the place of no other."""
    return rule.effect != "deny" and rule.covers(was[0]) and rule.covers(now[0])


def _kept(client: Client, sources: Sequence[Source]) -> Iterator[Rule]:
    for source in sources:
        if source.entry and (said := source.entry.client_settings.get(client.name)):
            yield from client.entry_rules(source.name, _setting(source.origin or "", said))


def _setting(place: str | Path, value: object) -> Setting:
    return Setting.of(Document(Path(place), value, lambda *_: None))
