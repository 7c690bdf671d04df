import json
import re
import sys
import textwrap

import pytest

from toolhone import load

RENAMED = "sources: [real.py]\nedits:\n  - rename: add_stock\n    to: deliver\n"


def turn(query, *calls, **more):
    return {"query": query, "calls": [{"name": n, "arguments": a} for n, a in calls], **more}


def attempts(result, side=-1):
    return {each["id"]: each for each in result["layouts"][side]["attempts"]}


def test_any_route_to_the_right_state_passes_and_a_wrong_one_is_explained(cli, folder, clerk):
    adding = ("add_stock", {"item": "tea", "amount": 3})
    tasks = folder.tasks(
        {"id": "same", "turns": [turn("add 3 tea", adding)]},
        {"id": "other route", "turns": [turn("set 8 tea", adding)]},
        {"id": "own start", "turns": [turn("set 4 tea", adding)], "stock": {"tea": 1}},
        {"id": "wrong", "turns": [turn("add 3 milk", adding)]},
    )
    done = cli("eval", *tasks, *clerk.options, "--json")
    result = done.json
    assert done.code == 0
    assert [result[key] for key in ("success", "model_calls", "tool_calls")] == [0.75, 2, 1]
    assert (result["tool_errors"], result["doing_nothing"]) == (0.25, 0)
    assert result["tokens"] > 200 and result["seconds"] > 0 and "verdict" not in result
    wrong = attempts(result)["wrong"]
    assert wrong["faults"] == ["state.tea is 5, and should be 8"]
    assert wrong["transcript"] == [
        {"role": "user", "text": "add 3 milk"},
        {"role": "call", "name": "add_stock", "text": '{"item":"milk","amount":3}'},
        {"role": "result", "text": "KeyError: 'milk'", "failed": True},
        {"role": "assistant", "text": "The tool said Error: KeyError: 'milk'."},
    ]
    shop = next(
        m
        for m in sys.modules.values()
        if getattr(m, "__file__", "") == str(folder.path / "shop.py")
    )
    assert len(shop.closed) == len(shop.made) > 8


def test_a_task_that_reads_is_judged_by_its_answer(cli, folder, clerk):
    counting = ("count_stock", {"item": "tea"})
    tasks = folder.tasks(
        {"id": "said", "turns": [turn("count the tea", counting, answer="5")]},
        {"id": "unsaid", "turns": [turn("count the rice", counting)], "answer": [5]},
        {"id": "anything", "turns": [turn("count the rice", counting)]},
    )
    done = cli("eval", *tasks, *clerk.options, "--json")
    assert [each["success"] for each in attempts(done.json).values()] == [True, False, True]
    assert attempts(done.json)["unsaid"]["faults"] == ["The answer does not hold '5'"]
    assert done.json["doing_nothing"] == pytest.approx(1 / 3)
    assert "Doing nothing passes 1 of 3 tasks, such as 'anything'" in done.err


def test_a_plan_is_compared_with_its_original_and_no_real_tool_runs(cli, folder, clerk, snapshot):
    plan, page = folder.write("plan.yaml", RENAMED), folder.path / "page.html"
    words = ("eval", plan, *folder.deliveries(12), *clerk.options)
    done = cli(*words, "--json", "--html", page)
    result = done.json
    assert (done.code, result["verdict"], result["lost"]) == (1, "worse", 12)
    assert (result["before"]["success"], result["after"]["success"]) == (1, 0)
    assert result["changes"]["model_calls"]["mean"] == -1
    assert clerk.requests[0]["tools"][1]["function"]["description"] == "Book a delivery."
    assert not (folder.path / "ran").exists()
    assert "Not done under curated" in page.read_text()
    assert "I have no tool for that." in page.read_text()
    lines = cli(*words).out.splitlines()
    assert (
        "\n".join(re.sub(" +", " ", x) for x in lines if not x.startswith(("Sec", "─"))) == snapshot
    )


