"""What comes back, and where credentials go."""

import asyncio
import logging
import socket
import sys

import pytest
from mcp import Client, StdioServerParameters

from toolhone.core.errors import InputError
from toolhone.sources.openapi import client

SECRET = "s3cret/value+1"
SCHEMES = {
    "bearer": {"type": "http", "scheme": "Bearer"},
    "basic": {"type": "http", "scheme": "basic"},
    "oauth": {"type": "oauth2"},
    "header": {"type": "apiKey", "in": "header", "name": "X-Key"},
    "query": {"type": "apiKey", "in": "query", "name": "key"},
    "cookie": {"type": "apiKey", "in": "cookie", "name": "sid"},
}
COMPONENTS = {"securitySchemes": SCHEMES}
BOOK = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
GIVES_BOOK = {"responses": {"200": {"content": {"application/json": {"schema": BOOK}}}}}


@pytest.fixture
def secured(one, monkeypatch):
    """An operation with this `security`, and a credential for each scheme that is named."""
    monkeypatch.setenv("SHOP", SECRET)

    def loaded(security, *held, route="GET /x", **operation):
        auth = {name: "ana:${SHOP}" if name == "basic" else "${SHOP}" for name in held}
        operation |= {"security": security}
        return one(route, operation, {"auth": auth}, components=COMPONENTS)

    return loaded


def credentials_in(seen):
    found = {name: seen.headers[name] for name in ("Authorization", "X-Key", "Cookie")}
    return {k: v for k, v in (found | {"query": seen.target.partition("?")[2]}).items() if v}


@pytest.mark.parametrize(
    ("scheme", "sent"),
    [
        ("bearer", {"Authorization": f"Bearer {SECRET}"}),
        ("oauth", {"Authorization": f"Bearer {SECRET}"}),
        ("basic", {"Authorization": "Basic YW5hOnMzY3JldC92YWx1ZSsx"}),
        ("header", {"X-Key": SECRET}),
        ("query", {"query": "key=s3cret%2Fvalue%2B1"}),
        ("cookie", {"Cookie": f"sid={SECRET}"}),
    ],
)
def test_an_operation_gets_its_own_credential_and_no_other(secured, call, server, scheme, sent):
    call(secured([{scheme: []}], *SCHEMES))
    assert credentials_in(server.last) == sent


@pytest.mark.parametrize(
    ("security", "places"),
    [
        ([], []),
        ([{}, {"header": []}], ["X-Key"]),
        ([{"bearer": [], "header": []}, {"query": []}], ["query"]),
        ([{"header": [], "query": []}], ["X-Key", "query"]),
        (None, ["X-Key", "query"]),
    ],
)
def test_the_first_alternative_that_can_be_met_is_used(secured, call, server, security, places):
    call(secured(security, "header", "query"))
    assert list(credentials_in(server.last)) == places


def test_an_argument_does_not_replace_a_credential(secured, call, server):
    declared = [{"name": "key", "in": "query", "required": True}, {"name": "f", "in": "query"}]
    catalog = secured([{"query": []}], "query", parameters=declared)
    assert catalog["op"].spec.required == []
    assert call(catalog, f={"key": "mine"}).is_error
    call(catalog, key="mine")
    assert server.last.target == "/v1/x?key=s3cret%2Fvalue%2B1"


def test_a_refusal_names_the_variable_that_then_works(one, call, server, monkeypatch):
    server.answer("/v1/x", status=401)
    monkeypatch.setenv("API_BEARER", "meant for something else")
    top = {"components": COMPONENTS, "security": [{"bearer": []}]}
    assert call(one("GET /x", **top)).text == (
        "HTTP 401 Unauthorized\nNo credentials were sent. The user can give the source 'auth' in "
        "a plan, or set TOOLHONE_AUTH_API_BEARER."
    )
    monkeypatch.setenv("TOOLHONE_AUTH_API_BEARER", SECRET)
    assert call(one("GET /x", **top)).text == "HTTP 401 Unauthorized"
    assert [seen.headers["Authorization"] for seen in server.seen] == [None, f"Bearer {SECRET}"]


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        ({"auth": {"bearer": "${NOT_SET}"}}, "NOT_SET is not set"),
        ({"auth": {"beare": "x"}}, "Did you mean 'bearer'"),
        ({"auth": {"basic": "no-password"}}, "user:password"),
        ({"headers": {"X-A": "a\nb"}}, "line break"),
        ({"base_url": "shop/v1"}, "'base_url' is not an HTTP URL"),
    ],
)
def test_mistakes_in_the_settings(one, entry, says):
    with pytest.raises(InputError, match=says):
        one("GET /x", entry=entry, components=COMPONENTS)


