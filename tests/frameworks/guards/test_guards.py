"""A host's guards see the same operations with a plan as without one, and no write runs twice."""

import io
import json
import random
import re
import runpy
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, PIIMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from toolhone import Catalog, Pipeline, Step, ToolError, tool
from toolhone.adapter import steps
from toolhone.compose.result_types import learn_types
from toolhone.execution.tracing import Tracer
from toolhone.langchain import ToolhoneMiddleware

THREAD = {"configurable": {"thread_id": "1"}}
OPERATIONS = ("get_bill", "pay_back", "close", "promote")
MERGE = """
edits:
  - merge: booking
    force: true
    members: {bill: get_bill, pay: pay_back, close: close, promote: promote}
"""
SETTLE = """
pipelines:
  settle:
    description: Settle a booking.
    parameters: {id: integer}
    steps:
      - {tool: get_bill, args: {id: input.id}}
      - {tool: pay_back, args: {id: input.id, amount: get_bill.total}}
      - {tool: close, args: {id: input.id}}
  settle_all:
    description: Settle several.
    parameters: {ids: array}
    steps:
      - {tool: settle, for_each: input.ids, args: {id: item}, concurrency: 2, min_successes: 0}
"""
BULK = """
for id in {}:
    bill = get_bill(id=id)
    if bill["total"] > 0:
        pay_back(id=id, amount=bill["total"])
finish("Paid.")
"""


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(steps, "_SECONDS_TO_ARRIVE", 0.5)


@pytest.fixture
def hotel(planned, effects):
    @tool(read_only=True)
    def get_bill(id: int) -> dict:
        """The bill of a booking."""
        return {"total": id * 100.5, "guest": "ana@example.com"}

    @tool(read_only=False)
    def pay_back(id: int, amount: float) -> dict:
        """Pay money back."""
        if id == 13:
            raise ToolError("The card has expired.")
        effects.append(("pay_back", id))
        return {"paid": amount}

    def writing(name):
        def run(id: int) -> None:
            effects.append((name, id))

        return tool(run, name=name, description=f"{name} a booking.", read_only=False)

    tools = [get_bill, pay_back, writing("close"), writing("promote")]
    types = learn_types([("pay_back", {}, '{"paid": 1.5}')])
    return lambda plan="": planned(tools, plan).replace(result_types=types)


def script(code):
    return [("run_script", {"code": code})]


def settling(id):
    """The calls that a model makes with no plan."""
    amount = {"amount": id * 100.5}
    return [
        [("get_bill", {"id": id})],
        [("pay_back", {"id": id} | amount)],
        [("close", {"id": id})],
    ]


def merged(name, arguments):
    return "booking", arguments | {
        "action": {"get_bill": "bill", "pay_back": "pay"}.get(name, name)
    }


def found(name, arguments):
    return "call_write_tool", {"name": name, "arguments": arguments}


def through(way):
    return lambda id: [[way(*call) for call in turn] for turn in settling(id)]


WAYS = {
    "merge": (MERGE, through(merged)),
    "search": ("layout: search", through(found)),
    "both": (f"layout: search{MERGE}", through(lambda *call: found(*merged(*call)))),
    "pipeline": (SETTLE, lambda id: [[("settle", {"id": id})]]),
    "script": (
        f"layout: code{MERGE}",
        lambda id: [
            script(
                f"bill = booking(action='bill', id={id})\n"
                f"paid = booking(action='pay', id={id}, amount=bill['total'])\n"
                f"booking(action='close', id=int(paid['paid'] / 100.5))"
            )
        ],
    ),
}


