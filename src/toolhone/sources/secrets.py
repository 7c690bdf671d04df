"""Finds what may be a secret in a server's definition, and puts variables in its place.

An argument is taken as harmless unless something marks it. A variable or a header is taken as
secret unless it is plainly harmless, since that is where secrets are put.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, count, pairwise
from typing import TYPE_CHECKING, NamedTuple

from toolhone.core.names import split_words
from toolhone.core.secrets import is_secret_name
from toolhone.files.variables import PLACES, VARIABLE, variable_name, variables_in

if TYPE_CHECKING:
    from toolhone.plan.source_entry import SourceEntry

HOLE = "\0"
"""Stands for each character of a `${VAR}`, so that the positions of the rest are kept."""

_SECRET_WORDS = set(
    "key keys apikey pass passphrase pw pwd pat auth bearer cred creds dsn jwt otp pin salt "
    "session sid sig signature webhook".split()
)
# The last word of a name that says something about a secret, and does not hold it.
_ABOUT = set(
    "file path dir directory folder type mode method scheme provider url uri endpoint host server "
    "timeout ttl limit port enabled name scope scopes".split()
)
_QUANTITY = {"max", "min", "num", "no", "use", "enable", "disable", "skip"}
_SETTINGS = _ABOUT | set(
    "accept agent database db env environment format home id lang level locale model namespace "
    "org profile project region root schema timezone tools toolsets tz user username version "
    "workspace".split()
)
_SWITCH = re.compile(r"true|false|yes|no|on|off|none|0|1", re.I)
_PREFIXED = re.compile(
    r"(?<![\w./-])(?:(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|xapp|hf|ntn|secret|tvly|pplx"
    r"|lin_api|sbp|dop_v1|shpat)[_-][\w-]{6,}|(?:AKIA|ASIA|AIza|eyJ)[\w.-]{12,})"
)
_RUN = re.compile(r"[A-Za-z0-9_+-]{12,}=*")
_URL = re.compile(r"(?<![\w+.-])[A-Za-z][\w+.:-]{0,30}://[^\s\"'<>]+")
_VALUE = r"""(?:\\?"(?P<double>[^"]*?)\\?"|'(?P<single>[^']*)'|(?P<bare>[^\s"';&]+))"""
_NAMED = re.compile(
    r"""(?<![\w.-])(?=(?P<name>[\w.-]{1,80}+)(?:\\?["'])?(?P<joint>\s*[=:](?!//)\s*|\s+(?!-))"""
    rf"(?:(?i:bearer|basic|token)\s+)?{_VALUE})"
)
_SCHEME = re.compile(r"(?:bearer|basic|token|apikey|bot)\s+", re.I)
_PATH = re.compile(rf"(?:~|\.\.?|[A-Za-z]:|{HOLE}+)?[/\\].*|\.\.?|~|[\w./\\ -]+\.[a-z]{{2,6}}\d?")
_WORD = re.compile(r"(?:[A-Z]?[a-z]{1,20}|[A-Z]{1,12})(?:[A-Z][a-z]{2,20})*\d?|[a-z]?\d{1,5}[a-z]?")
_SAYS_SECRET = re.compile(r"secret|passw|token|s3cr3t", re.I)
_SETTING_FLAGS = ("-H", "--header", "--headers", "-e", "--env")


class Span(NamedTuple):
    start: int
    end: int
    label: str
    """What the text calls it, if anything."""


def in_setting(name: str, value: str) -> list[Span]:
    """The secrets in the value of an environment variable or a header."""
    text = _without_variables(value)
    if not text.strip(f"{HOLE} ") or _SWITCH.fullmatch(text):
        return []
    if value.startswith(tuple(f"${{{place}}}/" for place in PLACES)):
        return []
    if _holds_secret(name) and not _is_local_path(text):
        return _whole(text, name)
    if _is_local_path(text):
        return []
    if _URL.fullmatch(text) or _PATH.fullmatch(text):
        return [span._replace(label=f"{name} {span.label}") for span in _marked(text)]
    return [] if _is_plain(name, text) and not _marked(text) else _whole(text, name)


