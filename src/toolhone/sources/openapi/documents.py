"""An API's document, the files that it refers to, and the way along a `$ref`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.files.document import parse_document, read_document
from toolhone.files.text import LARGEST_FILE
from toolhone.schema.walk import lookup

ENDINGS = (".json", ".yaml", ".yml")
_MOST_FILES = 5_000
_LONGEST_CHAIN = 64

Place = Path | str
"""A file, or a URL."""


class Inexpressible(Exception):
    """Why an operation cannot be a tool."""


class Node(NamedTuple):
    """A part of a document, with the place that its references start from."""

    value: Any
    place: Place

    def get(self, key: str) -> "Node":
        return Node(self.value.get(key) if isinstance(self.value, dict) else None, self.place)

    def entries(self) -> dict[str, "Node"]:
        return {key: self.get(key) for key in self.value} if isinstance(self.value, dict) else {}

    def elements(self) -> list["Node"]:
        values = self.value if isinstance(self.value, list) else []
        return [Node(value, self.place) for value in values]

    def text(self, key: str) -> str:
        value = self.get(key).value
        return "" if value is None or isinstance(value, dict | list) else str(value).strip()

    def flag(self, key: str) -> bool | None:
        """Generators also write "true" in quotes."""
        return {"true": True, "false": False}.get(self.text(key).lower())


def version_of(value: object) -> str:
    """The version that an OpenAPI document declares, or "" for any other value."""
    root = Node(value, "")
    version = root.text("openapi") or root.text("swagger")
    return version if re.match(r"\d", version) else ""


class Documents:
    """A file refers only to files, and a URL only to its own server."""

    def __init__(self, root: Node, headers: Mapping[str, str], timeout: float) -> None:
        self.root = root
        self.is_swagger = version_of(root.value).startswith("2")
        self._headers, self._timeout = headers, timeout
        self._read: dict[Place, Any] = {root.place: root.value}
        self._targets: dict[tuple[Place, str], Node] = {}

    def resolved(self, node: Node) -> Node:
        """What the node stands for. Keys beside a `$ref` override the target's."""
        beside: Json = {}
        for _ in range(_LONGEST_CHAIN):
            if not (reference := node.text("$ref")):
                is_changed = beside and isinstance(node.value, dict)
                return Node(node.value | beside, node.place) if is_changed else node
            beside = {key: value for key, value in node.value.items() if key != "$ref"} | beside
            node = self.target(reference, node.place)
        raise Inexpressible(f"the $ref to {reference} leads back to itself")

    def target(self, reference: str, place: Place) -> Node:
        if (place, reference) not in self._targets:
            address, _, fragment = reference.partition("#")
            there = _beside(place, address) if address else place
            if (value := _inside(self._document(there), fragment)) is None:
                raise Inexpressible(f"the $ref to {reference} leads nowhere")
            self._targets[place, reference] = Node(value, there)
        return self._targets[place, reference]

    def _document(self, place: Place) -> Any:
        if place not in self._read:
            if len(self._read) > _MOST_FILES:
                raise Inexpressible(f"it refers to more files than the limit of {_MOST_FILES:,}")
            try:
                self._read[place] = (
                    read_document(place).value
                    if isinstance(place, Path)
                    else fetch(place, self._headers, self._timeout).value
                )
            except InputError as error:
                self._read[place] = error
        if isinstance(found := self._read[place], InputError):
            raise Inexpressible(str(found).rstrip("."))
        return found


def _beside(place: Place, address: str) -> Place:
    if isinstance(place, str):
        if urlsplit(url := urljoin(place, address))[:2] == urlsplit(place)[:2]:
            return url
        raise Inexpressible(f"it refers to {address}, and only the document's own server is read")
    if re.match(r"\w+:|[/\\]", unquote(address)) or not address.lower().endswith(ENDINGS):
        raise Inexpressible(
            f"it refers to {address}, and only relative JSON and YAML files are read"
        )
    return (place.parent / unquote(address)).resolve()


def _inside(document: Any, fragment: str) -> Any:
    schemas = Node(document, "").get("components").get("schemas").value
    is_anchor = fragment and not fragment.startswith("/")
    return lookup({"$defs": schemas} if is_anchor and schemas else document, f"#{fragment}")


def fetch(url: str, headers: Mapping[str, str], timeout: float) -> Node:
    """The document at a URL. Its place is where any redirects ended."""
    import httpx2

    def only_to_its_server(request: httpx2.Request) -> None:
        if request.url.origin != httpx2.URL(url).origin:
            for name in headers:
                request.headers.pop(name, None)

    shown = re.sub(r"(?<=//)[^/]*@|\?.*", "", url)
    accept = {"Accept": "application/json, application/yaml, */*;q=0.5"}
    try:
        with (
            httpx2.Client(
                timeout=timeout,
                follow_redirects=True,
                event_hooks={"request": [only_to_its_server]},
            ) as client,
            client.stream("GET", url, headers=accept | dict(headers)) as response,
        ):
            kind = response.headers.get("content-type", "")
            if not response.is_success or "event-stream" in kind:
                problem = f"gave no document (HTTP {response.status_code}, {kind or 'no type'})"
                remedy = "Check the URL, or save the document and give the file."
                raise InputError(problem, path=shown, remedy=remedy)
            body = bytearray()
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > LARGEST_FILE:
                    raise InputError(f"is over the limit of {LARGEST_FILE >> 20} MiB", path=shown)
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        problem = f"cannot be fetched ({str(error) or type(error).__name__})"
        raise InputError(problem, path=shown, remedy="Check the URL and the server.") from None
    try:
        text = body.decode(response.encoding or "utf-8", "replace").lstrip("\ufeff")
        return Node(parse_document(text, Path("document")).value, str(response.url))
    except InputError as error:
        remedy = "Give the URL of the JSON or YAML document, and not of a page about it."
        raise InputError(error.problem, path=shown, line=error.line, remedy=remedy) from None
