"""A stand-in server plays models with known habits, to check what `curate --model` decides."""

import json
import os

import pytest

from toolhone.curate.trials.bench import Measure, decide
from toolhone.evals import read_cases, split_cases
from toolhone.plan import read_plan
from toolhone.plan.edits import Merge

NOUNS = ["weather", "price", "recipe", "flight", "hotel", "movie", "song", "book", "map", "news"]


@pytest.fixture
def curate(cli, server, tmp_path):
    specs = [
        {
            "name": f"get_{noun}",
            "description": f"Get the {noun} of a city. Never call it twice.",
            "inputSchema": {
                "type": "object",
                "properties": {"city": {"type": "string"}},
                "required": ["city"],
            },
        }
        for noun in NOUNS
    ]
    rows = [
        {"query": f"{noun} for {split} city {n}", "expected": f"get_{noun}", "split": split}
        for noun in NOUNS
        for split, n in (("train", 1), ("dev", 2), ("test", 3))
    ]
    (tmp_path / "tools.json").write_text(json.dumps({"tools": specs}))
    (tmp_path / "cases.json").write_text(json.dumps(rows))

    def run(*more, cases=("--cases", tmp_path / "cases.json")):
        files = (tmp_path / "tools.json", "-o", tmp_path / "plan.yaml", *cases)
        return cli("curate", *files, *server.options, *more)

    return run


@pytest.fixture
def plan(tmp_path):
    return lambda: read_plan(tmp_path / "plan.yaml")


def query(request):
    return request["messages"][0]["content"].rpartition("\nRequest: ")[2]


def has_precedents(request):
    return "already solved" in request["messages"][0]["content"]


def tried(run):
    return [(trial["candidate"], trial["accepted"]) for trial in run.json["trials"]]


def right_when(condition):
    def answer(request):
        call = f"get_{query(request).split()[0]}", {"city": "Oslo"}
        return call if condition(request) else "No."

    return answer


def test_the_layout_that_helps_wins_and_the_test_split_is_scored_once(curate, server, plan):
    server.answer = right_when(lambda request: len(request["tools"]) == 7)
    run = curate("--json", "--try", "layout", "--precedents", 0)
    assert (run.code, run.json["verdict"], run.json["layout"]) == (0, "better", "top-k")
    assert tried(run) == [
        ("prototype", True), ("top 5", True), ("search layout", False), ("top 3", False),
        ("top 10", False),
    ]  # fmt: skip
    held_out = ["test" in query(request) for request in server.requests]
    assert held_out == [False] * (len(held_out) - 20) + [True] * 20
    evidence = plan().evidence
    assert (evidence["before"]["right"], evidence["after"]["right"]) == (0, 10)
    assert evidence["selector"] == "openai-chat:fake"
    again = curate("--try", "layout")
    assert "Tried on dev" in again.out


@pytest.mark.parametrize("helps", [True, False])
def test_precedents_are_tried_first_and_kept_only_if_they_help(curate, server, plan, helps):
    server.answer = right_when(lambda request: has_precedents(request) == helps)
    run = curate("--json", "--max-trials", 1)
    assert tried(run) == [("prototype", True), ("5 precedents", helps)]
    assert plan().layout.precedents == run.json["precedents"] == (5 if helps else 0)
    assert "up to 1 candidates" in run.err
    quoted = "".join(
        r["messages"][0]["content"].rpartition("\nRequest")[0] for r in server.requests
    )
    assert "for train" in quoted
    assert "for dev" not in quoted
    assert "for test" not in quoted


def test_a_number_of_precedents_that_was_asked_for_is_not_tried(curate, server, plan):
    server.answer = right_when(lambda request: True)
    run = curate("--json", "--precedents", 2, "--try", "precedents")
    assert (tried(run), plan().layout.precedents) == ([("prototype", True)], 2)


def test_for_a_gateway_only_what_it_can_run_is_tried(curate, server, plan):
    server.answer = right_when(lambda request: len(request["tools"]) == 7)
    run = curate("--json", "--for", "mcp", "--try", "precedents,layout")
    assert [name for name, _ in tried(run)][:2] == ["prototype", "search layout"]
    assert {len(request["tools"]) for request in server.requests} == {10, 5}
    assert not any(map(has_precedents, server.requests))
    assert (plan().target, run.json["layout"]) == ("mcp", "flat")
    assert "never sees the request" in curate("--for", "mcp", "--layout", "top-k").err


def test_curate_and_eval_agree_on_what_is_shown(cli, curate, server, tmp_path):
    after = curate("--json", "--layout", "top-k", "--precedents", 0, "--try", "names").json["after"]
    scored = ("eval", tmp_path / "plan.yaml", "--cases", tmp_path / "cases.json", "--split", "test")
    for selector in ((), server.options):
        side = cli(*scored, *selector, "--json").json["after"]
        assert (side["tools"], side["tokens"]) == (after["tools"], after["tokens"])
    assert after["tools"] == 7


def test_with_no_dev_split_the_trials_borrow_from_train(curate, server, plan, tmp_path):
    rows = [
        {"query": f"{noun} for {split} city {n}", "expected": f"get_{noun}", "split": split}
        for noun in NOUNS
        for n, split in enumerate(["test", *["train"] * 4])
    ]
    (tmp_path / "cases.json").write_text(json.dumps(rows))
    server.answer = right_when(has_precedents)
    assert curate("--json", "--max-trials", 1).json["verdict"] == "better"
    for request in server.requests:
        assert f'"{query(request)}"' not in request["messages"][0]["content"]
    assert sum(map(len, plan().examples.values())) == 40


