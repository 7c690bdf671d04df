"""Keeping what a server's config holds out of its errors and logs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from urllib.parse import unquote

from toolhone.core.secrets import is_secret_name, redact, register_secret
from toolhone.mcp.config import ServerConfig

_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_URL_PARAMETER = re.compile(r"[?&]([^=&\s]+)=([^&#\s]+)")
_ASSIGNMENT = re.compile(r"([\w-]+)\s*[=:]\s*(.+)")
_SHORTEST_UNNAMED = 8


def redactor(config: ServerConfig) -> Callable[[str], str]:
    """Register the config's secrets, and return a stricter `redact` for this server's own output.

    A server may print any of its variables, and a name does not always show which are secret.
    """
    for secret in _secrets(config):
        # A key is printed line by line, and a token without its `Bearer`.
        for part in {secret, unquote(secret), *secret.splitlines(), secret.rpartition(" ")[2]}:
            register_secret(part.strip())
    values = {*config.env.values(), *config.headers.values()}
    private = [
        text for text in values if len(text) >= _SHORTEST_UNNAMED and not os.path.isabs(text)
    ]

    def strictly(text: str) -> str:
        for value in sorted(private, key=len, reverse=True):
            text = text.replace(value, "[redacted]")
        return redact(text)

    return strictly


def _secrets(config: ServerConfig) -> Iterator[str]:
    texts = [config.url or "", *config.args, *config.env.values()]
    oauth = config.oauth if isinstance(config.oauth, Mapping) else {}
    named = [*config.env.items(), *config.headers.items(), *oauth.items()]
    named += [pair for pair in pairwise(config.args) if pair[0].startswith("-")]
    named += [(found[1], found[2]) for found in map(_ASSIGNMENT.fullmatch, config.args) if found]
    named += [pair for text in texts for pair in _URL_PARAMETER.findall(text)]
    yield from (str(value) for name, value in named if is_secret_name(name))
    yield from (password for text in texts for password in _URL_PASSWORD.findall(text))
