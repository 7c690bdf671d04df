"""What real servers do that the recordings do not show."""

import asyncio

import pytest

from toolhone.core import ToolCall, ToolResult
from toolhone.models import Message, ModelError, Usage, adapter

HELLO = Message.user("hi")


def complete(model, *messages, **keywords):
    return asyncio.run(model.complete(messages or [HELLO], **keywords))


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def call(arguments, name="f", **fields):
    return {**fields, "type": "function", "function": {"name": name, "arguments": arguments}}


def echo(server, model, reply):
    """The request that follows a reply."""
    server.send({"choices": [{"message": {}}], "content": [], "output": []})
    results = [ToolResult(call_id=c.id, name=c.name, text="ok") for c in reply.calls]
    complete(model, HELLO, reply.message, Message.results(results))
    return server.bodies[-1]


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(adapter, "_STREAM_RETRY_DELAYS", (0, 0))


@pytest.mark.parametrize("ids", [("k1", "k2"), (None, None), ("same", "same")])
def test_streamed_calls_that_share_an_index_stay_apart(server, ids):
    server.send_events(
        chunk(tool_calls=[call('{"n":1}', index=0, id=ids[0])]),
        chunk(tool_calls=[call('{"n":2}', index=0, id=ids[1])]),
        chunk("stop"),
    )
    reply = complete(server.model("openai-chat"), on_text=print)
    assert [c.arguments for c in reply.calls] == [{"n": 1}, {"n": 2}]
    assert len({c.id for c in reply.calls}) == 2
    assert reply.stop == "tool_calls"


def test_a_stream_may_repeat_the_id_and_name_in_every_piece(server):
    pieces = [chunk(tool_calls=[call(part, index=0, id="k")]) for part in ('{"n"', ":1", "}")]
    server.send_events(*pieces, chunk("tool_calls"))
    reply = complete(server.model("openai-chat"), on_text=print)
    assert reply.calls == (ToolCall("k", "f", {"n": 1}),)


@pytest.mark.parametrize("streamed", [False, True])
def test_chat_reasoning_fields_go_back_in_place(server, streamed):
    entry = call("{}", id="k", extra_content={"google": {"thought_signature": "s1"}})
    if streamed:
        thoughts = [chunk(role="assistant", reasoning_content=part) for part in "r1"]
        server.send_events(*thoughts, chunk("stop", tool_calls=[{**entry, "index": 0}]))
    else:
        server.send_chat(reasoning_content="r1", tool_calls=[entry])
    model = server.model("gemini")

    sent = echo(server, model, complete(model, on_text=print if streamed else None))

    assert sent["messages"][1] == {
        "role": "assistant",
        "content": None,
        "reasoning_content": "r1",
        "tool_calls": [entry],
    }


@pytest.mark.parametrize(
    ("given", "arguments", "replayed"),
    [
        ("", {}, "{}"),
        (None, {}, "{}"),
        ("null", {}, "{}"),
        ({"a": "ñ"}, {"a": "ñ"}, '{"a": "ñ"}'),
        ('{"prefix": "tmp/', '{"prefix": "tmp/', "{}"),
        ("[1]", "[1]", "{}"),
    ],
)
def test_odd_arguments_leave_a_valid_history(server, given, arguments, replayed):
    server.send_chat(tool_calls=[call(given, id="k")])
    model = server.model("openai-chat")
    reply = complete(model)
    assert reply.calls[0].arguments == arguments
    assert echo(server, model, reply)["messages"][1]["tool_calls"] == [call(replayed, id="k")]


def test_streamed_thinking_goes_back_with_its_signature(server):
    def block(index, start, *deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}

    use = {"type": "tool_use", "id": "t", "name": "f", "input": {}}
    redacted = {"type": "redacted_thinking", "data": "xyz"}
    usage = {"input_tokens": 5, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 5}
    server.send_events(
        {"type": "message_start", "message": {"usage": usage}},
        *block(
            0, {"type": "thinking", "thinking": ""}, {"type": "signature_delta", "signature": "sig"}
        ),
        *block(1, redacted),
        *block(2, {"type": "text", "text": ""}),
        *block(3, use),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 9},
        },
    )
    model = server.model("anthropic")
    reply = complete(model, on_text=print)

    assert reply.usage == Usage(100, 9, 90)
    thinking = {"type": "thinking", "thinking": "", "signature": "sig"}
    assert echo(server, model, reply)["messages"][1]["content"] == [thinking, redacted, use]


def test_encrypted_reasoning_is_taken_from_the_done_event(server):
    reasoning = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "whole"}
    use = {"type": "function_call", "id": "fc", "call_id": "k", "name": "f", "arguments": "{}"}
    partial = {**reasoning, "encrypted_content": "wh"}
    server.send_events(
        {"type": "response.output_item.added", "item": partial},
        {"type": "response.output_item.done", "item": reasoning},
        {"type": "response.output_item.done", "item": use},
        {"type": "response.completed", "response": {"output": [partial, use]}},
    )
    model = server.model("openai")
    assert echo(server, model, complete(model, on_text=print))["input"][1:3] == [reasoning, use]


