import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

from toolhone import Executor, Pipeline, ToolCall, tool
from toolhone.core.tool import current_invocation
from toolhone.execution import Policy
from toolhone.execution.tracing import Tracer


@tool
def double(n: int) -> int:
    return 2 * n


def call_double(n):
    return double.invoke({"n": n})


def in_this_thread(numbers):
    return list(map(call_double, numbers))


def in_a_pool(numbers):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(call_double, numbers))


def in_a_multiprocessing_thread_pool(numbers):
    with ThreadPool(2) as pool:
        return pool.map(call_double, numbers)


def in_a_plain_thread(numbers):
    results = []
    thread = threading.Thread(target=lambda: results.extend(map(call_double, numbers)))
    thread.start()
    thread.join()
    return results


def call(composite, *middleware, **options):
    executor = Executor([composite], middleware, **options)
    return executor.run([ToolCall("1", composite.spec.name)])[0]


@pytest.mark.parametrize(
    "spread", [in_this_thread, in_a_pool, in_a_multiprocessing_thread_pool, in_a_plain_thread]
)
def test_nested_calls_are_traced_from_any_thread(spread):
    spans = []
    composite = tool(lambda: spread([1, 2]), name="outer")
    assert call(composite, Tracer(on_span=spans.append)).value == [2, 4]
    *inner, outer = spans
    assert [(span.name, span.parent_id) for span in inner] == [("double", outer.span_id)] * 2


def test_policy_holds_in_a_pool():
    composite = tool(lambda: in_a_pool([1]), name="outer")
    assert call(composite, Policy(deny=["double"])).failure == "denied"


def test_a_shared_pool_gives_each_job_to_the_call_that_submitted_it():
    with ThreadPoolExecutor(1) as pool:
        composite = tool(lambda: pool.submit(call_double, 1).result(), name="outer")
        assert call(composite, Policy(deny=["double"])).failure == "denied"
        assert call(composite, Policy(deny=["other"])).value == 2
        assert pool.submit(current_invocation.get).result() is None


def test_an_async_tool_that_blocks_on_its_threads_does_not_deadlock():
    @tool
    async def outer() -> list[int]:
        return in_a_pool([1])

    assert call(outer, Policy(deny=["other"])).value == [2]


def test_runaway_recursion_stops_and_shows_the_chain():
    @tool
    def ping() -> None:
        pong.invoke()

    @tool
    def pong() -> None:
        ping.invoke()

    assert "4 nested calls: ping -> pong -> ping -> pong -> ping" in call(ping, max_depth=4).text


def test_ten_thousand_nested_tools_do_not_overflow_the_stack():
    chain = tool(lambda: "bottom", name="t0")
    for n in range(1, 10_000):
        chain = Pipeline([chain]).as_tool(f"t{n}")
    assert "depth limit" in call(chain).text
    assert call(chain, max_depth=10_001).value == "bottom"
