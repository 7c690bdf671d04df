"""Swapping the gateway in loses nothing, whichever era the client and each server speak."""

import json

import pytest

MODERN = "2026-07-28"
ACCEPT = {"action": "accept", "content": {"name": "Ana"}}
PYTHON_TOOLS = '''
import os, subprocess, sys
from toolhone import Context, tool

print("noise at import")
os.write(1, b"raw noise at import")

@tool
def chatty() -> str:
    """Print in every way there is."""
    print("hi")
    os.write(1, b"x")
    sys.__stdout__.write("y")
    sys.__stdout__.flush()
    return repr(subprocess.run("echo z; cat", shell=True, capture_output=False).returncode)

@tool
def interview(context: Context) -> dict:
    """Have both servers ask a question."""
    context.progress(1, 2)
    return {"answers": [context.call("old_ask"), context.call("new_ask")]}

@tool
def undecodable() -> str:
    """Return a file name as the OS gives it."""
    return os.fsdecode(b"caf\\xe9")
'''


@pytest.fixture(scope="module", params=["2025-11-25", MODERN])
def gateway(request, shared_bench):
    bench = shared_bench()
    servers = {"old": bench.fake("old"), "new": bench.fake("new", "modern")}
    config = bench.config(*(server.entry() for server in servers.values()))
    capabilities = {"elicitation": {}, "roots": {}}
    tools = bench.file("tools.py", PYTHON_TOOLS)
    gateway = bench.serve(config, tools, revision=request.param, capabilities=capabilities)
    gateway.answers = {
        "elicitation/create": ACCEPT,
        "roots/list": {"roots": [{"uri": "file:///project"}]},
    }
    gateway.servers, gateway.wait_until = servers, bench.wait_until
    gateway.tools()
    return gateway


both_servers = pytest.mark.parametrize("server", ["old", "new"])


def answering(gateway, name):
    """Call a tool as a client does, going round for as long as it asks for input."""
    result = gateway.result("tools/call", name=name)
    while result.get("resultType") == "input_required":
        answers = dict.fromkeys(result["inputRequests"], ACCEPT)
        state = result["requestState"]
        result = gateway.result("tools/call", name=name, inputResponses=answers, requestState=state)
    return result["content"][0]["text"]


@both_servers
def test_tools_keep_their_annotations_and_results_every_part(gateway, server):
    assert gateway.tools()[f"{server}_echo"]["annotations"] == {"readOnlyHint": True}
    result = gateway.call(f"{server}_rich")
    assert result["content"] == [
        {"type": "text", "text": "a dot", "annotations": {"audience": ["user"]}},
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "resource_link", "uri": f"unlisted://{server}", "name": "more"},
    ]
    assert result["structuredContent"] == {"dots": 1, "note": None}
    assert result["_meta"]["example.com/cost"] == 2


@both_servers
def test_an_error_keeps_its_text_and_its_structure(gateway, server):
    result = gateway.call(f"{server}_full")
    assert result["isError"] and result["structuredContent"] == {"free": 0}
    assert result["content"] == [{"type": "text", "text": "shelf is full"}]


def test_a_bad_call_is_a_result_and_an_unknown_tool_a_protocol_error(gateway):
    assert "count" in gateway.failure("old_echo", count="many")
    error = gateway.error("tools/call", name="old_ecko")
    assert error["code"] == -32602 and "old_echo" in error["message"]


@both_servers
def test_progress_logs_and_metadata_pass(gateway, server):
    gateway.notifications.clear()
    meta = {"progressToken": "t", "io.modelcontextprotocol/logLevel": "info"}
    gateway.result("tools/call", name=f"{server}_slow", _meta=meta)
    assert gateway.heard("notifications/progress") == [
        {"progressToken": "t", "progress": step, "total": 3} for step in (1, 2, 3)
    ]
    assert gateway.heard("notifications/message") == [{"level": "warning", "data": "nearly"}]
    result = gateway.result("tools/call", name=f"{server}_meta", _meta={"example.com/run": "r1"})
    assert json.loads(result["content"][0]["text"])["example.com/run"] == "r1"


@both_servers
def test_cancellation_reaches_the_server_which_goes_on(gateway, server):
    upstream = gateway.servers[server]
    request = gateway.send("tools/call", name=f"{server}_hang")
    gateway.wait_until(lambda: "hang" in upstream.events)
    gateway.write(method="notifications/cancelled", params={"requestId": request})
    gateway.wait_until(lambda: "notifications/cancelled" in upstream.events)
    assert gateway.text(f"{server}_pid") == str(upstream.pids[0])
    assert not gateway.answered(request)


