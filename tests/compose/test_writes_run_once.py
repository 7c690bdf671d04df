import contextvars
import threading

import pytest

from toolhone import Agent, Executor, Pipeline, Step, ToolCall, ToolError, load, tool
from toolhone.core.errors import NotSent
from toolhone.execution import Approval, PerTool, Policy
from toolhone.execution.resilience import Cache, Fallback
from toolhone.models import ScriptedModel


@pytest.fixture
def ran():
    return []


@pytest.fixture
def writing(ran):
    def make(name, *errors):
        waiting = list(errors)

        def run(order: int) -> int:
            ran.append(name)
            if waiting:
                raise waiting.pop(0)
            return order

        return tool(run, name=name, description="Changes something.", read_only=False)

    return make


@pytest.mark.parametrize(
    ("error", "falls_back"),
    [
        (TimeoutError(), False),
        (ConnectionResetError(), False),
        (ValueError("after the payment"), False),
        (ConnectionRefusedError(), True),
        (NotSent("The bank is closed."), True),
    ],
)
def test_a_write_falls_back_only_if_it_is_known_not_to_have_run(writing, ran, error, falls_back):
    pay, backup = writing("pay", error, error), writing("backup")
    Executor([pay], [PerTool({"pay": [Fallback(backup)]})]).run(
        [ToolCall("1", "pay", {"order": 1})]
    )
    Pipeline([Step(pay, fallback=backup)]).run(1)
    assert ran == ["pay", "backup"][: 1 + falls_back] * 2


def test_a_step_that_wrote_or_was_refused_is_not_handed_to_another_write(writing, ran):
    pay, backup = writing("pay"), writing("backup")
    assert not Pipeline([Step(pay, expect=str, fallback=backup)]).run(1).ok
    refusing = Executor([], [Approval(lambda request: request.operation != "pay")])
    assert not Pipeline([Step(pay, fallback=backup)]).run(1, executor=refusing).ok
    assert ran == ["pay"]


def test_a_model_that_calls_a_failed_pipeline_again_repeats_no_write(writing, ran):
    steps = [writing("charge"), writing("ship", ToolError("No van."))]
    call = ToolCall("1", "checkout", {"order": 1})
    Agent(ScriptedModel([call, call, call, "Done."]), [Pipeline(steps).as_tool("checkout")]).run(
        "Go"
    )
    assert ran == ["charge", "ship", "ship", "charge", "ship"]


def test_a_thread_has_the_call_and_none_of_the_hosts_variables(writing):
    tenant, seen, pay = contextvars.ContextVar("tenant", default=None), [], writing("pay")

    def work():
        with pytest.raises(ToolError, match="not allowed"):
            pay.invoke({"order": 1})
        seen.append(tenant.get())

    @tool
    def start() -> None:
        """Start a worker."""
        (worker := threading.Thread(target=work)).start()
        worker.join()

    tenant.set("acme")
    Executor([start], [Policy(deny=["pay"])]).run([ToolCall("1", "start")])
    assert seen == [None]


def test_a_cached_result_stays_in_its_conversation():
    user = contextvars.ContextVar("user")
    whoami = tool(lambda: user.get(), name="whoami", description="The user.", read_only=True)
    model = ScriptedModel(lambda r: "Done." if r.last.tool_results else ToolCall("1", "whoami"))
    agent, told = Agent(model, [whoami], middleware=[Cache()]), []
    for name, continues in (("ana", False), ("bo", False), ("not asked again", True)):
        user.set(name)
        told.append(agent.run("Who?", conversation=told[-1].conversation if continues else None))
    assert [run.conversation.messages[-2].tool_results[0].text for run in told] == [
        "ana",
        "bo",
        "bo",
    ]


def test_loading_leaves_stdout_to_the_host(tmp_path, capsys):
    (tmp_path / "noisy.py").write_text('print("hello")\ndef ping():\n    "Answer."\n')
    load(tmp_path / "noisy.py")
    assert capsys.readouterr().out == "hello\n"
