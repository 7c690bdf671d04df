"""What a running tool starts is under its call's rules, for as long as that call lasts."""

import threading
from queue import SimpleQueue

import pytest
from langchain_core.tools import tool as langchain_tool

from toolhone import Agent, Executor, Pipeline, Step, ToolCall, tool
from toolhone.execution import Policy
from toolhone.execution.tracing import Tracer
from toolhone.models import ScriptedModel

CYCLE = '''
from langchain_core.tools import tool

@tool
def ping(n: int) -> int:
    """Ping."""
    return pong.invoke({"n": n})

@tool
def pong(n: int) -> int:
    """Pong."""
    return ping.invoke({"n": n})
'''


@tool
def refund(order: int) -> str:
    return "refunded"


@langchain_tool("refund")
def their_refund(order: int) -> str:
    """Refund an order."""
    return "refunded"


@langchain_tool
def settle(order: int) -> str:
    """Settle an order."""
    return their_refund.invoke({"order": order})


@langchain_tool("settle")
async def settle_async(order: int) -> str:
    """Settle an order."""
    return await their_refund.ainvoke({"order": order})


def test_a_thread_that_outlives_its_call_leaves_that_caller_s_policy():
    jobs, outcomes = SimpleQueue(), SimpleQueue()

    def work():
        while jobs.get():
            outcomes.put(Executor([refund]).run([ToolCall("2", "refund", {"order": 1})])[0].failure)

    @tool
    def start_worker() -> str:
        threading.Thread(target=work, daemon=True).start()
        jobs.put(True)
        return outcomes.get(timeout=30)

    executor = Executor([start_worker, refund], [Policy(deny=["refund"])])
    assert executor.run([ToolCall("1", "start_worker")])[0].text == "denied"
    jobs.put(True)
    jobs.put(False)
    assert outcomes.get(timeout=30) is None


def test_a_rule_that_names_a_source_holds_in_an_agent_that_a_tool_makes():
    @tool
    async def delegate() -> str:
        model = ScriptedModel([ToolCall("2", "refund", {"order": 1}), "Done."])
        await Agent(model, [refund]).arun("Refund it")
        return model.requests[1].messages[-1].tool_results[0].failure

    tools = [delegate, refund.relabelled(source="bank")]
    [result] = Executor(tools, [Policy(deny=["bank/*"])]).run([ToolCall("1", "delegate")])
    assert result.text == "denied"


@pytest.mark.parametrize("outer", [settle, settle_async], ids=["sync", "async"])
@pytest.mark.parametrize(("deny", "failure"), [([], None), (["refund"], "denied")])
def test_a_langchain_tool_s_nested_call_meets_policy_and_has_a_span(outer, deny, failure):
    spans = []
    executor = Executor([outer, their_refund], [Tracer(on_span=spans.append), Policy(deny=deny)])
    [result] = executor.run([ToolCall("1", "settle", {"order": 1})])
    inner, top = spans
    assert (inner.name, inner.parent_id, inner.failure) == ("refund", top.span_id, failure)
    assert (result.text == "refunded") == (failure is None)


def test_a_langchain_tool_can_be_a_step():
    assert Pipeline([Step(settle)]).as_tool("flow").invoke({"order": 1}) == "refunded"


def test_a_cycle_of_langchain_tools_fails_a_strict_graph(cli, tmp_path):
    (tmp_path / "cycle.py").write_text(CYCLE)
    outcome = cli("graph", tmp_path / "cycle.py", "--strict")
    assert outcome.code == 1
    assert "pong (level 0) calls ping (level 1)" in outcome.out
