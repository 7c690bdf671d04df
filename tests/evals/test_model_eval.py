"""Scripted models check the scoring and the plumbing here. They say nothing about accuracy."""

import asyncio
import shutil
from dataclasses import replace

import pytest

from toolhone import Catalog, ToolCall
from toolhone.core.catalog import Layout
from toolhone.core.errors import InputError
from toolhone.core.loops import run_blocking
from toolhone.evals import Case, MeteredModel, ModelSelector, Runner, evaluate
from toolhone.evals.cases import ExpectedCall
from toolhone.evals.model_cache import Meter
from toolhone.evals.scores import Comparison
from toolhone.models import Message, ModelError, Reply, ScriptedModel, Usage

WEATHER = Case("rain in Oslo", ("get_weather",))
MANY = [Case(f"rain {number}", ("get_weather",)) for number in range(12)]


def call(tool, **arguments):
    return ToolCall("1", tool, arguments)


def runner(model, context=None, concurrency=1, **settings):
    return Runner(ModelSelector(MeteredModel(model, **settings), context=context), concurrency)


def outcome(catalog, case, *turns):
    return run_blocking(runner(ScriptedModel(turns)).score(catalog, [case])).outcomes[0]


@pytest.mark.parametrize(
    ("turn", "right", "tool_right", "valid"),
    [
        (call("look_up", action="weather", city="Oslo"), True, True, True),
        (call("look_up", action="weather"), True, True, False),
        (call("look_up", action="price", ticker="X"), False, True, True),
        (call("look_up", action="rain"), False, True, False),
        (call("get_weather", city="Oslo"), True, True, True),
        (call("made_up"), False, False, False),
        ([call("get_weather", city="Oslo"), call("mail", to="x")], False, False, True),
        ("It may rain.", False, False, None),
    ],
)
def test_a_merged_tool_is_scored_by_operation(merged, turn, right, tool_right, valid):
    result = outcome(merged, WEATHER, turn)
    assert (result.right, result.tool_right, result.arguments_valid) == (right, tool_right, valid)
    assert result.whole is (right and valid is True)


def test_broken_arguments_still_name_the_tool(catalog):
    result = outcome(catalog, WEATHER, ToolCall("1", "get_weather", '{"city": "Os'))
    assert (result.right, result.arguments_valid) == (True, False)


def test_several_tools_no_tool_and_alternatives(catalog):
    both = Case("q", ("get_weather", "get_price"))
    assert outcome(catalog, both, [call("get_price"), call("get_weather")]).right
    assert not outcome(catalog, both, call("get_price")).right
    assert outcome(catalog, Case("hello"), "Hi.").right
    assert not outcome(catalog, Case("hello"), call("get_price")).right
    assert outcome(catalog, replace(WEATHER, any_of=("get_price",)), call("get_price")).right
    assert not outcome(catalog, Case("q", any_of=("get_price",)), "No.").right


@pytest.mark.parametrize(
    ("arguments", "fits"),
    [({"city": " oslo"}, True), ({"city": "Oslo", "days": 2}, False), ({"days": 1}, False)],
)
def test_argument_values(merged, arguments, fits):
    wanted = ExpectedCall("get_weather", {"city": ["Oslo"], "days": ["", 1]})
    turn = call("look_up", action="weather", **arguments)
    assert outcome(merged, replace(WEATHER, arguments=(wanted,)), turn).values_right is fits


def test_only_the_offered_tools_are_shown(catalog):
    model = ScriptedModel(["No."])
    run_blocking(runner(model).score(catalog, [Case("q", offered=("get_price",))]))
    assert [spec.name for spec in model.requests[0].tools] == ["get_price"]


def test_the_search_layout_is_followed_from_search_to_call(catalog):
    calling = call("call_read_tool", name="get_weather", arguments={"city": "Oslo"})
    model = ScriptedModel([call("search_tools", query="rain"), calling], usage=Usage(100, 5))
    scores = run_blocking(runner(model).score(catalog.replace(layout=Layout("search")), [WEATHER]))
    assert "get_weather" in model.requests[1].last.tool_results[0].text
    assert (scores.accuracy, scores.prompt_tokens) == (1, 200)


