import asyncio
import contextvars
import selectors
import threading
from itertools import pairwise

import pytest

from toolhone import DefinitionError, Executor, ToolCall, ToolError, tool
from toolhone.core.tool import conversation_id
from toolhone.execution import PerTool, Policy
from toolhone.execution.resilience import (
    Cache,
    CircuitBreaker,
    ConcurrencyLimit,
    Fallback,
    Retry,
    Timeout,
)


class FakeClockLoop(asyncio.SelectorEventLoop):
    """Jumps to its next timer instead of waiting for it."""

    def __init__(self):
        self.now = 0.0
        selector = selectors.SelectSelector()
        poll = selector.select

        def select(timeout):
            assert timeout is not None, "deadlock: nothing is left to wake the loop"
            self.now += timeout
            return poll(0)

        selector.select = select
        super().__init__(selector)

    def time(self):
        return self.now


@pytest.fixture
def loop():
    loop = FakeClockLoop()
    yield loop
    loop.close()


class Service:
    """A tool that plays outcomes: an error is raised, and a number is a delay before answering."""

    def __init__(self, *outcomes, name="fetch", source="", **hints):
        self.times, script = [], list(outcomes)

        async def fetch(key: str = "a", page: int = 1) -> list[str]:
            self.times.append(asyncio.get_running_loop().time())
            outcome = script.pop(0) if len(script) > 1 else script[0]
            if isinstance(outcome, Exception):
                raise outcome
            await asyncio.sleep(outcome)
            return [name, key]

        self.tool = tool(fetch, name=name, **hints or {"read_only": True}).relabelled(source=source)


@pytest.fixture
def caller(loop):
    def make(services, *middleware):
        executor = Executor([service.tool for service in services], middleware)

        def call(name="fetch", together=None, **arguments):
            calls = [ToolCall("1", name, arguments)] * (together or 1)
            context = contextvars.Context()
            context.run(conversation_id.set, "one")
            results = context.run(loop.run_until_complete, executor.arun(calls))
            return results if together else results[0]

        return call

    return make


DOWN = ConnectionError("down")


def test_timeout_cancels_and_warns_that_a_write_may_have_happened(loop, caller):
    result = caller([Service(3600, read_only=False)], Timeout(5))()
    assert (result.failure, loop.now) == ("timeout", 5)
    assert result.text == "fetch did not answer within 5 s. It may still take effect."


def test_retry_backs_off_exponentially_with_jitter_up_to_a_cap(caller):
    service = Service(DOWN)
    assert caller([service], Retry(6, delay=1, max_delay=8))().failure == "unavailable"
    waits = [later - earlier for earlier, later in pairwise(service.times)]
    shares = [wait / ceiling for wait, ceiling in zip(waits, [1, 2, 4, 8, 8], strict=True)]
    assert all(0.5 <= share <= 1 for share in shares)
    assert len({round(share, 6) for share in shares}) > 1


@pytest.mark.parametrize(
    ("first", "hints", "retry", "calls"),
    [
        (DOWN, {"read_only": True}, Retry(), 2),
        (RuntimeError("bug"), {"idempotent": True}, Retry(), 2),
        (99, {"read_only": True}, Retry(), 2),
        (DOWN, {"open_world": True}, Retry(), 1),
        (DOWN, {"destructive": True}, Retry(unsafe=True), 2),
        (ToolError("no such invoice"), {"read_only": True}, Retry(), 1),
        (ToolError("rate limited"), {"read_only": True}, Retry(on=["tool_error"]), 2),
    ],
)
def test_what_is_retried(caller, first, hints, retry, calls):
    service = Service(first, 0, **hints)
    result = caller([service], retry, Timeout(10))()
    assert (len(service.times), result.is_error) == (calls, calls == 1)


def test_breaker_opens_lets_one_trial_through_and_closes(loop, caller):
    service = Service(DOWN, DOWN, DOWN, 1)
    call = caller([service], CircuitBreaker(2, reset_after=30))
    call(), call()
    assert "Try again in 30 s" in call().text
    loop.now += 30
    assert call().text == "ConnectionError: down"
    loop.now += 29
    assert "was not called" in call().text
    loop.now += 1
    assert [result.is_error for result in call(together=3)] == [False, True, True]
    assert [result.is_error for result in call(together=3)] == [False] * 3
    assert len(service.times) == 7


def test_ordinary_errors_never_open_a_sources_breaker(caller):
    invoices = Service(ToolError("no such invoice"), source="billing")
    other = Service(0, name="other", source="billing")
    call = caller([invoices, other], CircuitBreaker(2, per="source"))
    assert [call().text for _ in range(3)] == ["no such invoice"] * 3
    assert not call("other").is_error


@pytest.mark.parametrize(("per", "blocked"), [("source", True), ("tool", False)])
def test_a_breaker_is_per_tool_or_per_source(caller, per, blocked):
    services = [Service(99, source="a"), Service(0, name="twin", source="a")]
    call = caller(
        [*services, Service(0, name="far", source="b")], CircuitBreaker(1, per=per), Timeout(1)
    )
    call()
    assert (call("twin").is_error, call("far").is_error) == (blocked, False)


