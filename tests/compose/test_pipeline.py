import asyncio
from dataclasses import dataclass
from enum import Enum

import pytest

from toolhone import (
    ArgumentError,
    DefinitionError,
    Executor,
    Hints,
    Pipeline,
    Step,
    ToolCall,
    ToolError,
    ToolResult,
    tool,
)
from toolhone.compose import Branches, FanOut, Switch
from toolhone.execution import Approval, Policy


@tool(read_only=True)
def find(query: str, limit: int = 3) -> list[str]:
    return [f"{query}{n}" for n in range(limit)]


@tool(read_only=True)
def rank(hits: list[str]) -> list[str]:
    return hits[::-1]


@tool(read_only=True)
def broken(hits: list[str]) -> list[str]:
    raise RuntimeError("no index")


@tool(read_only=True)
def echo(value: object) -> object:
    return value


@tool(destructive=True)
def erase(hits: list[str]) -> int:
    return len(hits)


def statuses(run):
    return [step.status for step in run.steps]


def test_each_step_gets_what_the_one_before_passed_on():
    pipeline = Pipeline([Step(find), Step(rank, transform=lambda hits: {"hits": hits[:2]})])
    run = pipeline.run({"query": "a"})
    assert (run.ok, run.value, run.error) == (True, ["a1", "a0"], None)
    assert run.outputs == {"find": ["a0", "a1", "a2"], "rank": ["a1", "a0"]}
    assert 0 < run.steps[0].seconds < run.seconds


def test_without_a_transform_a_value_is_the_arguments_or_the_only_required_one():
    @dataclass
    class Search:
        query: str
        limit: int

    assert Pipeline([find, rank]).run("a").value == ["a2", "a1", "a0"]
    assert Pipeline([find]).run(Search("b", 1)).value == ["b0"]
    assert Pipeline([echo]).run({"x": 1}).value == {"x": 1}
    assert "query: required" in Pipeline([find]).run({"qeury": "a"}).error


def test_an_abort_keeps_the_finished_outputs():
    run = Pipeline([find, broken, rank]).run({"query": "a", "limit": 1})
    assert (run.ok, run.value, run.outputs) == (False, None, {"find": ["a0"]})
    assert statuses(run) == ["ok", "failed", "not_run"]
    assert run.error == "Step 'broken' failed: RuntimeError: no index"


def test_skip_passes_the_previous_value_on_not_the_transformed_one():
    skipped = Step(broken, transform=lambda hits: {"hits": []}, on_error="skip")
    run = Pipeline([find, skipped, rank]).run("a")
    assert (run.value, statuses(run)) == (["a2", "a1", "a0"], ["ok", "skipped", "ok"])
    assert run.degraded == ["broken (skipped): RuntimeError: no index"]


@pytest.mark.parametrize(
    ("fallback", "value"),
    [
        ([], []),
        (None, None),
        (rank, ["a1", "a0"]),
        (Step(rank, transform=lambda hits: hits[2:]), ["a2"]),
    ],
)
def test_a_fallback_is_a_value_a_tool_or_a_step(fallback, value):
    step = Step(broken, transform=lambda h: {"hits": h[:2]}, on_error="fallback", fallback=fallback)
    run = Pipeline([find, step]).run("a")
    assert (run.ok, run.value, run.steps[1].status) == (True, value, "fallback")


def test_a_failing_fallback_reports_both_errors():
    run = Pipeline([find, Step(broken, fallback=find)]).run("a")
    assert not run.ok
    assert "no index (and its fallback: Invalid arguments for find" in run.error


def test_one_run_cannot_change_the_next_runs_fallback():
    pipeline = Pipeline([find, Step(broken, fallback=[])])
    pipeline.run("a").value.append(1)
    assert pipeline.run("a").value == []


def test_a_transform_that_raises_fails_its_step():
    run = Pipeline([find, Step(rank, transform=lambda hits: hits[9])]).run("a")
    assert run.steps[1].error == "its transform raised IndexError: list index out of range"


def test_an_error_result_is_a_failure():
    @tool
    def refuse() -> ToolResult:
        return ToolResult(text="shelf is full", failure="tool_error")

    assert Pipeline([refuse]).run().steps[0].error == "shelf is full"


@pytest.mark.parametrize(("expect", "ok"), [(list[str], True), (list[int], False), (dict, False)])
def test_the_expected_type_is_checked(expect, ok):
    run = Pipeline([Step(find, expect=expect), rank]).run("1")
    assert run.ok is ok
    assert ok or "expected" in run.error


def test_a_later_step_reads_any_earlier_output():
    async def gather(value, outputs):
        return {"value": [outputs["input"], outputs["rank"], outputs["rank_2"]]}

    run = Pipeline([find, rank, rank, Step(echo, transform=gather)]).run({"query": "a", "limit": 2})
    assert run.value == [{"query": "a", "limit": 2}, ["a1", "a0"], ["a0", "a1"]]


def test_fan_out_is_bounded_and_keeps_order():
    running, peak = set(), []

    @tool
    async def slow(n: int) -> int:
        running.add(n)
        peak.append(len(running))
        for _ in range(20 - n):
            await asyncio.sleep(0)
        running.remove(n)
        return n

    assert Pipeline([FanOut(slow, concurrency=3)]).run(range(10)).value == list(range(10))
    assert max(peak) == 3


