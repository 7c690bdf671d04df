"""Where one provider differs from another that speaks the same protocol."""

import asyncio
import json
from enum import Enum

import pytest
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from toolhone import Agent, ToolSpec, tool
from toolhone.core.errors import InputError
from toolhone.models import Message, ModelError, ask, resolve_model
from toolhone.models.prompt_fit import DoesNotFit, check_tool_count


def complete(model, **keywords):
    return asyncio.run(model.complete([Message.user("hi")], **keywords))


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def charge_call(arguments='{"cents":5}', **fields):
    return {"type": "function", "function": {"name": "charge", "arguments": arguments}, **fields}


def stop_with(server, protocol, reason, streamed):
    """Half a sentence and a whole call, which end for this reason."""
    if protocol == "anthropic":
        use = {"type": "tool_use", "id": "k", "name": "charge", "input": {"cents": 5}}
        server.send_blocks({"type": "text", "text": "Half"}, use, stop=reason)
    elif protocol == "openai":
        said = {"type": "message", "content": [{"type": "output_text", "text": "Half"}]}
        call = {
            "type": "function_call",
            "call_id": "k",
            "name": "charge",
            "arguments": '{"cents":5}',
        }
        ending = {"status": "incomplete", "incomplete_details": {"reason": reason}}
        body = {"output": [said, call]} | ({"status": reason} if reason == "cancelled" else ending)
        if streamed:
            server.send_events({"type": "response.incomplete", "response": body})
        else:
            server.send(body)
    elif streamed:
        calls = [charge_call(id="k", index=0)]
        first = chunk(role="assistant", content="Half", tool_calls=calls)
        server.send_events(first, chunk(reason), chunk("stop"))
    else:
        server.send_chat(reason, content="Half", tool_calls=[charge_call(id="k")])


@pytest.fixture
def charged():
    return []


@pytest.fixture
def charge(charged):
    @tool
    def charge(cents: int) -> str:
        """Charge a card."""
        charged.append(cents)
        return "Charged."

    return charge


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("protocol", "reason"),
    [
        ("anthropic", "schema_enforcement_failed"),
        ("openai", "reasoning_deadline_exceeded"),
        ("openai", "max_messages"),
        ("openai", "cancelled"),
        ("openai-chat", "abort"),
        ("openai-chat", "error"),
        ("langchain", "abort"),
    ],
)
def test_an_unknown_stop_runs_nothing_and_is_named(
    server, charge, charged, protocol, reason, streamed
):
    stop_with(server, protocol, reason, streamed)
    model = (
        ChatOpenAI(model="m", base_url=server.url, api_key="unused", max_retries=0)
        if protocol == "langchain"
        else server.model(protocol)
    )
    run = Agent(model, [charge]).run("Pay", on_event=(lambda event: None) if streamed else None)
    assert (run.ok, run.stop, run.text, charged) == (False, "unknown_stop", "Half", [])
    assert f"'{reason}'" in run.reason


def test_half_an_answer_is_no_answer_to_a_question(server):
    server.send_chat("abort", content="Half")
    with pytest.raises(ModelError, match="'abort'"):
        asyncio.run(ask(server.model("openai-chat"), "Why?"))


@pytest.mark.parametrize(
    ("again", "cents"),
    [
        (charge_call(id="k", index=0), [5]),
        (charge_call('{"cents": 5}', id="k", index=1), [5]),
        (charge_call(index=0), [5]),
        (charge_call(id="other", index=1), [5, 5]),
        (charge_call(index=1), [5, 5]),
        (charge_call('{"cents":6}', id="k", index=0), [5, 6]),
    ],
)
def test_a_call_that_a_stream_sends_again_runs_once(server, charge, charged, again, cents):
    pieces = [
        charge_call('{"cents"', id="k", index=0),
        {"index": 0, "function": {"arguments": ":5}"}},
    ]
    server.send_events(
        *(chunk(tool_calls=[each]) for each in [*pieces, again]), chunk("tool_calls")
    )
    server.send_events(chunk("stop", content="Done."))
    Agent(server.model("openai-chat"), [charge]).run("Pay", on_event=lambda event: None)
    assert sorted(charged) == cents


def test_a_responses_item_that_comes_twice_is_one_call(server):
    item = {"type": "function_call", "call_id": "k", "name": "charge", "arguments": "{}"}
    done = {"type": "response.output_item.done", "item": item}
    server.send_events(done, done, {"type": "response.completed", "response": {"output": [item]}})
    assert len(complete(server.model("openai"), on_text=print).calls) == 1


