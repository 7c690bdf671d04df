"""Approval, policy, tracing and limits, also across nested agents."""

import asyncio

import pytest

from toolhone import Agent, Catalog, ToolCall, tool
from toolhone.agent import Limits, Scope
from toolhone.core.risk import Risk
from toolhone.execution import Policy, restrict
from toolhone.execution.tracing import Tracer
from toolhone.models import ScriptedModel, Usage


class Notes:
    def __init__(self):
        self.deleted, self.asked = [], []

    @tool(read_only=True)
    def read_note(self, name: str) -> str:
        """Read a note."""
        return "text"

    @tool(destructive=True)
    def delete_note(self, name: str) -> str:
        """Delete a note."""
        self.deleted.append(name)
        return "deleted"

    def approve(self, request):
        self.asked.append((request.operation, request.risk))
        return request.arguments["name"] == "old" or "That one is needed."

    def clerk(self, *calls, **settings):
        turn = [ToolCall(str(n), name, {"name": note}) for n, (name, note) in enumerate(calls)]
        model = ScriptedModel([turn, "Tidied."], usage=Usage(10, 0))
        return Agent(model, [self.read_note, self.delete_note], name="clerk", **settings)


@pytest.fixture
def notes():
    return Notes()


def boss_of(clerk, **settings):
    script = [ToolCall("b", "clerk", {"request": "Tidy up"}), "All done."]
    return Agent(
        ScriptedModel(script, usage=Usage(100, 0)), [clerk.as_tool()], name="boss", **settings
    )


def test_only_writes_need_approval_and_a_refusal_reaches_the_model(notes):
    calls = ("read_note", "a"), ("delete_note", "old"), ("delete_note", "new")
    run = notes.clerk(*calls, approve=notes.approve).run("Tidy up")

    assert notes.asked == [("delete_note", Risk.DESTRUCTIVE)] * 2
    assert notes.deleted == ["old"]
    assert "That one is needed." in run.conversation.messages[2].tool_results[2].text


def test_nobody_is_asked_about_a_call_that_policy_refuses(notes):
    clerk = notes.clerk(
        ("delete_note", "old"), approve=notes.approve, middleware=[Policy(deny=["delete_*"])]
    )
    assert (clerk.run("Tidy up").errors, notes.asked, notes.deleted) == (1, [], [])


def test_approval_comes_before_other_middleware_and_refusals_are_traced(notes):
    spans, reached = [], []

    async def watch(invocation, proceed):
        reached.append(invocation.name)
        return await proceed(invocation)

    layers = [watch, Tracer(on_span=spans.append, record=True)]
    notes.clerk(("delete_note", "new"), approve=notes.approve, middleware=layers).run("Tidy up")

    refused, whole = spans
    assert reached == []
    assert (refused.failure, refused.turn, refused.parent_id) == ("denied", 1, whole.span_id)
    assert (whole.kind, whole.prompt, whole.turn) == ("agent", "Tidy up", 2)


@pytest.mark.parametrize("both", [False, True])
def test_the_callers_approver_is_asked_once_about_a_nested_operation(notes, both):
    clerk = notes.clerk(("delete_note", "new"), approve=notes.approve if both else None)
    boss_of(clerk, approve=notes.approve).run("Go")
    assert (notes.asked, notes.deleted) == ([("delete_note", Risk.DESTRUCTIVE)], [])


def test_a_nested_agent_cannot_approve_what_its_caller_refuses(notes):
    boss_of(
        notes.clerk(("delete_note", "old"), approve=lambda _: True), approve=lambda _: False
    ).run("Go")
    assert notes.deleted == []


def test_a_catalogs_policy_holds_inside_an_agent_that_is_one_of_its_tools(notes):
    boss = boss_of(notes.clerk(("delete_note", "old")))
    guarded = restrict(boss.catalog, Policy(deny=["delete_*"]))
    run = Agent(boss.model, guarded).run("Go")
    assert (run.nested[0].errors, notes.deleted) == (1, [])


def test_a_nested_agent_has_its_own_history_and_report(notes):
    clerk, events = notes.clerk(("read_note", "a")), []
    with Scope(on_event=events.append) as scope:
        run = boss_of(clerk).run("Go")

    assert [message.text for message in clerk.model.requests[0].messages] == ["Tidy up"]
    assert run.conversation.messages[2].tool_results[0].text == "Tidied."
    assert (run.usage, run.nested[0].usage, scope.usage) == (Usage(200), Usage(20), Usage(220))
    assert [each.agent for each in scope.runs] == ["clerk", "boss"]
    assert {event.agent for event in events} == {"clerk", "boss"}


def test_the_callers_limit_binds_a_nested_agent(notes):
    run = boss_of(notes.clerk(("read_note", "a")), limits=Limits(turns=2)).run("Go")
    assert (run.stop, run.nested[0].stop) == ("turn_limit", "turn_limit")
    assert "did not finish" in run.conversation.messages[2].tool_results[0].text


def test_parallel_runs_cannot_overdraw_a_shared_budget():
    agent = Agent(ScriptedModel(lambda _: "Hi.", delay=0.01))

    async def main():
        with Scope(limits=Limits(turns=3)):
            return await asyncio.gather(*(agent.arun("Go") for _ in range(5)))

    assert [run.stop for run in asyncio.run(main())] == ["answered"] * 3 + ["turn_limit"] * 2
    assert len(agent.model.requests) == 3


def test_an_agent_tool_has_its_tools_most_cautious_hints(notes):
    reader = Agent(
        ScriptedModel([]), Catalog([notes.read_note]), system="Private.", name="A reader"
    )
    spec = reader.as_tool().spec
    assert spec.hints.read_only and " " not in spec.name and "Private" not in spec.description
    assert notes.clerk().as_tool().spec.hints.destructive