@pytest.mark.parametrize(
    ("way", "streams"), [*((way, False) for way in WAYS), ("script", True), ("both", True)]
)
def test_the_guards_see_the_same_operations_with_a_plan(host, way, streams, hotel, effects):
    def seen(plan, turns):
        effects.clear()
        guards = {"withheld": ("promote",), "reviewed": ("pay_back",), "limits": {"close": 1}}
        run = host(hotel(plan), [*turns(1), *turns(2)], streams=streams, **guards)
        assert run.run() == "Done."
        assert run.made == [call for turn in (*turns(1), *turns(2)) for call in turn]
        assert "promote" not in run.shown[0] and len(set(run.shown)) == 1
        assert "Over the limit." in run.read[-1]
        return [each for each in run.hooked if each[0] in OPERATIONS], run.questions, list(effects)

    expected = seen("", settling)
    assert expected[1] == [[("pay_back", {"id": n, "amount": n * 100.5})] for n in (1, 2)]
    assert expected[2] == [("pay_back", 1), ("close", 1), ("pay_back", 2)]
    assert seen(*WAYS[way]) == expected


@pytest.mark.parametrize(
    ("plan", "call"),
    [
        (MERGE, merged("close", {"id": 1})),
        ("layout: search", found("close", {"id": 1})),
        ("layout: search", ("search_tools", {"query": "close a booking"})),
        ("layout: code", script("close(id=1)")[0]),
        (f"layout: search{SETTLE}", found("settle", {"id": 1})),
        ("layout: {kind: flat, precedents: 1}\nexamples: {close: [Go]}", ("get_bill", {"id": 1})),
    ],
)
def test_an_operation_that_a_filter_withholds_is_nowhere(host, plan, call, hotel, effects):
    run = host(hotel(plan), [[call]], withheld=("close",))
    run.run()
    assert effects == [] and run.made == [call]
    assert "close" not in run.shown[0] and "close a booking" not in run.read[0]


@pytest.mark.parametrize("own", [False, True], ids=["the host's review", "pause"])
@pytest.mark.parametrize("refused", [None, 3])
def test_a_scripts_writes_get_one_question_and_all_run_or_none(host, own, refused, hotel, effects):
    ids = list(range(1, 10))
    guards = (
        {"options": {"approve": "pause"}}
        if own
        else {"reviewed": ("pay_back", "get_bill")[: 1 + (host.__name__ == "OpenAIAgents")]}
    )
    run = host(hotel("layout: code"), [script(BULK.format(ids))], **guards)
    run.decide = lambda name, arguments: (name, arguments["id"]) != ("pay_back", refused)

    assert run.run() == ("Done." if refused else "Paid.")
    asked = [[a for name, a in each if name == "pay_back"] for each in run.questions]
    assert [each for each in asked if each] == [[{"id": n, "amount": n * 100.5} for n in ids]]
    assert effects == ([] if refused else [("pay_back", n) for n in ids])
    assert len(run.shown) == 1 + bool(refused)


def test_writes_stop_at_a_failure_and_a_repair_repeats_none(host, hotel, effects):
    turns = [script(BULK.format([1, 13, 2])), script(BULK.format([1, 2]))]
    run = host(hotel("layout: code"), turns, options={"approve": "pause"})
    assert run.run() == "Paid."
    assert effects == [("pay_back", 1), ("pay_back", 2)]
    assert "The card has expired." in run.read[0] and "pay_back(id=1, amount=100.5)" in run.read[0]


@pytest.mark.parametrize("seed", range(8))
def test_programs_that_pause_and_restart_at_random_write_once(host, seed, hotel, effects):
    chance = random.Random(seed)
    ids = chance.sample(range(1, 12), chance.randint(1, 4))
    each = "    pay_back(id=id, amount=get_bill(id=id)['total'])\n    close(id=id)"
    plan, call = chance.choice(
        [
            (SETTLE, [("settle_all", {"ids": ids})]),
            ("layout: code", script(f"for id in {ids}:\n{each}")),
        ]
    )
    refused = chance.choice([None, None, ("pay_back", ids[-1]), ("close", ids[0])])
    run = host(
        hotel(plan),
        [call],
        reviewed=tuple(chance.sample(OPERATIONS[:3], chance.randint(0, 3))),
        options=chance.choice([{}, {"approve": "pause"}]),
        decide=lambda name, arguments: (name, arguments["id"]) != refused,
        restarts=lambda: chance.random() < 0.6,
        streams=chance.random() < 0.5,
    )
    assert run.run() == "Done." and len(run.shown) == 2

    was_refused = any((name, given["id"]) == refused for q in run.questions for name, given in q)
    assert len(effects) == len(set(effects))
    assert all(
        ("pay_back", id) in effects[:at] for at, (n, id) in enumerate(effects) if n == "close"
    )
    assert refused not in effects if was_refused else len(effects) == 2 * len(ids)


