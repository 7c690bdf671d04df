import json
import re
import runpy
import sys

import pytest

from toolhone import Executor, ToolCall, load, tool
from toolhone.core.loops import run_blocking
from toolhone.core.risk import risk_of
from toolhone.evals import MeteredModel, ModelSelector, Runner
from toolhone.evals.tasks.environment import Subject
from toolhone.evals.tasks.evaluation import evaluate_tasks
from toolhone.evals.tasks.task import read_tasks
from toolhone.execution.tracing import Tracer
from toolhone.execution.tracing.tracer import recorded_text
from toolhone.files.python import import_object
from toolhone.models import ScriptedModel
from toolhone.plan import apply_plan, read_plan

PEOPLE = list(enumerate(["ana", "ben", "cleo", "dani"], 11))


def steps_of(result):
    return [" ".join(each["steps"]) for each in result["composites"]]


def arguments_of(result):
    return [step["args"] for step in result["composites"][0]["pipeline"]["steps"][:-1]]


def test_from_traces_to_composites_that_take_fewer_model_calls(
    cli, repo, tmp_path, monkeypatch, snapshot
):
    home, trace, learnt = repo / "examples/parcels", tmp_path / "t.jsonl", tmp_path / "learnt.yaml"
    monkeypatch.setattr(sys, "argv", ["use.py", str(trace)])
    example = runpy.run_path(str(home / "use.py"), run_name="__main__")
    done = cli("learn", home / "plan.yaml", "--traces", trace, "--only", "composites", "-o", learnt)
    assert done.out.replace(f"{repo}/", "").replace(f"{tmp_path}/", "") == snapshot

    def model(request):
        asked = request.messages[0].text
        name = "cancel_order_by_email" if "cancel" in asked.lower() else "track_parcel_by_email"
        if request.last.role == "user" and name in [spec.name for spec in request.tools]:
            return ToolCall("1", name, {"email": re.search(r"\w+@[\w.]+\w", asked)[0]})
        return example["scripted"](request)

    runner = Runner(ModelSelector(MeteredModel(ScriptedModel(model))))
    tasks, shop = read_tasks(home / "tasks.jsonl"), import_object(f"{home}/shop.py:Shop")
    result = run_blocking(evaluate_tasks(tasks, shop, runner, Subject.load(learnt))).to_json()
    assert [(side["success"], side["model_calls"]) for side in result["layouts"]] == [
        (1, 4),
        (1, 2),
    ]
    assert result["changes"]["model_calls"]["verdict"] == "better"
    assert cli("learn", learnt, "--traces", trace, "--json").json["composites"] == []


def test_schedule_event_and_its_stop_where_a_list_has_several(cli, use):
    for number, name in PEOPLE:
        use.run(
            f"Meet {name} at {number + 5}:00",
            ("list_users", {"name": name}, [{"id": number}]),
            ("create_event", {"user": number, "time": f"{number + 5}:00"}),
        )
    result = cli(*use.save(), "--accept", "--json").json
    assert [(each["name"], each["risk"]) for each in result["composites"]] == [
        ("create_event_by_name", "write")
    ]
    made = []

    @tool
    def list_users(name: str):
        return [{"id": 1}, {"id": 2}] if name == "twins" else [{"id": 7}]

    @tool
    def create_event(user: int, time: str):
        made.append((user, time))

    executor = Executor(apply_plan(read_plan(use.plan), load(list_users, create_event)))
    calls = [ToolCall("", "create_event_by_name", {"name": n, "time": "9"}) for n in ("x", "twins")]
    worked, stopped = executor.run(calls)
    assert (worked.is_error, made) == (False, [(7, "9")])
    assert 'exactly one item, and found 2 items: [{"id":1},{"id":2}]' in stopped.text


def picks(n, name):
    return [("list_files", {"of": name}, [f"a{n}", f"b{n}"]), ("delete_file", {"id": f"b{n}"})]


def picks_the_first(n, name):
    return [("list_files", {"of": name}, [f"a{n}", f"b{n}"]), ("delete_file", {"id": f"a{n}"})]


def picks_once(n, name):
    files = [f"a{n}", "b"] if name == "ben" else [f"a{n}"]
    return [("list_files", {"of": name}, files), ("delete_file", {"id": f"a{n}"})]


def reads_from_text(n, name):
    found = ("find_user", {"of": name}, f"It may be u{n} or v{n}.")
    return [found, ("send_mail", {"of": name, "to": f"u{n}"})]


def reads_past_the_record(n, name):
    found = ("list_files", {"of": name}, recorded_text("x " * 20_000 + f"{name}{n}"))
    return [found, ("delete_file", {"of": name, "id": f"{name}-{n}"})]


def works_out(n, name):
    events = ("list_events", {"of": name}, [{"ends": n}])
    return [events, ("create_event", {"of": name, "time": f"T{n + 50}"})]


