"""What a client's settings forbid a server, which stays forbidden when its config is loaded."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from toolhone.clients.client import GATEWAY, Client
from toolhone.clients.config import Setting
from toolhone.clients.rules import Rule
from toolhone.clients.settings import list_rules
from toolhone.core.errors import InputError
from toolhone.files.document import fold_key

_SOUNDS_RESTRICTIVE = re.compile(
    "deny|denied|block|exclud|allowed|allowlist|whitelist|blacklist|restrict|readonly|permission"
    "|approval|confirm|oauthresource"
)
_Lists = tuple[list[str] | None, list[str]]


@dataclass
class Restrictions:
    """What is found for one server.

    Attributes:
        excluded: The setting that switches the whole server off.
        lists: Each is the tools that are on, if only some are, and those that are off.
        asked: The tools that need a person's yes, each with its rule.
        unkept: Settings that a gateway would defeat. No plan is written of a server that has one.
        refusal: The one among them with which the server may not even start.
    """

    excluded: InputError | None = None
    lists: list[_Lists] = field(default_factory=list)
    asked: dict[str, Setting] = field(default_factory=dict)
    unkept: list[InputError] = field(default_factory=list)
    refusal: InputError | None = None
    notes: list[InputError] = field(default_factory=list)


def restrictions_of(
    name: str, entry: Setting, client: Client, roots: Sequence[Setting], rules: Sequence[Rule]
) -> Restrictions:
    found = Restrictions()
    for root in roots:
        if setting := client.switches_off(root, name, entry):
            found.excluded = setting.error(f"leaves out the server '{name}'")
    own = list(client.entry_rules(name, entry))
    found.lists = [
        _lists(name, rules, found),
        _lists(name, list_rules(name, entry), Restrictions()),
    ]
    enforced: dict[str, Setting] = {}
    # A rule for every server is the client's habit, and says nothing of this one.
    for rule in (r for r in (*rules, *own) if r.is_about(name) and not r.covers(GATEWAY)):
        if rule.effect == "ask":
            found.asked |= dict.fromkeys(rule.globs(name), rule.setting)
        elif rule.effect in ("allow", "deny"):
            found.asked = {
                t: at for t, at in found.asked.items() if not _among(t, rule.globs(name))
            }
        if rule.guards and rule.effect != "deny":
            enforced.setdefault(str(rule), rule.setting)
    problem = f"holds only in {client.title}, where toolhone's entries keep it working"
    found.notes = [setting.error(problem) for setting in enforced.values()]
    _own_keys(name, entry, client, found)
    return found


def _lists(name: str, rules: Iterable[Rule], found: Restrictions) -> _Lists:
    enabled: list[str] | None = None
    disabled: list[str] = []
    denied_by = None
    for rule in rules:
        if rule.effect not in ("allow", "ask", "deny") or not (tools := rule.globs(name)):
            continue
        if rule.effect == "deny" and "*" in tools:
            enabled, denied_by = [], rule
        elif rule.effect == "deny":
            disabled += tools
        else:
            enabled = None if enabled is None or "*" in tools else enabled + tools
            disabled = [tool for tool in disabled if not _among(tool, tools)]
    if denied_by and enabled == []:
        found.excluded = denied_by.setting.error(f"leaves out the server '{name}'")
    return enabled, disabled


def _among(tool: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(tool, each) for each in globs)


def _own_keys(name: str, entry: Setting, client: Client, found: Restrictions) -> None:
    remedy = (
        f"Leave '{name}' in the client, beside the gateway (--skip-source {name}), or change "
        "that setting."
    )
    for setting in entry.members():
        key, value, problem = fold_key(setting.key), setting.value, ""
        if (
            not value
            or value == "false"
            or key == "excludetools"
            or setting.key in client.entry_keys
        ):
            continue
        if key == "sandboxenabled":
            problem = "confines the server, and toolhone has no sandbox"
        elif key in ("environmentid", "experimentalenvironment") and value != "local":
            problem = "runs the server elsewhere, and toolhone would run it here"
        elif key == "authprovidertype" and value != "dynamic_discovery":
            problem = "signs in by a way that only the client has"
        if problem:
            found.refusal = setting.error(problem, remedy)
            found.unkept.append(found.refusal)
        elif _SOUNDS_RESTRICTIVE.search(key):
            problem = "may restrict the server, in a way that is not known"
            found.unkept.append(setting.error(problem, remedy))
