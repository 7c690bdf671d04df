"""How to reach one MCP server. Plain data: importing it does not load the SDK."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from toolhone.core.catalog import Catalog, fits

Transport = Literal["stdio", "http", "sse"]

DEFAULT_STARTUP_TIMEOUT = 60.0
DEFAULT_CALL_TIMEOUT = 60.0
LONGEST_CALL = 3600.0

# Behind a company's proxy, npx and uvx cannot fetch a server without these.
_NETWORK = {
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
}


@dataclass(frozen=True)
class ServerConfig:
    """One server of a client's config, with every variable already expanded.

    Attributes:
        name: The server's key in the config; it names the source of its tools.
        command: The program to start. Give this or `url`.
        args: Its arguments.
        env: Variables added to the few that every server inherits (`PATH`, `HOME`, ...).
        cwd: The folder to start it in.
        url: The address of a remote server.
        transport: None means stdio for a command; for a URL, Streamable HTTP and then
            legacy SSE if the server refuses that.
        headers: Sent with every HTTP request.
        oauth: None signs in when the server asks for it and `headers` hold no `Authorization`.
            False never signs in. A mapping may give `client_id`, `client_secret`, `scope`
            and `callback_port`.
        required: The gateway refuses to start without this server.
        startup_timeout: Seconds to start and list the tools; None for the default.
        call_timeout: Seconds that a call may go without an answer or progress; None for the
            default.
        enabled_tools: If given, only the tools with these names or globs are loaded.
        disabled_tools: Tools left out, applied after `enabled_tools`.
    """

    name: str
    command: str | None = None
    # These four can hold secrets, so they stay out of the repr.
    args: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    transport: Transport | None = None
    oauth: bool | Mapping[str, str | int] | None = field(default=None, repr=False)
    required: bool = False
    startup_timeout: float | None = None
    call_timeout: float | None = None
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError(f"server {self.name!r} needs a command or a url, and not both")
        if self.transport is not None and (self.transport == "stdio") != bool(self.command):
            needed = "command" if self.transport == "stdio" else "url"
            raise ValueError(f"server {self.name!r} uses {self.transport}, which needs a {needed}")

    def offers(self, tool_name: str) -> bool:
        """Whether the config lets this tool be loaded."""

        def among(patterns: tuple[str, ...]) -> bool:
            return any(fits(tool_name, each) for each in patterns)

        enabled = self.enabled_tools is None or among(self.enabled_tools)
        return enabled and not among(self.disabled_tools)


def inherited_variables() -> dict[str, str]:
    """What every server gets of this process's environment. The rest may be another's secrets."""
    from mcp.client.stdio import get_default_environment

    network = {name: value for name, value in os.environ.items() if name.upper() in _NETWORK}
    return get_default_environment() | network


def instructions_of(catalog: Catalog) -> dict[str, str]:
    """What each of the catalog's live servers says of how to use it, by source."""
    return {
        getattr(server, "name", ""): text
        for server in catalog.upstreams
        if (text := getattr(server, "instructions", None)) is not None
    }


def offers_of(catalog: Catalog) -> dict[str, dict[str, bool]]:
    """By live server, whether it has prompts and resources. A kind that it lacks is left out."""
    return {
        getattr(server, "name", ""): offers
        for server in catalog.upstreams
        if (offers := getattr(server, "offers", None)) is not None
    }
