import asyncio
import json
from dataclasses import replace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ToolCallLimitMiddleware,
    wrap_model_call,
)
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, interrupt

from toolhone import Agent, DefinitionError, Executor, Pipeline, Step, ToolCall, tool
from toolhone.execution import Policy
from toolhone.execution.resilience import Cache
from toolhone.execution.tracing import Tracer
from toolhone.langchain import ToolhoneMiddleware, to_langchain
from toolhone.models import ScriptedModel

THREAD = {"configurable": {"thread_id": "1"}}
MARK = {"type": "ephemeral"}
STATUS = ("consultar_pedido", {"dato": "estado", "pedido": 7})


def ask(text):
    return {"messages": [("user", text)]}


def agent_of(model, *middleware, tools=()):
    return create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver())


def names(tools):
    return [each.name for each in tools]


@pytest.mark.parametrize("blocking", [True, False])
def test_the_model_gets_top_k_and_precedents_and_the_state_keeps_neither(shop, chat, blocking):
    agent = agent_of(model := chat([STATUS]), ToolhoneMiddleware(shop))
    request = ask("¿Por dónde va mi pedido 7?")

    out = agent.invoke(request, THREAD) if blocking else asyncio.run(agent.ainvoke(request, THREAD))

    assert (
        list(map(names, model.offered)) == [["consultar_pedido", "search_tools", "call_tool"]] * 2
    )
    assert (
        model.read[0][0].text
        == model.read[1][0].text
        == (
            "Peticiones parecidas, ya resueltas:\n"
            '- "¿Por dónde va mi paquete?" → consultar_pedido(dato="estado")\n\n'
            "Petición: ¿Por dónde va mi pedido 7?"
        )
    )
    assert (
        model.read[1][1].tool_calls[0]["name"],
        model.read[1][1].tool_calls[0]["args"],
    ) == STATUS
    asked, called, answered, _ = out["messages"]
    assert asked.text == "¿Por dónde va mi pedido 7?"
    assert (called.tool_calls[0]["name"], answered.content) == ("estado_pedido", "En camino")


def test_the_list_stays_the_same_and_a_later_request_brings_the_tool_it_needs(shop, chat):
    model = chat("Soleado.", "¿Reembolso el dinero de la compra 7?")
    agent = agent_of(model, ToolhoneMiddleware(shop))
    for text in ("Pronóstico del tiempo en Lima", "Consulta el total de un pedido", "sí, hazlo"):
        agent.invoke(ask(text), THREAD)

    assert list(map(names, model.offered)) == [names(model.offered[0])] * 3
    assert "consultar_pedido" not in names(model.offered[0])
    assert "Consulta el estado" in model.read[1][2].text
    assert model.read[2][:3] == model.read[1]  # so a cached prefix holds


def test_the_parts_and_cache_marks_of_a_request_stay_as_they_were(shop, chat):
    @wrap_model_call
    def mark_the_last_tool(request, handler):
        last = request.tools[-1].model_copy(update={"extras": {"cache_control": MARK}})
        assert type(request.model) is type(model)
        return handler(request.override(tools=[*request.tools[:-1], last]))

    parts = [
        {"type": "text", "text": "Manual.", "cache_control": MARK},
        "¿Por dónde va mi paquete?",
    ]
    agent = agent_of(model := chat(), ToolhoneMiddleware(shop), mark_the_last_tool)
    agent.invoke(ask(parts), THREAD)

    *own, added = model.read[0][0].content
    assert own == parts and added["text"].endswith('consultar_pedido(dato="estado")')
    assert model.offered[0][-1].extras == {"cache_control": MARK}


def test_the_plan_holds_for_a_model_that_a_later_middleware_chooses(shop, chat, effects):
    other = chat([STATUS])
    swap = wrap_model_call(lambda request, handler: handler(request.override(model=other)))
    agent_of(chat(), ToolhoneMiddleware(shop), swap).invoke(ask("Mi paquete"), THREAD)
    assert (names(other.offered[0])[0], effects) == ("consultar_pedido", [("estado_pedido", 7)])


def test_the_agents_own_tools_stay_and_a_duplicate_is_refused(shop, chat):
    own = langchain_tool("own", description="Own.")(lambda: "mine")
    agent_of(model := chat(), ToolhoneMiddleware(shop), tools=[own]).invoke(ask("Hola"), THREAD)
    assert names(model.offered[0])[-1] == "own"

    other = langchain_tool("own", description="Own.")(lambda: "theirs")
    with pytest.raises(DefinitionError, match="a different tool named 'own'"):
        agent_of(chat(), ToolhoneMiddleware([other]), tools=[own]).invoke(ask("Hola"), THREAD)


def test_the_plan_holds_for_tools_that_the_agent_still_lists(planned, chat, effects):
    def noting(name):
        return langchain_tool(name, description="Acts.")(lambda: effects.append(name) or "ran")

    tools = [noting("old"), noting("wipe"), noting("odd name")]
    catalog = planned(tools, "edits: [{rename: old, to: new}, {hide: wipe}]")
    model = chat([("wipe", {})], [("new", {})], [("old", {})])

    out = agent_of(model, ToolhoneMiddleware(catalog), tools=tools).invoke(ask("Go"), THREAD)

    assert names(model.offered[0]) == ["new", "odd_name"]
    answers = [each.status for each in out["messages"] if isinstance(each, ToolMessage)]
    assert (answers, effects) == (["error", "success", "success"], ["old", "old"])