def summarises(n, name):
    text = f"The {n} boxes of green tea were lost at sea"
    note = ("send_mail", {"of": name, "text": f"{name}: green tea boxes lost at sea"})
    return [("get_report", {"of": name}, text), note]


@pytest.mark.parametrize(
    "calls",
    [
        picks,
        picks_the_first,
        picks_once,
        reads_from_text,
        reads_past_the_record,
        works_out,
        summarises,
    ],
)
def test_a_write_is_never_joined_to_a_choice(use, calls):
    for number, name in PEOPLE * 3:
        use.run(f"Sort it out for {name}", *calls(number, name))
    result = use.learnt()
    assert result["composites"] == []
    assert re.match("the model (chose|worked out)", result["rejected"][0]["why"])


@pytest.mark.parametrize(
    ("refund", "why"),
    [
        ("payment", "the model went on to refund only for one value of get_order's 'status'"),
        ("id", "the model read get_order only to decide whether to call refund"),
    ],
)
def test_nor_to_a_decision_whether_to_write(use, refund, why):
    for number, _ in PEOPLE:
        order = {"status": "open" if number == 12 else "lost", "payment": f"p{number}"}
        calls = [("get_order", {"id": f"o{number}"}, order)]
        if number != 12:
            calls.append(("refund", {refund: f"{refund[0].replace('i', 'o')}{number}"}))
        use.run(f"Refund o{number} if it is lost", *calls)
    result = use.learnt()
    assert (result["composites"], result["rejected"][0]["why"]) == ([], why)


def test_nor_to_a_read_that_was_only_a_check_even_if_it_always_passed(use):
    for number, _ in PEOPLE:
        checked = ("get_pull", {"id": f"pr{number}"}, {"mergeable": True})
        use.run(f"Merge pr{number}", checked, ("merge_pull", {"id": f"pr{number}"}))
    assert use.learnt()["composites"] == []


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        (
            lambda n: "Money back, please" if n % 3 else "Reimburse it",
            "small values of find_order's",
        ),
        (lambda n: "Refund it", "small values of find_order's 'total'"),
    ],
)
def test_nor_to_a_threshold(use, asked, why):
    for n in range(30):
        order = {"id": f"ORD-{n}", "total": 20 + n if n % 3 else 5000 + n}
        refund = [("refund", {"order": f"ORD-{n}"})] if n % 3 else []
        use.run(asked(n), ("find_order", {"email": f"c{n}@example.com"}, order), *refund)
    result = use.learnt()
    assert result["composites"] == [] and why in result["rejected"][0]["why"]


@pytest.mark.parametrize(("other", "learnt"), [("Refund this order", 0), ("Where is it now", 1)])
def test_one_stop_for_the_same_request_is_a_condition_and_for_another_is_not(use, other, learnt):
    for n in range(9):
        refund = [("refund", {"order": f"ORD-{n}"})] if n != 4 else []
        found = ("find_order", {"email": f"c{n}@example.com"}, {"id": f"ORD-{n}"})
        use.run("Refund this order" if refund else other, found, *refund)
    assert len(use.learnt()["composites"]) == learnt


@pytest.mark.parametrize("stop", [0, 400])
def test_one_stop_among_many_runs_of_other_kinds_is_seen(use, stop):
    for n in range(401):
        order = {"id": f"ORD-{n}", "held": n == stop}
        refund = [("refund", {"order": f"ORD-{n}"})] * (n % 2)
        found = ("find_order", {"email": f"c{n}@example.com"}, order)
        use.run("Money back" if refund else "Where is it now", found, *refund)
    result = use.learnt()
    assert result["composites"] == [] and "find_order's 'held'" in result["rejected"][0]["why"]


def test_reads_may_take_the_first_hit_and_stop_before_a_choice(use):
    for number, name in PEOPLE:
        use.run(
            f"Delete the worst film of {name}",
            ("find_people", {"q": name}, {"hits": [{"id": number}, {"id": 99}]}),
            ("list_films", {"person": number}, [f"f{number}", f"g{number}"]),
            ("delete_film", {"id": f"g{number}"}),
        )
    result = use.learnt()
    assert steps_of(result) == ["find_people list_films"]
    assert arguments_of(result)[1] == {"person": "given(find_people.hits[0].id)"}


def test_a_gateways_stream_has_no_composite_across_requests(use):
    for number, name in PEOPLE * 2:
        use.search("look up a user", "find_user")
        use.call("find_user", {"e-mail": name}, f"user_{number}")
        use.call("get_user", {"user": 1}, failure="invalid_arguments")
        use.call("get_user", {"user": f"user_{number}"} | ({"full": True} if number % 2 else {}))
        use.call("get_time", {})
    result = use.learnt()
    assert steps_of(result) == ["find_user get_user"]
    assert arguments_of(result) == [
        {"e-mail": 'input."e-mail"'},
        {"user": "find_user", "full": "input.full"},
    ]
    assert (result["composites"][0]["times"], result["composites"][0]["agreed"]) == (8, 8)