@pytest.mark.parametrize("case", [WEATHER, Case("hello")])
def test_a_model_that_only_searches_misses(catalog, case):
    searching = [call("search_tools", query="rain")] * 3
    result = outcome(catalog.replace(layout=Layout("search")), case, *searching)
    assert (result.right, result.error) == (False, None)


def test_a_run_resumes_from_the_cache_and_a_rerun_is_free(catalog, tmp_path):
    model = ScriptedModel(lambda request: call("get_weather", city="Oslo"))

    def run(cap, scored=catalog):
        return run_blocking(runner(model, cache=tmp_path, meter=Meter(cap)).score(scored, MANY))

    assert len(run(5).errors) == 7
    assert run(7).right == run(0).right == len(model.requests) == 12
    reworded = Catalog(tool.relabelled(description="New.") for tool in catalog)
    assert "cap of 0" in run(0, reworded).errors[0]


def test_cache_entries_stored_damaged_and_newer(catalog, repo, tmp_path):
    def run():
        model = ScriptedModel(["No."])
        return run_blocking(runner(model, cache=tmp_path / "c").score(catalog, [WEATHER]))

    run()
    (entry,) = (tmp_path / "c").iterdir()
    shutil.copy(repo / "tests/formats/reply-cache-v1.json", entry)
    assert (run().accuracy, run().outcomes[0].seconds) == (1, 1.5)
    entry.write_text('{"vers')
    assert run().accuracy == 0
    entry.write_text('{"version": 2}')
    with pytest.raises(InputError, match="newer toolhone"):
        run()


def test_no_secret_reaches_the_report(catalog, monkeypatch):
    monkeypatch.setenv("MAIL_TOKEN", "hunter2-hunter2")
    model = ScriptedModel([call("send_mail", to="hunter2-hunter2")])
    scores = run_blocking(runner(model).score(catalog, [Case("use hunter2-hunter2")]))
    assert "hunter2" not in str(scores.to_json())


def test_concurrency_is_bounded(catalog):
    active, most = 0, 0

    async def respond(request):
        nonlocal active, most
        active += 1
        most = max(most, active)
        await asyncio.sleep(0.005)
        active -= 1
        return "No."

    run_blocking(runner(ScriptedModel(respond), concurrency=3).score(catalog, MANY))
    assert most == 3


def test_a_dead_server_is_given_up_on(catalog):
    model = ScriptedModel(lambda request: ModelError("Cannot reach it."))
    scores = run_blocking(runner(model).score(catalog, MANY))
    assert (len(model.requests), len(scores.errors), scores.accuracy) == (5, 12, None)


@pytest.mark.parametrize(
    ("text", "stop", "problem"),
    [
        ("", "max_tokens", "--max-tokens"),
        ("I will ca", "max_tokens", "cut off"),
        ("", "refusal", "refused"),
        (" ", "end", "no text"),
    ],
)
def test_an_unfinished_reply_is_a_miss_and_is_paid_for(catalog, text, stop, problem):
    result = outcome(catalog, Case("hello"), Reply(Message.assistant(text), Usage(900, 1), stop))
    assert (result.whole, result.error, result.input_tokens) == (False, None, 900)
    assert problem in result.problem


@pytest.mark.parametrize(
    ("operation", "listed", "made", "right"),
    [
        ("send_mail", "a", "ab", False),
        ("send_mail", "a", "aa", False),
        ("send_mail", "ab", "ba", True),
        ("send_mail", "aa", "aa", True),
        ("send_mail", "ab", "abc", False),
        ("send_mail", "", "ab", True),
        ("send_mail", "", "aa", False),
        ("get_price", "a", "ab", True),
    ],
)
def test_an_extra_write_is_a_miss(merged, operation, listed, made, right):
    key = "to" if operation == "send_mail" else "ticker"
    values = tuple(ExpectedCall(operation, {key: [each]}) for each in listed)
    turn = [call(operation, **{key: each}) for each in made]
    result = outcome(merged, Case("q", (operation,), arguments=values), turn)
    assert (result.whole, f"{operation} (extra call)" not in result.chosen) == (right, right)


