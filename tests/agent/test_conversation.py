import json

import pytest

from toolhone import Agent, Catalog, InputError, ToolCall, load, tool
from toolhone.agent import Conversation
from toolhone.core.catalog import Layout
from toolhone.models import Message, Reply, ScriptedModel
from toolhone.models.protocol import Native

TOPICS = {
    "get_weather": "Tell the weather forecast for a city.",
    "send_invoice": "Send an invoice to a customer.",
    "play_song": "Play a song on the speaker.",
    "book_flight": "Book a flight between two airports.",
}
TOOLS = [tool(lambda: "hecho ✓", name=name, description=text) for name, text in TOPICS.items()]
SIGNED = Reply(Message("assistant", "Hi.", native=Native("scripted", [{"signature": "s"}])))


@pytest.fixture(autouse=True)
def keywords_only(monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")


def shown(request):
    return [spec.name for spec in request.tools]


def test_a_saved_conversation_continues_where_it_was(tmp_path):
    model = ScriptedModel([ToolCall("1", "play_song", ""), SIGNED, "Again."])
    agent = Agent(model, TOOLS, system="Sé breve.")
    first = agent.run("Música, por favor").conversation
    first.save(path := tmp_path / "chat.json")

    agent.run("Otra", conversation=Conversation.load(path))

    assert Conversation.load(path).to_json() == first.to_json()
    assert model.requests[2].messages[3] == SIGNED.message
    assert "hecho ✓" in path.read_text(encoding="utf-8")
    assert path.stat().st_mode & 0o077 == 0
    assert len(first.messages) == 4


def test_top_k_keeps_its_list_and_a_later_request_brings_the_tool_it_needs():
    model = ScriptedModel(
        [ToolCall("1", "get_weather"), "Sun.", ToolCall("2", "send_invoice"), "Sent."]
    )
    agent = Agent(model, Catalog(TOOLS, layout=Layout("top-k", k=1)))
    saved = agent.run("What is the weather forecast?").conversation.to_json()

    run = agent.run("Now send the invoice", conversation=Conversation.from_json(saved))

    first = ["get_weather", "search_tools", "call_tool"]
    assert list(map(shown, model.requests)) == [first] * 4
    assert "send_invoice" in model.requests[2].last.text
    assert (run.tool_calls, run.errors) == (1, 0)


def test_the_search_layout_finds_and_calls_with_approval_by_operation():
    script = [
        ToolCall("1", "search_tools", {"query": "invoice"}),
        ToolCall("2", "call_write_tool", {"name": "send_invoice"}),
        "Sent.",
    ]
    asked = []
    catalog = Catalog(TOOLS, layout=Layout("search"))
    run = Agent(ScriptedModel(script), catalog, approve=lambda r: not asked.append(r)).run("Bill")
    assert "send_invoice" in run.conversation.messages[2].tool_results[0].text
    assert ([request.operation for request in asked], run.errors) == (["send_invoice"], 0)


def test_a_tool_added_later_does_not_change_a_conversations_list():
    first = Agent(ScriptedModel([SIGNED]), TOOLS[:1]).run("Hello")
    Agent(model := ScriptedModel(["Yes."]), TOOLS).run("Still?", conversation=first.conversation)
    assert shown(model.requests[0]) == ["get_weather"]
    assert model.requests[0].messages[1].native


@pytest.mark.parametrize(
    "settings",
    [
        {"tools": TOOLS, "name": "other"},
        {"tools": TOOLS, "system": "Another role."},
        {"tools": TOOLS[1:]},
    ],
)
def test_another_agent_shows_its_own_tools_and_drops_signed_reasoning(settings):
    first = Agent(ScriptedModel([SIGNED]), TOOLS[:1]).run("Hello")
    agent = Agent(model := ScriptedModel(["Yes."]), **settings)
    agent.run("Still?", conversation=first.conversation)
    assert shown(model.requests[0]) == agent.catalog.names
    assert model.requests[0].messages[1] == Message.assistant("Hi.")


def test_the_first_format_still_opens(repo):
    conversation = Conversation.load(repo / "tests/formats/conversation-v1.json")
    assert conversation.request == "What is 25 * 4?"
    assert conversation.messages[2].tool_results[0].text == "100"
    assert conversation.messages[1].native.model == "ollama:llama3.2"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (json.dumps({"version": 2, "turns": []}), "version 2.*Upgrade"),
        ('{"version": 1,\n "messages": [', r"chat\.json:2: .*not valid JSON"),
        (json.dumps({"version": 1, "messages": [{"role": "system"}]}), r"messages\.0\.role"),
        ("[]", "not a conversation"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(tmp_path, text, says):
    (path := tmp_path / "chat.json").write_text(text)
    with pytest.raises(InputError, match=says):
        Conversation.load(path)


def test_calls_without_results_are_refused_before_a_provider_does():
    broken = Conversation([Message.user("Go"), Message.assistant(calls=[ToolCall("1", "f")])])
    with pytest.raises(InputError, match="no results"):
        Agent(ScriptedModel([])).run("And?", conversation=broken)


def with_precedents(tmp_path, policy=""):
    (tmp_path / "tools.py").write_text(
        "".join(f'def {name}() -> str:\n    """{text}"""\n' for name, text in TOPICS.items())
    )
    (tmp_path / "plan.yaml").write_text(
        "sources: [tools.py]\nlayout: {precedents: 1}\n"
        f"examples: {{get_weather: [rain in Lima], send_invoice: [bill Ana]}}\n{policy}"
    )
    return load(tmp_path / "plan.yaml")


def test_each_request_keeps_its_precedents_and_the_conversation_its_own_words(tmp_path):
    model = ScriptedModel(["Shall I look?", "Sun."])
    agent = Agent(model, with_precedents(tmp_path))

    run = agent.run("yes", conversation=agent.run("rain in Quito").conversation)

    first, second = model.requests
    assert '"rain in Lima" → get_weather' in first.messages[0].text
    assert second.messages[0] == first.messages[0]
    assert second.messages[2].text.endswith('"rain in Lima" → get_weather\n\nRequest: yes')
    said = [message.text for message in run.conversation.messages]
    assert said == ["rain in Quito", "Shall I look?", "yes", "Sun."]


def test_a_later_policy_takes_its_operation_out_of_earlier_precedents(tmp_path):
    earlier = Agent(ScriptedModel(["Done."]), with_precedents(tmp_path)).run("bill Eva")
    model = ScriptedModel(["No."])
    agent = Agent(model, with_precedents(tmp_path, "policy: {deny: [send_invoice]}"))
    agent.run("again", conversation=earlier.conversation)
    assert not any("send_invoice" in message.text for message in model.requests[0].messages)