def test_an_answer_resets_the_count(caller):
    call = caller([Service(DOWN, 0, DOWN, 0)], CircuitBreaker(2))
    assert [call().is_error for _ in range(4)] == [True, False, True, False]


def test_a_cancelled_or_invalid_trial_settles_nothing(loop, caller):
    service = Service(DOWN, 99, 1)
    call = caller([service], Timeout(5), CircuitBreaker(1, reset_after=10))
    call()
    loop.now += 10
    assert call().failure == "timeout"
    assert call(wrong=1).failure == "invalid_arguments"
    assert [result.is_error for result in call(together=2)] == [False, True]


def test_retry_does_not_wait_on_an_open_breaker(loop, caller):
    service = Service(DOWN)
    caller([service], Retry(9, delay=1), CircuitBreaker(1))()
    assert (len(service.times), loop.now <= 1) == (1, True)


def test_fallback_takes_the_same_arguments_and_obeys_policy(caller):
    services = [Service(DOWN), Service(0, name="mirror")]
    fallback = PerTool({"fetch": [Fallback("mirror")]})
    result = caller(services, fallback)(key="k")
    assert (result.name, result.value) == ("fetch", ["mirror", "k"])
    denied = caller(services, Policy(deny=["mirror"]), fallback)()
    assert "mirror is not allowed" in denied.text


def test_fallback_never_works_round_a_denial(caller):
    services = [Service(0), Service(0, name="mirror")]
    assert caller(services, Fallback("mirror"), Policy(deny=["fetch"]))().failure == "denied"


def test_two_tools_may_be_each_others_fallback(caller):
    one, two = Service(DOWN), Service(DOWN, name="mirror")
    both = PerTool({"fetch": [Fallback(two.tool)], "mirror": [Fallback("fetch")]})
    assert "Its fallback mirror failed too" in caller([one, two], both)().text
    assert (len(one.times), len(two.times)) == (1, 1)


def test_cache_expires_and_ignores_the_order_of_arguments(loop, caller):
    service = Service(0)
    call = caller([service], Cache(60))
    call(key="a", page=2).value.append("changed by a caller")
    loop.now += 59
    assert call(page=2, key="a").value == ["fetch", "a"]
    loop.now += 1
    call(key="a", page=2)
    assert service.times == [0, 60]


@pytest.mark.parametrize("cache", [Cache(max_entries=2), Cache(max_chars=30)])
def test_cache_drops_the_least_recently_used(caller, cache):
    service = Service(0)
    call = caller([service], cache)
    counts = [call(key=key) and len(service.times) for key in "abacab"]
    assert counts == [1, 2, 2, 3, 3, 4]


def test_cache_keeps_no_error_no_write_and_tells_tools_apart(caller):
    failing, write = Service(DOWN, 0), Service(0, name="save", idempotent=True)
    call = caller([failing, write, Service(0, name="other")], Cache())
    assert [call().is_error, call().is_error] == [True, False]
    assert call("other").value == ["other", "a"]
    call("save"), call("save")
    assert len(write.times) == 2


def test_concurrency_limit_queues(caller):
    service = Service(10)
    caller([service], ConcurrencyLimit(2))(together=5)
    assert service.times == [0, 0, 10, 10, 20]


def test_cancelled_waiters_leak_no_slot(caller):
    call = caller([Service(99, 1)], Timeout(5), ConcurrencyLimit(1))
    assert {result.failure for result in call(together=3)} == {"timeout"}
    assert [result.is_error for result in call(together=3)] == [False] * 3


def test_a_composite_does_not_wait_for_the_slot_that_it_holds(loop):
    inner = Service(1, source="s").tool

    @tool
    async def outer() -> list[str]:
        return await inner.ainvoke()

    executor = Executor([outer.relabelled(source="s")], [ConcurrencyLimit(1, per="source")])
    results = loop.run_until_complete(executor.arun([ToolCall("1", "outer")] * 2))
    assert ([result.is_error for result in results], loop.now) == ([False, False], 2)


def test_a_limit_holds_across_event_loops():
    running, peak = [], []

    @tool
    async def work() -> None:
        running.append(1)
        await asyncio.sleep(0.002)
        peak.append(len(running))
        running.pop()

    executor = Executor([work], [ConcurrencyLimit(1)])
    batches = [executor.arun([ToolCall("1", "work")] * 5) for _ in range(3)]
    threads = [threading.Thread(target=asyncio.run, args=[batch]) for batch in batches]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert peak == [1] * 15


@pytest.mark.parametrize(
    "define",
    [
        lambda: Timeout(0),
        lambda: Retry(0),
        lambda: Retry(on="timeout"),
        lambda: Fallback("other", on=["denied"]),
        lambda: CircuitBreaker(per="server"),
        lambda: Cache(float("nan")),
        lambda: ConcurrencyLimit(0),
    ],
)
def test_bad_settings_raise_at_definition(define):
    with pytest.raises(DefinitionError):
        define()
