import asyncio
import threading
from itertools import pairwise

import pytest

from toolhone import Agent, Catalog, DefinitionError, InputError, ToolCall, ToolError, tool
from toolhone.agent import (
    CallFinished,
    Limits,
    RunFailed,
    RunFinished,
    Scope,
    current_model,
    end_run,
)
from toolhone.core.catalog import Layout
from toolhone.models import Message, ModelError, Reply, ScriptedModel, Usage, summarise


@tool(read_only=True)
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool(read_only=True)
def find(key: str) -> str:
    """Look a key up."""
    raise ToolError(f"No such key: {key}.")


def call(name, call_id="c", **arguments):
    return ToolCall(call_id, name, arguments)


def results_of(run):
    return [result for message in run.conversation.messages for result in message.tool_results]


def assert_intact(run):
    """Every call is answered by the very next message, as providers demand."""
    messages = [*run.conversation.messages, Message.user("next")]
    for message, following in pairwise(messages):
        assert [c.id for c in message.calls] == [r.call_id for r in following.tool_results]


def test_model_tools_model():
    script = [[call("add", "1", a=2, b=3), call("find", "2", key="x")], "Five."]
    model = ScriptedModel(script, usage=Usage(10, 2))

    run = Agent(model, [add, find], system="Be brief.").run("2 + 3?")

    assert (run.text, run.stop, run.ok) == ("Five.", "answered", True)
    assert (run.model_calls, run.tool_calls, run.errors, run.usage) == (2, 2, 1, Usage(20, 4))
    assert run.seconds > 0
    assert [result.text for result in model.requests[1].last.tool_results] == [
        "5",
        "No such key: x.",
    ]
    assert [request.system for request in model.requests] == ["Be brief."] * 2
    assert len(model.requests[0].messages) == 1


def test_the_calls_of_a_turn_overlap():
    barrier = threading.Barrier(3, timeout=5)

    def meet() -> int:
        """Wait for the others."""
        return barrier.wait()

    run = Agent(ScriptedModel([[call("meet", n) for n in "abc"], "Met."]), [meet]).run("Go")
    assert sorted(result.value for result in results_of(run)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("limits", "stop", "model_calls", "tool_calls"),
    [
        (Limits(turns=3), "turn_limit", 3, 6),
        (Limits(calls=3), "call_limit", 2, 3),
        (Limits(tokens=25), "token_limit", 3, 6),
    ],
)
def test_limits_stop_with_a_reason_and_a_whole_transcript(limits, stop, model_calls, tool_calls):
    turn = [call("add", "1", a=1, b=1), call("add", "2", a=2, b=2)]
    run = Agent(ScriptedModel(lambda _: turn, usage=Usage(8, 2)), [add], limits=limits).run("Go")

    assert (run.stop, run.model_calls, run.tool_calls) == (stop, model_calls, tool_calls)
    assert not run.ok and "limit" in run.reason
    assert sum(not result.is_error for result in results_of(run)) == tool_calls
    assert_intact(run)
    assert Agent(ScriptedModel(["Done."]), [add]).run(conversation=run.conversation).ok


def test_a_run_that_uses_its_last_call_may_still_answer():
    model = ScriptedModel([call("add", a=1, b=1), "Two."])
    assert Agent(model, [add], limits=Limits(calls=1, turns=2)).run("Go").ok


@pytest.mark.parametrize(
    ("turn", "stop"),
    [
        (lambda n: [call("find", key="x")], "repeated_failure"),
        (lambda n: [call("nowhere")], "repeated_failure"),
        (lambda n: [call("find", key="x") if n % 2 else call("add", a=1, b=1)], "repeated_failure"),
        (lambda n: [call("find", key=str(n))], "turn_limit"),
        (lambda n: [call("find", key="x") if n % 2 else call("add", a=n, b=1)], "turn_limit"),
    ],
)
def test_only_a_failure_without_progress_counts_as_stuck(turn, stop):
    model = ScriptedModel([turn(n) for n in range(12)])
    run = Agent(model, [add, find], limits=Limits(turns=12)).run("Go")
    assert run.stop == stop
    assert_intact(run)


@pytest.mark.parametrize(
    ("reply", "stop"),
    [
        (Reply(Message.assistant("Half"), stop="max_tokens"), "truncated"),
        (Reply(Message.assistant(calls=[call("add", a=1, b=1)]), stop="refusal"), "refused"),
        (Reply(Message.assistant("")), "no_answer"),
        (Reply(Message.assistant("Searching"), stop="pause"), "answered"),
    ],
)
def test_the_models_own_stops(reply, stop):
    run = Agent(ScriptedModel([reply, "Done."]), [add]).run("Go")
    assert (run.stop, run.tool_calls) == (stop, 0)
    assert_intact(run)


def test_a_model_failure_keeps_the_work_done():
    model = ScriptedModel([call("add", a=1, b=1), ModelError("Down.", status=503), "Two."])
    agent = Agent(model, [add])
    with pytest.raises(RunFailed, match="Down") as caught:
        agent.run("Go")

    assert (caught.value.status, caught.value.run.stop) == (503, "model_error")
    resumed = agent.run(conversation=caught.value.run.conversation)
    assert (resumed.text, resumed.tool_calls, results_of(resumed)[0].value) == ("Two.", 0, 2)


