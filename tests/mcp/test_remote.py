"""Servers at a URL. They are the SDK's own, on loopback."""

import socket
import stat
import threading
import webbrowser
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from hashlib import sha256
from urllib.parse import urlencode

import httpx2
import pytest
import uvicorn
from mcp.server import MCPServer
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from toolhone.core.errors import SourceError, ToolError
from toolhone.core.loops import run_blocking
from toolhone.mcp.client.tools import connect
from toolhone.mcp.config import ServerConfig


@pytest.fixture(autouse=True)
def private_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def opened(url, **options):
    return run_blocking(connect(ServerConfig("far", url=url, **options)))


def adder():
    server = MCPServer("adder", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool()
    def long(size: int) -> str:
        return "é" * size

    return server


@contextmanager
def served(app, gate=None, port=0):
    """`gate` sees each request first, and may answer it."""

    async def gated(scope, receive, send):
        answer = gate and scope["type"] == "http" and await gate(Request(scope, receive))
        await (answer or app)(scope, receive, send)

    listening = socket.create_server(("127.0.0.1", port))
    server = uvicorn.Server(uvicorn.Config(gated, log_config=None, timeout_graceful_shutdown=0.1))
    thread = threading.Thread(target=server.run, args=[[listening]])
    url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()


async def only_the_old_era(request):
    if request.headers.get("mcp-protocol-version") == "2026-07-28":
        return Response("Bad Request", 400)
    return None


@pytest.mark.parametrize(
    ("gate", "revision"), [(None, "2026-07-28"), (only_the_old_era, "2025-11-25")]
)
def test_streamable_http_in_both_eras(gate, revision):
    with served(adder().streamable_http_app(), gate) as url, opened(f"{url}/mcp") as catalog:
        assert catalog.upstreams[0].latest.session.protocol_version == revision
        assert catalog["add"].invoke({"a": 1, "b": 2}) == {"result": 3}
        assert catalog["long"].invoke({"size": 1_000_000}) == {"result": "é" * 1_000_000}


@pytest.mark.parametrize("transport", ["sse", None])
def test_legacy_sse_whether_named_or_not(transport):
    with served(adder().sse_app()) as url, opened(f"{url}/sse", transport=transport) as catalog:
        assert catalog["add"].invoke({"a": 1, "b": 2}) == {"result": 3}


def test_headers_are_sent_and_a_refusal_shows_no_secret():
    async def gate(request):
        return (
            None
            if request.headers.get("authorization") == "Bearer right-1234"
            else Response("", 401)
        )

    with served(adder().streamable_http_app(), gate) as url:
        with opened(f"{url}/mcp", headers={"Authorization": "Bearer right-1234"}) as catalog:
            assert catalog.names == ["add", "long"]
        with pytest.raises(SourceError, match=r"refused access \(HTTP 401\).*headers") as caught:
            opened(f"{url}/mcp?key=in-the-url", headers={"Authorization": "Bearer wrong-1234"})
        assert "wrong-1234" not in str(caught.value) and "in-the-url" not in str(caught.value)
        with pytest.raises(SourceError, match="line break") as caught:
            opened(f"{url}/mcp", headers={"Authorization": "Bearer pasted-1234\n"})
        assert "pasted-1234" not in str(caught.value)


def test_a_wrong_path_and_a_server_that_is_down_are_told_apart():
    with served(adder().streamable_http_app()) as url, pytest.raises(SourceError, match="HTTP 404"):
        opened(f"{url}/elsewhere")
    with pytest.raises(SourceError, match=r"could not be reached.*that the server is running"):
        opened(f"{url}/mcp")


@pytest.mark.parametrize("called_while_down", [False, True])
def test_a_server_that_restarts_and_forgets_its_sessions(called_while_down):
    with served(adder().streamable_http_app(), only_the_old_era) as url:
        catalog = opened(f"{url}/mcp")
    with catalog:
        if called_while_down:
            with pytest.raises(ToolError, match="'far'") as caught:
                catalog["add"].invoke({"a": 1, "b": 2})
            assert caught.value.failure == "unavailable"
        with served(adder().streamable_http_app(), only_the_old_era, int(url.rpartition(":")[2])):
            assert catalog["add"].invoke({"a": 2, "b": 2}) == {"result": 4}


class Authority:
    """Just enough of an OAuth server, in front of an MCP server."""

    def __init__(self):
        self.sign_ins = []

    async def __call__(self, request):
        base, path = str(request.base_url).rstrip("/"), request.url.path
        if path.startswith("/.well-known/oauth-protected-resource"):
            return JSONResponse({"resource": f"{base}/mcp", "authorization_servers": [base]})
        if path == "/.well-known/oauth-authorization-server":
            ends = {"authorization": "authorize", "token": "token", "registration": "register"}
            urls = {f"{name}_endpoint": f"{base}/{end}" for name, end in ends.items()}
            supported = {
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            }
            return JSONResponse({"issuer": base, **urls, **supported})
        if path == "/register":
            return JSONResponse({**await request.json(), "client_id": "registered"}, 201)
        if path == "/authorize":
            self.sign_ins.append(asked := dict(request.query_params))
            answer = urlencode({"code": "the-code", "state": asked["state"]})
            return RedirectResponse(f"{asked['redirect_uri']}?{answer}")
        if path == "/token":
            digest = sha256((await request.form())["code_verifier"].encode()).digest()
            assert (
                urlsafe_b64encode(digest).rstrip(b"=").decode()
                == self.sign_ins[-1]["code_challenge"]
            )
            return JSONResponse({"access_token": "granted", "token_type": "Bearer"})
        if request.headers.get("authorization") != "Bearer granted":
            return Response("", 401, {"WWW-Authenticate": "Bearer"})
        return None


@pytest.mark.parametrize("oauth", [None, {"client_id": "my-own", "scope": "read write"}], ids=str)
def test_signs_in_once_and_keeps_the_tokens_private(tmp_path, monkeypatch, oauth):
    monkeypatch.setattr(webbrowser, "get", lambda: None)
    monkeypatch.setattr(webbrowser, "open", lambda url: httpx2.get(url, follow_redirects=True))
    authority = Authority()
    with served(adder().streamable_http_app(), authority) as url:
        for _ in range(2):
            with opened(f"{url}/mcp", oauth=oauth) as catalog:
                assert catalog["add"].invoke({"a": 1, "b": 2}) == {"result": 3}
    (sign_in,) = authority.sign_ins
    expected = ("my-own", "read write") if oauth else ("registered", None)
    assert (sign_in["client_id"], sign_in.get("scope")) == expected
    folder = tmp_path / "toolhone" / "oauth"
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())} == {
        0o700,
        0o600,
    }


def test_without_a_browser_or_a_terminal_it_says_so_at_once(monkeypatch):
    def no_browser():
        raise webbrowser.Error

    monkeypatch.setattr(webbrowser, "get", no_browser)
    with (
        served(adder().streamable_http_app(), Authority()) as url,
        pytest.raises(SourceError, match=r"asks you to sign in.*in a terminal"),
    ):
        opened(f"{url}/mcp")