@pytest.mark.parametrize(("needed", "value"), [(2, [1, 3]), (3, None), (None, None)])
def test_fan_out_needs_a_minimum_of_successes(needed, value):
    @tool
    def odd(n: int) -> int:
        if n % 2 == 0:
            raise ToolError("even")
        return n

    run = Pipeline([FanOut(odd, min_successes=needed)]).run([1, 2, 3])
    assert run.value == value
    assert [part.value for part in run.steps[0].parts] == [1, None, 3]
    assert run.degraded == (["odd/1 (failed): even"] if value else [])


def test_fan_out_over_nothing_and_over_a_string():
    assert Pipeline([FanOut(echo)]).run([]).value == []
    assert not Pipeline([FanOut(echo, min_successes=1)]).run([]).ok
    assert "needs a list" in Pipeline([FanOut(echo)]).run("abc").error


def test_fan_out_cuts_each_item_and_keeps_its_shape():
    items = ["x" * 99, {"url": "/a", "text": "y" * 99}, "short"]
    text, page, short = Pipeline([FanOut(echo, max_item_chars=30)]).run(items).value
    assert (text, page, short) == ("x" * 29 + "…", {"url": "/a", "text": "y" * 7 + "…"}, "short")


def test_branches_overlap_and_one_failure_loses_no_other():
    async def scenario():
        barrier = asyncio.Barrier(2)

        @tool
        async def meet(hits: list[str]) -> int:
            await asyncio.wait_for(barrier.wait(), 5)
            return len(hits)

        both = Branches({"a": meet, "b": [rank, meet], "c": Step(broken, fallback=0)})
        failing = Branches({"a": rank, "b": broken})
        return await Pipeline([find, both]).arun("q"), await Pipeline([failing]).arun(["x"])

    good, bad = asyncio.run(scenario())
    assert good.value == {"a": 3, "b": 3, "c": 0}
    assert [(part.status, part.value) for part in bad.steps[0].parts] == [
        ("ok", ["x"]),
        ("failed", None),
    ]


def test_switch_routes_by_key():
    class Kind(Enum):
        A = "a"

    def says(word):
        return Step(echo, transform=lambda value: word)

    cases = {"a": says("first"), 2: says("second")}
    pipeline = Pipeline([FanOut(Switch("kind", cases, default=says("other")))])
    items = [{"kind": Kind.A}, {"kind": 2}, {"kind": "z"}]
    assert pipeline.run(items).value == ["first", "second", "other"]
    assert "no case for 'z' among: a, 2" in Pipeline([Switch("kind", cases)]).run(items[2]).error


def test_cancelling_a_run_cancels_its_calls():
    async def scenario():
        started = asyncio.Event()

        @tool
        async def hang(n: int) -> None:
            started.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(Pipeline([FanOut(hang, on_error="skip")]).arun([1, 2]))
        await started.wait()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled(), len(asyncio.all_tasks())

    assert asyncio.run(scenario()) == (True, 1)


def test_as_tool_has_the_first_schema_and_the_most_cautious_hints():
    reads = Pipeline([find, rank]).as_tool("ranked", "Find and rank.")
    assert reads.spec.input_schema == find.spec.input_schema
    assert reads.spec.hints == Hints(read_only=True)
    assert reads.invoke({"query": "a", "limit": 2}) == ["a1", "a0"]
    with pytest.raises(ArgumentError, match="for ranked: query"):
        reads.invoke({})
    hidden_in_a_fallback = Pipeline([find, FanOut(Step(rank, fallback=erase))]).as_tool()
    assert hidden_in_a_fallback.spec.hints == Hints(read_only=False, destructive=True)


def test_a_failed_pipeline_tool_says_what_already_ran():
    pipeline = Pipeline([find, erase, rank]).as_tool("p")
    [result] = Executor([pipeline]).run([ToolCall("1", "p", {"query": "a"})])
    assert result.failure == "tool_error"
    assert result.text.endswith("Finished before it: find, erase.")


def test_policy_and_approval_reach_the_steps():
    pipeline, asked = Pipeline([find, erase]).as_tool("p"), []
    call = ToolCall("1", "p", {"query": "a"})
    assert Executor([pipeline], [Policy(deny=["erase"])]).run([call])[0].failure == "denied"
    approval = Approval(lambda request: not asked.append(request.operation))
    assert Executor([pipeline], [approval]).run([call])[0].value == 3
    assert asked == ["erase"]


def test_an_inner_pipelines_degradation_reaches_the_outer_run():
    inner = Pipeline([find, Step(broken, on_error="skip")], name="inner")
    run = Pipeline([inner, rank]).run({"query": "a"})
    assert run.degraded == ["inner/broken (skipped): RuntimeError: no index"]


def test_ten_thousand_steps_run():
    @tool
    async def add_one(n: int) -> int:
        return n + 1

    assert Pipeline([add_one] * 10_000).run(0).value == 10_000


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: Pipeline([]), "at least one step"),
        (lambda: Step(len), "needs a tool"),
        (lambda: Step(find, on_error="ignore"), "abort, skip or fallback"),
        (lambda: Step(find, on_error="fallback"), "go together"),
        (lambda: Step(find, transfrom=len), "Did you mean 'transform'"),
        (lambda: Step(find, name="input"), "cannot be named"),
        (lambda: Pipeline([Step(find, name="a"), Step(rank, name="a")]), "Two steps"),
        (lambda: FanOut(find, concurrency=0), "above 0"),
        (lambda: Pipeline([FanOut(find)]).as_tool(), "input_schema"),
    ],
)
def test_a_mistake_raises_at_definition(define, message):
    with pytest.raises(DefinitionError, match=message):
        define()