def test_an_anthropic_call_cut_off_by_the_limit_is_not_passed_as_whole(server):
    whole = {"type": "tool_use", "id": "a", "name": "f", "input": {"n": 1}}
    server.send_blocks(whole, {**whole, "id": "b", "input": {}}, stop="max_tokens")
    reply = complete(server.model("anthropic"))
    assert [c.arguments for c in reply.calls] == [{"n": 1}, "{"]
    assert reply.stop == "max_tokens"


def test_another_models_history_is_made_legal_for_anthropic(server):
    server.send_chat(reasoning_content="private", tool_calls=[call("{}", id="functions.f:0")])
    asked = complete(server.model("openai-chat")).message
    failed = Message.results(
        [ToolResult(call_id="functions.f:0", name="f", text="", failure="tool_error")]
    )
    server.send_blocks()

    complete(server.model("anthropic"), HELLO, asked, failed, asked, failed)

    blocks = [message["content"][0] for message in server.bodies[1]["messages"][1:]]
    ids = [block.get("id") or block["tool_use_id"] for block in blocks]
    assert ids == ["functions_f_0", "functions_f_0", "functions_f_0_1", "functions_f_0_1"]
    assert blocks[1]["is_error"] and blocks[1]["content"]
    assert "private" not in str(server.bodies[1])


def test_gemini_gets_a_stand_in_signature_for_calls_it_did_not_make(server):
    server.send_chat(content="ok")
    complete(server.model("gemini"), HELLO, Message.assistant(calls=[ToolCall("k", "f", {})]))
    assert "thought_signature" in str(server.bodies[0]["messages"][1]["tool_calls"][0])


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_images_in_results_reach_the_model(server, provider):
    image = {"type": "image", "mimeType": "image/png", "data": "QUJD"}
    result = ToolResult(call_id="k", name="f", text="a chart", content=(image,))
    server.send({"content": [], "output": []})
    asked = Message.assistant(calls=[ToolCall("k", "f", {})])
    complete(server.model(provider), HELLO, asked, Message.results([result]))
    assert "QUJD" in str(server.bodies[0]) and "a chart" in str(server.bodies[0])


@pytest.mark.parametrize(
    ("provider", "body", "stop"),
    [
        ("openai-chat", {"choices": [{"message": {}, "finish_reason": "length"}]}, "max_tokens"),
        ("openai-chat", {"choices": [{"message": {"refusal": "No."}}]}, "refusal"),
        (
            "openai",
            {"output": [], "incomplete_details": {"reason": "max_output_tokens"}},
            "max_tokens",
        ),
        ("anthropic", {"content": [], "stop_reason": "pause_turn"}, "pause"),
        ("anthropic", {"content": [], "stop_reason": "refusal"}, "refusal"),
    ],
)
def test_stop_reasons(server, provider, body, stop):
    server.send(body)
    assert complete(server.model(provider)).stop == stop


def test_an_error_inside_a_stream_is_retried(server, no_waiting):
    server.send_events({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}})
    server.send_events({"type": "message_delta", "delta": {"stop_reason": "end_turn"}})
    assert complete(server.model("anthropic", max_retries=1), on_text=print).stop == "end"
    assert len(server.bodies) == 2


def test_a_stream_that_breaks_after_text_is_an_error_and_is_not_repeated(server, no_waiting):
    server.send_events(chunk(content="Half an ans"))
    pieces = []
    with pytest.raises(ModelError, match="ended before"):
        complete(server.model("openai-chat", max_retries=2), on_text=pieces.append)
    assert pieces == ["Half an ans"]


def test_the_sdk_retries_an_overloaded_server(server):
    server.send({"error": {"type": "overloaded_error"}}, 529)
    server.send_blocks({"type": "text", "text": "ok"})
    assert complete(server.model("anthropic", max_retries=1)).text == "ok"


@pytest.mark.parametrize(
    ("body", "kind", "says"),
    [
        ({"error": {"code": 502, "message": "upstream fell"}}, "application/json", "upstream fell"),
        (b"<html>Sign in</html>", "text/html", "base URL"),
        (b"{broken", "application/json", "base URL"),
        ({"choices": []}, "application/json", "base URL"),
    ],
)
def test_a_200_that_is_no_reply_is_an_error(server, body, kind, says):
    server.send(body, kind=kind)
    with pytest.raises(ModelError, match=says):
        complete(server.model("openai-chat"))


def test_an_empty_account_is_not_retryable(server):
    server.send({"error": {"code": "insufficient_quota", "message": "Pay"}}, 429)
    with pytest.raises(ModelError) as caught:
        complete(server.model("openai"))
    assert not caught.value.retryable


@pytest.mark.parametrize("provider", ["openai-chat", "anthropic"])
def test_a_server_that_does_not_stream_still_gives_its_text(server, provider):
    blocks = [{"type": "text", "text": "Whole."}]
    server.send({"choices": [{"message": {"content": "Whole."}}], "content": blocks})
    pieces = []
    assert complete(server.model(provider), on_text=pieces.append).text == "Whole."
    assert pieces == ["Whole."]
