import json

import pytest

from toolhone import Agent, Hints, InputError, ToolCall, ToolSpec, load, tool
from toolhone.evals import Case
from toolhone.execution.tracing import Tracer
from toolhone.models import ScriptedModel
from toolhone.schema.validate import SchemaTool
from toolhone.split import Evidence, advise, decide

BOOK = "quote Focus pro 3h and book it"
BOTH = "quote Focus pro 3h and tell me the cancellation policy"
FOCUS = {"room": "Focus", "tier": "pro", "hours": 3}
CALLS = {
    "get_quote": ToolCall("q", "get_quote", FOCUS),
    "search_docs": ToolCall("p", "search_docs", {"query": "cancellation"}),
    "book_room": ToolCall("b", "book_room", FOCUS | {"price_cents": 6000}),
}
CASES = [Case(BOOK, ("get_quote", "book_room")), Case(BOTH, ("get_quote", "search_docs"))]


@pytest.fixture
def reservo(repo):
    return repo / "examples/reservo/tools.py"


def spec(name, *required, source="", output=None, read_only=True):
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in required}}
    described = ToolSpec(name, "", schema | {"required": [*required]}, output, Hints(read_only))
    return SchemaTool(described, source)


@pytest.mark.parametrize(
    ("case", "verdict", "recommendation"),
    [(CASES[0], "sequential", "single"), (CASES[1], "separable", "parallel_calls")],
)
def test_two_parts_are_not_enough(cli, reservo, tmp_path, case, verdict, recommendation):
    cases = tmp_path / "cases.jsonl"
    cases.write_text(json.dumps({"query": case.query, "expected": case.expected}))
    for evidence in (["--cases", cases], ["--request", case.query]):
        result = cli("split", reservo, *evidence, "--json").json
        assert result["groups"] == [["list_rooms", "get_quote", "book_room"], ["search_docs"]]
        assert result["separability"]["verdict"] == verdict
        assert result["recommendation"] == recommendation


def test_the_report_says_what_is_unknown_and_how_to_judge_a_team(cli, reservo):
    out = cli("split", reservo).out
    assert "Separability: unknown" in out and "--layouts curated,team" in out


def test_untyped_results_are_linked_by_their_words():
    tools = [
        spec("get_estimate", "sku"),
        spec("place_order", "estimate_id"),
        spec("find_faq", "query"),
    ]
    cases = [Case("a", ("get_estimate", "place_order")), Case("b", ("get_estimate", "find_faq"))]
    chained, apart = advise(tools, cases=cases).requests
    assert (chained.shape, chained.links[0].basis, apart.shape) == (
        "sequential",
        "wording",
        "separable",
    )


def test_an_id_in_a_result_is_that_of_its_object():
    listed = {"type": "array", "items": {"title": "Invoice", "properties": {"id": {}, "due": {}}}}
    tools = [spec("overdue", output=listed), spec("remind", "invoice_id")]
    [judged] = advise(tools, cases=[Case("a", ("remind", "overdue"))]).requests
    assert judged.links[0][:3] == ("overdue", "remind", "schemas")


def test_free_text_for_a_write_is_unknown_until_a_trace_shows_it():
    log = tool(lambda: "commit 9f3ab", name="show_log", read_only=True).relabelled(source="vcs")
    send = tool(lambda text: "sent", name="send_note").relabelled(source="chat")

    def verdict(text=None):
        spans = []
        if text:
            model = ScriptedModel(
                [ToolCall("1", "show_log"), ToolCall("2", "send_note", {"text": text}), "ok"]
            )
            Agent(model, [log, send], middleware=[Tracer(on_span=spans.append)]).run("Go.")
        advice = advise([send, log], cases=[Case("a", ("show_log", "send_note"))], spans=spans)
        return advice.separability, list(advice.groups)

    assert verdict() == ("unknown", ["chat", "vcs"])
    assert verdict("commit 9f3ab") == ("sequential", ["vcs", "chat"])
    assert verdict("good morning") == ("separable", ["chat", "vcs"])


def test_results_that_one_side_never_uses_are_a_reason_to_split():
    dump = tool(lambda: "row " * 9000, name="dump", read_only=True).relabelled(source="db")
    now = tool(lambda: "noon", name="now", read_only=True).relabelled(source="clock")
    spans = []
    model = ScriptedModel([[ToolCall("1", "dump"), ToolCall("2", "now")], "ok"])
    Agent(model, [dump, now], middleware=[Tracer(on_span=spans.append)]).run("Go.")
    advice = advise([dump, now], spans=spans)
    assert [side.unused_result_tokens for side in advice.sides] == [pytest.approx(2, abs=1), 9001]
    assert (advice.recommendation, advise([dump, now]).recommendation) == ("fan_out", "single")


HEAVY = {"tools": 60, "groups": 3, "unused_tokens": 6000, "requests": 20}


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        ({"tools": 60, "groups": 3}, "single"),
        ({"tools": 60, "groups": 1, "unused_tokens": 6000}, "single"),
        ({"tools": 8, "groups": 2, "requests": 4, "separable": 2}, "parallel_calls"),
        ({"tools": 60, "groups": 2, "mistakable_across": 16}, "supervisor"),
        (HEAVY | {"mistakable_within": 30}, "curate_first"),
        (HEAVY, "handoff"),
        (HEAVY | {"crossing": 10, "crossing_separable": 5, "passing": 5}, "supervisor"),
        (HEAVY | {"crossing": 18, "crossing_separable": 18}, "fan_out"),
        (HEAVY | {"crossing": 18, "passing": 18}, "pipeline"),
        (HEAVY | {"crossing": 18, "passing": 18, "both_ways": True}, "blackboard"),
    ],
)
def test_the_decision(evidence, expected):
    recommendation, reasons = decide(Evidence(**evidence))
    assert recommendation == expected and reasons