def test_no_credential_reaches_an_error_or_a_log(secured, call, server, caplog):
    server.answer("/v1/x", {"error": f"{SECRET} is not valid in /x?key=s3cret%2Fvalue%2B1"}, 403)
    with caplog.at_level(logging.INFO):
        result = call(secured([{"query": []}], "query"))
    assert "HTTP Request" in caplog.text
    assert "s3cret" not in result.text + caplog.text


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_to_another_server_is_reported_and_not_followed(
    secured, call, server, start, status
):
    other = start()
    server.answer("/v1/x", status=status, Location=f"{other.url}/there?key=s3cret%2Fvalue%2B1")
    result = call(secured(None, *SCHEMES, route="POST /x"))
    assert (result.failure, other.seen) == ("tool_error", [])
    assert f"It points to {other.url}/there?key=[redacted]" in result.text


def test_a_redirect_on_the_same_server_is_followed_with_the_credentials(secured, call, server):
    server.answer("/v1/x", status=307, Location="/v1/y", Set_Cookie="visitor=1")
    server.answer("/v1/y", {"id": 1})
    catalog = secured(None, "bearer", "header", "cookie", "query", route="POST /x")
    assert call(catalog).value == call(catalog).value == {"id": 1}
    assert [credentials_in(seen) for seen in server.seen] == [credentials_in(server.seen[0])] * 4
    server.answer("/v1/y", status=307, Location="/v1/x")
    assert "circle" in call(catalog).text


def test_an_http_error_says_what_the_api_and_its_document_say(one, call, server):
    catalog = one("GET /x", {"responses": {"4XX": {"description": "The shelf is locked."}}})
    server.answer("/v1/x", {"message": "año"}, 429, Retry_After="7")
    result = call(catalog)
    assert result.failure == "unavailable"
    assert result.text.splitlines() == [
        "HTTP 429 Too Many Requests",
        "The API's document says: The shelf is locked.",
        '{"message":"año"}',
        "Retry after: 7 s.",
    ]
    server.answer("/v1/x", b"<p>down</p>" * 5000, 502, "text/html")
    assert len(call(catalog).text) < 2100


@pytest.mark.parametrize(
    ("kind", "sent", "text", "value"),
    [
        ("application/json", b'{ "id": "a\\u00f1o" }', '{"id":"año"}', {"id": "año"}),
        ("application/json", b"[null]", "[null]", [None]),
        ("application/json", b"[0.10000000000000000001]", "[0.10000000000000000001]", [0.1]),
        ("application/json", b'{"id": 1', '{"id": 1', '{"id": 1'),
        ("application/x-ndjson", b"{}\n{}\n", "{}\n{}\n", "{}\n{}\n"),
        ("text/plain; charset=latin-1", b"a\xf1o", "año", "año"),
        ("application/octet-stream", b"plain", "plain", "plain"),
        ("application/pdf", b"\xff\0", "[application/pdf, 2 bytes]", b"\xff\0"),
        ("application/json", b"", "HTTP 200 OK", None),
    ],
)
def test_a_reply_comes_back_whatever_the_document_says(one, call, server, kind, sent, text, value):
    server.answer("/v1/x", sent, kind=kind)
    result = call(one("GET /x", GIVES_BOOK))
    assert (result.failure, result.text, result.value) == (None, text, value)


def test_an_image_is_an_image(one, call, server):
    server.answer("/v1/x", b"\x89PNG", kind="image/png")
    block = call(one("GET /x")).content[1]
    assert block == {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}


def test_a_reply_that_breaks_its_document_is_a_success_when_served(one, server, folder):
    one("GET /x", GIVES_BOOK)
    server.answer("/v1/x", {"id": None})
    words = ["-m", "toolhone", "serve", str(folder / "api.json")]

    async def served():
        async with Client(StdioServerParameters(command=sys.executable, args=words)) as gateway:
            await gateway.list_tools()
            return await gateway.call_tool("op", {})

    result = asyncio.run(served())
    assert (result.is_error, result.content[0].text) == (False, '{"id":null}')


def test_a_write_that_times_out_may_have_happened(one, call, server):
    server.answer("/v1/x", delay=1)
    result = call(one("POST /x", entry={"call_timeout": 0.2}))
    assert (result.failure, "may have taken effect" in result.text) == ("timeout", True)


def test_an_api_that_is_down_or_has_no_address_is_unavailable(one, call):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = call(one("GET /x", entry={"base_url": f"http://127.0.0.1:{deaf.getsockname()[1]}"}))
    nowhere = call(one("GET /x", servers=[{"url": "/api/v1"}]))
    assert (down.failure, nowhere.failure) == ("unavailable", "unavailable")
    assert "'base_url' in a plan, such as https://HOST/api/v1" in nowhere.text


def test_a_reply_over_the_limit_is_not_read(one, call, server, monkeypatch):
    monkeypatch.setattr(client, "LARGEST_REPLY", 2**20)
    server.answer("/v1/x", b" " * 2**21)
    assert "more than 1 MiB" in call(one("GET /x")).text


def test_a_tool_works_from_one_event_loop_after_another(one):
    tool = one("GET /x")["op"]
    assert asyncio.run(tool.ainvoke()) == asyncio.run(tool.ainvoke()) == tool.invoke() == {}