@both_servers
def test_a_question_reaches_the_client_and_nothing_runs_twice(gateway, server):
    before = gateway.servers[server].events.count("ask")
    assert answering(gateway, f"{server}_ask") == "hello Ana"
    assert gateway.servers[server].events.count("ask") == before + 1


def test_questions_from_inside_a_composite(gateway):
    assert json.loads(answering(gateway, "interview")) == {"answers": ["hello Ana", "hello Ana"]}


def test_a_state_that_is_not_ours_is_refused(gateway):
    if gateway.revision == MODERN:
        state = gateway.result("tools/call", name="old_ask")["requestState"]
        assert gateway.error("tools/call", name="new_ask", requestState=state)["code"] == -32602
    assert gateway.error("tools/call", name="old_ask", requestState="made-up")["code"] == -32602


def test_roots_reach_only_a_client_that_can_be_asked_between_calls(gateway):
    expected = "not supported" if gateway.revision == MODERN else "file:///project"
    assert expected in gateway.text("old_roots")


def test_instructions(gateway):
    assert gateway.greeting["instructions"] == "## old\nBe kind to old.\n\n## new\nBe kind to new."


def test_prompts_are_renamed_only_where_they_clash(gateway):
    names = [prompt["name"] for prompt in gateway.result("prompts/list")["prompts"]]
    assert names == ["old_greet", "only_old", "new_greet", "only_new"]
    prompt = gateway.result("prompts/get", name="new_greet", arguments={"who": "Ana"})
    assert prompt["description"] == "greet"
    assert prompt["messages"][0]["content"]["text"] == "new {'who': 'Ana'}"
    ref, argument = {"type": "ref/prompt", "name": "old_greet"}, {"name": "who", "value": "A"}
    completion = gateway.result("completion/complete", ref=ref, argument=argument)
    assert completion["completion"]["values"] == ["old", "greet"]
    assert gateway.error("prompts/get", name="greet")["code"] == -32602


@pytest.mark.parametrize(
    ("uri", "text"),
    [
        ("note://new", "note://new of new"),
        ("unlisted://new", "unlisted://new of new"),
        ("old+shared://map", "shared://map of old"),
        ("new+shared://page/3", "shared://page/3 of new"),
    ],
)
def test_each_resource_is_read_from_its_own_server(gateway, uri, text):
    assert gateway.result("resources/read", uri=uri)["contents"] == [{"uri": uri, "text": text}]


def test_resource_lists(gateway):
    uris = [resource["uri"] for resource in gateway.result("resources/list")["resources"]]
    assert uris == ["note://old", "old+shared://map", "note://new", "new+shared://map"]
    assert gateway.error("resources/read", uri="nowhere://")["data"] == {"uri": "nowhere://"}
    assert gateway.error("resources/list", cursor="made-up")["code"] == -32602


@both_servers
def test_updates_and_new_tools_are_announced(gateway, server):
    upstream, uri = gateway.servers[server], f"note://{server}"
    gateway.notifications.clear()
    if gateway.revision == MODERN:
        wanted = {"toolsListChanged": True, "resourceSubscriptions": [uri]}
        gateway.send("subscriptions/listen", notifications=wanted)
        gateway.wait_until(lambda: gateway.heard("notifications/subscriptions/acknowledged"))
    else:
        gateway.result("resources/subscribe", uri=uri)
    gateway.wait_until(
        lambda: f"subscribe {uri}" in upstream.events or upstream.events.count("listen") == 2
    )
    upstream.offer([{"name": f"fresh_{server}", "inputSchema": {"type": "object"}}])
    gateway.text(f"{server}_change")
    gateway.wait_until(lambda: gateway.heard("notifications/tools/list_changed"))
    assert gateway.heard("notifications/resources/updated")[0]["uri"] == uri
    assert f"fresh_{server}" in gateway.tools()
    assert gateway.log.count("raw noise at import") == 1


def test_noise_never_reaches_the_protocol_stream(gateway):
    assert gateway.text("chatty") == "0"
    assert gateway.text("old_noisy") == "caf\ufffd \ufffd"
    assert gateway.text("undecodable") == "caf\ufffd"
    assert not gateway.noise
    assert "hi\nxyz\n" in gateway.log
    gateway.wait_until(lambda: "old stdout: starting up" in gateway.log)


def test_a_malformed_request_gets_an_error_and_ends_nothing(gateway):
    gateway.write_bytes(b'\xff{"jsonrpc"\n\n{"jsonrpc": "2.0", "id": "odd", "method": 5}\n')
    assert gateway.reply(None)["error"]["code"] == -32700
    assert gateway.reply("odd")["error"]["code"] == -32600
    assert "old" in gateway.text("old_echo")
