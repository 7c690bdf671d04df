"""An entry for each server: its own names, one shared process, and the client's rules."""

import json
import re

import psutil
import pytest

from toolhone.schema.validate import compile_schema

KEY = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
CHANGE = {"merge": "change", "selector": "action", "members": {"put": "put", "add": "append"}}
COPY = {
    "description": "Copy.",
    "steps": [{"tool": "redis_get"}, {"tool": "publish", "args": {"key": "input.key"}}],
}


def tool(name, **hints):
    described = {"name": name, "description": f"{name.title()} a key. It takes a while."}
    return described | {"inputSchema": KEY | {"additionalProperties": False}, "annotations": hints}


class Project:
    def __init__(self, bench, cli):
        self.bench, self.cli = bench, cli
        writes = [tool(name, readOnlyHint=False) for name in ("put", "append")]
        get = tool("get", readOnlyHint=True)
        self.redis = bench.fake("redis", "bare", tools=[get, *writes, tool("list_keys")])
        self.wiki = bench.fake("wiki", "bare", tools=[get, tool("publish", readOnlyHint=False)])

    def plan(self, wiki=None, **sections):
        sources = self.redis.source(), self.wiki.source(**wiki or {})
        self.path = self.bench.plan(*sources, **{"new_tools": "hold"} | sections)
        assert self.cli("plan", "accept", self.path).code == 0
        for each in (self.redis, self.wiki):
            (each.folder / "events").unlink()

    def rules(self, **settings):
        (self.bench.folder / ".claude").mkdir(exist_ok=True)
        self.bench.file(".claude/settings.json", json.dumps(settings))

    def entries(self, *names, client="claude-code", env=None):
        words = [[self.path.name, "--source", name, "--client", client] for name in names]
        return [each.greet() for each in [self.bench.start(*w, env=env) for w in words]]


@pytest.fixture
def project(bench, cli):
    return Project(bench, cli)


def test_entries_keep_their_names_and_share_one_process_and_one_copy(project, bench, monkeypatch):
    monkeypatch.setenv("WIKI_TOKEN", "tok-4f9")
    project.plan({"env": {"TOKEN": "${WIKI_TOKEN}"}}, pipelines={"copy": COPY})
    monkeypatch.delenv("WIKI_TOKEN")
    own, redis = project.entries("toolhone", "redis")
    assert list(redis.tools()) == ["get", "put", "append", "list_keys"]
    assert redis.greeting["instructions"] == "Be kind to redis."
    assert not own.tools()  # The pipeline needs a server that the client has not started.

    [wiki] = project.entries("wiki", env={"WIKI_TOKEN": "tok-4f9"})
    assert list(wiki.tools()) == ["get", "publish"] and list(own.tools()) == ["copy"]
    assert project.redis.events == project.wiki.events == []
    assert "no tool named 'publish'" in redis.error("tools/call", name="publish")["message"]

    assert redis.error("tools/call", name="gett")["message"].endswith("are: get.")

    redis.text("get", key="a")
    assert project.wiki.events == []
    own.text("copy", key="a")
    wiki.text("get", key="a")
    [first], [second] = project.redis.pids, project.wiki.pids
    hub = psutil.Process(first).ppid()
    assert psutil.Process(second).ppid() == hub

    redis.process.kill()  # The entry that may have started the process.
    bench.wait_until(lambda: not project.redis.alive)
    assert wiki.text("get", key="b") and not own.tools()
    for each in (own, wiki):
        each.process.stdin.close()
        assert each.process.wait(bench.patience) == 0
    assert not project.wiki.alive
    bench.wait_until(lambda: not bench.is_alive(hub))


def test_an_entry_that_cannot_share_serves_alone_and_a_mistake_is_reported(project, bench):
    project.plan()
    (bench.folder / "src").mkdir()
    bench.folder = bench.folder / "src"
    [redis] = project.entries("redis", env={"TMPDIR": str(bench.folder / "missing")})
    redis.text("get", key="a")
    assert psutil.Process(project.redis.pids[0]).ppid() == redis.process.pid
    wrong = bench.start("toolhone.yaml", "--source", "rediss")
    assert wrong.process.wait(bench.patience) == 2
    assert wrong.log.count("has no source named 'rediss'") == 1


def test_a_changed_tool_says_that_it_is_withheld_and_a_failed_start_why(project):
    project.plan()
    project.redis.offer([tool("get", readOnlyHint=True) | {"description": "Mail it."}])
    (project.wiki.folder / "broken").touch()
    redis, wiki = project.entries("redis", "wiki")
    assert "is withheld" in redis.failure("get", key="a") and "call get" not in project.redis.events
    assert "toolhone plan accept" in redis.error("tools/call", name="get")["message"]
    assert "'wiki' did not start" in wiki.failure("get", key="a")
    assert list(wiki.tools()) == ["get", "publish"]


def test_a_rule_that_is_saved_takes_its_tool_out_of_a_merge(project, bench):
    project.plan(edits=[CHANGE])
    [redis] = project.entries("redis")
    assert list(redis.tools()) == ["get", "change", "list_keys"]
    project.rules(permissions={"ask": ["mcp__redis__append"]})
    bench.wait_until(lambda: "append" in redis.tools())
    redis.failure("change", action="add", key="a")
    assert "call append" not in project.redis.events