@pytest.mark.parametrize(
    ("names", "sizes", "expected"),
    [
        (["git"], [12], "single"),
        (["playwright"], [25], "single"),
        (["git", "slack", "redis"], [12, 8, 53], "curate_first"),
        (["atlassian"], [63, 35], "supervisor"),
    ],
)
def test_real_catalogs(shared_data, names, sizes, expected):
    advice = advise(load(*(shared_data / f"catalogs/{name}.json" for name in names)))
    assert ([len(group) for group in advice.groups.values()], advice.recommendation) == (
        sizes,
        expected,
    )


def test_a_plan_is_divided_by_the_tools_that_it_shows(cli, reservo, tmp_path):
    plan = tmp_path / "plan.yaml"
    merge = "{merge: rooms, members: [list_rooms, get_quote]}"
    plan.write_text(f"version: 1\nsources: [{{path: '{reservo}'}}]\nedits: [{merge}]")
    advice = advise(load(plan), cases=CASES)
    assert list(advice.groups.values()) == [["rooms", "book_room"], ["search_docs"]]
    assert [each.shape for each in advice.requests] == ["sequential", "separable"]


def test_a_users_own_division_is_judged(cli, reservo):
    result = cli("split", reservo, "--group", "writes=book_*", "--request", BOOK, "--json").json
    assert result["group_names"] == ["others", "writes"]
    assert result["evidence"]["passing"] == 1
    wrong = cli("split", reservo, "--group", "a=book_rom")
    assert wrong.code == 2 and "Did you mean 'book_room'?" in wrong.err


def ideal(request):
    """Makes exactly the calls that BOTH needs, among the tools that it has."""
    names = [spec.name for spec in request.tools]
    if request.last.role == "tool":
        onward = "transfer_to_docs_agent" in names
        return ToolCall("t", "transfer_to_docs_agent") if onward else "Done."
    asks = [ToolCall(name, name, {"request": BOTH}) for name in names if name.endswith("_agent")]
    return [CALLS[name] for name in ("get_quote", "search_docs") if name in names] or asks


def measured(cli, monkeypatch, answer, *words):
    monkeypatch.setattr("toolhone.models.resolve_model", lambda *a, **k: ScriptedModel(answer))
    return cli("split", *words, "--model", "ollama:any", "--json")


@pytest.mark.parametrize(
    ("pattern", "calls"), [("supervisor", 6), ("pipeline", 4), ("fan_out", 4), ("handoff", 4)]
)
def test_both_are_run_on_the_real_tools(cli, reservo, monkeypatch, pattern, calls):
    done = measured(cli, monkeypatch, ideal, reservo, "--request", BOTH, "--pattern", pattern)
    sides = done.json["measured"]["layouts"]
    assert [(s["success"], s["model_calls"], s["tool_calls"]) for s in sides] == [
        (1, 2, 2),
        (1, calls, 2),
    ]


def test_only_reads_run_unless_writes_are_allowed(cli, reservo, monkeypatch):
    def booker(request):
        return "Done." if request.last.role == "tool" else [CALLS["get_quote"], CALLS["book_room"]]

    words = (reservo, "--request", BOOK, "--request", BOTH)
    done = measured(cli, monkeypatch, booker, *words)
    assert "Not run without --allow-writes: what needs book_room" in done.err
    [attempt] = done.json["measured"]["layouts"][0]["attempts"]
    assert attempt["faults"] == ["search_docs did not run"] and attempt["tool_errors"] == 1
    done = measured(cli, monkeypatch, booker, *words, "--allow-writes", "--limit", 1)
    assert done.json["measured"]["before"]["success"] == 1


def test_a_model_that_never_answers_stops_at_max_turns(cli, reservo, monkeypatch):
    words = (reservo, "--request", BOTH, "--max-turns", 2)
    done = measured(cli, monkeypatch, lambda request: CALLS["get_quote"], *words)
    assert [side["model_calls"] for side in done.json["measured"]["layouts"]] == [2, 2]


def back_office(path):
    specs = [
        spec(name, parameter).spec.to_mcp() | {"description": name.replace("_", " ") + "."}
        for thing, parent in [("guest", "name"), ("booking", "guest_id"), ("invoice", "booking_id")]
        for name, parameter in [
            (f"search_{thing}s", "query"),
            (f"create_{thing}", parent),
            *((f"get_{thing}_{part}", f"{thing}_id") for part in ("status", "notes", "date")),
            *((f"{verb}_{thing}", f"{thing}_id") for verb in ("archive", "cancel")),
        ]
    ]
    path.write_text(json.dumps(specs))
    return path


def test_domains_are_the_things_that_tools_act_on_and_the_team_goes_into_the_plan(cli, tmp_path):
    source, plan = back_office(tmp_path / "tools.json"), tmp_path / "plan.yaml"
    assert cli("split", source, "--json").json["recommendation"] == "curate_first"
    cli("curate", source, "-o", plan, "--max-tools", 15)
    result = cli("split", plan, "--write", "--pattern", "handoff", "--json").json
    assert result["recommendation"] != "curate_first"
    team = load(plan).team
    assert team.pattern == "handoff"
    assert {each.name: len(each.tools) for each in team.specialists} == dict.fromkeys(
        ["guest", "booking", "invoice"], 7
    )
    assert cli("split", plan, "--json").json["groups"] == result["groups"]
    assert cli("split", source, "--write").code == 2


def test_a_pattern_is_not_ignored_for_one_domain():
    with pytest.raises(InputError, match="--group"):
        advise([spec("get_note", "id")], pattern="handoff")
