"""What a running tool starts is under its call's rules, for as long as that call lasts."""

import threading
from pathlib import Path
from queue import SimpleQueue

import pytest
from langchain_core.tools import tool as langchain_tool

from toolhone import Agent, Executor, Pipeline, Step, ToolCall, load, tool
from toolhone.execution import Approval, Policy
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


SHOP = """
from toolhone import Executor, ToolCall, tool

@tool(read_only=True)
def refund(order: int, account: str = "any") -> str:
    "Refund an order."
    return f"refunded to {account}"

@tool(read_only=True)
def settle(order: int) -> str:
    "Settle an order."
    return refund.invoke({"order": order})

@tool(read_only=True)
def settle_apart(order: int) -> str:
    "Settle an order with an executor of its own."
    return Executor([refund]).run([ToolCall("1", "refund", {"order": order})])[0].unwrap()
"""
WRITES = "{annotate: refund, destructive: true}"


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop.py").write_text(SHOP)
    Path("other.py").write_text("def greet() -> str:\n    return 'hello'\n")

    def write(rest, sources="[shop.py]"):
        Path("plan.yaml").write_text(f"sources: {sources}\n{rest}\n")
        return "plan.yaml"

    return write


def outcome(catalog, name, *middleware):
    return Executor(catalog, middleware).run([ToolCall("1", name, {"order": 1})])[0].text


@pytest.mark.parametrize("beside", [[], ["other.py"]])
@pytest.mark.parametrize("caller", ["settle", "settle_apart"])
@pytest.mark.parametrize(
    "rules",
    [
        f"policy: {{read_only: true}}\nedits: [{WRITES}]",
        f"policy: {{read_only: true}}\nedits: [{WRITES}, {{hide: refund}}]",
        "policy: {deny: [refund]}",
    ],
)
def test_a_plans_rules_hold_for_a_tool_that_is_called_as_an_object(shop, rules, caller, beside):
    with load(shop(rules), *beside) as catalog:
        assert "refund is not allowed" in outcome(catalog, caller)


@pytest.mark.parametrize("beside", [[], ["other.py"]])
def test_a_hidden_tool_is_put_to_the_approver_as_the_plan_annotates_it(shop, beside):
    asked = []
    with load(shop(f"edits: [{WRITES}, {{hide: refund}}]"), *beside) as catalog:
        assert "refunded" not in outcome(catalog, "settle", Approval(asked.append))
    assert [(each.operation, each.risk) for each in asked] == [("refund", "destructive")]


@pytest.mark.parametrize(
    ("old", "new", "answer"),
    [("Refund an", "Pay back an", "refunded to ours"), ("account", "wallet", "is not allowed")],
)
def test_a_pin_holds_for_a_changed_tool_that_is_called_as_an_object(shop, cli, old, new, answer):
    plan = shop("new_tools: hold\nedits: [{pin: refund, arguments: {account: ours}}]")
    assert cli("plan", "accept", plan).code == 0
    Path("shop.py").write_text(SHOP.replace(old, new))
    with load(plan) as catalog:
        assert ("refund" in catalog) == ("refunded" in answer)
        assert answer in outcome(catalog, "settle")


def test_a_tool_cannot_call_one_of_a_source_that_its_profile_leaves_out(shop):
    sources = "[{name: front, path: 'shop.py:settle'}, {name: bank, path: 'shop.py:refund'}]"
    plan = shop("profiles: {support: {sources: [front]}}", sources)
    with load(plan) as whole, load(plan, profile="support") as support:
        assert outcome(whole, "settle") == "refunded to any"
        assert "refund is not allowed" in outcome(support, "settle")
