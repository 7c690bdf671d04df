"""Puts variables in place of the secrets in a server's definition."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from itertools import chain, count, pairwise

from toolhone.core.secrets import is_secret_name
from toolhone.plan import SourceEntry
from toolhone.sources.secrets import Span, in_argument, in_setting
from toolhone.sources.variables import VARIABLE, needed_variables, variable_name

_Finder = Callable[[str], list[Span]]
# Names that would say nothing about which server they are for, or that a shell already has.
_VAGUE = re.compile(
    r"(API_|AUTH_|ACCESS_)?(KEY|TOKEN|SECRET|PASSWORD)|[^_]*|NODE_\w+|(LD|DYLD|XDG|LC)_\w+"
    r"|(HTTPS?|NO|ALL)_PROXY"
)
_SHORTEST_REPEAT = 6


def texts_of(entry: SourceEntry) -> list[str]:
    """Every text of an entry that is expanded."""
    places = [entry.path, entry.module, entry.command, entry.url, entry.cwd]
    oauth = entry.oauth if isinstance(entry.oauth, dict) else {}
    settings = [*entry.env.values(), *entry.headers.values(), *map(str, oauth.values())]
    return [*filter(None, places), *entry.args, *settings]


def variables_to_set(entry: SourceEntry) -> list[str]:
    in_args = [name for text in entry.args for name in needed_variables(text)]
    elsewhere = texts_of(entry.model_copy(update={"args": []}))
    names = [name for text in elsewhere for name in needed_variables(text)]
    names += [name for name in in_args if name not in entry.env]
    return [name for name in names if name not in ("HOME", "PATH", "USER")]


def without_secrets(entries: list[SourceEntry]) -> list[SourceEntry]:
    """The entries with a variable for each secret. Equal secrets share one."""
    in_use = (VARIABLE.finditer(text) for entry in entries for text in texts_of(entry))
    masker = _Masker({match["name"] for match in chain.from_iterable(in_use)})
    # A secret that is marked in one place may stand unmarked in another, so go over them twice.
    masked = [masker.entry(entry) for entry in entries]
    return [masker.entry(entry) for entry in masked]


class _Masker:
    def __init__(self, taken: Collection[str]) -> None:
        self._taken = set(taken)
        self._names: dict[str, str] = {}

    def entry(self, entry: SourceEntry) -> SourceEntry:
        if not (entry.command or entry.url):
            return entry

        def settings(given: Mapping[str, str], *, is_env: bool = False) -> dict[str, str]:
            return {
                key: self._text(value, partial(in_setting, key), entry.name, is_env)
                for key, value in given.items()
            }

        def word(text: str, previous: str = "") -> str:
            return self._text(text, partial(in_argument, previous=previous), entry.name)

        oauth = entry.oauth
        if isinstance(oauth, dict):
            oauth = oauth | settings({key: str(oauth[key]) for key in oauth if "secret" in key})
        changes = {
            "env": settings(entry.env, is_env=True),
            "headers": settings(entry.headers),
            "oauth": oauth,
            "command": entry.command and word(entry.command),
            "url": entry.url and word(entry.url),
            "args": [word(text, previous) for previous, text in pairwise(["", *entry.args])],
        }
        return entry.model_copy(update=changes)

    def _text(self, text: str, find: _Finder, server: str, is_env: bool = False) -> str:
        text = _without_secret_defaults(text, find)
        parts, position = [], 0
        for start, end, label in find(text) or self._repeats(text):
            is_whole = is_env and (start, end) == (0, len(text))
            name = self._name(text[start:end], server, label, is_whole)
            parts += [text[position:start], f"${{{name}}}"]
            position = end
        return "".join(parts) + text[position:]

    def _repeats(self, text: str) -> list[Span]:
        known = sorted(
            (s for s in self._names if len(s) >= _SHORTEST_REPEAT), key=len, reverse=True
        )
        pattern = "|".join([VARIABLE.pattern, *(f"(?:{re.escape(each)})" for each in known)])
        found = re.finditer(pattern, text) if any(each in text for each in known) else ()
        return [Span(*match.span(), "") for match in found if match[0] in self._names]

    def _name(self, secret: str, server: str, label: str, is_variable: bool) -> str:
        """The server's own name for a variable, if that is clear enough; else one made for it."""
        if secret not in self._names:
            own = variable_name(label or "secret").replace("AUTHORIZATION", "TOKEN")
            prefixed = variable_name(server, own.removeprefix("X_"))
            says_whose = own.startswith(variable_name(server) + "_")
            keeps = (is_variable and not _VAGUE.fullmatch(own)) or (says_whose and own == label)
            options: Iterable[str] = chain(
                [own] * keeps, [prefixed], (f"{prefixed}_{number}" for number in count(2))
            )
            self._names[secret] = next(name for name in options if name not in self._taken)
            self._taken.add(self._names[secret])
        return self._names[secret]


def _without_secret_defaults(text: str, find: _Finder) -> str:
    """`${TOKEN:-abc}` becomes `${TOKEN}`."""
    filled = VARIABLE.sub(lambda match: match["default"] or match[0], text)
    secrets = [filled[start:end] for start, end, _ in find(filled)] if filled != text else []

    def checked(match: re.Match[str]) -> str:
        if not (default := match["default"]):
            return match[0]
        in_context = any(default in secret or secret in default for secret in secrets)
        by_name = is_secret_name(match["name"]) and in_setting(match["name"], default)
        return f"${{{match['name']}}}" if in_context or by_name else match[0]

    return VARIABLE.sub(checked, text)