def in_argument(value: str, previous: str = "") -> list[Span]:
    """The secrets in an argument or a URL. `previous` is the argument before it."""
    text = _without_variables(value)
    pair = re.match(r"(?:--(?:header|env)=)?([\w.-]+)\s*[:=](?!//)\s*", text)
    if pair and (
        previous in _SETTING_FLAGS
        or re.fullmatch(r"--(header|env)=.*|[A-Z][A-Z\d_]*=\S*", text)
        or (text.startswith("-") and _holds_secret(pair[1]))
    ):
        shift, spans = pair.end(), in_setting(pair[1], value[pair.end() :])
        return [Span(start + shift, end + shift, label) for start, end, label in spans]
    if _is_local_path(text):
        return []
    if re.fullmatch(r"--?[\w.-]+", previous) and not text.startswith("--"):
        # A one-letter flag says nothing, so what follows it has to look harmless.
        terse = previous in ("-p", "-k", "-t", "-a", "-u") and re.fullmatch(r"[^\s/]+", text)
        if _holds_secret(previous) or (terse and not re.fullmatch(r"[\d:.]+", text)):
            return in_setting(previous, value)
    return _marked(text)


def _without_variables(text: str) -> str:
    return VARIABLE.sub(lambda match: HOLE * len(match[0]) if match["name"] else match[0], text)


def _holds_secret(name: str) -> bool:
    words = split_words(name)
    if not words or words[0] in _QUANTITY or "max" in words:
        return False
    if words[-1] in _ABOUT:
        return "webhook" in words
    return is_secret_name("_".join(words)) or not _SECRET_WORDS.isdisjoint(words)


def _is_local_path(text: str) -> bool:
    """A path under a folder that exists, which a key that merely starts with a slash is not."""
    if not _PATH.fullmatch(text) or HOLE in text or re.search(r"\s-|[=;]|://", text):
        return False
    path = os.path.expanduser(text)
    top = re.match(r"(?:[A-Za-z]:)?[/\\]?[^/\\]+(?=[/\\])", path)
    return os.path.exists(path) or (top is not None and os.path.isdir(top[0]))


def _is_plain(name: str, text: str) -> bool:
    """A few ordinary words or small numbers; any number of them in a list or a known setting."""
    words = re.findall(r"[^\W_]+", text)
    if _SAYS_SECRET.search(text) or re.search(r"[!#$%^&{}\"']", text):
        return False
    is_setting = not _SETTINGS.isdisjoint(split_words(name)[-1:]) or "max" in split_words(name)
    if is_setting and text.isdecimal():
        return len(text) <= 9
    few = len(words) <= 3 or "," in text or is_setting
    return few and all(_WORD.fullmatch(word) or not word.isascii() for word in words)


def _whole(text: str, label: str) -> list[Span]:
    scheme = _SCHEME.match(text)
    return _literal(text, [Span(scheme.end() if scheme else 0, len(text), label)])


def _marked(text: str) -> list[Span]:
    """What its name, its place in a URL, its prefix or its randomness marks as a secret."""
    spans = [*_named(text), *_in_urls(text)]
    spans += [Span(*match.span(), "") for match in _PREFIXED.finditer(text)]
    for match in _RUN.finditer(text):
        is_digest = text[: match.start()].endswith(("sha256:", ".git@", ".git#"))
        if _looks_random(match[0]) and not is_digest:
            spans.append(Span(*match.span(), ""))
    if not _PATH.fullmatch(text) and re.fullmatch(r"[\w+/=-]{24,}", text) and "/" in text:
        spans += [Span(0, len(text), "")] if spans and not text.startswith("-") else []
    return _literal(text, spans)


def _named(text: str) -> Iterator[Span]:
    for match in _NAMED.finditer(text):
        name, group = match["name"], match.lastgroup or "bare"
        is_flag_or_pair = name.startswith("-") or match["joint"].strip()
        if is_flag_or_pair and _holds_secret(name) and not _is_local_path(match[group]):
            is_module = match["joint"] == ":" and "." in name  # such as auth.py:tools
            if not _SWITCH.fullmatch(match[group]) and not is_module:
                yield Span(*match.span(group), name)


def _in_urls(text: str) -> Iterator[Span]:
    for url in _URL.finditer(text):
        start = url.start() + url[0].index("://") + 3
        # A password may hold a raw "/" or "@", so the last "@" ends it.
        if login := re.match(r"([^:/@]*):(?!\d+/)(.+)@(?=[^@]*$)", text[start : url.end()]):
            yield Span(start + login.start(2), start + login.end(2), "password")
        elif (user := re.match(r"[^:/@]+(?=@)", text[start : url.end()])) and "http" in url[0][:9]:
            yield Span(start, start + user.end(), "token")
        for pair in re.finditer(r"[?&#]([^=&#]+)=([^&#]+)", url[0]):
            if pair[1] == "code" or not (_is_plain(pair[1], pair[2]) or _PATH.fullmatch(pair[2])):
                yield Span(url.start() + pair.start(2), url.start() + pair.end(2), pair[1])