def test_a_plan_that_pins_a_wrong_value_is_worse(cli, tools_file, server):
    plan, cases, page = map(tools_file.with_name, ("pin.yaml", "cases.jsonl", "page.html"))
    plan.write_text("sources: [tools.py]\nedits: [{pin: get_weather, arguments: {days: 9}}]")
    line = '{"query": "weather %d", "expected": "get_weather", "arguments": [%s]}\n'
    cases.write_text("".join(line % (n, '{"get_weather": {"days": ["", 1]}}') for n in range(60)))
    done = cli("eval", plan, "--cases", cases, *server.options, "--html", page)
    assert done.code == 1 and "Verdict: worse" in done.out
    assert all("values went wrong in 60" in text for text in (done.out, page.read_text()))
    done = cli("curate", plan, "-o", plan, "--cases", cases, *server.options, "--json")
    assert done.code == 1 and "argument values go wrong" in done.json["refused"]


def test_the_verdict_goes_by_whole_calls_and_the_old_figure_keeps_its_key(merged):
    def respond(request):
        is_merged = request.tools[0].name == "look_up"
        return call("look_up", action="weather") if is_merged else call("get_weather", city="Oslo")

    result = run_blocking(evaluate(merged, MANY, runner(ScriptedModel(respond)))).to_json()
    assert (result["accuracy"], result["whole_accuracy"], result["verdict"]) == (1, 0, "worse")
    assert "city" in result["misses"][0]["problem"]


def test_the_bill_reads_a_long_list_from_the_cache(large):
    model = ScriptedModel(lambda request: call("get_weather", city="Oslo"), usage=Usage(8000, 10))
    job = replace(runner(model), prices="input=10,output=100,read=1,write=10")
    first, *rest = run_blocking(job.score(large, MANY)).outcomes
    assert (first.cached_tokens, first.bill) == (0, pytest.approx(0.081))
    assert all(each.cached_tokens > 7950 for each in rest)
    assert rest[0].bill == pytest.approx(0.009, rel=0.05)


@pytest.mark.parametrize(
    ("counts", "bills", "errors", "verdict"),
    [
        ((1, 1, 50), (1, 0.5), 0, "no worse and cheaper"),
        ((0, 1, 50), (1, 0.5), 0, "inconclusive"),
        ((1, 1, 50), (1, 0.95), 0, "inconclusive"),
        ((0, 0, 5), (1, 0.5), 0, "inconclusive"),
        ((1, 1, 50), (1, 0.5), 0.5, "unmeasured"),
    ],
)
def test_no_worse_and_cheaper_is_a_verdict(counts, bills, errors, verdict):
    comparison = Comparison("inconclusive", 1, *counts)
    assert comparison.weighed(bills, errors) == verdict and comparison.margin > 0.08


@pytest.fixture
def large(catalog):
    filler = catalog["get_price"]
    more = (
        filler.relabelled(name=f"t{n}", description="Sells many goods. " * 8) for n in range(130)
    )
    return Catalog([*catalog, *more])


@pytest.mark.parametrize(
    ("name", "context", "too_large", "sign"),
    [
        ("limited", None, None, "at most 128 tools"),
        ("m", 2000, None, "the context 2,000"),
        ("m", None, Reply(Message.assistant("?"), Usage(1000, 1)), "cut the prompt short"),
        ("ollama:m", None, Reply(Message.assistant("?"), Usage(8192, 1)), "cut the prompt short"),
        ("m", None, ModelError("prompt is too long", status=400), "too long"),
    ],
)
def test_an_original_that_does_not_fit_gives_way_to_its_top_k(
    large, name, context, too_large, sign
):
    def respond(request):
        return too_large if len(request.tools) > 100 else call("get_weather")

    model = ScriptedModel(respond, name=name)
    model.most_tools = 128 if name == "limited" else None
    job = runner(model, context)
    result = run_blocking(evaluate(large, MANY, job, layouts=["original", "search"]))
    assert sign in result.warnings[0]
    assert (result.before.layout, result.before.scores.accuracy) == ("original, top-k", 1)


@pytest.mark.local_model
@pytest.mark.timeout(900)
def test_the_local_model_is_scored(catalog):
    job = runner("ollama:smollm2-tools", max_tokens=100)
    scores = run_blocking(
        job.score(catalog, [Case("What is the weather in Oslo?", ("get_weather",))])
    )
    assert scores.accuracy == 1
    assert scores.prompt_tokens > 100
