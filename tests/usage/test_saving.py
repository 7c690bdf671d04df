"""From logs to a bill, and to a plan that lowers it."""

import json
import random
from pathlib import Path

import pytest

from toolhone import Agent, ToolCall, load
from toolhone.execution.tracing import Tracer
from toolhone.models import ScriptedModel
from toolhone.plan import read_plan
from toolhone.usage.bill import Bill
from toolhone.usage.prices import prices_for

THINGS = (
    "invoice customer shipment refund coupon supplier warehouse ticket contract payroll".split()
)
VERBS = "list show export count audit compare trace rank".split()
NAMES = [f"{verb}_{thing}" for thing in THINGS for verb in VERBS]
ROWS = [{"identifier": n, "description": "tea", "availability": True} for n in range(40)]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    monkeypatch.chdir(tmp_path)
    specs = [
        {
            "name": name,
            "description": f"{name.replace('_', ' ').capitalize()} records. "
            + "It says more. " * 30,
            "inputSchema": {"type": "object", "properties": {"key": {"type": "string"}}},
        }
        for name in NAMES
    ]
    (tmp_path / "shop.json").write_text(json.dumps(specs))


def write_log(
    names, result="Nothing is open.", *, prefix="", answer="Done.", minutes=1, error=False
):
    """As Anthropic messages, or with a prefix as Claude Code's."""
    with open("log.jsonl", "w") as file:
        for number, name in enumerate(names):
            use = {"type": "tool_use", "id": "1", "name": prefix + name, "input": {"key": "a"}}
            outcome = {
                "type": "tool_result",
                "tool_use_id": "1",
                "content": result,
                "is_error": error,
            }
            said = [f"{name.replace('_', ' ')} {number}", *[[use], [outcome]] * (1 + error), answer]
            messages = [
                {"role": ("user", "assistant")[n % 2], "content": c} for n, c in enumerate(said)
            ]
            when = {"timestamp": 1_770_000_000 + 60 * minutes * number}
            rows = [
                {"type": m["role"], "message": m, "sessionId": str(number + 1)} for m in messages
            ]
            for row in rows if prefix else [{"messages": messages}]:
                print(json.dumps(row | when), file=file)


def skewed(count):
    return random.Random(0).choices(NAMES, [1 / n**1.5 for n in range(1, len(NAMES) + 1)], k=count)


def curated(cli, *more):
    return cli("curate", "shop.json", "--traces", "log.jsonl", "--json", *more).json


def test_skewed_use_keeps_the_busy_tools_and_has_the_rest_found(cli, snapshot):
    write_log(skewed(100))

    result = curated(cli)

    layout, estimate = read_plan("toolhone.yaml").layout, result["estimate"]
    assert (layout.kind, layout.pinned[0]) == ("search", "list_invoice")
    assert result["after"]["bill"] < 0.5 * result["before"]["bill"]
    assert (estimate["chosen_on"], estimate["conversations"]) == (70, 30)
    missed = sum(name not in layout.pinned for name in skewed(100)[70:])
    assert estimate["requests_that_search"] == missed > 0
    assert estimate["after"]["model_calls"] == 60 + missed
    printed = cli("curate", "shop.json", "--traces", "log.jsonl").out
    assert printed[: printed.index("Verdict")] == snapshot


def test_its_own_pins_are_chosen_anew_and_a_persons_stay(cli, tmp_path):
    write_log(["list_invoice"] * 20)
    curated(cli)
    write_log(["rank_ticket"] * 20)
    assert curated(cli)["estimate"]["pinned"] == ["rank_ticket"]
    plan = tmp_path / "toolhone.yaml"
    plan.write_text(
        plan.read_text()
        .replace("- rank_ticket", "- show_refund")
        .replace("[rank_ticket", "[show_refund")
    )
    assert curated(cli)["estimate"]["pinned"] == ["show_refund", "rank_ticket"]


def test_a_client_that_defers_tools_is_told_that_it_would_save_nothing(cli):
    write_log(skewed(30), prefix="mcp__shop__")
    result = curated(cli)
    assert (result["layout"], result["estimate"]["client"]) == ("flat", "claude-code")
    assert result["next_step"] is None
    assert "would save you nothing" in cli("curate", "shop.json", "--traces", "log.jsonl").out
    assert curated(cli, "--client", "opencode")["layout"] == "search"


def test_results_are_reformatted_where_that_is_shorter_and_their_type_is_kept(cli):
    write_log(["list_invoice"] * 12 + ["list_ticket"], json.dumps(ROWS, indent=2))
    assert curated(cli)["estimate"]["results"] == {"list_invoice": {"format": "markdown"}}
    assert "availability" in str(load("toolhone.yaml").result_types["list_invoice"])


@pytest.mark.parametrize(
    ("answer", "is_paged"), [("line-3", True), ("line-2990", False), ("Ok", False)]
)
def test_a_long_result_is_paged_only_if_the_model_used_just_its_start(cli, answer, is_paged):
    write_log(["list_invoice"] * 12, " ".join(f"line-{n}" for n in range(3000)), answer=answer)
    assert bool(curated(cli)["estimate"]["results"]) == is_paged