def test_a_trace_has_turns_and_a_programs_calls_under_it(host, hotel):
    spans = []
    turns = [[("get_bill", {"id": 1}), ("get_bill", {"id": 2})], [("settle", {"id": 1})]]
    host(hotel(SETTLE), turns, options={"middleware": [Tracer(on_span=spans.append)]}).run()

    assert [(s.name, s.turn) for s in spans if not s.parent_id] == [
        ("get_bill", 1),
        ("get_bill", 1),
        ("settle", 2),
    ]
    assert [s.name for s in spans if s.parent_id == spans[-1].span_id] == list(OPERATIONS[:3])
    assert len({span.request_id for span in spans}) == 1


def test_a_script_reads_what_the_hosts_masking_left(hotel, chat):
    model = chat(script("print(get_bill(id=1)['guest'].upper())"))
    layers = [
        ToolhoneMiddleware(hotel("layout: code")),
        PIIMiddleware("email", apply_to_tool_results=True),
    ]
    create_agent(model, middleware=layers).invoke({"messages": [("user", "Go")]})
    assert model.read[1][-1].text == "[REDACTED_EMAIL]"


@pytest.mark.parametrize("ending", ["finish(", "print("])
def test_a_reviewers_edit_runs_and_the_model_is_told(hotel, chat, effects, ending):
    model = chat(script(BULK.format([1]).replace("finish(", ending)))
    layers = [
        ToolhoneMiddleware(hotel("layout: code")),
        HumanInTheLoopMiddleware({"pay_back": True}),
    ]
    agent = create_agent(model, middleware=layers, checkpointer=InMemorySaver())
    agent.invoke({"messages": [("user", "Go")]}, THREAD)
    edit = {"type": "edit", "edited_action": {"name": "pay_back", "args": {"id": 2, "amount": 1}}}

    assert (
        agent.invoke(Command(resume={"decisions": [edit]}), THREAD)["messages"][-1].text == "Done."
    )
    assert effects == [("pay_back", 2)]
    assert "pay_back(id=2, amount=1) -> " in model.read[1][-1].text


def test_an_edit_is_told_of_its_own_write_only(hotel, chat):
    model = chat(script(BULK.format([1, 2])))
    layers = [ToolhoneMiddleware(hotel("layout: code"), approve="pause")]
    agent = create_agent(model, middleware=layers, checkpointer=InMemorySaver())
    agent.invoke({"messages": [("user", "Go")]}, THREAD)
    edit = {"type": "edit", "edited_action": {"name": "pay_back", "args": {"id": 1, "amount": 1}}}
    agent.invoke(Command(resume={"decisions": [edit, {"type": "approve"}]}), THREAD)
    [line] = [each for each in model.read[1][-1].text.splitlines() if "changed" in each]
    assert line.startswith("- pay_back(id=1, amount=1)")


@pytest.mark.parametrize("times", [1, 2])
def test_a_plain_call_repeats_a_scripts_write_only_at_the_second_asking(
    host, hotel, effects, times
):
    call = [("call_tool", {"name": "pay_back", "arguments": {"id": 1, "amount": 100.5}})]
    host(hotel("layout: code"), [script(BULK.format([1, 13])), *[call] * times]).run()
    assert effects == [("pay_back", 1)] * times


class Seat(BaseModel):
    row: int


