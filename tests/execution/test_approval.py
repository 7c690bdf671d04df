"""Only an explicit yes approves, and each answer reaches its own question."""

from itertools import product
from typing import TypedDict

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from toolhone import Catalog, Executor, ToolCall, tool
from toolhone.execution import Approval, PerTool
from toolhone.plan import apply_plan, read_plan

YES, NO = {"decisions": [{"type": "approve"}]}, {"decisions": [{"type": "reject"}]}
WORDS = st.sampled_from(["type", "decisions", "approve", "reject", "yes", "True", "approved"])
ANSWERS = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.just(1.0) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=1),
    max_leaves=3,
)


def operations(ran):
    def make(name):
        return tool(lambda order: ran.append((name, order)), name=name)

    return [make("refund"), make("ship")]


def answered(answer):
    ran = []
    executor = Executor(operations(ran), [Approval(lambda request: answer)])
    [result] = executor.run([ToolCall("1", "refund", {"order": 7})])
    return ran, result


@given(ANSWERS)
@example(YES)
@example(NO)
@example({"type": "approve"})
@example({"decisions": [{"type": "approve"}, {"type": "reject"}]})
@example({"type": "edit"})
def test_any_answer_but_an_explicit_yes_refuses(answer):
    ran, result = answered(answer)
    if answer is True or answer in (YES, {"type": "approve"}):
        assert ran == [("refund", 7)]
    else:
        assert (ran, result.failure) == ([], "denied")


def test_an_edit_runs_the_edited_call_and_a_rejection_gives_its_reason():
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"order": 8}}}
    assert answered({"decisions": [edit]})[0] == [("refund", 8)]
    assert answered({"type": "reject", "message": "Too late."})[1].text.endswith("Too late.")


def test_an_approver_that_fails_approves_nothing():
    ran = []
    executor = Executor(operations(ran), [Approval(lambda request: 1 / 0)])
    assert executor.run([ToolCall("1", "refund", {"order": 7})])[0].is_error
    assert not ran


class State(TypedDict):
    texts: list


@pytest.mark.parametrize("per_tool", [False, True])
@pytest.mark.parametrize("merged", [False, True])
def test_each_answer_reaches_its_own_question_and_nothing_runs_twice(tmp_path, merged, per_tool):
    ran = []
    (tmp_path / "plan.yaml").write_text(
        "edits: [{merge: handle, members: [refund, ship], several: true}]"
    )
    catalog = apply_plan(read_plan(tmp_path / "plan.yaml"), Catalog(operations(ran)))
    calls = [ToolCall(name, name, {"order": 7}) for name in ("refund", "ship")]
    if merged:
        calls = [ToolCall("1", "handle", {"action": ["refund", "ship"], "order": 7})]
    approval = Approval(lambda request: interrupt(request.operation))
    executor = Executor(catalog, [PerTool({"*": [approval]}) if per_tool else approval])
    graph = StateGraph(State)
    graph.add_node("tools", lambda state: {"texts": [each.text for each in executor.run(calls)]})
    app = graph.add_edge(START, "tools").compile(InMemorySaver())

    for number, (refund, ship) in enumerate(list(product([YES, NO], repeat=2)) * 3):
        answers, config = {"refund": refund, "ship": ship}, {"configurable": {"thread_id": number}}
        state, asked = app.invoke({"texts": []}, config), []
        while "__interrupt__" in state:
            assert not ran
            asked.append(state["__interrupt__"][0].value)
            state = app.invoke(Command(resume=answers[asked[-1]]), config)
        assert sorted(asked) == ["refund", "ship"]
        assert sorted(ran) == [(name, 7) for name, answer in answers.items() if answer is YES]
        assert "Interrupt" not in str(state["texts"])
        ran.clear()