@pytest.mark.parametrize("sources", ["sources: [real.py]\n", ""])
def test_the_plans_edits_reach_the_environments_tools(cli, folder, server, sources):
    plan = folder.write(
        "plan.yaml",
        f"version: 1\n{sources}edits:\n"
        "  - pin: add_stock\n    arguments: {item: tea}\n"
        "  - merge: shelf\n    description: Change the shelf.\n    selector: action\n"
        "    members: {add: add_stock, set: set_stock}\n",
    )
    server.answer = lambda request: (
        "Done." if request["messages"][1:] else ("shelf", {"action": "add", "amount": 1})
    )
    done = cli("eval", plan, *folder.deliveries(1), *server.options, "--json")
    assert (done.json["before"]["success"], done.json["after"]["success"]) == (0, 1)


def test_another_plan_can_be_the_baseline(cli, folder, clerk):
    old, new = (
        folder.write("old.yaml", RENAMED),
        folder.write("new.yaml", "sources: [real.py]\nedits: []"),
    )
    words = ("eval", new, "--against", old, *clerk.options, "--json")
    sides = cli(*words, *folder.deliveries(1)).json["layouts"]
    assert [(side["layout"], side["success"]) for side in sides] == [("current", 0), ("curated", 1)]
    sides = cli(
        *words, "--cases", folder.write("c.csv", "query,expected\nadd 1 tea,add_stock")
    ).json["layouts"]
    assert [(side["layout"], side["accuracy"]) for side in sides] == [
        ("current", 0),
        ("curated", 1),
    ]


def test_a_plans_cache_does_not_outlive_a_task(cli, folder, clerk):
    plan = folder.write(
        "plan.yaml", "sources: [real.py]\nresilience:\n  count_stock: {cache: 600}\n"
    )
    tasks = [
        {"id": n, "turns": [turn("count the tea", answer=n)], "stock": {"tea": n}} for n in (7, 8)
    ]
    assert cli("eval", plan, *folder.tasks(*tasks), *clerk.options, "--json").json["success"] == 1


def test_only_the_first_request_of_a_turn_that_needs_a_tool_must_call_one(cli, folder, clerk):
    turns = [*folder.delivery(1)["turns"], *folder.delivery(2)["turns"], turn("thanks very much")]
    plan = folder.write("plan.yaml", "sources: [real.py]\nedits: [{slim: all}]\n")
    tasks = folder.tasks({"id": "a", "turns": turns})
    options = ("--tool-choice", "required", "--no-cache", "--json")
    result = cli("eval", plan, *tasks, *clerk.options, *options).json
    assert (result["success"], result["model_calls"]) == (1, 5)
    forced = [request.get("tool_choice") == "required" for request in clerk.requests]
    assert forced == [True, False, True, False, False] * 2


def test_a_capped_run_resumes_and_each_repeat_has_its_own_replies(cli, folder, clerk):
    words = ("eval", *folder.deliveries(3), *clerk.options, "--json", "--concurrency", 1)
    capped = cli(*words, "--max-requests", 3)
    assert (capped.code, capped.json["scored"], capped.json["errors"]) == (1, 1, 2)
    whole = cli(*words).json
    assert (whole["success"], whole["requests"]) == (1, {"sent": 3, "cached": 3})
    clerk.answer = lambda request: "No."
    twice = cli(*words, "--repeats", 2).json
    assert (twice["success"], twice["always"], twice["scored"]) == (0.5, 0, 3)
    assert twice["requests"] == {"sent": 3, "cached": 6}


def test_a_failed_request_is_an_error_and_a_loop_is_cut_short(cli, folder, server):
    def answer(request):
        refused = "add 1 " in request["messages"][0]["content"]
        return 400 if refused else ("count_stock", {"item": "tea"})

    server.answer = answer
    result = cli("eval", *folder.deliveries(2), *server.options, "--max-steps", 3, "--json").json
    assert (result["scored"], result["errors"], result["success"]) == (1, 1, 0)
    assert attempts(result)["t2"]["stops"] == ["Reached the limit of 3 model calls."]


def test_a_catalog_that_does_not_fit_gives_way_to_its_top_k(cli, folder, clerk):
    others = "".join(
        f"\n@tool\ndef other_{n}():\n    '{'Unrelated words. ' * 30}'\n" for n in range(40)
    )
    folder.write("real.py", (folder.path / "real.py").read_text() + others)
    plan = folder.write(
        "plan.yaml", "sources: [real.py]\nlayout: {kind: top-k, pinned: [add_stock]}"
    )
    done = cli("eval", plan, *folder.deliveries(1), *clerk.options, "--context", 3000, "--json")
    assert (done.json["before"]["layout"], done.json["after"]["success"]) == ("original, top-k", 1)
    assert "The original layout does not fit" in done.err
    assert "The environment lacks 40 of the sources' tools" in done.err


