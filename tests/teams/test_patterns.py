import asyncio
import runpy
import sys
from types import SimpleNamespace

import pytest

from toolhone import Agent, DefinitionError, InputError, ToolCall, tool
from toolhone.agent import AgentRun, Conversation, Limits
from toolhone.core.spec import declared_bytes
from toolhone.models import ModelError, ScriptedModel, Usage
from toolhone.teams import AgentFanOut, AgentPipeline, Blackboard, Handoff, Supervisor
from toolhone.teams.ledger import Ledger

FOCUS = {"room": "Focus", "tier": "pro", "hours": 3}
QUOTE = ToolCall("q", "get_quote", FOCUS)
POLICY = ToolCall("p", "search_docs", {"query": "cancellation policy"})
BOTH = "quote Focus pro 3h and tell me the cancellation policy"


@pytest.fixture
def reservo(repo, monkeypatch):
    monkeypatch.syspath_prepend(repo / "examples/reservo")
    monkeypatch.delitem(sys.modules, "tools", raising=False)
    yield SimpleNamespace(**runpy.run_path(str(repo / "examples/reservo/teams.py")))
    del sys.modules["tools"]


def staff(request):
    """Makes the calls that its tools allow, and answers with what they returned."""
    names = [spec.name for spec in request.tools]
    if request.last.role == "tool":
        if "transfer_to_policy_agent" in names:
            note = request.last.tool_results[0].text
            return ToolCall("t", "transfer_to_policy_agent", {"note": note})
        return " | ".join(result.text for result in request.last.tool_results)
    asks = [ToolCall(name, name, {"request": BOTH}) for name in names if name.endswith("_agent")]
    return [call for call in (QUOTE, POLICY) if call.name in names] or asks


def agent(name, *script, tools=(), **options):
    return Agent(ScriptedModel(script, usage=Usage(10, 1)), tools, name=name, **options)


@pytest.mark.parametrize(
    ("setup", "model_calls", "hops"),
    [
        ("single", 2, 0),
        ("supervisor", 6, 2),
        ("pipeline", 4, 1),
        ("fan_out", 4, 0),
        ("handoff", 4, 1),
        ("blackboard", 4, 1),
    ],
)
def test_every_setup_of_the_example_finds_the_price_and_the_policy(
    reservo, setup, model_calls, hops
):
    model = ScriptedModel(staff, usage=Usage(100, 5))
    run = reservo.SETUPS[setup](model).run(BOTH)
    said = " ".join(answer.text for answer in run.answers)
    assert run.ok and '"price_cents":6000' in said and "free until 2 hours" in said
    total = run.ledger.total
    assert (total.model_calls, total.hops, total.errors) == (model_calls, hops, 0)
    assert (total.input_tokens, total.output_tokens) == (100 * model_calls, 5 * model_calls)
    assert total.declared_bytes == sum(declared_bytes(each.tools) for each in model.requests)
    if setup != "single":
        shown = [{spec.name for spec in each.tools} for each in model.requests]
        assert not any({"get_quote", "search_docs"} <= names for names in shown)


def test_the_example_books_only_at_the_quoted_price(reservo):
    wrong, right = (ToolCall("b", "book_room", FOCUS | {"price_cents": n}) for n in (7500, 6000))
    run = reservo.booking_agent(ScriptedModel([wrong, QUOTE, right, "Booked."])).run("Book Focus.")
    first, _, last = (m.tool_results[0] for m in run.conversation.messages if m.tool_results)
    assert "not the quoted price" in first.text
    assert (last.value.booking_id, last.value.quote.price_cents) == (1, 6000)
    assert "50%" in reservo.search_docs.invoke({"query": "What does a no-show cost?"})


@pytest.mark.parametrize("setup", ["single", "supervisor", "fan_out"])
def test_the_quote_and_the_policy_search_overlap(reservo, setup):
    """Neither call can end until the other has begun, so in a row they would time out."""
    both_running = asyncio.Barrier(2)

    async def meet(invocation, proceed):
        if invocation.name in ("get_quote", "search_docs"):
            await asyncio.wait_for(both_running.wait(), 10)
        return await proceed(invocation)

    team = reservo.SETUPS[setup](ScriptedModel(staff))
    for member in team.agents:
        member.middleware = (meet,)
    run = team.run(BOTH)
    assert run.ledger.total.errors == 0 and "6000" in run.text and "2 hours" in run.text