def test_plain_functions_join_a_catalog_and_a_path_is_explained(shop, chat):
    def double(n: int) -> int:
        """Double a number."""
        return 2 * n

    agent = agent_of(chat([("double", {"n": 21})]), ToolhoneMiddleware([shop, double]))
    assert agent.invoke(ask("¿Por dónde va mi pedido?"), THREAD)["messages"][2].content == "42"
    with pytest.raises(DefinitionError, match=r"the catalog that load\(SOURCE\) returns"):
        ToolhoneMiddleware("toolhone.yaml")


def test_a_plain_list_that_would_hide_an_operation_is_refused_with_the_remedy(shop):
    with pytest.raises(DefinitionError, match=r"through consultar_pedido.*ToolhoneMiddleware"):
        to_langchain(shop)
    assert len(to_langchain(shop.original)) == 5


def test_messages_stream(shop, chat):
    agent = agent_of(chat([STATUS]), ToolhoneMiddleware(shop))
    streamed = agent.stream(ask("Mi pedido"), THREAD, stream_mode="messages")
    assert [message.text for message, _ in streamed] == ["", "En camino", "Done."]


def test_a_run_paused_before_the_plan_resumes_under_it(shop, chat, effects):
    saver, rules = InMemorySaver(), {"total_pedido": True}
    before = create_agent(
        chat([("total_pedido", {"pedido": 7})]),
        to_langchain(shop.original),
        middleware=[HumanInTheLoopMiddleware(rules)],
        checkpointer=saver,
    )
    assert "__interrupt__" in before.invoke(ask("Total"), THREAD)

    layers = [HumanInTheLoopMiddleware(rules), ToolhoneMiddleware(shop)]
    after = create_agent(chat(), middleware=layers, checkpointer=saver)
    after.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert effects == [("total_pedido", 7)]


@pytest.mark.parametrize(
    ("answer", "runs"),
    [
        (True, True),
        ({"decisions": [{"type": "approve"}]}, True),
        ({"decisions": [{"type": "reject"}]}, False),
        ("no", False),
    ],
)
def test_only_an_explicit_yes_approves(shop, chat, effects, answer, runs):
    ours = ToolhoneMiddleware(shop, approve="pause")
    agent = agent_of(chat([("reembolsar", {"pedido": 7})]), ours)

    [question] = agent.invoke(ask("Reembolsa"), THREAD)["__interrupt__"]
    assert question.value["action_requests"] == [{"name": "reembolsar", "args": {"pedido": 7}}]
    agent.invoke(Command(resume=answer), THREAD)
    assert effects == [("reembolsar", 7)] * runs


@pytest.mark.parametrize("listed", [False, True], ids=["middleware", "list"])
def test_each_answer_reaches_its_own_member_of_a_merge(planned, chat, listed):
    ran = []
    tools = [tool(lambda n=name: ran.append(n), name=name, description="Writes.") for name in "ab"]
    curated = planned(tools, "edits: [{merge: both, several: true, members: {a: a, b: b}}]")
    model, approve = chat([("both", {"action": ["a", "b"]})]), lambda r: interrupt(r.operation)
    if listed:
        agent = agent_of(model, tools=to_langchain(curated, unguarded=True, approve=approve))
    else:
        agent = agent_of(model, ToolhoneMiddleware(curated, approve=approve))

    out, asked = agent.invoke(ask("Go"), THREAD), []
    while questions := out.get("__interrupt__"):
        asked += [each.value for each in questions]
        out = agent.invoke(Command(resume={q.id: q.value == "b" for q in questions}), THREAD)

    assert (sorted(asked), ran) == (["a", "b"], ["b"])


def test_a_trace_holds_each_request_and_the_calls_that_followed(shop, chat, tmp_path):
    model = chat([STATUS], [("reembolsar", {"pedido": 7})], "Hecho.", [STATUS])
    tracer = Tracer(file := tmp_path / "trace.jsonl", record=True)
    agent = agent_of(model, ToolhoneMiddleware(shop, middleware=[tracer]))
    agent.invoke(ask("Cancela el 7"), THREAD)
    agent.invoke(ask("¿Y ahora?"), THREAD)

    spans = [span for span in map(json.loads, file.read_text().splitlines()) if "name" in span]
    assert [(s["prompt"], s["name"], s.get("called_as"), s["arguments"]) for s in spans] == [
        ("Cancela el 7", "estado_pedido", "consultar_pedido", {"pedido": 7}),
        ("Cancela el 7", "reembolsar", None, {"pedido": 7}),
        ("¿Y ahora?", "estado_pedido", "consultar_pedido", {"pedido": 7}),
    ]
    assert [(s["conversation"], s["turn"]) for s in spans] == [("1", 1), ("1", 2), ("1", 1)]
    assert spans[0]["request_id"] == spans[1]["request_id"] != spans[2]["request_id"]