def test_a_task_that_outgrows_the_context_is_judged(cli, folder, server):
    server.answer = lambda request: ("count_stock", {"item": "tea " * 400})
    result = cli("eval", *folder.deliveries(1), *server.options, "--context", 1000, "--json").json
    assert (result["success"], result["errors"], result["cut_short"]) == (0, 0, 1)
    assert result["model_calls"] < 20


def test_a_state_that_never_repeats_is_not_scored(cli, folder, clerk):
    shop = (folder.path / "shop.py").read_text()
    folder.write("shop.py", shop.replace("return self.stock\n", "return {'n': made.index(self)}\n"))
    done = cli("eval", *folder.deliveries(1), *clerk.options, "--json")
    assert (done.code, done.json["success"]) == (1, None)
    assert "Replaying its own calls twice left two states: state.n is" in done.err


def test_precedents_come_from_the_train_split_and_a_gateway_shows_none(cli, folder, clerk):
    solved = {"id": "old", "split": "train"} | {
        "turns": [turn("add more tea", ("count_stock", {}), ("add_stock", {"amount": 9}))]
    }
    tasks = folder.tasks(solved, folder.delivery(1) | {"split": "test"})
    result = cli("eval", *tasks, *clerk.options, "--precedents", 1, "--json").json
    assert (result["tasks"], result["after"]["success"]) == (1, 1)
    assert (
        '"add more tea" → count_stock → add_stock' in clerk.requests[-1]["messages"][0]["content"]
    )
    plan = (
        "target: mcp\nsources: [real.py]\nlayout: {precedents: 1}\nexamples: {add_stock: [add tea]}"
    )
    cli("eval", folder.write("plan.yaml", plan), *folder.deliveries(1), *clerk.options)
    assert clerk.requests[-1]["messages"][0]["content"] == "add 1 tea"


AGENTS = """
from toolhone import Agent
from toolhone.core import ToolCall
from toolhone.models import ScriptedModel, Usage


def arguments(query):
    return {"item": "tea", "amount": int(query.split()[1])}


def by_hand(query, tools, history):
    tools["add_stock"].invoke(arguments(query))
    return f"{len(history)} came before"


async def ours(query, tools, history):
    script = [ToolCall("1", "add_stock", arguments(query)), f"{len(history)} came before"]
    return await Agent(ScriptedModel(script, usage=Usage(10, 5)), tools).arun(query)


def graph(query, tools, history):
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from toolhone.langchain import ToolhoneMiddleware

    class Model(GenericFakeChatModel):
        def bind_tools(self, *given, **named):
            return self

    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    call = {"id": "1", "name": "add_stock", "args": arguments(query)}
    replies = [
        AIMessage("", tool_calls=[call], usage_metadata=usage),
        AIMessage(f"{len(history)} came before", usage_metadata=usage),
    ]
    agent = create_agent(Model(messages=iter(replies)), middleware=[ToolhoneMiddleware(tools)])
    return agent.invoke({"messages": [*history, {"role": "user", "content": query}]})


async def pydantic(query, tools, history):
    from pydantic_ai import Agent, messages, usage
    from pydantic_ai.models.function import FunctionModel
    from toolhone.pydantic_ai import to_capability

    parts = [messages.ToolCallPart("add_stock", arguments(query))]
    parts.append(messages.TextPart(f"{len(history)} came before"))

    def reply(*given):
        spent = usage.RequestUsage(input_tokens=10, output_tokens=5)
        return messages.ModelResponse([parts.pop(0)], usage=spent)

    return await Agent(FunctionModel(reply), capabilities=[to_capability(tools)]).run(query)


async def sdk(query, tools, history):
    import json, agents
    from openai.types import responses
    from toolhone.openai_agents import to_openai_agents

    agents.set_tracing_disabled(True)
    call = {"call_id": "1", "name": "add_stock", "arguments": json.dumps(arguments(query))}
    text = {"type": "output_text", "text": f"{len(history)} came before", "annotations": []}
    said = {"id": "m", "role": "assistant", "status": "completed", "content": [text]}
    items = [
        responses.ResponseFunctionToolCall(type="function_call", **call),
        responses.ResponseOutputMessage(type="message", **said),
    ]

    class Model(agents.Model):
        stream_response = None

        async def get_response(self, *given, **named):
            spent = agents.Usage(requests=1, total_tokens=15)
            return agents.ModelResponse([items.pop(0)], spent, None)

    agent = agents.Agent("a", tools=to_openai_agents(tools), model=Model())
    return await agents.Runner.run(agent, query)


async def team(query, tools):
    from toolhone.teams import AgentPipeline

    script = [ToolCall("1", "count_stock", {"item": "tea"}), "I do not know."]
    return await AgentPipeline([Agent(ScriptedModel(script), tools)]).arun(query)


def unanswered(query, tools):
    return {"messages": [{"role": "user", "content": query}, {"role": "tool", "content": "5"}]}


def crashing(query, tools):
    raise RecursionError("too many steps")


def cut_off(query, tools):
    from toolhone.models import ModelError

    raise RuntimeError("no model") from ModelError("busy", status=503)


def broken_pipe(query, tools):
    raise RuntimeError("no helper") from BrokenPipeError()


def graph_at_its_limit(query, tools):
    from langchain_core.messages import AIMessage

    return {"messages": [AIMessage("5", response_metadata={"stop_reason": "max_tokens"})]}


async def pydantic_at_its_limit(query, tools):
    from pydantic_ai import Agent, messages
    from pydantic_ai.models.function import FunctionModel

    reply = messages.ModelResponse([messages.TextPart("5")], finish_reason="length")
    return await Agent(FunctionModel(lambda *given: reply)).run(query)


def blind(query):
    return "?"
"""


