"""One bounded HTTP GET, with every hop's address checked before it is contacted."""

from __future__ import annotations

import asyncio
import socket
import ssl
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx2

from toolhone.core.errors import ToolError

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Special-purpose ranges that some Python versions call global.
_SPECIAL = (ip_network("192.0.0.0/24"), ip_network("192.88.99.0/24"), ip_network("2001::/23"))

_MAX_REDIRECTS = 5
_CONNECT_SECONDS = 5.0
_TEXT_MARKS = ("text/", "json", "xml")
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; toolhone)",
    "Accept": "text/html,text/*;q=0.9,*/*;q=0.5",
    "Accept-Encoding": "gzip",
    # Connections are pooled by address, but a certificate is checked for one name.
    "Connection": "close",
}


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


@dataclass(frozen=True)
class Download:
    body: bytes
    media_type: str
    charset: str | None
    whole: bool


async def download(address: str, guard: AddressGuard, max_bytes: int) -> Download:
    try:
        url = httpx2.URL(address.strip())
        # A proxy would resolve the name again, out of the guard's sight.
        async with httpx2.AsyncClient(trust_env=False, verify=_trusted_authorities()) as client:
            for _ in range(_MAX_REDIRECTS + 1):
                response = await _open(client, url, guard)
                try:
                    if not response.has_redirect_location:
                        return await _read(response, max_bytes)
                    url = url.join(response.headers["location"])
                finally:
                    await response.aclose()
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise ToolError(f"That is not a valid URL: {error}") from None
    except (httpx2.HTTPError, zlib.error) as error:
        raise ToolError(f"Cannot read the page: {str(error) or type(error).__name__}") from None
    raise ToolError(f"The page redirects more than {_MAX_REDIRECTS} times.")


@cache
def _trusted_authorities() -> ssl.SSLContext:
    """Made apart from the client, so that SSL_CERT_FILE counts although proxy variables do not."""
    return httpx2.create_ssl_context()


async def _open(
    client: httpx2.AsyncClient, url: httpx2.URL, guard: AddressGuard
) -> httpx2.Response:
    if url.scheme not in ("http", "https") or not url.host:
        raise ToolError("Give a full URL that starts with http:// or https://.")
    host = url.raw_host.decode("ascii")
    port = url.port or (443 if url.scheme == "https" else 80)
    if not 0 < port < 65536:
        raise ToolError(f"That is not a valid URL: there is no port {port}.")

    async def send(ip: str) -> httpx2.Response:
        request = client.build_request(
            "GET",
            url.copy_with(host=ip, userinfo=b""),
            headers={**_HEADERS, "Host": url.netloc.decode("ascii")},
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            extensions={"sni_hostname": host},
        )
        # Cookies are kept by address too, and one address may serve many sites.
        request.headers.pop("Cookie", None)
        return await client.send(request, stream=True)

    *others, last = await guard.addresses(host, port)
    for ip in others:
        try:
            return await send(ip)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            continue
    return await send(last)


async def _read(response: httpx2.Response, max_bytes: int) -> Download:
    if not response.is_success:
        raise ToolError(f"The server answered HTTP {response.status_code}.")
    media_type = response.headers.get("content-type", "text/html").partition(";")[0].strip().lower()
    if not any(mark in media_type for mark in _TEXT_MARKS) or "officedocument" in media_type:
        raise ToolError(f"The page is {media_type}; only HTML and text can be read.")
    encoding = response.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "x-gzip", "deflate"):
        raise ToolError(f"The page is compressed with {encoding}, which cannot be read.")
    # Inflated here, with a cap: a few kilobytes of gzip can hold gigabytes.
    inflater = None if encoding == "identity" else zlib.decompressobj(zlib.MAX_WBITS | 32)
    body, received = bytearray(), 0
    async for chunk in response.aiter_raw():
        received += len(chunk)
        body += inflater.decompress(chunk, max_bytes + 1 - len(body)) if inflater else chunk
        if max(len(body), received) > max_bytes:
            return Download(bytes(body[:max_bytes]), media_type, response.charset_encoding, False)
    return Download(bytes(body), media_type, response.charset_encoding, True)