def test_a_step_applies_its_command_and_keeps_its_type_over_a_restart(chat):
    class State(AgentState):
        seat: int

    @tool(read_only=True)
    def find_seat(name: str) -> Seat:
        """Find a seat."""
        return Seat(row=4)

    @langchain_tool(return_direct=True)
    def greet(row: int) -> int:
        """Ends a run, when a model calls it."""
        return row

    @langchain_tool
    def take(row: int, call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Take a seat."""
        return Command(
            update={"seat": row, "messages": [ToolMessage("Taken.", tool_call_id=call_id)]}
        )

    def agent():
        book = Pipeline([find_seat, Step(greet, transform=lambda seat: seat.row), take])
        ours = ToolhoneMiddleware(Catalog([book.as_tool("book")]), approve="pause")
        return create_agent(model, middleware=[ours], state_schema=State, checkpointer=saver)

    model, saver = chat([("book", {"name": "Ana"})]), InMemorySaver()
    state = agent().invoke({"messages": [("user", "Go")]}, THREAD)
    while "__interrupt__" in state:
        state = agent().invoke(Command(resume=True), THREAD)

    assert state["seat"] == 4
    assert [each.text for each in model.read[1]] == ["Go", "", "Taken."]


def test_a_pause_never_runs_a_composite_twice(langgraph, hotel, effects):
    catalog = hotel()

    @tool(read_only=False)
    def leave(id: int) -> None:
        """Close and promote."""
        catalog["close"].invoke({"id": id}), catalog["promote"].invoke({"id": id})

    run = langgraph([leave], [[("leave", {"id": 1})]], options={"approve": "pause"})
    run.run()
    assert (run.questions, effects) == ([[("leave", {"id": 1})]], [("close", 1), ("promote", 1)])


def test_a_stored_program_resumes(hotel, chat, effects, repo):
    stored = json.loads((repo / "tests/formats/langgraph-program-v1.json").read_text())
    model = chat()
    create_agent(model, middleware=[ToolhoneMiddleware(hotel(SETTLE))]).invoke({"messages": stored})
    assert (effects, len(model.read[0])) == ([("close", 1)], 3)


def test_the_bulk_example_asks_once(repo, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["in_langgraph.py"])
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    runpy.run_path(str(repo / "examples/bulk/in_langgraph.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "refund_order {'order_id': 102, 'amount': 4.25}",
        "refund_order {'order_id': 103, 'amount': 12.0}",
        "refund_order {'order_id': 105, 'amount': 3.0}",
        "Run these? [y/N] Refunded 3 orders.",
    ]


def test_a_failed_pipeline_that_is_called_again_repeats_no_write(host, hotel, effects):
    run = host(hotel(SETTLE), [[("settle_all", {"ids": ids})] for ids in ([1, 13], [1, 2])])
    run.run()
    assert effects == [("pay_back", 1), ("close", 1), ("pay_back", 2), ("close", 2)]


def test_reading_a_page_of_a_writes_result_is_no_call_to_it(host, planned, effects):
    report = tool(lambda: effects.append(1) or "line\n" * 500, name="send", description="Send.")

    class Turns(list):
        def pop(self, at):
            page = re.search(r'"_page":"([^"]+)"', "".join(run.read))
            return [("send", {"_page": page[1]} if page else {})] * super().pop(at)

    run = host(planned([report], "results: {send: {max_tokens: 200}}\nlayout: search"), [])
    run.turns = Turns([1, 1])
    run.run()
    assert [name for name, _ in run.hooked] == ["send", "read_result_page"]
    assert effects == [1] and "line" in run.read[1]


def test_try_again_in_the_next_request_repeats_no_write(hotel, chat, effects):
    model = chat(script(BULK.format([1, 13])), "The card has expired.", script(BULK.format([1, 2])))
    layers = [ToolhoneMiddleware(hotel("layout: code"))]
    agent = create_agent(model, middleware=layers, checkpointer=InMemorySaver())
    for text in ("Pay them back", "Try again with 2"):
        agent.invoke({"messages": [("user", text)]}, THREAD)
    assert effects == [("pay_back", 1), ("pay_back", 2)]
