import asyncio
import contextvars
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date

import pytest

from toolhone import Context, DefinitionError, Executor, ToolCall, ToolError, tool
from toolhone.core.loops import MOST_THREADS
from toolhone.execution import PerTool


@tool(read_only=True)
def double(n: int) -> int:
    return n * 2


def run_one(tools, name, arguments=None, **options):
    return Executor(tools, **options).run([ToolCall("c1", name, arguments)])[0]


def recorder(seen):
    async def record(invocation, proceed):
        seen.append((invocation.name, invocation.depth))
        return await proceed(invocation)

    return record


def test_sync_tools_run_together_and_keep_their_order():
    barrier = threading.Barrier(3, timeout=20)

    @tool
    def meet(n: int):
        barrier.wait()
        return n

    results = Executor([meet]).run([ToolCall(f"c{n}", "meet", {"n": n}) for n in range(3)])
    assert [(r.call_id, r.value, r.text) for r in results] == [
        (f"c{n}", n, f"{n}") for n in range(3)
    ]


@pytest.mark.parametrize(
    ("error", "failure", "text"),
    [
        (ToolError("no such room"), "tool_error", "no such room"),
        (KeyError("x"), "exception", "KeyError: 'x'"),
        (StopIteration(), "exception", "RuntimeError: coroutine raised StopIteration"),
        (SystemExit(3), "exception", "SystemExit: 3"),
        (asyncio.CancelledError(), "exception", "CancelledError"),
    ],
)
def test_one_failure_loses_no_other_result(error, failure, text):
    @tool
    def broken():
        raise error

    bad, good = Executor([broken, double]).run(
        [ToolCall("a", "broken"), ToolCall("b", "double", {"n": 2})]
    )
    assert (bad.call_id, bad.is_error, bad.failure, bad.text) == ("a", True, failure, text)
    assert (good.is_error, good.value) == (False, 4)


def test_cancelling_a_batch_cancels_and_awaits_every_call():
    events = []

    async def main():
        started = asyncio.Event()

        @tool
        async def slow():
            try:
                started.set()
                await asyncio.sleep(60)
                events.append("finished")
            finally:
                await asyncio.sleep(0.01)
                events.append("cleaned up")

        calls = [ToolCall("a", "double", {"n": 1}), ToolCall("c", "slow")]
        batch = asyncio.create_task(Executor([slow, double]).arun(calls))
        await started.wait()
        batch.cancel()
        with pytest.raises(asyncio.CancelledError):
            await batch
        return len(asyncio.all_tasks())

    assert asyncio.run(main()) == 1
    assert events == ["cleaned up"]


def test_an_unknown_name_gets_the_nearest():
    result = run_one([double], "duoble")
    assert result.failure == "unknown_tool"
    assert result.text == "There is no tool named 'duoble'. The nearest are: double."


def test_a_tool_answers_to_the_portable_form_of_its_name():
    assert run_one([tool(lambda: 2026, name="año.actual")], "ano_actual").value == 2026


@pytest.mark.parametrize("nothing", ["", " ", None, "null", "{}"])
def test_no_arguments_in_any_spelling(nothing):
    assert run_one([tool(lambda: "noon", name="now")], "now", nothing).text == "noon"


@pytest.mark.parametrize("arguments", ['{"prefix": "tmp/', "[1]", "7"])
def test_broken_arguments_never_run_the_tool(arguments):
    purged = []

    @tool
    def purge(prefix: str = ""):
        purged.append(prefix)

    assert run_one([purge], "purge", arguments).failure == "invalid_arguments"
    assert purged == []


def test_result_text_is_compact_and_keeps_its_characters():
    @dataclass
    class Stop:
        name: str
        day: date

    value = {"stop": Stop("Łódź", date(2026, 1, 2)), "sign": "出口"}
    result = run_one([tool(lambda: value, name="next")], "next")
    assert result.text == '{"stop":{"name":"Łódź","day":"2026-01-02"},"sign":"出口"}'
    assert result.value is value


