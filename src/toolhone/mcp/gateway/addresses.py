"""The resource addresses that clients are given, each of which leads to one server only."""

from __future__ import annotations

import re
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from cachetools import LRUCache

_MOST_REMEMBERED = 100_000
# Hosts of MCP Apps know a view by its scheme, so its prefix goes after that.
_VIEW = "ui://"
# Where `_meta` names a view: in MCP Apps, in its first draft, and in OpenAI's Apps SDK.
_VIEW_KEYS = ("resourceUri", "ui/resourceUri", "openai/outputTemplate")


class Addresses:
    """An address stays as its server wrote it unless another server uses it too.

    One that has gone out bare belongs to that server from then on, whoever joins or leaves. A
    prefixed one says whose it is, so that any replica can read it.
    """

    def __init__(self) -> None:
        self._prefixes: dict[str, str] = {}
        self._sources: dict[str, str] = {}
        self._bare: LRUCache[str, str] = LRUCache(_MOST_REMEMBERED)

    def admit(self, source: str) -> None:
        """Give a server its prefix, which must do as the start of a URI's scheme."""
        if source in self._prefixes:
            return
        prefix = re.sub(r"[^a-z0-9]+", "-", source.lower()).strip("-")
        if not prefix[:1].isalpha():
            prefix = f"x{prefix}"
        if prefix in self._sources:
            prefix += f"-{sha256(source.encode(errors='replace')).hexdigest()[:6]}"
        self._prefixes[source], self._sources[prefix] = prefix, source

    def public(self, source: str, own: str, contested: bool) -> str:
        """`contested` says that another server is known to use the address."""
        if not contested and self.owner(own) is None:
            self._bare[own] = source
        return own if self._bare.get(own) == source else self.prefixed(source, own)

    def prefixed(self, source: str, own: str) -> str:
        scheme = _VIEW if own.startswith(_VIEW) else ""
        return f"{scheme}{self._prefixes[source]}+{own.removeprefix(scheme)}"

    def owner(self, public: str) -> tuple[str, str] | None:
        """The server of an address that was given out, and its own form of it."""
        if (source := self._bare.get(public)) is not None:
            return source, public
        scheme = _VIEW if public.startswith(_VIEW) else ""
        prefix, plus, rest = public.removeprefix(scheme).partition("+")
        return (self._sources[prefix], scheme + rest) if plus and prefix in self._sources else None


def with_views(meta: Any, rewrite: Callable[[str], str]) -> Any:
    """A tool's or a result's `_meta`, with the address of each view rewritten."""
    if not isinstance(meta, dict):
        return meta
    views = {key: rewrite(meta[key]) for key in _VIEW_KEYS if isinstance(meta.get(key), str)}
    if "ui" in meta:
        views["ui"] = with_views(meta["ui"], rewrite)
    return meta | views


def views_in(meta: Any) -> list[str]:
    if not isinstance(meta, dict):
        return []
    views = [meta[key] for key in _VIEW_KEYS if isinstance(meta.get(key), str)]
    return views + views_in(meta.get("ui"))