@pytest.mark.parametrize("writer", ["openai:writer", "anthropic:writer", "writer"])
def test_the_writer_is_asked_at_the_base_url(curate, server, monkeypatch, writer):
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_API_KEY", "any-key-will-do")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url.replace("/v1", "/elsewhere"))
    server.answer = lambda request: 400
    curate("--draft-cases", "--writer", writer, cases=())
    assert {request["model"] for request in server.requests} == {"writer"}
    assert not any("elsewhere" in path for path in server.paths)


def test_the_plan_learns_from_the_train_split_alone(curate, server, plan, tmp_path):
    curate()
    text = (tmp_path / "plan.yaml").read_text()
    assert "for train" in text and "for dev" not in text and "for test" not in text
    splits = split_cases(read_cases(tmp_path / "cases.json"))
    assert set(plan().learnt_from) == {case.key for case in splits.train + splits.dev}


def test_a_merge_that_hurts_is_not_written_though_the_budget_asks_for_it(curate, server, tmp_path):
    server.answer = right_when(lambda request: len(request["tools"]) == 10)
    run = curate("--json", "--max-tools", 2, "--try", "merges")
    assert (run.code, run.json["verdict"], (tmp_path / "plan.yaml").exists()) == (1, "worse", False)
    assert "no merges" not in [trial["candidate"] for trial in run.json["trials"]]


@pytest.mark.parametrize("helps", [True, False])
def test_a_suggested_merge_is_kept_only_with_the_model_s_support(curate, server, plan, helps):
    server.answer = right_when(lambda request: (len(request["tools"]) < 10) == helps)
    assert curate("--try", "merges").code == 0
    assert bool(plan().edits_of(Merge)) == helps


def test_the_designer_is_sent_back_to_what_was_confused(curate, server, plan):
    def answer(request):
        if "tools" not in request:
            again = "get_price was chosen where get_map" in request["messages"][-1]["content"]
            text = f"{'Lucid' if again else 'Vague'}. Never twice."
            nouns = [n for n in NOUNS if n != "price" or not again]
            tools = [
                {"name": f"get_{n}", "description": text, "operations": [f"get_{n}"]} for n in nouns
            ]
            return json.dumps({"tools": tools})
        lucid = "Lucid" in json.dumps(request["tools"])
        return right_when(bool)(request) if lucid else ("get_price", {"city": "Oslo"})

    server.answer = answer
    run = curate("--json", "--try", "wording", "--writer", "openai-chat:writer")
    assert tried(run) == [("prototype", True), ("redesign 1", True), ("no design", False)]
    assert run.json["verdict"] == "better"


def test_the_request_budget_holds_and_leaves_room_for_the_test(curate, server):
    run = curate("--json", "--max-requests", 75)
    assert len(server.requests) <= 75
    assert run.json["evaluation"]["scored"] == 10
    assert "Some candidates were not tried" in run.json["warnings"][0]
    assert curate("--max-requests", 19).code == 2


def test_a_model_that_never_answers_leaves_no_plan(curate, server, tmp_path):
    server.answer = lambda request: 401
    assert curate().code == 1
    assert not (tmp_path / "plan.yaml").exists()


def test_too_few_cases_claim_nothing_and_cost_nothing(curate, server, tmp_path):
    (tmp_path / "cases.json").write_text('{"query": "a", "expected": []}')
    result = curate("--json").json
    assert (result["verdict"], server.requests) == ("unmeasured", [])
    assert "Too few cases" in result["warnings"][0]
    assert curate(cases=()).code == 2


def test_cases_are_drafted_in_one_go(curate, server, tmp_path):
    def answer(request):
        if "tools" in request:
            return right_when(bool)(request)
        noun = json.loads(query(request).splitlines()[1])["name"][4:]
        return json.dumps({"messages": [f"{noun} {number}" for number in range(5)]})

    server.answer = answer
    result = curate("--json", "--draft-cases", "--max-trials", 1, cases=()).json
    assert len(read_cases(tmp_path / "plan.cases.jsonl")) == 50
    assert len(result["trials"]) == 2
    assert any("flatter" in warning for warning in result["warnings"])


def test_fewer_tokens_do_not_excuse_a_higher_bill():
    flat = measure("1100", 3000)._replace(bill=0.001)
    assert not decide(flat, measure("1110", 800)._replace(bill=0.002))[0]
    assert decide(flat, measure("1100", 5000)._replace(bill=0.0005))[0]


@pytest.mark.parametrize(("marks", "lost"), [("1" * 6 + "0" * 14, 1), ("1" * 20, 6)])
def test_a_cheaper_candidate_with_wrong_values_is_rejected(marks, lost):
    best = measure("1" * 6 + "0" * 14, 100)._replace(value_marks=dict.fromkeys("012345", 1))
    candidate = measure(marks, 10)._replace(value_marks=dict.fromkeys("012345"[:lost], 0))
    accepted, why = decide(best, candidate)
    assert not accepted and f"{lost} with values gone wrong" in why


def measure(marks, tokens):
    scored = {str(n): int(mark) for n, mark in enumerate(marks) if mark != "e"}
    return Measure(scored, ["down"] * marks.count("e"), tokens)


@pytest.mark.parametrize(
    ("best", "candidate", "tokens", "accepted"),
    [
        ("1100", "1110", 100, True),
        ("1100", "1110", 120, False),
        ("1100", "1111", 120, True),
        ("1100", "0011", 50, True),
        ("1100", "0011", 95, False),
        ("1100", "1000", 10, False),
        ("0000", "0000", 10, False),
        ("1000", "11ee", 10, False),
    ],
)
def test_what_the_dev_split_accepts(best, candidate, tokens, accepted):
    assert decide(measure(best, 100), measure(candidate, tokens))[0] is accepted