def test_cancelling_stops_the_calls_and_keeps_finished_results():
    async def main():
        @tool
        async def hang() -> None:
            """Never return."""
            await asyncio.Event().wait()

        def cancel_after_a_result(event):
            if isinstance(event, CallFinished):
                task.cancel()

        agent = Agent(ScriptedModel([[call("add", "1", a=1, b=1), call("hang", "2")]]), [add, hang])
        with Scope() as scope:
            task = asyncio.create_task(agent.arun("Go", on_event=cancel_after_a_result))
            with pytest.raises(asyncio.CancelledError):
                await task
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return scope.runs[0]

    run = asyncio.run(main())
    assert run.stop == "cancelled"
    assert [result.is_error for result in results_of(run)] == [False, True]
    assert_intact(run)


def test_events_come_as_things_happen():
    async def main():
        released = asyncio.Event()

        @tool
        async def slow() -> str:
            """Wait until the other call's event has been seen."""
            await released.wait()
            return "late"

        model = ScriptedModel([[call("slow", "1"), call("add", "2", a=1, b=1)], "Done."])
        seen = []
        async for event in Agent(model, [slow, add]).astream("Go"):
            seen.append(event)
            if isinstance(event, CallFinished):
                released.set()
        return seen

    events = asyncio.run(main())
    assert [type(event).__name__ for event in events] == [
        "ModelReplied", "CallStarted", "CallStarted", "CallFinished", "CallFinished",
        "TextDelta", "ModelReplied", "RunFinished",
    ]  # fmt: skip
    assert [event.call.name for event in events[3:5]] == ["add", "slow"]
    assert [result.name for result in results_of(events[-1].run)] == ["slow", "add"]


def test_a_stream_raises_after_its_last_event():
    async def main(seen):
        async for event in Agent(ScriptedModel([ModelError("Down.")])).astream("Go"):
            seen.append(event)

    with pytest.raises(RunFailed):
        asyncio.run(main(seen := []))
    assert isinstance(seen[-1], RunFinished)


def test_the_blocking_form_works_inside_a_running_loop():
    async def main():
        return Agent(ScriptedModel([call("add", a=1, b=1), "Two."]), [add]).run("Go")

    assert asyncio.run(main()).text == "Two."


def test_a_tool_can_end_the_run():
    @tool
    def transfer() -> str:
        """Pass the user on."""
        end_run("billing")
        return "Transferred."

    model = ScriptedModel([[call("transfer", "1"), call("add", "2", a=1, b=1)]])
    run = Agent(model, [transfer, add]).run("Go")
    assert (run.stop, run.value, run.ok) == ("ended", "billing", True)
    assert [result.text for result in results_of(run)] == ["Transferred.", "2"]


def test_what_a_tool_spends_on_the_model_is_counted():
    @tool
    async def digest() -> str:
        """Summarise a page."""
        return await summarise(current_model(), "A long page.")

    model = ScriptedModel([call("digest"), "Short.", "Done."], usage=Usage(10, 1))
    run = Agent(model, [digest]).run("Go")
    assert (results_of(run)[0].text, run.model_calls, run.usage) == ("Short.", 3, Usage(30, 3))


def test_tools_beside_a_catalog_are_shown_in_any_layout():
    model = ScriptedModel(["Hi."])
    Agent(model, [Catalog([find], layout=Layout("search")), add]).run("Go")
    shown = [spec.name for spec in model.requests[0].tools]
    assert "add" in shown and "search_tools" in shown and "find" not in shown


@pytest.mark.parametrize("tools", ["tools.py", add, [Catalog(), Catalog()], [42]])
def test_what_is_not_a_list_of_tools_is_refused(tools):
    with pytest.raises(DefinitionError):
        Agent(ScriptedModel([]), tools)


def test_bad_limits_and_prompts_are_refused():
    with pytest.raises(DefinitionError, match="turns"):
        Limits(turns=0)
    with pytest.raises(InputError, match="nothing to answer"):
        Agent(ScriptedModel([])).run(" ")


def test_a_huge_result_is_capped_before_the_model_sees_it():
    text = "".join(f"line {n}\n" for n in range(30_000))
    model = ScriptedModel([call("dump"), "Long."])
    Agent(model, [tool(lambda: text, name="dump", description="Dump.")]).run("Go")
    [result] = model.requests[1].last.tool_results
    assert result.value == text
    assert result.text.startswith("line 0\n") and len(result.text) < len(text) / 2


def test_a_tool_that_cancels_itself_loses_no_other_result():
    async def give_up() -> None:
        """Stop."""
        raise asyncio.CancelledError

    model = ScriptedModel([[call("give_up", "1"), call("add", "2", a=1, b=1)], "Two."])
    run = Agent(model, [give_up, add]).run("Go")
    assert (run.text, run.errors, results_of(run)[1].value) == ("Two.", 1, 2)


@pytest.mark.parametrize("calls", [(), (ToolCall("1", "charge"),)])
def test_an_unknown_stop_is_no_answer_and_runs_nothing(calls):
    ran = []
    reply = Reply(Message("assistant", "Half a sen", calls=calls), stop="unknown", reason="abort")
    run = Agent(ScriptedModel([reply]), [tool(lambda: ran.append(1), name="charge")]).run("Pay")
    assert (run.ok, run.stop, ran) == (False, "unknown_stop", [])
    assert "'abort'" in run.reason


@pytest.mark.parametrize(("counted", "warned"), [(2050, True), (11_100, False)])
def test_a_prompt_that_the_server_cut_is_warned_of(caplog, counted, warned):
    model = ScriptedModel([Reply(Message("assistant", "Yes."), usage=Usage(counted, 2))])
    model.name = "ollama:small"
    Agent(model).run("word " * 11_000)
    assert ("cut the prompt short: it read 2,050 tokens" in caplog.text) == warned
