"""Every call ends in a result or an error, whatever its tool does."""

import asyncio
import multiprocessing
import sys
import threading
from contextlib import suppress
from random import Random

import pytest

from toolhone import Executor, ToolCall, tool
from toolhone.core.loops import MOST_THREADS, background_loop, run_on
from toolhone.execution.resilience import Cache, CircuitBreaker, ConcurrencyLimit, Retry, Timeout


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def misbehaving(release):
    async def hang():
        await asyncio.Event().wait()

    async def lose_a_task():
        task = asyncio.create_task(hang())
        task.cancel()
        await task

    async def cancel_itself():
        asyncio.current_task().cancel()
        await hang()

    async def swallow_the_timeout():
        while not release.is_set():
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.01)

    def loop_forever():
        (circle := []).append(circle)
        return circle

    behaviours = {
        "fine": lambda: "fine",
        "hang": hang,
        "block": lambda: release.wait(),
        "lose_a_task": lose_a_task,
        "cancel_itself": cancel_itself,
        "swallow_the_timeout": swallow_the_timeout,
        "exit": lambda: sys.exit(0),
        "exhaust": lambda: next(iter(())),
        "circle": loop_forever,
    }
    return [tool(function, name=name, read_only=True) for name, function in behaviours.items()]


@pytest.mark.parametrize("seed", range(8))
def test_every_call_is_answered_under_any_stack_with_a_timeout(seed, release, monkeypatch):
    monkeypatch.setattr("toolhone.core.loops._SECONDS_TO_STOP", 0.01)
    random, tools = Random(seed), misbehaving(release)
    stack = [Cache(), Retry(2, delay=0.001), CircuitBreaker(2), ConcurrencyLimit(2)]
    stack = [layer for layer in stack if random.random() < 0.6]
    names = [each.spec.name for each in random.choices(tools, k=25)]
    calls = [ToolCall(str(at), name) for at, name in enumerate(names)]

    results = Executor(tools, [*stack, Timeout(0.03)]).run(calls)

    assert [result.call_id for result in results] == [call.id for call in calls]
    assert all(result.is_error or result.text == "fine" for result in results)
    assert all(result.is_error for result in results if result.name != "fine")


def test_a_function_that_timed_out_keeps_its_slot(release):
    started = []
    slow = tool(lambda: started.append(1) or release.wait(), name="slow")
    executor = Executor([slow], [ConcurrencyLimit(1), Timeout(0.2)])
    results = executor.run([ToolCall(str(n), "slow") for n in range(4)])
    assert [result.failure for result in results] == ["timeout", *["unavailable"] * 3]
    assert len(started) == 1


def test_functions_that_hang_leave_threads_for_the_others(release):
    tools = misbehaving(release)
    hung = [ToolCall(str(n), "block") for n in range(MOST_THREADS + 4)]
    assert {each.failure for each in Executor(tools, [Timeout(0.5)]).run(hung)} == {"timeout"}
    assert Executor(tools, [Timeout(20)]).run([ToolCall("1", "fine")])[0].text == "fine"


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_connection_from_before_a_fork_fails_at_once_with_the_remedy():
    owner = background_loop()

    @tool
    async def remote() -> str:
        return await run_on(owner, asyncio.sleep(0, "answered"))

    def call():
        return Executor([remote]).run([ToolCall("1", "remote")])[0].text

    assert call() == "answered"
    fork = multiprocessing.get_context("fork")
    texts = fork.Queue()
    fork.Process(target=lambda: texts.put(call()), daemon=True).start()
    assert texts.get(timeout=30).endswith("Load the catalog in each worker, after the fork.")