def test_a_supervisor_reads_answers_and_not_the_specialists_results():
    secret = tool(lambda: "raw rows", name="dig", read_only=True)
    worker = agent("worker", ToolCall("1", "dig"), "42", tools=[secret], description="Digs.")
    lead = agent("lead", ToolCall("2", "worker", {"request": "Dig."}), "It is 42.")
    run = Supervisor(lead, [worker]).run("How much?")
    assert [answer[:2] for answer in run.answers] == [("worker", "42"), ("lead", "It is 42.")]
    assert [(spec.name, spec.description) for spec in lead.model.requests[0].tools] == [
        ("worker", "Digs.")
    ]
    assert "raw rows" not in run.runs[0].conversation.to_json()
    assert [message.text for message in worker.model.requests[0].messages] == ["Dig."]


def test_a_pipeline_passes_each_answer_on_and_keeps_them_after_a_failure():
    agents = [agent("a", "draft"), agent("b", ModelError("down")), agent("c", "never")]
    run = AgentPipeline(agents).run("Write.")
    assert agents[1].model.requests[0].last.text == "Write.\n\na has answered:\ndraft"
    assert (run.stop, run.answers) == ("model_error", (("a", "draft", None), ("b", "", "down")))
    assert (run.ledger["a"].model_calls, run.ledger["c"].runs) == (1, 0)


def test_a_fan_out_keeps_the_order_and_loses_nothing_to_a_failure():
    running, most = set(), []

    async def answer(request):
        running.add(text := request.last.text)
        most.append(len(running))
        await asyncio.sleep(0.02 / int(text))
        running.remove(text)
        return {"2": ModelError("down"), "3": RuntimeError("bug")}.get(text, f"is {text}")

    run = AgentFanOut([Agent(ScriptedModel(answer))], concurrency=3).run(list("12345"))
    assert [(a.text, a.error) for a in run.answers] == [
        ("is 1", None), ("", "down"), ("", "RuntimeError: bug"), ("is 4", None), ("is 5", None),
    ]  # fmt: skip
    assert (run.stop, max(most), run.ledger.total.hops) == ("failed", 3, 0)


def test_a_fan_out_sends_each_task_to_the_agent_it_names():
    team = AgentFanOut([agent("a", "A"), agent("b", "B")])
    assert team.run({"b": "one", "a": "two"}).text == "B\n\nA"
    with pytest.raises(InputError, match="no agent 'c'"):
        team.run([("c", "three")])
    with pytest.raises(InputError, match="names no agent"):
        team.run(["four"])


def test_a_handoff_passes_what_was_said_and_goes_on_with_the_last_agent():
    dig = tool(lambda: "raw rows", name="dig", read_only=True)
    transfer = ToolCall("2", "transfer_to_billing", {"note": "Order 7 is late."})
    desk = agent("desk", ToolCall("1", "dig"), transfer, tools=[dig])
    billing = agent("billing", "Refunded.", "Five days.")
    team = Handoff([desk, billing])
    first = team.run("Refund me.")
    assert [message.text for message in billing.model.requests[0].messages] == [
        "User: Refund me.\n\ndesk: Passed to billing. Order 7 is late."
    ]
    second = team.run("When?", after=first)
    assert (first.text, first.value, second.text) == ("Refunded.", None, "Five days.")
    assert [m.text for m in billing.model.requests[1].messages][1:] == ["Refunded.", "When?"]
    assert (first.ledger.total.hops, second.ledger.total.hops) == (1, 0)


def test_a_handoff_stops_at_its_hop_limit():
    def bounce(request):
        return ToolCall("1", request.tools[0].name)

    agents = [Agent(ScriptedModel(bounce), name=name) for name in "ab"]
    run = Handoff(agents, max_hops=3).run("Help.")
    assert (run.stop, run.ledger.total.hops) == ("hop_limit", 3)
    assert "a -> b -> a -> b -> a" in run.reason


def test_routes_say_who_may_pass_to_whom():
    agents = [agent("a", ToolCall("1", "transfer_to_c")), agent("b"), agent("c", "Done.")]
    assert Handoff(agents, routes={"a": ["c"]}).run("Help.").text == "Done."
    assert [len(each.model.requests[0].tools) for each in (agents[0], agents[2])] == [1, 0]
    with pytest.raises(DefinitionError, match="'d', which is no agent"):
        Handoff(agents, routes={"a": ["d"]})


