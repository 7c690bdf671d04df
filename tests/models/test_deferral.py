"""What is sent when the provider loads found tools. No hosted API has seen these requests."""

import json
from collections.abc import Iterator

import pytest
from anthropic.types import MessageParam, ToolParam
from openai.types.responses import FunctionToolParam, ToolSearchToolParam
from openai.types.responses.response_function_tool_call_param import ResponseFunctionToolCallParam
from openai.types.responses.response_input_param import FunctionCallOutput, ToolSearchCall
from openai.types.responses.response_tool_search_output_item_param_param import (
    ResponseToolSearchOutputItemParamParam,
)
from pydantic import TypeAdapter

from toolhone import Agent, Catalog, tool
from toolhone.agent import Conversation
from toolhone.core.catalog import Layout
from toolhone.core.errors import InputError
from toolhone.execution.policy import Policy, restrict
from toolhone.models import resolve_model

SEARCH = {"query": "get_exchange_rate", "limit": 1}
RESPONSES_TYPES = {
    "function": FunctionToolParam,
    "tool_search": ToolSearchToolParam,
    "tool_search_call": ToolSearchCall,
    "tool_search_output": ResponseToolSearchOutputItemParamParam,
    "function_call": ResponseFunctionToolCallParam,
    "function_call_output": FunctionCallOutput,
}


@tool(read_only=True)
def get_exchange_rate(pair: str) -> str:
    """Look up an exchange rate."""
    return f"{pair} is 0.9"


@tool(destructive=True)
def close_account(account: str) -> str:
    """Close a bank account."""
    return "Closed."


@tool(read_only=True)
def today() -> str:
    """Tell the date."""
    return "Monday"


@pytest.fixture
def catalog(monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    layout = Layout(kind="search", pinned=("today",))
    return Catalog([get_exchange_rate, close_account, today], layout=layout)


def assert_typed(kind, value):
    """The SDK's type drops a key that it does not know, and checks an iterable as it is read."""
    adapter = TypeAdapter(kind)

    def read(node):
        if isinstance(node, dict):
            return {key: read(each) for key, each in node.items()}
        return list(map(read, node)) if isinstance(node, list | Iterator) else node

    assert read(adapter.validate_python(value)) == value


def use(name, arguments):
    return {"type": "tool_use", "id": f"use_{name}", "name": name, "input": arguments}


def anthropic_run(server, catalog, **settings):
    server.send_blocks(use("search_tools", SEARCH), stop="tool_use")
    server.send_blocks(use("get_exchange_rate", {"pair": "USD/EUR"}), stop="tool_use")
    server.send_blocks({"type": "text", "text": "0.9"})
    return Agent(server.model("anthropic", **settings), catalog).run("Dollars to euros?")


def responses_run(server, catalog, called):
    search = {"type": "tool_search_call", "id": "ts_1", "call_id": "s", "execution": "client"}
    server.send({"output": [search | {"status": "completed", "arguments": SEARCH}]})
    server.send(called)
    server.send(
        {"output": [{"type": "message", "content": [{"type": "output_text", "text": "0.9"}]}]}
    )
    return Agent(server.model("openai", defer_tools=True), catalog).run("Dollars to euros?")


def direct_call():
    call = {"type": "function_call", "call_id": "c", "name": "get_exchange_rate"}
    return {"output": [call | {"namespace": call["name"], "arguments": '{"pair":"USD/EUR"}'}]}


def test_anthropic_loads_what_our_search_found(server, catalog):
    run = anthropic_run(server, catalog, defer_tools=True)

    first, _, last = server.bodies
    marks = [(t["name"], "defer_loading" in t, "cache_control" in t) for t in first["tools"]]
    assert marks == [
        ("search_tools", False, False),
        ("today", False, True),
        ("get_exchange_rate", True, False),
        ("close_account", True, False),
    ]
    assert "call_with" not in first["tools"][0]["description"]
    assert json.dumps(last["tools"]) == json.dumps(first["tools"])
    found, answered = (last["messages"][at]["content"][0]["content"] for at in (2, 4))
    assert found == [{"type": "tool_reference", "tool_name": "get_exchange_rate"}]
    assert (answered, run.text, run.errors) == ("USD/EUR is 0.9", "0.9", 0)
    assert_typed(list[ToolParam], last["tools"])
    assert_typed(list[MessageParam], last["messages"])


def test_nothing_is_deferred_unless_asked(server, catalog):
    anthropic_run(server, catalog)
    assert "defer_loading" not in json.dumps(server.bodies)
    assert "call_read_tool" in [each["name"] for each in server.bodies[0]["tools"]]


def test_what_policy_hides_is_not_sent(server, catalog):
    anthropic_run(server, restrict(catalog, Policy(deny=["close_account"])), defer_tools=True)
    assert "close_account" not in json.dumps(server.bodies)


def test_a_direct_call_is_still_put_to_the_approver(server, catalog):
    server.send_blocks(use("close_account", {"account": "A1"}), stop="tool_use")
    server.send_blocks({"type": "text", "text": "I cannot."})
    model = server.model("anthropic", defer_tools=True)
    run = Agent(model, catalog, approve=lambda request: False).run("Close A1")
    assert run.conversation.messages[2].tool_results[0].failure == "denied"


def test_responses_loads_what_our_search_found(server, catalog):
    run = responses_run(server, catalog, direct_call())

    first, _, last = server.bodies
    assert [(t["type"], t.get("name")) for t in first["tools"]] == [
        ("tool_search", None),
        ("function", "today"),
    ]
    assert (first["tools"][0]["execution"], last["tools"]) == ("client", first["tools"])
    _, search, found, called, answered = last["input"]
    assert (search["arguments"], found["call_id"]) == (SEARCH, "s")
    assert [(t["name"], t["defer_loading"]) for t in found["tools"]] == [
        ("get_exchange_rate", True)
    ]
    assert (called["namespace"], answered["output"]) == ("get_exchange_rate", "USD/EUR is 0.9")
    assert (run.text, run.errors) == ("0.9", 0)
    for item in [*last["tools"], *last["input"][1:]]:
        assert_typed(RESPONSES_TYPES[item["type"]], item)


def test_a_recorded_call_to_a_loaded_tool_runs_and_goes_back_whole(server, catalog, shared_data):
    recorded = json.loads(
        (shared_data / "wire/openai-responses/tool_search_then_call.json").read_text()
    )
    responses_run(server, catalog, recorded)
    called, answered = server.bodies[-1]["input"][-2:]
    assert (called, answered["output"]) == (recorded["output"][0], "USD/EUR is 0.9")


def test_the_conversation_goes_on_without_deferral_and_with_another_provider(server, catalog):
    saved = responses_run(server, catalog, direct_call()).conversation.to_json()
    server.send({"output": []})
    server.send_blocks()
    for model in (server.model("openai"), server.model("anthropic", defer_tools=True)):
        Agent(model, catalog).run("Sure?", conversation=Conversation.from_json(saved))
    plain, other = server.bodies[-2:]
    assert "tool_search" not in json.dumps(plain)
    assert plain["input"][1]["name"] == "search_tools"
    assert other["messages"][2]["content"][0]["content"][0]["type"] == "tool_reference"


@pytest.mark.parametrize("provider", ["openai-chat", "ollama", "gemini"])
def test_a_provider_that_cannot_defer_says_so(provider):
    with pytest.raises(InputError, match="only 'anthropic:' and 'openai:' can"):
        resolve_model(f"{provider}:m", api_key="unused", defer_tools=True)