@pytest.mark.parametrize(
    ("name", "model_calls", "tokens"),
    [
        ("by_hand", None, None),
        ("ours", 4, 60),
        ("graph", 4, 60),
        ("pydantic", 4, 60),
        ("sdk", 4, 60),
    ],
)
def test_the_users_own_agent(cli, folder, name, model_calls, tokens):
    turns = [*folder.delivery(1)["turns"], *folder.delivery(2)["turns"]]
    tasks = folder.tasks({"id": "a", "turns": turns, "answer": "2 came before"})
    agent = f"{folder.write('own.py', AGENTS)}:{name}"
    result = cli("eval", folder.path / "real.py", *tasks, "--agent", agent, "--json").json
    assert (result["success"], result["tool_calls"]) == (1, 2), result
    assert (result["model_calls"], result["tokens"]) == (model_calls, tokens)
    cases = folder.write("c.csv", "query,expected\nadd 1 tea,add_stock")
    result = cli("eval", folder.path / "real.py", "--cases", cases, "--agent", agent, "--json").json
    assert result["whole_accuracy"] == 1, result["misses"]
    assert not (folder.path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "success"),
    [
        ("team", 0),
        ("unanswered", 0),
        ("crashing", 0),
        ("cut_off", None),
        ("broken_pipe", 0),
        ("graph_at_its_limit", 0),
        ("pydantic_at_its_limit", 0),
    ],
)
def test_only_an_answer_counts_and_only_an_outage_is_left_out(cli, folder, name, success):
    tasks = folder.tasks({"id": "a", "turns": [turn("How much tea?", answer="5")]})
    done = cli("eval", *tasks, "--agent", f"{folder.write('own.py', AGENTS)}:{name}", "--json")
    assert (done.json["success"], done.code) == (success, int(success is None))


@pytest.mark.parametrize(
    ("of_task", "of_turn", "success", "told"),
    [
        ({}, {"answr": "9"}, None, "Did you mean 'answer'?"),
        ({}, {"Respuesta": "9"}, None, "Did you mean 'answer'?"),
        ({"anwser": "9"}, {}, None, "Did you mean 'answer'?"),
        ({}, {"answers": ["yes"], "answer": []}, 1, "and not 'answers'"),
        ({"owner": "Ana"}, {"note": "easy"}, 1, "and not 'note'"),
    ],
)
def test_a_mistyped_key_passes_no_task(cli, folder, clerk, of_task, of_turn, success, told):
    task = {"turns": [folder.delivery(1)["turns"][0] | of_turn], **of_task}
    result = cli("eval", *folder.tasks(task), *clerk.options, "--json").json
    assert result["success"] == success and told in " ".join(result["warnings"])


