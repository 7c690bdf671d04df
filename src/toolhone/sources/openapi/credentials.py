"""Which of the user's credentials an operation gets, and where in the request."""

import base64
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.secrets import register_secret
from toolhone.files.variables import variable_name
from toolhone.sources.openapi.documents import Documents, Inexpressible, Node
from toolhone.sources.openapi.requests import encoded


class Credential(NamedTuple):
    location: str
    name: str
    value: str


def variable_for(source: str, scheme: str = "") -> str:
    """The prefix keeps a document from naming a variable that was set for something else."""
    return variable_name("toolhone", "auth", source, scheme)


class Credentials:
    def __init__(self, documents: Documents, source: str, given: Mapping[str, str]) -> None:
        self._root, self._source = documents.root, source
        self._schemes = _schemes_in(documents)
        for name in given.keys() - self._schemes.keys():
            known = f"It has: {', '.join(self._schemes)}." if self._schemes else "Use 'headers'."
            problem = f"'auth' names '{name}', which is no security scheme of the document"
            raise InputError(problem, remedy=did_you_mean(name, self._schemes) or known)
        values = {
            n: given.get(n, os.environ.get(variable_for(source, n), "")) for n in self._schemes
        }
        self._held = {
            name: _credential(name, self._schemes[name], value.strip())
            for name, value in values.items()
            if value.strip()
        }

    @property
    def places(self) -> set[tuple[str, str]]:
        """The location and lower-case name of every API key, held or not."""
        return {(each.text("in"), each.text("name").lower()) for each in self._schemes.values()}

    def of(self, operation: Node) -> list[Credential]:
        """The first of its alternatives that we can meet in full."""
        if (options := self._options(operation)) is None:
            return list(self._held.values())
        met = (names for names in options if names and all(name in self._held for name in names))
        return [self._held[name] for name in next(met, [])]

    def asked_for(self, operation: Node) -> str:
        """Which credentials the document has it carry, and where, whichever the user holds."""
        places = {
            name: f"{name} ({each.text('in')} {each.text('name')})"
            for name, each in self._schemes.items()
            if each.text("name")
        }
        if (options := self._options(operation)) is None:
            options = [list(self._schemes)]
        return " or ".join(" and ".join(places.get(n, n) for n in each) for each in options if each)

    def advice(self, operation: Node) -> str:
        """What to set for a request that was refused and had no credentials."""
        options = self._options(operation) or [[name] for name in self._schemes]
        wanted = [
            " and ".join(variable_for(self._source, name) for name in names)
            for names in options
            if names
        ]
        if not wanted:
            return "No credentials were sent. The user can give the source 'headers' in a plan."
        return (
            "No credentials were sent. The user can give the source 'auth' in a plan, or set "
            f"{' or '.join(wanted[:4])}."
        )

    def _options(self, operation: Node) -> list[list[str]] | None:
        """None if the document does not say, as many that need credentials do not."""
        own = operation.get("security")
        if own.value is None and not (own := self._root.get("security")).value:
            return None
        return [list(option.entries()) for option in own.elements()]


def _schemes_in(documents: Documents) -> dict[str, Node]:
    root, schemes = documents.root, {}
    section = (
        root.get("securityDefinitions")
        if documents.is_swagger
        else root.get("components").get("securitySchemes")
    )
    for name, node in section.entries().items():
        try:
            schemes[name] = documents.resolved(node)
        except Inexpressible:
            continue
    return schemes


def _credential(name: str, scheme: Node, value: str) -> Credential:
    for form in (value, encoded(value), value.rpartition(" ")[2], value.partition(":")[2]):
        register_secret(form)
    if re.search(r"[\x00-\x1f\x7f]", value):
        raise InputError(f"the credential for '{name}' has a line break", remedy="Take it out.")
    kind = (scheme.text("scheme") or scheme.text("type")).lower()
    if scheme.text("type").lower() == "apikey":
        location, key = scheme.text("in") or "header", scheme.text("name")
        if location == "query":
            return Credential(location, encoded(key), encoded(value))
        return Credential(location, key, value)
    if kind == "basic":
        if ":" not in value:
            problem = f"the credential for '{name}' has no colon"
            raise InputError(problem, remedy="Write it as user:password.")
        register_secret(token := base64.b64encode(value.encode()).decode())
        return Credential("header", "Authorization", f"Basic {token}")
    if kind in ("bearer", "oauth2", "openidconnect"):
        return Credential("header", "Authorization", f"Bearer {re.sub('(?i)^bearer +', '', value)}")
    problem = f"the scheme '{name}' is of the kind '{kind}', which is not supported"
    raise InputError(problem, remedy="Give its header under 'headers'.")