def test_a_secret_in_an_exception_is_redacted(monkeypatch):
    monkeypatch.setenv("CRM_API_TOKEN", "tok-123456")

    @tool
    def leak():
        raise RuntimeError("refused tok-123456")

    assert run_one([leak], "leak").text == "RuntimeError: refused [redacted]"


def test_context_variables_reach_tools_and_do_not_leak_back():
    tenant = contextvars.ContextVar("tenant")
    written = threading.Event()

    @tool
    def write():
        tenant.set("other")
        written.set()

    @tool
    def read():
        written.wait(20)
        return tenant.get()

    tenant.set("t9")
    results = Executor([write, read]).run([ToolCall("w", "write"), ToolCall("r", "read")])
    assert (results[1].value, tenant.get()) == ("t9", "t9")


def test_blocking_calls_work_inside_a_loop_and_inside_tools():
    @tool
    async def from_async():
        return run_one([double], "double", {"n": 1}).value + double.invoke({"n": 1})

    @tool
    def from_sync():
        return run_one([from_async], "from_async").value

    async def main():
        return run_one([from_sync], "from_sync").value

    assert asyncio.run(main()) == 4
    assert asyncio.run(from_sync.ainvoke()) == 4


def test_nested_calls_pass_through_middleware_from_any_thread():
    @tool
    def fan(ctx: Context):
        with ThreadPoolExecutor(2) as pool:
            threaded = list(pool.map(lambda n: ctx.call("double", {"n": n}), [1, 2]))
        return [*threaded, double.invoke({"n": 3})]

    seen = []
    assert run_one([fan, double], "fan", middleware=[recorder(seen)]).value == [2, 4, 6]
    assert seen == [("fan", 0)] + [("double", 1)] * 3


def test_more_composites_than_threads_do_not_starve_each_other():
    @tool
    def outer(n: int):
        return double.invoke({"n": n})

    calls = [ToolCall(str(n), "outer", {"n": n}) for n in range(MOST_THREADS * 2)]
    assert [r.value for r in Executor([outer]).run(calls)] == [n * 2 for n in range(len(calls))]


def test_runaway_recursion_stops_and_shows_the_chain():
    @tool
    async def again():
        return await again.ainvoke()

    assert (
        "3 nested calls: again -> again -> again -> again"
        in run_one([again], "again", max_depth=3).text
    )


def test_a_nested_mistake_is_not_blamed_on_the_callers_arguments():
    careless = tool(lambda: double.invoke({"n": "x"}), name="careless")
    assert run_one([careless], "careless").failure == "tool_error"


def test_per_tool_middleware_skips_other_tools():
    seen = []
    executor = Executor(
        [double, tool(lambda: 1, name="one")], [PerTool({"dou*": [recorder(seen)]})]
    )
    executor.run([ToolCall("a", "one"), ToolCall("b", "double", {"n": 1})])
    assert seen == [("double", 0)]


def test_each_kind_of_call_is_answered_in_its_own_shape(monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_core.messages", None)
    calls = [
        {"id": "a", "type": "function", "function": {"name": "double", "arguments": '{"n":1}'}},
        {
            "type": "function_call",
            "id": "x",
            "call_id": "b",
            "name": "double",
            "arguments": '{"n":2}',
        },
        {"type": "tool_use", "id": "c", "name": "double", "input": {"n": 3}},
        {"name": "double", "args": {"n": 4}, "id": "d"},
    ]
    assert Executor([double]).run(calls) == [
        {"role": "tool", "tool_call_id": "a", "content": "2"},
        {"type": "function_call_output", "call_id": "b", "output": "4"},
        {"type": "tool_result", "tool_use_id": "c", "content": "6", "is_error": False},
        {
            "role": "tool",
            "tool_call_id": "d",
            "content": "8",
            "name": "double",
            "status": "success",
        },
    ]


def test_a_bad_tool_list_raises_at_once():
    with pytest.raises(DefinitionError, match="Two tools are named 'double'"):
        Executor([double, double])
    with pytest.raises(DefinitionError, match="@tool"):
        Executor([len])
