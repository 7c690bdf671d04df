"""Whole runs through the real SDKs, with LangChain's chat model among them."""

import json
from itertools import pairwise

import pytest
from langchain_openai import ChatOpenAI

from toolhone import Agent, tool
from toolhone.agent import Conversation, RunFailed
from toolhone.models import Usage
from toolhone.stdtools import calculator


def call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def langchain_model(server):
    return ChatOpenAI(model="m", base_url=server.url, api_key="unused", max_retries=0)


def test_requests_only_grow_also_across_a_save(server):
    thinking = {"type": "thinking", "thinking": "", "signature": "sig"}
    use = {"type": "tool_use", "id": "t", "name": "calculator", "input": {"expression": "25 * 4"}}
    server.send_blocks(thinking, use, stop="tool_use")
    for text in ("100", "Yes."):
        server.send_blocks(thinking, {"type": "text", "text": text})
    model = server.model("anthropic")

    saved = Agent(model, [calculator], system="Count.").run("25 * 4?").conversation.to_json()
    grown = Agent(model, [calculator, calculator.relabelled(name="late")], system="Count.")
    grown.run("Sure?", conversation=Conversation.from_json(saved))

    for before, after in pairwise(server.bodies):
        prefix = {**after, "messages": after["messages"][: len(before["messages"])]}
        assert json.dumps(prefix) == json.dumps(before)
    assert server.bodies[2]["messages"][1]["content"] == [thinking, use]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("make_model", [langchain_model, lambda s: s.model("openai-chat")])
def test_a_cut_off_call_does_not_run_and_its_sibling_does(server, make_model, streamed):
    purged = []
    purge = tool(lambda prefix="": purged.append(prefix), name="purge", description="Purge.")
    calls = [
        call("a", "calculator", '{"expression": "25*4"}'),
        call("b", "purge", '{"prefix": "tmp/'),
    ]
    if streamed:
        numbered = [{**each, "index": index} for index, each in enumerate(calls)]
        server.send_events(chunk(role="assistant", tool_calls=numbered), chunk("length"))
        server.send_events(chunk(role="assistant", content="10"), chunk("stop", content="0"))
    else:
        server.send_chat("length", tool_calls=calls)
        server.send_chat(content="100")

    agent = Agent(make_model(server), [calculator, purge])
    run = agent.run("Go", on_event=(lambda event: None) if streamed else None)

    asked, *answers = server.bodies[1]["messages"][1:]
    assert (run.text, purged) == ("100", [])
    assert asked["tool_calls"][1]["function"]["arguments"] == "{}"
    assert [answer["tool_call_id"] for answer in answers] == ["a", "b"]
    assert answers[0]["content"] == "100" and answers[1]["content"].startswith("Error: ")
    assert streamed or run.usage == Usage(14, 6)
    assert Conversation.from_json(run.conversation.to_json()).messages[1].native


def test_a_langchain_models_failure_is_a_model_error(server):
    server.send({"error": {"message": "No such model"}}, 404)
    with pytest.raises(RunFailed, match="No such model") as caught:
        Agent(langchain_model(server)).run("Go")
    assert caught.value.status == 404


@pytest.mark.parametrize("provider", ["openai-chat", "anthropic"])
def test_text_that_is_not_unicode_does_not_end_a_run(server, provider):
    listing = tool(lambda: "caf\udce9.txt", name="ls", description="List files.")
    use = {"type": "tool_use", "id": "a", "name": "ls", "input": {}}
    server.send({"choices": [{"message": {"tool_calls": [call("a", "ls", "")]}}], "content": [use]})
    server.send(
        {
            "choices": [{"message": {"content": "One."}}],
            "content": [{"type": "text", "text": "One."}],
        }
    )
    assert Agent(server.model(provider), [listing]).run("Go").ok
    assert "\udce9" not in json.dumps(server.bodies[1], ensure_ascii=False)


@pytest.mark.parametrize("make_model", [langchain_model, lambda s: s.model("openai-chat")])
def test_names_that_providers_refuse_never_reach_them(server, make_model):
    server.send_chat(tool_calls=[call("a", "anadir", ""), call("b", "made up.name", "")])
    server.send_chat(content="Hecho.")
    add = tool(lambda: "añadido", name="añadir", description="Añade.")

    run = Agent(make_model(server), [add]).run("Go")

    sent = server.bodies[1]
    named = [*sent["tools"], *sent["messages"][1]["tool_calls"]]
    assert [each["function"]["name"] for each in named] == ["anadir", "anadir", "made_up_name"]
    assert (sent["messages"][2]["content"], run.errors) == ("añadido", 1)
