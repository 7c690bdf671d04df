"""Tells an OpenAPI document from other sources, and opens it with a plan's settings."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from toolhone.core import Catalog
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.core.secrets import redactor
from toolhone.files.variables import Expander
from toolhone.sources.openapi.documents import ENDINGS, Documents, Node, fetch, version_of
from toolhone.sources.source import FileSource, Reference, Source

if TYPE_CHECKING:
    from toolhone.plan.source_entry import SourceEntry

_DECLARATION = re.compile(r"""(?:openapi|swagger)["']?\s*:\s*["']?\d""")
_FETCH_TIMEOUT = 30.0
_PROBE_TIMEOUT = 3.0


def find(reference: Reference) -> list[Source] | None:
    entry = reference.entry
    if entry and entry.url and _names_a_document(entry):
        return [ApiAtUrl(reference.name, reference.folder, entry=entry)]
    # Looking first spares a plan from being parsed twice.
    if _DECLARATION.search(reference.text) and (document := reference.document):
        if not version_of(document.value):
            return None
        root = Node(document.value, document.path.resolve())
        return [
            ApiFile(
                reference.name,
                document.path,
                reference.selector,
                root=root,
                folder=reference.folder,
                entry=entry,
            )
        ]
    return None


def entry_for(url: str) -> SourceEntry:
    """The entry of a URL that a person typed. If its form does not tell, its server is asked."""
    from toolhone.plan.source_entry import SourceEntry

    entry = SourceEntry(url=url)
    if _names_a_document(entry) or re.search(r"\b(mcp|sse)/?$", _path_of(url)):
        return entry
    try:
        is_document = bool(version_of(fetch(url, {}, _PROBE_TIMEOUT).value))
    except InputError:
        return entry
    return SourceEntry(url=url, openapi=True) if is_document else entry


def _path_of(url: str) -> str:
    return re.sub(r"^\w+://[^/]*|[?#].*", "", url).lower()


def _names_a_document(entry: SourceEntry) -> bool:
    if entry.is_api:
        return True
    return not (entry.transport or entry.oauth) and _path_of(entry.url or "").endswith(ENDINGS)


@dataclass(eq=False, kw_only=True)
class ApiFile(FileSource):
    root: Node = field(repr=False)
    folder: Path

    @property
    def identity(self) -> Hashable:
        return super().identity, self.entry and self.entry.model_dump_json(exclude={"path"})

    def variables(self) -> dict[str, bool]:
        from toolhone.sources.openapi.credentials import variable_for

        schemes = [*self.root.get("components").get("securitySchemes").entries()]
        schemes += self.root.get("securityDefinitions").entries()
        unset = (name for name in schemes if not (self.entry and name in self.entry.auth))
        return {variable_for(self.name, name): False for name in unset} | super().variables()

    def open(self) -> Catalog:
        from toolhone.sources.openapi.catalog import catalog_of

        entry = _filled_in(self, self.folder, self.selector)
        try:
            return catalog_of(Documents(self.root, {}, _FETCH_TIMEOUT), entry)
        except InputError as error:
            raise InputError(error.problem, path=self.path, remedy=error.remedy) from None


@dataclass(eq=False)
class ApiAtUrl(Source):
    entry: SourceEntry = field(kw_only=True, repr=False)
    folder: Path

    @property
    def identity(self) -> Hashable:
        return self.entry.model_dump_json()

    def variables(self) -> dict[str, bool]:
        from toolhone.sources.openapi.credentials import variable_for

        # Its schemes are not known without fetching it, so these are the ones that are set.
        own = sorted(name for name in os.environ if name.startswith(f"{variable_for(self.name)}_"))
        return dict.fromkeys(own, False) | super().variables()

    def open(self) -> Catalog:
        from toolhone.sources.openapi.catalog import catalog_of

        entry = _filled_in(self, self.folder, unquote((self.entry.url or "").partition("#")[2]))
        url, timeout = (entry.url or "").partition("#")[0], entry.startup_timeout or _FETCH_TIMEOUT
        # The headers are the API's, and its document may be kept anywhere.
        is_at_the_api = urlsplit(entry.base_url or "")[:2] == urlsplit(url)[:2]
        headers = entry.headers if is_at_the_api else {}
        root = fetch(url, headers, timeout)
        has_moved = urlsplit(str(root.place))[:2] != urlsplit(url)[:2]
        return catalog_of(Documents(root, {} if has_moved else headers, timeout), entry)

    def written(self, folder: Path) -> Json:
        return self.entry.model_dump(exclude_defaults=True)


def _filled_in(source: Source, folder: Path, selector: str) -> SourceEntry:
    """The source's settings, with variables expanded and the selector as tags and paths."""
    from toolhone.plan.source_entry import SourceEntry

    entry, expand = source.entry or SourceEntry(path="."), Expander(folder)
    chosen = [word.strip() for word in selector.split(",") if word.strip()]
    headers = {name: expand(value).strip() for name, value in entry.headers.items()}
    filled = entry.model_copy(
        update={
            "name": source.name,
            "url": entry.url and expand(entry.url),
            "base_url": entry.base_url and expand(entry.base_url).strip(),
            "auth": {name: expand(value) for name, value in entry.auth.items()},
            "headers": {name: value for name, value in headers.items() if value},
            "tags": [*entry.tags, *(word for word in chosen if word[0] != "/")],
            "paths": [*entry.paths, *(word for word in chosen if word[0] == "/")],
        }
    )
    redactor(filled.headers.items(), [filled.url or "", filled.base_url or ""], dict(expand.used))
    expand.check()
    if entry.base_url and not re.match(r"https?://[^/?#\s]", filled.base_url or "", re.I):
        remedy = "Write it in full, as in https://api.example.com/v1."
        raise InputError("'base_url' is not an HTTP URL", path=source.origin, remedy=remedy)
    for name, value in filled.headers.items():
        if re.search(r"[\r\n\0]", value):
            raise InputError(f"the header '{name}' has a line break", path=source.origin)
    return filled
