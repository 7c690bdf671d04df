"""Makes a catalog of the operations that a source selects from its document."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from glob import escape
from urllib.parse import urljoin, urlsplit

from toolhone.core.catalog import Catalog, fits, nearly_named
from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.names import portable
from toolhone.core.secrets import redact
from toolhone.plan.source_entry import SourceEntry
from toolhone.sources.combine import check_tool_count
from toolhone.sources.openapi.client import Api, ApiTool
from toolhone.sources.openapi.credentials import Credentials
from toolhone.sources.openapi.documents import Documents, Inexpressible, version_of
from toolhone.sources.openapi.operations import PLACEHOLDER, Listed, Reader, listed_in, names_of


def catalog_of(documents: Documents, entry: SourceEntry) -> Catalog:
    """`entry` has its variables filled in."""
    if not re.match(r"[23](\.|$)", version := version_of(documents.root.value)):
        problem = f"is in version {version} of OpenAPI" if version else "is no OpenAPI document"
        raise InputError(problem, remedy="Give one in Swagger 2, OpenAPI 3.0 or 3.1.")
    left_out: dict[str, str] = {}
    everything = list(listed_in(documents, left_out))
    check_tool_count(len(everything))
    _check_selection(everything, entry)
    credentials = Credentials(documents, entry.name, entry.auth)
    api = Api(entry.name, credentials, entry.headers, entry.call_timeout)
    reader = Reader(documents, credentials.places | {("header", n.lower()) for n in entry.headers})
    names, tools = names_of(everything), []
    known = [*names, *map(portable, names)]
    idle = [rule for rule in entry.disabled_tools if not any(fits(each, rule) for each in known)]
    entry = entry.restricted(None, list(map(escape, nearly_named(idle, known))))
    for listed, name in zip(everything, names, strict=True):
        if not _is_selected(listed, name, entry):
            continue
        try:
            base_url = entry.base_url or _server_of(listed, documents)
            server = _chosen_by_document(base_url, entry)
            tools.append(ApiTool(reader.operation(listed, name), base_url, api, server))
        except Inexpressible as reason:
            left_out[f"'{name}' ({listed.route})"] = str(reason)
        except (TypeError, AttributeError, ValueError, RecursionError):
            left_out[f"'{name}' ({listed.route})"] = "its definition is malformed or too deep"
    sentences = _reasons(left_out)
    if not tools and (sentences or not everything):
        problem = "no operation can be a tool: " + "; ".join(sentences) if sentences else ""
        raise InputError(problem or "has no operations", remedy="Check its 'paths'.")
    for sentence in sentences:
        logging.getLogger("toolhone").warning("source '%s': %s.", entry.name, sentence)
    return Catalog(tools, upstreams=[api])


def _reasons(left_out: dict[str, str]) -> list[str]:
    by_reason = defaultdict(list)
    for name, reason in left_out.items():
        by_reason[reason].append(name)
    return [
        f"{', '.join(names)} {'are' if names[1:] else 'is'} left out: {reason}"
        for reason, names in by_reason.items()
    ]


def _is_selected(listed: Listed, name: str, entry: SourceEntry) -> bool:
    def among(patterns: Sequence[str]) -> bool:
        return any(fits(each, pattern) for each in (name, portable(name)) for pattern in patterns)

    is_chosen = (
        not (entry.tags or entry.paths)
        or any(fits(tag, pattern) for tag in listed.tags for pattern in entry.tags)
        or any(fits(listed.path, pattern) for pattern in entry.paths)
    )
    is_enabled = entry.enabled_tools is None or among(entry.enabled_tools)
    return is_chosen and is_enabled and not among(entry.disabled_tools)


def _check_selection(everything: list[Listed], entry: SourceEntry) -> None:
    tags = list(dict.fromkeys(tag for listed in everything for tag in listed.tags))
    paths = list(dict.fromkeys(listed.path for listed in everything))
    for label, patterns, known in (("tag", entry.tags, tags), ("path", entry.paths, paths)):
        for pattern in patterns:
            if not any(fits(each, pattern) for each in known):
                some = ", ".join(known[:20]) + ", ..." * (len(known) > 20)
                remedy = did_you_mean(pattern, known) or f"Its {label}s are: {some or 'none'}."
                raise InputError(f"no operation has the {label} '{pattern}'", remedy=remedy)


def _chosen_by_document(base_url: str, entry: SourceEntry) -> str:
    """What of an address is not the user's own choice, which may differ between machines."""
    if entry.base_url:
        return ""
    parts = urlsplit(base_url)
    is_home = entry.url is not None and parts[:2] == urlsplit(entry.url)[:2]
    return redact(parts.path if is_home else base_url).rstrip("/") or "/"


def _server_of(listed: Listed, documents: Documents) -> str:
    """The first server that the document gives the operation. From a file, it may lack a host."""
    root = documents.root
    home = root.place if isinstance(root.place, str) else ""
    if documents.is_swagger:
        path = "/" + root.text("basePath").lstrip("/")
        if not (host := root.text("host")):
            return urljoin(home, path)
        declared = listed.node.get("schemes").elements() or root.get("schemes").elements()
        schemes = [each.value for each in declared] or [urlsplit(home).scheme or "https"]
        own = [urlsplit(home).scheme] if urlsplit(home).netloc == host else []
        return f"{next((s for s in [*own, 'https'] if s in schemes), 'http')}://{host}{path}"
    nodes = (listed.node, listed.item, root)
    server = next((each for node in nodes for each in node.get("servers").elements()), None)
    if server is None:
        return urljoin(home, "/")
    variables = server.get("variables")
    url = PLACEHOLDER.sub(
        lambda match: (
            variables.get(match[1]).text("default") if variables.get(match[1]).value else match[0]
        ),
        server.text("url"),
    )
    return urljoin(home or "https:", url or "/") if home or url.startswith("//") else url
