import json

from toolhone import Agent, ToolCall
from toolhone.evals import Case, read_cases, split_cases
from toolhone.execution.tracing import Tracer
from toolhone.models import ScriptedModel
from toolhone.promptfoo import call_api


def test_eval_without_a_model_is_labelled_retrieval(cli, tools_file, cases_file):
    result = cli("eval", tools_file, "--cases", cases_file, "--json").json
    assert [result[key] for key in ("cases", "accuracy", "recall_at_5", "ndcg_at_5")] == [
        60,
        1,
        1,
        1,
    ]
    assert "chosen by retrieval (BM25)" in cli("eval", tools_file, "--cases", cases_file).out


def test_a_plan_with_merges_is_unmeasured_and_not_scored_on_what_it_learnt(
    cli, plan_file, cases_file
):
    train = split_cases(read_cases(cases_file)).train
    learnt = f"examples: {{get_weather: [{train[0].query}]}}\nlearnt_from: ['{train[1].key}']\n"
    plan_file.write_text(plan_file.read_text() + learnt)
    run = cli("eval", plan_file, "--cases", cases_file, "--json")
    assert (run.json["verdict"], run.json["cases"]) == ("unmeasured", 58)
    assert [side["tools"] for side in run.json["layouts"]] == [4, 3, 3]
    assert "Left out 2 of 60" in run.err
    asked = cli("eval", plan_file, "--cases", cases_file, "--split", "train")
    assert "learnt from 2 of these" in asked.err
    assert "learnt" not in cli("eval", plan_file, "--cases", cases_file, "--split", "test").err


def test_layouts_side_by_side_with_a_system_prompt(cli, server, plan_file, cases_file, tmp_path):
    (tmp_path / "system.txt").write_text("Be brief.\n")
    words = ("eval", plan_file, "--cases", cases_file, "--limit", 10, *server.options)
    words += ("--system", tmp_path / "system.txt", "--layouts", "original,curated,top-k,search")
    first = cli(*words, "-k", 1)
    assert "Estimate: 40 requests" in first.err
    assert "Verdict: inconclusive (curated against original" in first.out
    assert server.requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}
    assert "temperature" not in server.requests[0]
    again = cli(*words, "-k", 1, "--json").json
    assert again["requests"] == {"sent": 0, "cached": 40}
    assert [side["tools"] for side in again["layouts"]] == [4, 3, 3, 4]


def test_a_worse_plan_fails(cli, server, plan_file, cases_file):
    right = server.answer
    server.answer = lambda request: right(request) if len(request["tools"]) == 4 else "No."
    run = cli("eval", plan_file, "--cases", cases_file, "--limit", 10, *server.options, "--json")
    assert (run.code, run.json["verdict"], run.json["lost"]) == (1, "worse", 10)


def test_the_cap_stops_the_run(cli, server, tools_file, cases_file):
    run = cli("eval", tools_file, "--cases", cases_file, *server.options, "--max-requests", 3)
    assert (run.code, len(server.requests)) == (1, 3)
    assert "57 of 60 cases ended in an error" in run.err


def test_ollama_is_asked_not_to_sample(cli, server, tools_file, cases_file):
    model = ("--model", "ollama:m", "--base-url", server.url)
    cli("eval", tools_file, "--cases", cases_file, "--limit", 1, *model)
    assert server.requests[0]["temperature"] == 0


def test_a_selector_that_prints_leaves_the_json_clean(cli, tools_file, cases_file, tmp_path):
    (tmp_path / "mine.py").write_text("def pick(query):\n    print('hm')\n    return 'get_price'\n")
    run = cli(
        "eval",
        tools_file,
        "--cases",
        cases_file,
        "--selector",
        f"{tmp_path}/mine.py:pick",
        "--json",
    )
    assert run.json["right"] == 20


def test_options_that_contradict_are_bad_input(cli, tools_file, cases_file, server):
    for more in (
        ["--layouts", "search"],
        ["--layouts", "curated", *server.options],
        ["--system", "x"],
    ):
        assert cli("eval", tools_file, "--cases", cases_file, *more).code == 2


def test_drafted_cases_are_marked_and_warned_of(cli, server, tools_file, tmp_path):
    def draft(request):
        name = json.loads(request["messages"][0]["content"].splitlines()[1])["name"]
        messages = [f"about {name[4:]}", f"About {name[4:]}!", f"call {name}", "help me"]
        return "no idea" if name == "send_mail" else json.dumps({"messages": messages})

    server.answer = draft
    output = tmp_path / "drafted.jsonl"
    run = cli("cases", tools_file, *server.options, "-o", output)
    cases = read_cases(output)
    assert [case.expected for case in cases] == [("get_weather",), ("get_price",), ("get_recipe",)]
    assert all(case.labels.startswith("model-labelled") for case in cases)
    assert "no cases for send_mail" in run.err
    assert "flatter" in run.err
    assert "flatter" in cli("eval", tools_file, "--cases", output).err
    assert cli("cases", tools_file, *server.options, "-o", output).code == 2


def test_a_failing_server_stops_the_drafting(cli, server, tools_file):
    server.answer = lambda request: 401
    run = cli("cases", tools_file, *server.options)
    assert (run.code, run.out) == (1, "")
    assert "HTTP 401" in run.err


def test_traces_become_cases(cli, tools_file, tmp_path):
    from toolhone import tool

    @tool(read_only=True)
    def get_weather(city: str) -> str:
        """Forecast."""
        return "rain"

    trace = tmp_path / "trace.jsonl"
    wrong, right = ToolCall("1", "get_weather", {}), ToolCall("2", "get_weather", {"city": "Oslo"})
    for query, script in {
        "Rain?": [wrong, right, "Yes."],
        "Hi": ["Hi."],
        "Hm": [wrong, "?"],
    }.items():
        tracer = Tracer(trace, record=True)
        Agent(ScriptedModel(script), tools=[get_weather], middleware=[tracer]).run(query)
    cli("cases", tools_file, "--traces", trace, "-o", tmp_path / "out.jsonl", "--min-times", 1)
    labels = "model-labelled, from a trace"
    assert read_cases(tmp_path / "out.jsonl") == [
        Case("Rain?", ("get_weather",), labels=labels),
        Case("Hi", labels=labels),
    ]


def test_the_promptfoo_provider(server, plan_file):
    config = {"source": "plan.yaml", "basePath": str(plan_file.parent), "workers": 1}
    assert call_api("rain forecast", {"config": config}, {})["output"] == "get_weather"
    context = {"test": {"assert": [{"type": "tool-call-f1", "value": ["get_weather"]}]}}
    [called] = call_api("rain forecast", {"config": config}, context)["output"]
    assert called["function"]["name"] == "get_weather"
    assert call_api("zebra", {"config": config}, {})["output"] == "none"

    config |= {"model": "openai-chat:fake", "base_url": server.url}
    messages = json.dumps([{"role": "user", "content": "price of X"}])
    for catalog, shown in (("original", 4), ("curated", 3)):
        answer = call_api(messages, {"config": config | {"catalog": catalog}}, {})
        assert (answer["output"], answer["tokenUsage"]["completion"]) == ("get_price", 7)
        assert len(server.requests[-1]["tools"]) == shown
    assert "source" in call_api("x", {"config": {}}, {})["error"]