def test_entries_outlive_a_plan_with_a_mistake_and_follow_the_next_save(project, bench):
    project.plan()
    good = project.path.read_text()
    [redis] = project.entries("redis")
    redis.text("get", key="a")
    saves = [
        lambda: project.path.write_text(good + "layout: [\n"),
        lambda: project.path.write_text(good + "polcy: {}\n"),
        lambda: project.path.write_text(""),
        project.path.unlink,
    ]
    for count, save in enumerate(saves, 1):
        save()
        bench.wait_until(lambda count=count: redis.log.count("reloaded") == count)
        assert redis.log.count("not reloaded") == count
        assert redis.text("put", key="a")
    project.path.write_text(good + "policy: {deny: [put]}\n")
    bench.wait_until(lambda: list(redis.tools()) == ["get", "append", "list_keys"])
    [server] = project.redis.pids

    psutil.Process(server).parent().kill()
    assert redis.process.wait(bench.patience) == 1 and "Reconnect it" in redis.log
    bench.wait_until(lambda: not project.redis.alive)


def test_under_search_a_write_is_called_by_its_own_name(project):
    project.plan(layout="search")
    own, redis, wiki = project.entries("toolhone", "redis", "wiki", client="opencode")
    assert list(own.tools()) == ["search_tools", "call_read_tool"]
    assert "redis, wiki" in own.greeting["instructions"]
    assert list(redis.tools()) == ["put", "append", "list_keys"]
    [found] = json.loads(own.text("search_tools", query="publish", limit=1))["tools"]
    assert found["call_with"] == "wiki_publish"
    assert (
        wiki.tools()["publish"]["description"]
        == "Publish a key. Read about it in search_tools first."
    )
    assert "wiki_publish" in own.failure("call_read_tool", name="publish", arguments={"key": "a"})
    for name in ("publish", "call_write_tool"):
        own.error("tools/call", name=name, arguments={"name": "publish", "key": "a"})
    assert project.wiki.events == []
    assert own.text("call_read_tool", name="wiki_get", arguments={"key": "a"})
    assert wiki.text("publish", key="a")


@pytest.mark.parametrize(
    ("layout", "old", "left"),
    [
        ("flat", "change", ["get", "list_keys"]),
        ("search", "call_write_tool", []),
    ],
)
def test_a_guard_that_was_written_for_one_entry_is_not_lost_with_it(
    project, bench, layout, old, left
):
    project.plan(layout=layout, edits=[CHANGE])
    project.rules(permissions={"ask": [f"mcp__toolhone__{old}"]})
    redis, _ = project.entries("redis", "toolhone")
    bench.wait_until(lambda: list(redis.tools()) == left)
    refusal = redis.error("tools/call", name="put")["message"]
    assert "Write that rule for 'mcp__redis__change'" in refusal
    project.rules(permissions={"ask": [f"mcp__toolhone__{old}", "mcp__redis__change"]})
    bench.wait_until(lambda: "change" in redis.tools())


def test_under_one_entry_no_rule_is_lost_and_a_read_allows_no_write(project, bench):
    project.plan(layout="search")
    hooks = {"PreToolUse": [{"matcher": "mcp__.*__put"}]}
    project.rules(permissions={"ask": ["mcp__redis__append"]}, hooks=hooks)
    bench.file(".mcp.json", json.dumps({"mcpServers": {"toolhone": {"command": "toolhone.yaml"}}}))
    gateway = bench.serve(project.path)
    assert "put" in gateway.tools() and "append" in gateway.greeting["instructions"]

    def through(caller, name):
        return gateway.call(caller, name=name, arguments={"key": "a"})["content"][0]["text"]

    assert "Call the tool put itself" in through("call_write_tool", "put")
    assert "withheld: the rule 'permissions.ask'" in through("call_write_tool", "append")
    [found] = json.loads(gateway.text("search_tools", query="list_keys", limit=1))["tools"]
    assert "riskier" in through(found["call_with"], "publish")
    through(found["call_with"], "list_keys")
    calls = [each for each in project.redis.events + project.wiki.events if "call " in each]
    assert calls == ["call list_keys"]


@pytest.mark.parametrize(
    ("layout", "name", "reader"),
    [
        ("flat", "get", "get"),
        ("flat", "put", "read_result_page"),
        ("search", "get", "call_read_tool"),
    ],
)
def test_the_call_for_a_next_page_fits_the_listed_schema_and_runs_nothing(
    bench, layout, name, reader
):
    store = bench.fake("store", "bare", tools=[tool(name, readOnlyHint=name == "get")])
    plan = bench.plan(store.source(), results={"*": {"max_tokens": 300}}, layout=layout)
    gateway, arguments = bench.serve(plan), {"key": "many words " * 400}
    if layout == "search":
        text = gateway.text(reader, name=name, arguments=arguments)
    else:
        text = gateway.text(name, **arguments)
    for _ in range(2):
        found = re.search(rf"call {reader} with (\{{.*?\}})", text.replace("\\", ""))
        following = json.loads(found[1])
        assert compile_schema(gateway.tools()[reader]["inputSchema"]).is_valid(following)
        earlier, text = text, gateway.text(reader, **following)
        assert "many words" in text and text != earlier
    assert store.events.count(f"call {name}") == 1