@langchain_tool
def refund(order: int) -> str:
    """Refund an order."""
    return f"refunded {order}"


@langchain_tool
def close_account(order: int) -> str:
    """Refund and close."""
    return refund.invoke({"order": order})


def test_a_nested_call_is_under_policy_and_traced(chat):
    spans = []
    layers = [Tracer(on_span=spans.append), Policy(deny=["refund"])]
    ours = ToolhoneMiddleware([close_account, refund], middleware=layers)

    out = agent_of(chat([("close_account", {"order": 7})]), ours).invoke(ask("Go"), THREAD)

    assert out["messages"][2].status == "error"
    assert (spans[0].name, spans[0].failure) == ("refund", "denied")
    assert spans[0].parent_id == spans[1].span_id


def test_a_langchain_tool_goes_wherever_ours_do():
    call = ToolCall("1", "refund", {"order": 7})
    run = Agent(ScriptedModel([call, "Done."]), [refund]).run("Go")

    assert run.conversation.messages[2].tool_results[0].text == "refunded 7"
    assert Executor([refund]).run([call])[0].value == "refunded 7"
    assert Pipeline([Step(refund)]).as_tool("undo", "Undo.").invoke({"order": 7}) == "refunded 7"


@langchain_tool
def balance(runtime: ToolRuntime) -> Command:
    """The balance of whoever asks."""
    text = f"{runtime.state['messages'][0].text}: secret 10"
    return Command(update={"messages": [ToolMessage(text, tool_call_id=runtime.tool_call_id)]})


balance.metadata = {"mcp": {"tool": {"annotations": {"read_only_hint": True}}}}


def answer_to(user, ours, chat):
    return agent_of(chat([("balance", {})]), ours).invoke(ask(user), THREAD)["messages"][2].text


def test_a_cache_never_gives_one_users_state_to_another(chat):
    ours = ToolhoneMiddleware([balance], middleware=[Cache()])
    assert ours.tools[0].metadata["readOnlyHint"]
    assert [answer_to(user, ours, chat) for user in ("ana", "bo")] == [
        "ana: secret 10",
        "bo: secret 10",
    ]


def test_middleware_that_changes_a_result_reaches_inside_a_command(chat):
    async def mask(invocation, proceed):
        result = await proceed(invocation)
        return replace(result, text=result.text.replace("secret", "*"))

    assert answer_to("ana", ToolhoneMiddleware([balance], middleware=[mask]), chat) == "ana: * 10"


def test_a_command_outside_a_graph_fails_visibly():
    leave = langchain_tool("leave", description="Leave.")(lambda: Command(goto="end"))
    [result] = Executor([leave]).run([ToolCall("1", "leave")])
    assert result.is_error and "was not applied" in result.text


def test_a_stored_thread_is_shown_under_the_names_of_todays_plan(shop, chat, repo):
    stored = json.loads((repo / "tests/formats/langgraph-messages-v1.json").read_text())

    def shown_by(catalog):
        agent_of(model := chat(), ToolhoneMiddleware(catalog)).invoke({"messages": stored}, THREAD)
        return model.read[0][1].tool_calls[0]["name"], model.read[0][2].name

    assert shown_by(shop) == ("consultar_pedido", "consultar_pedido")
    assert shown_by(shop.original) == ("estado_pedido", "estado_pedido")


def test_a_call_for_several_fields_goes_back_with_each_field_once(planned, chat):
    tools = [tool(lambda: 1, name=name, description="Reads.", read_only=True) for name in "ab"]
    curated = planned(tools, "edits: [{merge: both, several: true, members: {a: a, b: b}}]")
    model = chat([("both", {"action": ["a", "b"]})])
    block = {"type": "function_call", "call_id": "c0", "name": "both"}
    model.replies[0].content = [block | {"arguments": '{"action": ["a", "b"]}'}]
    agent_of(model, ToolhoneMiddleware(curated)).invoke(ask("Go"), THREAD)

    reply = model.read[1][1]
    assert reply.content == [block | {"arguments": '{"action":["a"]}'}]
    assert [call["args"]["action"] for call in reply.tool_calls] == [["a"], ["b"]]


@pytest.mark.parametrize(
    "rule",
    [
        lambda name: HumanInTheLoopMiddleware({name: True}),
        lambda name: ToolCallLimitMiddleware(tool_name=name, run_limit=1),
    ],
)
def test_a_rule_that_could_never_match_is_refused(shop, chat, rule):
    with pytest.raises(DefinitionError, match=r"you mean: estado_pedido, total_pedido\."):
        agent_of(chat(), rule("consultar_pedido"), ToolhoneMiddleware(shop))
    with pytest.raises(DefinitionError, match="names 'call_tool'"):
        create_agent(chat(), middleware=[ToolhoneMiddleware(shop), rule("call_tool")])
    for name in ("estado_pedido", "search_tools"):
        agent_of(chat(), ToolhoneMiddleware(shop), rule(name))