@pytest.mark.parametrize(
    "contents",
    [
        [[{"type": "text", "text": "On "}], "shelf ", "3."],
        ["On ", [{"type": "text", "text": "shelf "}], "", "3."],
        [
            [{"type": "thinking", "thinking": "Hm"}],
            "On ",
            None,
            [{"type": "text", "text": "shelf 3."}],
        ],
    ],
)
def test_streamed_content_may_change_between_parts_and_text(server, contents):
    server.send_events(*(chunk(content=each) for each in contents), chunk("stop"))
    shown = []
    reply = complete(server.model("openai-chat"), on_text=shown.append)
    assert reply.text == "".join(shown) == "On shelf 3."
    assert ("Hm" in json.dumps(reply.message.native.payload)) == ("Hm" in json.dumps(contents))


@pytest.mark.parametrize(("provider", "sent"), [("openai-chat", 3), ("gemini", 0), ("ollama", 0)])
def test_openais_own_headers_go_only_to_openai(server, monkeypatch, provider, sent):
    monkeypatch.setenv("OPENAI_ORG_ID", "private-org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "private-project")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private-team")
    server.send_chat(content="ok")
    complete(server.model(provider))
    assert sum("private" in value for value in server.headers[0].values()) == sent


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Box(BaseModel):
    size: Size
    inside: "Box | None" = None


def test_ollama_gets_references_written_out(server):
    @tool
    def pack(outer: Size, inner: Size, box: Box) -> str:
        """Pack a box."""

    for provider in ("ollama", "openai-chat"):
        server.send_chat(content="ok")
        complete(server.model(provider), tools=[pack.spec])
    inlined, kept = (body["tools"][0]["function"]["parameters"] for body in server.bodies)
    assert "$ref" in json.dumps(kept)
    assert "$ref" not in json.dumps(inlined)
    parameters = inlined["properties"]
    for size in (parameters["outer"], parameters["inner"], parameters["box"]["properties"]["size"]):
        assert size["enum"] == ["small", "large"]


@pytest.mark.parametrize(
    ("options", "marker"),
    [
        ({}, {"type": "ephemeral"}),
        ({"cache_control": {"type": "ephemeral", "ttl": "1h"}}, {"type": "ephemeral", "ttl": "1h"}),
        ({"cache_control": None}, None),
    ],
)
def test_anthropic_caches_the_tools_and_the_conversation(server, options, marker):
    server.send_blocks()
    complete(server.model("anthropic", options=options), tools=[ToolSpec("a"), ToolSpec("b")])
    (body,) = server.bodies
    assert body.get("cache_control") == marker
    assert [each.get("cache_control") for each in body["tools"]] == [None, marker]


def test_a_temperature_for_anthropic_is_refused_with_the_reason(server):
    settings = {"api_key": "unused", "options": {"temperature": 0}}
    with pytest.raises(InputError, match=r"takes no sampling option.*--temperature"):
        resolve_model("anthropic:m", **settings)
    server.send({"error": {"message": "temperature: Extra inputs are not permitted"}}, 400)
    with pytest.raises(ModelError, match="Leave out temperature"):
        complete(server.model("anthropic", **settings))


def test_the_limit_of_128_tools_is_openais_own(server):
    specs = [ToolSpec(f"t{number}") for number in range(129)]
    for provider in ("openai-chat", "ollama", "gemini"):
        check_tool_count(server.model(provider), specs)
    hosted = resolve_model("openai-chat:m", api_key="unused")
    check_tool_count(hosted, specs[:128])
    with pytest.raises(DoesNotFit, match="at most 128 tools"):
        check_tool_count(hosted, specs)


@pytest.mark.parametrize(("counted", "warnings"), [(2050, 1), (11_100, 0)])
def test_a_prompt_that_the_server_cut_is_warned_of(server, caplog, counted, warnings):
    choice = {"message": {"content": "Yes."}, "finish_reason": "stop"}
    server.send({"choices": [choice], "usage": {"prompt_tokens": counted, "completion_tokens": 1}})
    Agent(server.model("ollama")).run("word " * 11_000)
    assert sum("cut the prompt short: it read 2,050" in m for m in caplog.messages) == warnings