def post(key, text):
    return ToolCall("1", "post_to_board", {"key": key, "text": text})


def test_a_blackboard_shows_what_is_new_until_the_condition_holds():
    writer = agent("writer", post("draft", "v1"), "Posted.", post("draft", "v2"), "Posted.")
    critic = agent("critic", post("review", "too long"), "Posted.")
    run = Blackboard([writer, critic], until=lambda board: board["draft"] == "v2").run("Write.")
    assert (run.stop, run.value) == ("answered", {"draft": "v2", "review": "too long"})
    second_prompt = writer.model.requests[2].last.text
    assert "review: too long" in second_prompt and "v1" not in second_prompt
    assert all(request.system is None for request in critic.model.requests)


@pytest.mark.parametrize(("until", "stop"), [(None, "answered"), (lambda _: False, "stalled")])
def test_a_blackboard_ends_when_nothing_is_new(until, stop):
    run = Blackboard([agent("a", "A", "No more."), agent("b", "B")], until=until).run("Go.")
    assert (run.stop, run.value, len(run.runs)) == (stop, {"a": "A", "b": "B"}, 3)


def test_a_blackboard_stops_at_its_round_limit():
    def busy(request):
        return "Posted." if request.last.role == "tool" else post("k", str(next(numbers)))

    numbers = iter(range(99))
    agents = [Agent(ScriptedModel(busy), name=name) for name in "ab"]
    run = Blackboard(agents, max_rounds=2).run("Go.")
    assert (run.stop, len(run.runs)) == ("round_limit", 4)


PATTERNS = ["supervisor", "pipeline", "fan_out", "handoff", "blackboard"]


@pytest.mark.parametrize("setup", PATTERNS)
def test_one_limit_binds_the_whole_team(reservo, setup):
    model = ScriptedModel(staff)
    run = reservo.SETUPS[setup](model, limits=Limits(turns=3)).run(BOTH)
    assert not run.ok and "limit of 3 model calls" in run.reason
    assert len(model.requests) == run.ledger.total.model_calls == 3


@pytest.mark.parametrize("setup", PATTERNS)
def test_the_teams_approver_is_asked_about_writes_alone(reservo, setup):
    def booker(request):
        if request.last.role == "user" and request.tools[0].name == "list_rooms":
            return ToolCall("b", "book_room", FOCUS | {"price_cents": 6000})
        return staff(request)

    asked = []
    team = reservo.SETUPS[setup](ScriptedModel(booker), approve=lambda r: asked.append(r.operation))
    assert "not approved" in " ".join(answer.text for answer in team.run(BOTH).answers)
    assert asked == ["book_room"]


def test_a_team_is_a_tool_with_its_members_hints():
    wipe = tool(lambda: "", name="wipe", destructive=True)
    crew = AgentPipeline([agent("a", "A", tools=[wipe]), agent("b", "B")], name="crew").as_tool()
    boss = agent("boss", ToolCall("1", "crew", {"request": "Go."}), "Done.", tools=[crew])
    ledger = Ledger.of([boss.run("Go.")])
    assert crew.spec.hints.destructive
    assert [(row.agent, row.hops) for row in ledger.rows] == [("boss", 0), ("a", 1), ("b", 1)]


def test_the_critical_path_leaves_out_what_ran_beside_it():
    def ran(name, start, end, *nested):
        counts = (1, 0, 0, Usage(), start, end - start, nested)
        return AgentRun(name, "", "answered", "", None, Conversation(), *counts)

    lead = ran("lead", 0, 10, ran("quick", 1, 3), ran("slow", 1, 6), ran("after", 7, 9))
    ledger = Ledger.of([lead])
    assert [(row.agent, row.seconds, row.critical_seconds) for row in ledger.rows] == [
        ("lead", 3, 3), ("quick", 2, 0), ("slow", 5, 5), ("after", 2, 2),
    ]  # fmt: skip
    assert (ledger + ledger).total.critical_seconds == 20


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: AgentPipeline([]), "at least one Agent"),
        (lambda: AgentPipeline([agent("a"), agent("a")]), "Two agents are named 'a'"),
        (lambda: Handoff([agent("a")], max_hops=-1), "max_hops=-1"),
        (lambda: Blackboard([agent("a")], rounds=2), "no option 'rounds'"),
    ],
)
def test_mistakes_raise_at_definition(make, message):
    with pytest.raises(DefinitionError, match=message):
        make()
