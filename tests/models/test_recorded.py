"""The adapters against bodies recorded from the real APIs, through the real SDKs."""

import asyncio
import json

import pytest

from toolhone.core import ToolResult, ToolSpec
from toolhone.models import Message, ModelError

PROVIDERS = {"openai-chat": "openai-chat", "openai-responses": "openai", "anthropic": "anthropic"}
FAMILY = [("retrieve_entity_info", {"name": n}) for n in ("Alice", "Bob", "Charlie", "Daisy")]


@pytest.fixture
def wire(shared_data):
    return shared_data / "wire"


def complete(model, *messages, **keywords):
    return asyncio.run(model.complete(messages or [Message.user("hi")], **keywords))


@pytest.mark.parametrize(
    ("file", "calls", "tokens"),
    [
        ("openai-chat/tool_call.json", [("get_file", {})], (129, 19)),
        ("openai-chat/after_tool_results.json", [], (133, 19)),
        ("openai-chat/stream_tool_call.sse", [("get_capital", {"country": "UK"})], (53, 15)),
        (
            "openai-chat/stream_parallel_calls.sse",
            [("get_country", {}), ("get_product_name", {})],
            (364, 40),
        ),
        ("openai-responses/tool_call.json", [("get_user_country", {})], (36, 12)),
        ("openai-responses/after_tool_results.json", [], (335, 44)),
        (
            "openai-responses/stream_tool_call.sse",
            [("get_capital", {"country": "France"})],
            (255, 16),
        ),
        ("anthropic/tool_call.json", [("get_user_country", {})], (459, 38)),
        ("anthropic/after_tool_results.json", [], (771, 77)),
        ("anthropic/parallel_calls_with_text.json", FAMILY, (423, 202)),
        ("anthropic/stream_call_no_arguments.sse", [("best_language_to_learn", {})], (579, 41)),
        (
            "anthropic/stream_tool_call.sse",
            [("weather", {"latitude": "52.5200", "longitude": "13.4050"})],
            (633, 75),
        ),
        (
            "anthropic/stream_tool_search_then_call.sse",
            [("get_exchange_rate", {"from_currency": "USD", "to_currency": "EUR"})],
            (1591, 175),
        ),
    ],
)
def test_replies(server, wire, file, calls, tokens):
    server.send_file(wire / file)
    pieces = []
    on_text = pieces.append if file.endswith(".sse") else None

    reply = complete(server.model(PROVIDERS[file.split("/")[0]]), on_text=on_text)

    assert [(call.name, call.arguments) for call in reply.calls] == calls
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == tokens
    assert reply.stop == ("tool_calls" if calls else "end")
    assert calls or reply.text
    if on_text:
        assert "".join(pieces) == reply.text


def second_request(server, folder, first, answers):
    server.send_file(folder / first)
    server.send_file(folder / "after_tool_results.json")
    model, prompt = server.model(PROVIDERS[folder.name]), Message.user("hi")
    reply = complete(model, prompt)
    results = [
        ToolResult(call_id=call.id, name=call.name, text=answer)
        for call, answer in zip(reply.calls, answers, strict=True)
    ]
    tools = [ToolSpec("uptime", "Tell the uptime.", {"type": "object"})]
    complete(model, prompt, reply.message, Message.results(results), tools=tools)
    assert not {"temperature", "top_p", "tool_choice"} & server.bodies[1].keys()
    return server.bodies[1]


def accepted_request(folder):
    return json.loads((folder / "request_with_tool_results.json").read_text())


def test_chat_history_equals_an_accepted_request(server, wire):
    folder = wire / "openai-chat"
    sent = second_request(server, folder, "parallel_calls.json", ["true", "Success"])
    assert sent["messages"][1:] == accepted_request(folder)["messages"][2:]
    assert sent["tools"][0]["function"]["parameters"]["properties"] == {}


def test_anthropic_history_equals_an_accepted_request(server, wire):
    folder = wire / "anthropic"
    accepted = accepted_request(folder)["messages"]
    answers = [block["content"] for block in accepted[2]["content"]]
    sent = second_request(server, folder, "parallel_calls_with_text.json", answers)
    assert sent["messages"][1:] == accepted[1:]
    assert sent["max_tokens"] > 0
    assert server.headers[1]["anthropic-version"]


def test_responses_history_holds_an_accepted_request(server, wire):
    folder = wire / "openai-responses"
    accepted = accepted_request(folder)["input"][2:]
    answers = [item["output"] for item in accepted[2:]]
    sent = second_request(server, folder, "parallel_calls.json", answers)
    for ours, theirs in zip(sent["input"][1:], accepted, strict=True):
        assert ours.items() >= theirs.items()
    assert sent["tools"][0]["strict"] is False


@pytest.mark.parametrize(
    ("file", "history", "reply"),
    [
        ("anthropic/thinking_then_call.json", lambda b: b["messages"][1]["content"], "content"),
        ("openai-responses/tool_search_then_call.json", lambda b: b["input"][1:-1], "output"),
    ],
)
def test_a_reply_goes_back_unchanged(server, wire, file, history, reply):
    path = wire / file
    sent = second_request(server, path.parent, path.name, ["ok"])
    assert history(sent) == json.loads(path.read_text())[reply]


@pytest.mark.parametrize(
    ("provider", "file", "status", "says", "retryable"),
    [
        ("openai", "openai-responses/error_401.json", 401, "Set OPENAI_API_KEY", False),
        ("openai", "openai-responses/error_400_invalid_parameter.json", 400, "minimum", False),
        ("openai-chat", "openai-chat/error_404_model.json", 404, "model's name", False),
        ("openai-chat", "openai-chat/error_400_unsupported_value.json", 400, "developer", False),
        ("openai-chat", "openai-chat/error_429_openrouter.json", 429, "rate-limited", True),
        ("anthropic", "anthropic/error_401.json", 401, "Set ANTHROPIC_API_KEY", False),
        ("anthropic", "anthropic/error_404_model.json", 404, "model's name", False),
        ("anthropic", "anthropic/error_400_prompt_too_long.json", 400, "too long", False),
        ("gemini", "gemini/error_400_bad_key.json", 400, "Set GEMINI_API_KEY", False),
        ("gemini", "gemini/error_404_model.json", 404, "model's name", False),
        ("gemini", "gemini/error_429_quota.json", 429, "quota", True),
    ],
)
def test_errors(server, wire, provider, file, status, says, retryable):
    server.send_file(wire / file, status)
    with pytest.raises(ModelError, match=says) as caught:
        complete(server.model(provider))
    assert (caught.value.status, caught.value.retryable) == (status, retryable)