def test_without_logs_nothing_is_applied_and_the_advice_is_never_dearer(cli, repo):
    # At this size the searches cost what they save.
    assert cli("curate", "shop.json", "-o", "even.yaml", "--json").json["next_step"] is None
    specs = json.loads(Path("shop.json").read_text())
    specs += [spec | {"name": f"{spec['name']}_draft"} for spec in specs]
    Path("shop.json").write_text(json.dumps(specs))
    result = cli("curate", "shop.json", "--json").json
    assert result["next_step"]["flags"] == ["--layout", "search"]
    assert "100% of requests would need a search" in result["next_step"]["effect"]
    assert result["layout"] == "flat" and "three requests" in result["estimate"]["typical"]
    small = cli("curate", repo / "examples/magallanes/tools.py", "-o", "m.yaml", "--json").json
    flags = (small["next_step"] or {"flags": []})["flags"]
    advised = cli("curate", "m.yaml", "-o", "m.yaml", *flags, "--json").json
    assert advised["after"]["bill"] <= small["after"]["bill"] <= small["before"]["bill"]


def test_logs_of_other_tools_are_refused(cli):
    write_log(["fly"])
    done = cli("curate", "shop.json", "--traces", "log.jsonl")
    assert done.code == 2 and "log.jsonl: has no call to any of these tools" in done.err


def test_the_audit_says_where_the_money_goes(cli, tmp_path, snapshot):
    write_log(["list_invoice"] * 4, "It broke.", error=True)
    words = ("audit", "shop.json", "--traces", "log.jsonl")

    spending = cli(*words, "--json", "--html", "page.html").json["spending"]

    assert sum(spending["parts"].values()) == pytest.approx(spending["bill"])
    (tool,) = spending["tools"]
    assert (tool["calls"], tool["failed"], tool["repeats"]) == (8, 8, 4)
    assert len(spending["unused"]["tools"]) == 79
    assert "Failed calls and their repeats" in (tmp_path / "page.html").read_text()
    assert cli(*words).out.partition("80 tools,")[0] == snapshot


def test_a_cache_that_has_expired_is_paid_for_again(cli):
    def definitions(minutes):
        write_log(["list_invoice"] * 10, minutes=minutes)
        spending = cli("audit", "shop.json", "--traces", "log.jsonl", "--json").json["spending"]
        return spending["parts"]["definitions"]

    assert definitions(30) / definitions(1) == pytest.approx(10 * 1.35 / (1.25 + 19 * 0.1))


def test_a_replay_agrees_with_the_requests_that_the_agent_really_made(cli, tmp_path):
    code = "".join(
        f"def {n}(key: str):\n    '{'It says more. ' * 30}'\n    return {ROWS}\n" for n in NAMES
    )
    (tmp_path / "shop.py").write_text(code)
    catalog, bill = load("shop.py"), Bill(prices_for())
    for name in skewed(10):
        model = ScriptedModel([ToolCall("1", name, {"key": "a"}), "Done."])
        Agent(model, catalog, middleware=[Tracer("log.jsonl", record=True)]).run(f"Run {name}")
        for request in model.requests:
            bill.add(request.messages, request.tools, request.system, model._usage)

    spending = cli("audit", "shop.py", "--traces", "log.jsonl", "--json").json["spending"]

    assert spending["bill"] == pytest.approx(bill.dollars, rel=0.25)
    assert spending["cached_tokens"] == pytest.approx(bill.cached_tokens, rel=0.01)


def test_the_entry_to_paste_is_for_the_client_that_was_named(cli):
    snippet = cli("curate", "shop.json", "--client", "opencode", "--json").json["snippet"]
    assert "mcp" in json.loads(snippet)


def test_precedents_that_would_raise_the_bill_stay_off_until_they_are_asked_for(cli, tmp_path):
    cases = ({"query": f"{name} number {n}", "expected": name} for name in NAMES for n in (1, 2))
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    words = ("curate", "shop.json", "--cases", "cases.jsonl", "--json")

    left, asked = cli(*words).json, cli(*words, "--precedents", 5).json

    assert (left["precedents"], asked["precedents"]) == (0, 5)
    assert left["after"]["bill"] <= left["before"]["bill"] < asked["after"]["bill"]


def audited(cli, source):
    return cli("audit", source, "--traces", "log.jsonl", "--json").json["spending"]


def test_the_order_of_a_log_does_not_change_its_bill(cli):
    write_log(skewed(30), prefix="mcp__shop__", minutes=4.9)
    in_order, rows = audited(cli, "shop.json"), Path("log.jsonl").read_text().splitlines(True)
    talks = ["".join(rows[at : at + 4]) for at in range(0, len(rows), 4)]
    Path("log.jsonl").write_text("".join(talks[::2] + talks[1::2]))
    mixed = audited(cli, "shop.json")
    assert mixed["bill"] == pytest.approx(in_order["bill"])
    assert mixed["cached_tokens"] == in_order["cached_tokens"]


@pytest.mark.parametrize("counts", [True, False])
def test_a_plans_audit_of_older_logs_is_the_bill_that_curate_promised(cli, counts):
    write_log(NAMES[:9])
    prompt = audited(cli, "shop.json")["tokens"] // 18
    lines = [json.loads(row)["messages"] for row in Path("log.jsonl").read_text().splitlines()]
    usage = {"input_tokens": prompt} if counts else None
    rows = (
        {"request": {"messages": said[:at]}, "response": said[at] | {"usage": usage}}
        for said in lines
        for at in (1, 3)
    )
    Path("log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    promised = curated(cli, "--layout", "search")["after"]["bill"]
    spent = audited(cli, "toolhone.yaml")
    assert (spent["bill"], spent["before_the_plan"]) == (pytest.approx(promised), 9)