def test_an_agent_that_runs_out_of_steps_has_failed_whatever_it_left(cli, folder, server):
    server.answer = lambda request: ("set_stock", {"item": "tea", "amount": 6})
    result = cli("eval", *folder.deliveries(1), *server.options, "--max-steps", 2, "--json").json
    assert attempts(result)["t1"]["faults"] == ["Reached the limit of 2 model calls."]


def test_mistakes_are_told_before_any_request(cli, folder, clerk):
    def refusal(*words):
        done = cli("eval", *words)
        assert (done.code, clerk.requests) == (2, [])
        return done.err

    tasks = folder.deliveries(1)
    assert "Add --environment" in refusal(*tasks[:2], *clerk.options)
    assert "Add --model or --agent" in refusal(*tasks)
    assert "takes no tools" in refusal(*tasks, "--agent", f"{folder.write('a.py', AGENTS)}:blind")
    assert "would replace it" in refusal(*tasks, *clerk.options, "--html", tasks[1])
    other = folder.write("other.py", "def ping():\n    'Ping.'\n")
    assert "has none of the sources' tools" in refusal(other, *tasks, *clerk.options)
    tasks = folder.tasks(folder.delivery(1), {"id": "x", "turns": [turn("hi", ("add_stok", {}))]})
    assert re.search("tasks.jsonl.*2.*'add_stok'.*'add_stock'", refusal(*tasks, *clerk.options))
    tasks = folder.tasks(folder.delivery(1), folder.delivery(2) | {"stock": 3})
    told = refusal(*tasks, *clerk.options)
    assert "constructor failed for the task 't2' (TypeError" in told and "shop.py:9" in told


def test_a_page_shows_a_transcript_as_text(cli, folder, server):
    server.answer = lambda request: "<script>alert(1)</script>"
    page = folder.path / "page.html"
    cli("eval", *folder.deliveries(1), *server.options, "--html", page)
    assert "&lt;script&gt;alert(1)" in page.read_text() and "<script" not in page.read_text()


FILES = """
import json, tempfile
from pathlib import Path


class Files:
    def __init__(self, task):
        self.home = tempfile.TemporaryDirectory(dir=Path(__file__).parent)
        self.root = Path(self.home.name, "files")
        self.root.mkdir()
        (self.root / "a.txt").write_text("one")
        self.tools = Path(self.home.name, "mcp.json")
        server = {"command": %r, "args": [str(self.root)]}
        self.tools.write_text(json.dumps({"mcpServers": {"files": server}}))

    def state(self):
        return {path.name: path.read_text() for path in self.root.iterdir()}

    def close(self):
        self.home.cleanup()
"""


def test_an_environment_that_holds_the_filesystem_server(cli, folder, server, real_server):
    import psutil

    program = real_server("filesystem")
    files = folder.write("files.py", FILES % program)
    (real := folder.path / "real").mkdir()
    (real / "a.txt").write_text("precious")
    plan = folder.write(
        "plan.yaml",
        f"sources: [{{name: fs, command: '{program}', args: ['{real}']}}]\n"
        "edits: [{rename: move_file, to: rename}]\n",
    )
    moving = {"source": "a.txt", "destination": "b.txt"}
    tasks = folder.tasks({"id": "a", "turns": [turn("Rename a.txt", ("move_file", moving))]})
    server.answer = lambda request: "Done." if request["messages"][1:] else ("rename", moving)
    before = set(psutil.Process().children(recursive=True))
    done = cli(
        "eval", plan, *tasks[:2], "--environment", f"{files}:Files", *server.options, "--json"
    )
    assert (done.json["before"]["success"], done.json["after"]["success"]) == (0, 1)
    assert [path.name for path in real.iterdir()] == ["a.txt"]
    assert not list(folder.path.glob("tmp*"))
    assert set(psutil.Process().children(recursive=True)) <= before


def test_curate_refuses_a_plan_that_does_worse(cli, folder, clerk):
    plan, page = folder.write("plan.yaml", RENAMED), folder.path / "page.html"
    words = ("curate", folder.path / "real.py", "-o", plan, *folder.deliveries(12), *clerk.options)
    done = cli(*words, "--html", page)
    assert (done.code, plan.read_text()) == (1, RENAMED)
    assert "refused, and nothing was written: it does worse on 12 of the tasks" in done.out
    assert "Not done under curated" in page.read_text()
    plan.unlink()
    done = cli(*words, "--json")
    assert (done.code, done.json["refused"], done.json["tasks"]["success"]) == (0, None, 1)
    assert "agent: openai-chat:fake" in plan.read_text()


