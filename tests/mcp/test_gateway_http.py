import asyncio
import json
import socket

import httpx2
import pytest
from mcp import Client, MCPError, types

from toolhone.core.errors import InputError
from toolhone.mcp.gateway.http import HttpOptions, bind

TOKEN = "a-long-random-value"
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.fixture(scope="module")
def replicas(shared_bench):
    """Two gateways on one config; the second demands a token."""
    bench = shared_bench()
    server = bench.fake("one", "child")
    words = [bench.config(server.entry()), "--http", "0", "--allow-origin", "https://app.example"]
    words += ["--allow-origin", "https://dev.example:*"]
    gateways = [bench.start(*words), bench.start(*words, env={"TOOLHONE_TOKEN": TOKEN})]
    yield server, *(gateway.url for gateway in gateways)
    for gateway in gateways:
        gateway.process.terminate()
    assert [gateway.process.wait(bench.patience) for gateway in gateways] == [0, 0]
    assert not server.alive


def post(url, body=LIST, **headers):
    return httpx2.post(
        url, json=body, headers={"Accept": "application/json, text/event-stream", **headers}
    )


def result_of(response):
    return json.loads(response.text.partition("data: ")[2])["result"]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_sdks_client_in_both_eras(replicas, mode):
    seen = []

    async def on_progress(done, total, message):
        seen.append(done)

    async def scenario():
        async with Client(replicas[1], mode=mode) as client:
            assert (client.protocol_version == "2026-07-28") == (mode == "auto")
            assert "Be kind" in client.instructions
            assert (await client.call_tool("slow", progress_callback=on_progress)).content[
                0
            ].text == "done"
            with pytest.raises(MCPError, match="no tool named"):
                await client.call_tool("nothing")

    asyncio.run(scenario())
    assert seen == [1, 2, 3]


def test_a_new_client_is_told_which_capability_it_lacks(bench):
    gateway = bench.start(bench.config(bench.fake("new", "modern").entry()), "--http", "0")

    async def scenario():
        async with Client(gateway.url) as client:
            with pytest.raises(MCPError) as refusal:
                await client.call_tool("ask")
        return refusal.value

    error = asyncio.run(scenario())
    assert error.code == types.MISSING_REQUIRED_CLIENT_CAPABILITY
    assert error.data == {"requiredCapabilities": {"elicitation": {}}}


@pytest.mark.parametrize(("mode", "text"), [("auto", "hello Ana"), ("legacy", "does not offer")])
def test_only_a_new_client_can_be_asked_over_stateless_http(replicas, mode, text):
    async def answer(context, params):
        return types.ElicitResult(action="accept", content={"name": "Ana"})

    async def scenario():
        async with Client(replicas[1], mode=mode, elicitation_callback=answer) as client:
            return (await client.call_tool("ask")).content[0].text

    assert text in asyncio.run(scenario())


def test_a_client_that_hangs_up_cancels_its_call(replicas, bench):
    server, url, _ = replicas

    async def scenario():
        async with Client(url) as client:
            call = asyncio.create_task(client.call_tool("hang"))
            await asyncio.to_thread(bench.wait_until, lambda: "hang" in server.events)
            call.cancel()
            await asyncio.to_thread(
                bench.wait_until, lambda: "notifications/cancelled" in server.events
            )

    asyncio.run(scenario())


def test_any_replica_answers_without_a_session(replicas):
    _, first, second = replicas
    answers = [post(first), post(second, Authorization=f"Bearer {TOKEN}")]
    assert result_of(answers[0]) == result_of(answers[1])
    assert not any("mcp-session-id" in answer.headers for answer in answers)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "http://localhost.elsewhere.example:80"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "elsewhere.example"}, 421),
        ({"Origin": "http://localhost:3000"}, 200),
        ({"Origin": "https://app.example"}, 200),
    ],
)
def test_origin_and_host_are_checked(replicas, headers, status):
    assert post(replicas[1], **headers).status_code == status


def test_a_token_is_demanded_of_all_but_the_health_check(replicas):
    url = replicas[2]
    assert post(url).status_code == 401
    assert post(url, Authorization="Bearer wrong").status_code == 401
    assert post(url, Authorization=f"Bearer {TOKEN}", Host="proxy.example").status_code == 200
    assert post(url, Authorization=f"Bearer {TOKEN}", Origin="https://x.example").status_code == 403
    assert httpx2.get(url.replace("/mcp", "/metrics")).status_code == 401
    assert httpx2.get(url.replace("/mcp", "/health")).json()["status"] == "ok"


def test_metrics_are_not_for_a_page_of_another_site(replicas):
    url = replicas[1].replace("/mcp", "/metrics")
    assert httpx2.get(url).status_code == 200
    assert httpx2.get(url, headers={"Host": "elsewhere.example"}).status_code == 421


@pytest.mark.parametrize(
    ("origin", "allowed"),
    [
        ("https://app.example", True),
        ("https://dev.example:5173", True),
        ("https://app.example.org", False),
        ("https://appxexample", False),
        ("http://localhost:3000", False),
    ],
)
def test_a_browser_may_call_from_an_allowed_origin(replicas, origin, allowed):
    asks = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization, mcp-param-region",
    }
    preflight = httpx2.options(replicas[2], headers={"Origin": origin, **asks})
    answer = post(replicas[2], Origin=origin, Authorization=f"Bearer {TOKEN}")
    assert preflight.is_success == allowed
    for response in (preflight, answer):
        assert response.headers.get("Access-Control-Allow-Origin") == (origin if allowed else None)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "gateway.example"])
def test_other_addresses_are_refused_without_a_token(host, monkeypatch):
    monkeypatch.delattr(socket, "create_server")
    with pytest.raises(InputError, match="TOOLHONE_TOKEN"):
        bind(HttpOptions(8000, host))


def test_a_port_in_use_is_bad_input():
    with bind(HttpOptions(0)) as taken, pytest.raises(InputError, match="another --http port"):
        bind(HttpOptions(taken.getsockname()[1]))
