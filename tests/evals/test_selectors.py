import sys

import pytest

from toolhone import Agent, ToolCall
from toolhone.core.errors import InputError
from toolhone.core.loops import run_blocking
from toolhone.evals import Case, Runner, score_retrieval
from toolhone.evals.selectors import FunctionSelector
from toolhone.models import Message, Reply, ScriptedModel
from toolhone.models.wire import stop_for

WEATHER = Case("rain in Oslo", ("get_weather",))
CALL = {"name": "look_up", "args": {"action": "weather", "city": "Oslo"}, "id": "1"}


def scored(catalog, function):
    return run_blocking(Runner(FunctionSelector(function)).score(catalog, [WEATHER])).outcomes[0]


@pytest.mark.parametrize(
    ("answer", "chosen"),
    [
        ("get_weather", ("get_weather",)),
        (["get_weather", "mail"], ("get_weather", "send_mail")),
        (CALL, ("get_weather",)),
        ({"role": "assistant", "tool_calls": [CALL]}, ("get_weather",)),
        ("I cannot help with that.", ()),
        (None, ()),
    ],
)
def test_what_a_function_may_return(merged, answer, chosen):
    assert scored(merged, lambda query: answer).chosen == chosen


def test_an_agent_gets_stand_ins_and_is_scored_on_its_first_turn(merged):
    async def agent(query, tools):
        script = [ToolCall("1", "look_up", CALL["args"]), ToolCall("2", "mail", {"to": "x"}), "Ok."]
        return await Agent(ScriptedModel(script), tools=tools).arun(query)

    assert scored(merged, agent).chosen == ("get_weather",)
    assert scored(merged, lambda query, tools: tools["look_up"].invoke(CALL["args"])).right


def test_a_langgraph_agent(merged):
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
    from langchain_core.messages import AIMessage

    from toolhone.langchain import ToolhoneMiddleware

    class Chat(FakeMessagesListChatModel):
        def bind_tools(self, tools, **options):
            return self

    def graph(query, tools):
        model = Chat(responses=[AIMessage("", tool_calls=[CALL]), AIMessage("Done.")])
        return create_agent(model, middleware=[ToolhoneMiddleware(tools)]).invoke(
            {"messages": [("user", query)]}
        )

    assert scored(merged, graph).right


def test_a_function_that_raises_has_missed(catalog):
    outcome = scored(catalog, lambda query: 1 / 0)
    assert "ZeroDivisionError" in outcome.problem and not (outcome.error or outcome.whole)


def test_only_a_models_client_can_report_an_outage(catalog, server):
    import httpx
    import openai
    from langchain_core.language_models import GenericFakeChatModel
    from pydantic_ai.exceptions import ModelHTTPError

    def raising(error):
        raise error

    def is_left_out(function):
        outcome = scored(catalog, lambda query: function())
        assert not outcome.whole
        return outcome.error is not None

    server.answer = lambda request: 503
    with openai.OpenAI(base_url=server.url, api_key="k", max_retries=0) as client:
        assert is_left_out(lambda: client.chat.completions.create(model="m", messages=[]))
    chat = GenericFakeChatModel(messages=map(raising, [ConnectionResetError()]))
    assert is_left_out(lambda: chat.invoke("hi"))
    assert is_left_out(lambda: raising(ModelHTTPError(429, "m")))
    assert not is_left_out(lambda: raising(ModelHTTPError(400, "m")))
    assert not is_left_out(lambda: raising(BrokenPipeError()))
    assert not is_left_out(lambda: raising(httpx.ConnectError("my own database")))
    assert not is_left_out(lambda: raising(type("Busy", (Exception,), {"status": 503})()))


@pytest.mark.parametrize(
    ("text", "reason", "right"),
    [("Hi.", "stop", True), ("I wi", "length", False), ("", "stop", False)],
)
def test_an_agents_unfinished_reply_is_no_choice_of_no_tool(catalog, text, reason, right):
    from langchain_core.messages import AIMessage

    def graph(query):
        return {"messages": [AIMessage(text, response_metadata={"finish_reason": reason})]}

    def ours(query, tools):
        reply = Reply(Message.assistant(text), stop=stop_for(reason))
        return Agent(ScriptedModel([reply]), tools).run(query)

    for agent in (graph, ours):
        scores = run_blocking(Runner(FunctionSelector(agent)).score(catalog, [Case("hello")]))
        assert scores.whole_accuracy == right


def test_a_function_that_exits_has_missed(catalog):
    assert "SystemExit(3)" in scored(catalog, lambda query: sys.exit(3)).problem


@pytest.mark.parametrize("reference", ["pick", "no_such_module:pick", "json:nothing", "os:getcwd"])
def test_a_selector_that_cannot_be_used_is_bad_input(reference):
    with pytest.raises(InputError, match="selector"):
        FunctionSelector.load(reference)


def test_retrieval_ranks_operations_behind_a_merge(merged):
    cases = [
        Case("rain forecast", ("get_weather",)),
        Case("rain forecast temperature and shares", ("get_price",)),
        Case("email the shares", ("get_price", "send_mail")),
        Case("zebra"),
    ]
    scores = score_retrieval(merged, cases)
    assert [outcome.right for outcome in scores.outcomes] == [True, False, True, True]
    assert scores.recall_at_5 == 1
    assert scores.ndcg_at_5 == pytest.approx((1 + 0.6309 + 1) / 3, abs=1e-4)
    assert scores.confusions == [("get_price", "get_weather", 1)]


def test_examples_count_only_when_asked_for(catalog):
    taught = catalog.replace(examples={"get_recipe": ["what is for dinner"]})
    cases = [Case("dinner today?", ("get_recipe",))]
    assert score_retrieval(taught, cases).accuracy == 1
    assert score_retrieval(taught, cases, examples=False).accuracy == 0