def test_curate_learns_sequences_from_train_tasks_only(cli, folder):
    from toolhone.plan import read_plan

    steps = [("count_stock", {"item": "tea"}), ("add_stock", {"item": "tea", "amount": 1})]
    turns = [turn("Top up the tea", *steps), turn("yes", steps[1])]
    tasks = folder.tasks(
        {"id": 1, "split": "train", "turns": turns},
        {"id": 2, "split": "test", "turns": [turn("Top up the rice", *steps)]},
    )
    output = folder.path / "plan.yaml"
    assert cli("curate", folder.path / "real.py", *tasks[:2], "-o", output).code == 0
    plan = read_plan(output)
    assert plan.examples == {}
    assert plan.to_document()["precedents"] == [
        {"request": "Top up the <item>", "calls": [{"name": "count_stock"}, {"name": "add_stock"}]}
    ]


def test_a_plan_beside_another_source_keeps_its_edits_and_precedents(cli, folder, clerk):
    folder.write("one.py", 'def add_stock(item: str, amount: int):\n    """Book it."""\n')
    other = folder.write("two.py", 'def set_stock(item: str, amount: int):\n    """Count."""\n')
    plan = folder.write(
        "plan.yaml",
        "sources: [one.py]\nlayout: {precedents: 1}\nedits: [{rename: add_stock, to: deliver}]\n"
        "precedents: [{request: bring more tea, calls: [{name: add_stock}]}]\n",
    )
    setting = ("set_stock", {"item": "tea", "amount": 8})
    tasks = folder.tasks({"id": "a", "turns": [turn("set 8 tea", setting)]})

    result = cli("eval", plan, other, *tasks, *clerk.options, "--json").json

    assert result["before"]["success"] == result["after"]["success"] == 1
    before, after = clerk.requests[0], clerk.requests[-1]
    assert [each["function"]["name"] for each in before["tools"]] == ["add_stock", "set_stock"]
    assert [each["function"]["name"] for each in after["tools"]] == ["deliver", "set_stock"]
    assert '"bring more tea" → deliver' in after["messages"][0]["content"]


LEDGER = """
import sqlite3, time


class Ledger:
    def __init__(self, task):
        self.db = sqlite3.connect(":memory:")
        self.db.execute("create table lines (text)")
        self.tools = [self.write]

    def write(self, text: str, wait: float = 0):
        time.sleep(wait)
        self.db.execute("insert into lines values (?)", [text])

    def state(self):
        return self.db.execute("select text from lines").fetchall()


def agent(query, tools):
    from toolhone import Executor, ToolCall

    first, second = {"text": "a", "wait": 0.05}, {"text": "b"}
    Executor(tools).run([ToolCall("1", "write", first), ToolCall("2", "write", second)])
"""


def test_an_environment_has_one_thread_and_its_calls_keep_their_order(cli, folder):
    ledger = folder.write("ledger.py", LEDGER)
    calls = [("write", {"text": "a"}), ("write", {"text": "b"})]
    tasks = folder.tasks({"id": "a", "turns": [turn("write both", *calls)]})[:2]
    options = ("--environment", f"{ledger}:Ledger", "--agent", f"{ledger}:agent", "--json")
    result = cli("eval", *tasks, *options).json
    assert (result["success"], result["tool_calls"], result["tool_errors"]) == (1, 2, 0)


def test_a_dicts_keys_name_its_functions(cli, folder, clerk):
    text = (
        "class Bin:\n"
        "    def __init__(self, task):\n"
        "        self.held = []\n"
        "        self.tools = {'add_stock': lambda item, amount: self.held.append(amount)}\n"
        "    def state(self):\n"
        "        return self.held\n"
    )
    environment = ("--environment", f"{folder.write('bin.py', text)}:Bin")
    result = cli("eval", *folder.deliveries(1)[:2], *environment, *clerk.options, "--json").json
    assert (result["success"], result["doing_nothing"]) == (1, 0)


TEAM = "team: {specialists: {count: {tools: [count_*]}, change: {tools: [add_*, set_*]}}}\n"


