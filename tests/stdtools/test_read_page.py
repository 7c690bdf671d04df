"""Only this file's own loopback servers are contacted."""

import asyncio
import gzip
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import pytest

from toolhone import ToolError
from toolhone.stdtools import download, page_reader, read_page

STORY = "La expedición zarpó de Sanlúcar en 1519 con cinco naves y volvió con una sola. "
ARTICLE = f"""<html><head><script>var tracker = 1;</script></head><body>
<nav><a href="/">Portada</a> <a href="/a">Suscríbete</a></nav>
<article><h1>La primera vuelta</h1><p>{STORY * 3}</p><p>Elcano tomó el mando. {STORY}</p></article>
<footer>Aviso de cookies</footer></body></html>"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.headers["Host"])
        status, headers, body = self.server.pages.get(self.path, (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            while body is None and not self.server.closing.wait(0.02):
                self.wfile.write(b"drip ")
            self.wfile.write(body or b"")

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages = {"/": (200, {"Content-Type": "text/html"}, ARTICLE.encode())}
        server.seen, server.closing = [], threading.Event()
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def site():
    with serving() as server:
        yield server


def read(site, path="/", start=0, **settings):
    return page_reader(allow=[site.host], **settings).invoke(
        {"url": site.url + path, "start": start}
    )


def resolving_to(monkeypatch, *found):
    lookups = []

    async def resolve(host, port):
        lookups.append(host)
        return list(found)

    monkeypatch.setattr(download, "resolve", resolve)
    return lookups


def test_the_main_text_comes_without_the_furniture(site):
    text = read(site)
    assert "Elcano tomó el mando" in text
    assert not any(word in text for word in ("tracker", "Suscríbete", "cookies", "<p>"))


def test_a_declared_charset_and_gzip_are_read(site):
    headers = {"Content-Type": "text/plain; charset=ISO-8859-1", "Content-Encoding": "gzip"}
    site.pages["/t"] = (200, headers, gzip.compress("año".encode("latin-1")))
    assert read(site, "/t") == "año"


def test_a_long_page_comes_in_parts(site):
    site.pages["/t"] = (200, {"Content-Type": "text/plain"}, b"0123456789")
    assert read(site, "/t", max_chars=6).startswith("012345\n\n[4 more characters")
    assert read(site, "/t", start=6, max_chars=6) == "6789"


def test_the_size_limit_counts_decompressed_bytes(site):
    headers = {"Content-Type": "text/plain", "Content-Encoding": "gzip"}
    site.pages["/t"] = (200, headers, gzip.compress(b"a" * 5_000_000))
    assert read(site, "/t", max_bytes=10_000).startswith("a" * 10_000 + "\n\n[Only the first")


@pytest.mark.parametrize(
    ("page", "says"),
    [
        ((404, {}, b""), "HTTP 404"),
        ((200, {"Content-Type": "application/pdf"}, b"%PDF"), "application/pdf"),
        ((200, {}, b"<html><body></body></html>"), "no readable text"),
        ((302, {"Location": "/t"}, b""), "redirects more than"),
        ((302, {"Location": "file:///note.txt"}, b""), "http://"),
    ],
)
def test_failures_say_why(site, page, says):
    site.pages["/t"] = page
    with pytest.raises(ToolError, match=says):
        read(site, "/t")


def test_a_page_that_drips_for_ever_is_given_up(site):
    site.pages["/t"] = (200, {}, None)
    with pytest.raises(ToolError, match="took more than"):
        read(site, "/t", timeout=0.3)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_by_default_however_it_is_written(site, host):
    with pytest.raises(ToolError, match="not a public address"):
        read_page.invoke({"url": f"http://{host}:{site.server_port}/"})
    assert site.seen == []


def test_every_redirect_is_checked(site):
    with serving() as private:
        site.pages["/away"] = (302, {"Location": private.url}, b"")
        site.pages["/home"] = (301, {"Location": "/"}, b"")
        assert "Elcano" in read(site, "/home")
        with pytest.raises(ToolError, match="not a public address"):
            read(site, "/away")
        assert private.seen == []


def test_the_address_that_was_checked_is_the_one_contacted(site, monkeypatch):
    lookups = resolving_to(monkeypatch, "127.0.0.1")
    host = f"wiki.test:{site.server_port}"
    assert "Elcano" in page_reader(allow=["127.0.0.0/8"]).invoke({"url": f"http://{host}/"})
    assert (lookups, site.seen) == (["wiki.test"], [host])


def test_one_private_address_among_a_hosts_is_enough_to_refuse(monkeypatch):
    resolving_to(monkeypatch, "93.184.216.34", "10.0.0.1")
    with pytest.raises(ToolError, match="not a public address"):
        asyncio.run(download.AddressGuard().addresses("wiki.test", 80))


def test_which_addresses_are_public():
    public = ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"]
    private = """0.0.0.0 10.0.0.1 100.64.0.1 169.254.0.1 172.16.0.1 192.168.0.1 192.0.0.100
    224.0.0.1 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: fd00::1 fe80::1
    fec0::1 ff0e::1"""
    assert [a for a in [*public, *private.split()] if download.is_public(ip_address(a))] == public