def _looks_random(run: str) -> bool:
    """Whether letters, capitals and digits alternate as they do in no word or version."""
    for part in re.split(r"[_+=-]", run):
        pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", part)
        if len(part) >= 24 and not (part.isalpha() and len(pieces) > 2):
            return True
        if len(part) >= 12 and len(pieces) >= 4 and len(part) / len(pieces) < 3.5:
            return True
        if len(part) >= 12 and not part.isalpha() and re.fullmatch(r"[0-9a-fA-F]+", part):
            return True
    return re.search(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-", run, re.I) is not None


def _literal(text: str, spans: list[Span]) -> list[Span]:
    """The spans in order, joined where they overlap, and less the variables inside them."""
    joined: list[Span] = []
    for span in sorted(spans, key=lambda each: (each.start, not each.label)):
        if joined and span.start <= joined[-1].end:
            last = joined.pop()
            span = Span(last.start, max(last.end, span.end), last.label or span.label)
        joined.append(span)
    return [
        Span(start + piece.start(), start + piece.end(), label)
        for start, end, label in joined
        for piece in re.finditer(f"[^{HOLE}]+", text[start:end])
        if HOLE not in text[start:end] or _is_more_than_glue(piece[0])
    ]


def _is_more_than_glue(piece: str) -> bool:
    """Beside a variable, text such as `{"Authorization": "Bearer ` is only its frame."""
    words = re.findall(r"[^\W_]+", re.sub(r"""["'][\w-]+["']\s*:""", "", piece))
    return not all(map(_WORD.fullmatch, words)) or any(
        len(word) > 3 and word.lower() not in ("bearer", "basic", "token") for word in words
    )


_Finder = Callable[[str], list[Span]]
# Names that would say nothing about which server they are for, or that a shell already has.
_VAGUE = re.compile(
    r"(API_|AUTH_|ACCESS_)?(KEY|TOKEN|SECRET|PASSWORD)|[^_]*|NODE_\w+|(LD|DYLD|XDG|LC)_\w+"
    r"|(HTTPS?|NO|ALL)_PROXY"
)
_SHORTEST_REPEAT = 6


def variables_to_set(entry: SourceEntry) -> list[str]:
    def needed(texts: list[str]) -> list[str]:
        return [name for text in texts for name, is_needed in variables_in(text) if is_needed]

    names = needed(entry.model_copy(update={"args": []}).texts())
    names += [name for name in needed(entry.args) if name not in entry.env]
    return [name for name in names if name not in ("HOME", "PATH", "USER")]


def without_secrets(
    entries: list[SourceEntry], beside: Iterable[SourceEntry] = ()
) -> list[SourceEntry]:
    """The entries with a variable for each secret, and none that those `beside` them use.

    Equal secrets share one.
    """
    texts = [text for entry in (*entries, *beside) for text in entry.texts()]
    masker = _Masker({name for text in texts for name, _ in variables_in(text)})
    # A secret that is marked in one place may stand unmarked in another, so go over them twice.
    masked = [masker.entry(entry) for entry in entries]
    return [masker.entry(entry) for entry in masked]


class _Masker:
    def __init__(self, taken: Collection[str]) -> None:
        self._taken = set(taken)
        self._names: dict[str, str] = {}

    def entry(self, entry: SourceEntry) -> SourceEntry:
        if not (entry.command or entry.url or entry.is_api or entry.headers):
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
            "auth": {
                key: self._text(value, partial(in_setting, f"{key} secret"), entry.name)
                for key, value in entry.auth.items()
            },
            "base_url": entry.base_url and word(entry.base_url),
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
        if not (default := match["default"]) or default == f"${match['name']}":
            return match[0]
        in_context = any(default in secret or secret in default for secret in secrets)
        by_name = is_secret_name(match["name"]) and in_setting(match["name"], default)
        return f"${{{match['name']}}}" if in_context or by_name else match[0]

    return VARIABLE.sub(checked, text)