def test_one_tool_twice_and_a_pinned_argument(use):
    for number, name in PEOPLE:
        use.run(
            f"From {name} to {name}ville",
            ("get_zip", {"city": name, "key": "ours"}, {"zip": f"{number}1"}),
            ("get_zip", {"city": f"{name}ville", "key": "ours"}, {"zip": f"{number}2"}),
            ("get_distance", {"a": f"{number}1", "b": f"{number}2"}),
        )
    use.plan.write_text("sources: [tools.json]\nedits: [{pin: get_zip, arguments: {key: ours}}]\n")
    assert arguments_of(use.learnt()) == [
        {"city": "input.city"},
        {"city": "input.city_2"},
        {"a": "given(get_zip.zip)", "b": "given(get_zip_2.zip)"},
    ]


def test_it_takes_the_riskiest_class_even_of_steps_without_hints(cli, use):
    use.declare("borrar_borrador", annotations={}, description="Borra el borrador del pedido.")
    use.declare("crear_pedido", annotations={}, description="Crea un pedido. Úsalo solo una vez.")
    for number, name in PEOPLE:
        calls = [
            ("borrar_borrador", {"cliente": name}, {"id": number}),
            ("crear_pedido", {"id": number}),
        ]
        use.run(f"Cierra lo de {name}", *calls)
    (composite,) = cli(*use.save(), "--accept", "--json").json["composites"]
    spec = load(use.plan)[composite["name"]].spec
    assert (spec.name, risk_of(spec).risk) == ("crear_pedido_por_cliente", "destructive")
    assert spec.description.splitlines() == [
        "Hace estos pasos en una llamada y devuelve cada resultado. Úsala en su lugar.",
        "- borrar_borrador: Borra el borrador del pedido.",
        "- crear_pedido: Crea un pedido. Úsalo solo una vez.",
    ]


def test_a_pipeline_that_replays_otherwise_is_not_proposed(use):
    for number, name in PEOPLE:
        use.run(
            f"Show {name}", ("find_user", {"q": name}, {"id": number}), ("get_user", {"id": number})
        )
    for span in use.spans[1::3]:
        span["arguments"]["undeclared"] = 1
    result = use.learnt()
    assert (
        result["rejected"][0]["why"] == "a pipeline repeated the recorded calls in only 0 of 4 runs"
    )


SERVER = '''
from mcp.server.mcpserver import MCPServer

server = MCPServer("people")


@server.tool()
def find_users(name: str) -> list[str]:
    """Find users."""
    return [f"id-{name[::-1]}"]


@server.tool()
def get_team(user: str) -> int:
    """Get a user's team."""
    return 1000 + len(user)


@server.tool()
def get_budget(team: int) -> str:
    """Get a team's budget."""
    return f"{team * 2} euros"


server.run()
'''


def test_a_composite_works_on_a_server_that_wraps_its_results(cli, tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    plan, trace = tmp_path / "plan.yaml", tmp_path / "trace.jsonl"
    source = {"name": "people", "command": sys.executable, "args": ["server.py"]}
    plan.write_text(f"sources: [{json.dumps(source)}]\n")
    with load(plan) as catalog:
        executor = Executor(catalog, [Tracer(trace, record=True)])
        for name in ("ana", "cleo", "ramon"):
            (user,) = executor.run([ToolCall("", "find_users", {"name": name})])
            (team,) = executor.run([ToolCall("", "get_team", {"user": user.text})])
            executor.run([ToolCall("", "get_budget", {"team": int(team.text)})])
        assert cli("learn", plan, "--traces", trace, "--accept").code == 0
        composite = apply_plan(read_plan(plan), catalog.uncurated)
        (result,) = Executor(composite).run([ToolCall("", "get_budget_by_name", {"name": "bo"})])
    assert result.value["get_budget"] == {"result": "2010 euros"}


GRAPH_TOOLS = """
from langchain_core.tools import tool
from langgraph.types import Command


@tool
def find_user(email: str) -> str:
    "Find a user."


@tool({options})
def sign_in(user: str) -> {returns}:
    "Make a user the current one."
"""


@pytest.mark.parametrize(
    ("options", "returns", "lost"),
    [
        ("", "Command", None),
        ("return_direct=True", "str", "return_direct"),
        ("response_format='content_and_artifact'", "tuple", "its artifact"),
        ("", "str", None),
    ],
)
def test_a_tool_that_a_step_cannot_stand_for_stays_apart(use, options, returns, lost):
    for number in range(100, 104):
        use.call("find_user", {"email": f"{number}@example.com"}, f"u{number}")
        use.call("sign_in", {"user": f"u{number}"})
    use.plan.with_name("graph.py").write_text(GRAPH_TOOLS.format(options=options, returns=returns))
    use.plan.write_text("sources: [graph.py]\n")
    result = use.learnt()
    reasons = [f"as a step, sign_in would lose {lost}"] if lost else []
    assert [each["why"] for each in result["rejected"]] == reasons
    assert len(result["composites"]) == (not lost)