def test_a_team_is_judged_on_whole_tasks_with_all_its_model_calls(cli, folder, clerk):
    alone = clerk.answer

    def answer(request):
        last, names = request["messages"][-1], [t["function"]["name"] for t in request["tools"]]
        leads = "change_agent" in names and last["role"] == "user"
        return ("change_agent", {"request": last["content"]}) if leads else alone(request)

    clerk.answer = answer
    plan = folder.write("plan.yaml", f"sources: [real.py]\n{TEAM}")
    words = ("eval", plan, *clerk.options, "--layouts", "curated,team")
    result = cli(*words, *folder.deliveries(2), "--json").json
    sides = [
        [side[k] for k in ("success", "model_calls", "tool_calls")] for side in result["layouts"]
    ]
    assert sides == [[1, 2, 1], [1, 4, 1]]
    assert result["after"]["bill"] > result["before"]["bill"]
    cases = folder.write("cases.jsonl", '{"query": "add 1 tea", "expected": "add_stock"}')
    assert "on whole tasks" in cli(*words, "--cases", cases).err


@pytest.mark.parametrize("works", [True, False])
def test_curate_keeps_scripts_only_if_they_do_as_well_for_less(cli, folder, clerk, works):
    pytest.importorskip("pydantic_monty")
    alone = clerk.answer

    def answer(request):
        last = request["messages"][-1]
        if request["tools"][0]["function"]["name"] != "run_script":
            return alone(request) if last["role"] == "user" else "Done. " * 2000
        amount = int(last["content"].split()[-2]) + (not works)
        return "run_script", {"code": f"add_stock(item='tea', amount={amount})\nfinish('Done.')"}

    clerk.answer = answer
    clerk.count = lambda reply: len(json.dumps(reply)) // 4
    plan = folder.write("plan.yaml", f"sources: [real.py]\n{TEAM}")
    splits = ["train"] * 4 + ["dev"] * 2 + ["test"] * 10
    tasks = folder.tasks(*(folder.delivery(n) | {"split": s} for n, s in enumerate(splits, 1)))
    words = ("-o", plan, *tasks, *clerk.options, "--precedents", 0, "--json")
    result = cli("curate", plan, *words).json
    tried = {trial["candidate"]: trial["accepted"] for trial in result["trials"]}
    assert (tried["code layout"], tried["a team"]) == (works, False)
    assert result["layout"] == ("code" if works else "flat")
    assert result["verdict"] == ("no worse and cheaper" if works else "inconclusive")
    assert "add_stock" in load(plan).result_types


NEEDING_A_RUNTIME = {
    "langgraph": """
        from langchain.tools import ToolRuntime, tool
        from langgraph.types import interrupt

        @tool(description="Add.")
        def add_stock(item: str, amount: int, runtime: ToolRuntime) -> str:
            if interrupt("Sure?"):
                runtime.context[item] += amount
            return "added"
    """,
    "pydantic_ai": """
        from pydantic_ai import RunContext, Tool

        @Tool
        def add_stock(ctx: RunContext[dict], item: str, amount: int) -> str:
            ctx.deps[item] += amount
            return "added"
    """,
    "agents": """
        from agents import RunContextWrapper, function_tool

        @function_tool(needs_approval=True)
        def add_stock(ctx: RunContextWrapper[dict], item: str, amount: int) -> str:
            ctx.context[item] += amount
            return "added"
    """,
}
HOSTED = """
class Shop:
    def __init__(self, task):
        self.context, self.tools = {"tea": 5}, [add_stock]

    def state(self):
        return self.context
"""


@pytest.mark.parametrize("framework", NEEDING_A_RUNTIME)
def test_a_tool_that_needs_its_frameworks_runtime_is_run(cli, folder, clerk, framework):
    folder.write("shop.py", textwrap.dedent(NEEDING_A_RUNTIME[framework]) + HOSTED)
    wrong = folder.delivery(2) | {
        "turns": [turn("add 9 tea", ("add_stock", {"item": "tea", "amount": 2}))]
    }
    result = cli("eval", *folder.tasks(folder.delivery(1), wrong), *clerk.options, "--json").json
    assert attempts(result)["t1"]["success"] is True, result
    assert attempts(result)["t2"]["faults"] == ["state.tea is 14, and should be 7"]
