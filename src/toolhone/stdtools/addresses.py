"""Which network addresses a model may have us connect to."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from toolhone.core.errors import ToolError

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Special-purpose ranges that some Python versions call global.
_SPECIAL = (ip_network("192.0.0.0/24"), ip_network("192.88.99.0/24"), ip_network("2001::/23"))


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        inner = address.ipv4_mapped or address.sixtofour
        if address in _NAT64:
            inner = IPv4Address(address.packed[-4:])
        if inner is not None:
            return is_public(inner)
        if address not in _GLOBAL_UNICAST:
            return False
    special = address.is_multicast or any(address in network for network in _SPECIAL)
    return address.is_global and not special


async def resolve(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class AddressGuard:
    """Passes public addresses, and what `allow` names: hosts, `host:port`s and networks."""

    def __init__(self, allow: Iterable[str] = ()) -> None:
        self._hosts: set[str] = set()
        self._networks = []
        for entry in [allow] if isinstance(allow, str) else allow:
            try:
                self._networks.append(ip_network(entry, strict=False))
            except ValueError:
                if "/" in entry:
                    raise ValueError(
                        f"Cannot allow {entry!r}: write a host ('wiki.example'), a host and port "
                        "('localhost:8000') or a network ('10.0.0.0/8')."
                    ) from None
                self._hosts.add(entry.lower().replace("[", "").replace("]", ""))

    async def addresses(self, host: str, port: int) -> list[str]:
        """The checked addresses of a host. Connect to these: a second look-up may differ."""
        try:
            found = await resolve(host, port)
        except (OSError, UnicodeError):
            raise ToolError(f"No host is called {host}. Check the URL.") from None
        named = not self._hosts.isdisjoint({host.lower(), f"{host.lower()}:{port}"})
        if not named and not all(map(self._passes, found)):
            raise ToolError(f"Refused: {host} is not a public address. Only public pages are read.")
        return found

    def _passes(self, text: str) -> bool:
        address = ip_address(text)
        return is_public(address) or any(address in network for network in self._networks)
