"""A real client's rules give the same outcome directly and through the printed entries."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w

pytestmark = pytest.mark.timeout(600)

STORE = str(Path(__file__).with_name("store.py"))
NAMES = ["claude-code", "codex", "gemini", "opencode"]
TOKEN = {"STORE_TOKEN": "tok-4f9"}
MEMBERS = {name: f"redis_{name}" for name in ("put", "append")}
MERGE = json.dumps({"merge": "change", "selector": "action", "members": MEMBERS})
POLICY = '[[rule]]\nmcpName = "redis"\ntoolName = "%s"\ndecision = "%s"\npriority = 500\n'


def set_up(client, required=True):
    """Two servers with the same tools. In redis, put is allowed, append asks, delete is denied."""
    log = client.home / "log"

    def servers(**keys):
        args = {name: ["-S", STORE, name, str(log)] for name in ("redis", "notion")}
        return {name: {"command": sys.executable, "args": args[name], **keys} for name in args}

    if client.name == "claude-code":
        client.configure({"mcpServers": servers(env={"STORE_TOKEN": "${STORE_TOKEN}"})})
        allowed = ["mcp__redis__put", "mcp__redis__get", "mcp__redis__dump", "mcp__notion"]
        rules = {"allow": allowed, "ask": ["mcp__redis__append"], "deny": ["mcp__redis__delete"]}
        client.put("~/.claude/settings.json", {"permissions": rules})
    elif client.name == "codex":
        listed = servers(env_vars=["STORE_TOKEN"], required=required)
        modes = {"put": "approve", "append": "prompt"}
        listed["redis"]["tools"] = {name: {"approval_mode": modes[name]} for name in modes}
        listed["redis"]["disabled_tools"] = ["delete"]
        listed["notion"]["default_tools_approval_mode"] = "approve"
        client.configure(tomli_w.dumps({"mcp_servers": listed}))
    elif client.name == "gemini":
        listed = servers(env={"STORE_TOKEN": "$STORE_TOKEN"})
        listed["notion"]["trust"] = True
        client.configure({"mcpServers": listed})
        rules = dict.fromkeys(("put", "get", "dump"), "allow")
        rules |= {"append": "ask_user", "delete": "deny"}
        client.put("~/.gemini/policies/own.toml", "".join(POLICY % each for each in rules.items()))
    else:
        environment = {"STORE_TOKEN": "{env:STORE_TOKEN}"}
        listed = {
            name: {"type": "local", "command": [sys.executable, *each["args"]]}
            | {"environment": environment}
            for name, each in servers().items()
        }
        client.configure({"mcp": listed})
        rules = {"redis_put": "allow", "redis_append": "ask", "redis_delete": "deny"}
        client.put("~/.config/opencode/opencode.json", {"permission": rules})


def toolhone(client, *words):
    done = subprocess.run(
        [sys.executable, "-m", "toolhone", *words],
        cwd=client.project,
        env=client.env | TOKEN,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def enter(client, *flags, edit=None, single=False):
    toolhone(client, "curate", client.config, *flags)
    if edit:
        plan = client.project / "toolhone.yaml"
        plan.write_text(re.sub(r"(?m)^edits:\n( *)", rf"\g<0>- {edit}\n\1", plan.read_text()))
    entry = ["plan", "entry", "toolhone.yaml", "--client", client.name, *["--single"] * single]
    client.configure(toolhone(client, *entry))


def events(client):
    log = client.home / "log"
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return lines


def outcome(client, **options):
    # opencode ends the run at a question that nobody answers, so that call comes last.
    calls = ["redis get", "redis put", "redis delete", "notion delete", "redis append"]
    events(client)
    script = [client.call(*each.split(), {"key": "a"}) for each in calls]
    run = client.run(script, env=TOKEN, **options)
    ran = [each for each in events(client) if "started" not in each]
    return ran, [
        re.findall(r"(?:get|put|delete) ran in [\w -]+", each)[:1] for each in run.results[:4]
    ]


@pytest.mark.parametrize("name", NAMES)
def test_rules_hold_directly_through_a_merge_and_under_search(real, name):
    client = real(name)
    set_up(client)
    direct = outcome(client)
    assert direct[0] == ["redis get", "redis put", "notion delete"]
    assert direct[1][1] == ["put ran in redis with tok-4f9"]

    enter(client, edit=MERGE)
    assert MERGE in (client.project / "toolhone.yaml").read_text()
    assert outcome(client, folder="." if name == "gemini" else "src") == direct

    enter(client, "--layout", "search")
    ran, _ = outcome(client)
    # Only a rule keeps a read out of the search, and Codex has none for this one.
    assert ran == direct[0][name in ("codex", "opencode") :]


@pytest.mark.parametrize("name", NAMES)
def test_a_server_starts_at_its_first_call_and_a_next_page_is_taken(real, name):
    def next_page(results):
        suggested = re.search(r"call (\w+) with (\{.*?\})", results[-1].replace("\\", ""))
        return (
            "no page"
            if suggested is None
            else client.call("redis", suggested[1], json.loads(suggested[2]))
        )

    client = real(name)
    set_up(client, required=False)
    enter(client)
    events(client)
    run = client.run([client.call("redis", "dump", {"key": "a"}), next_page], env=TOKEN)
    assert events(client) == ["redis started", "redis dump"]
    assert "row 0 of" in run.results[0] and "row 0 of" not in run.results[1]
    assert "of the dump" in run.results[1] and "truncated" not in "".join(run.results)


@pytest.mark.parametrize("name", ["claude-code", "gemini", "opencode"])
def test_under_one_entry_a_tool_that_asked_is_withheld(real, name):
    client = real(name)
    set_up(client)
    enter(client, single=True)
    flags = {"claude-code": ["--allowedTools", "mcp__toolhone"], "gemini": ["--yolo"]}
    script = [client.call("toolhone", tool, {"key": "a"}) for tool in ("redis_put", "redis_append")]
    events(client)
    client.run(script, *flags.get(name, ()), env=TOKEN)
    assert [each for each in events(client) if "started" not in each] == ["redis put"]


def test_claude_codes_own_search_finds_a_servers_tools(real):
    from mock_model import Call

    client = real("claude-code")
    set_up(client)
    script = [Call("ToolSearch", {"query": "notion"})]
    direct = client.run(script, env=TOKEN).results
    enter(client)
    assert client.run(script, env=TOKEN).results == direct
    assert direct[0].count("mcp__notion__") == 5


def test_claude_code_does_not_defer_the_search_itself(real):
    client = real("claude-code")
    set_up(client)
    enter(client, "--layout", "search")
    tools = {each["name"]: each for each in client.run([], env=TOKEN).requests[0]["tools"]}
    assert not tools["mcp__toolhone__search_tools"].get("defer_loading")


@pytest.mark.parametrize("name", ["claude-code", "gemini"])
def test_an_ejected_literal_reaches_the_server_as_it_is(real, name):
    client = real(name)
    set_up(client)
    source = {"name": "redis", "command": sys.executable}
    source |= {"args": ["-S", STORE, "$${HOME}$HOME", str(client.home / "log")]}
    client.put("plan.yaml", {"version": 1, "sources": [source]})
    client.configure(toolhone(client, "plan", "eject", "plan.yaml", "--client", name))
    client.run([client.call("redis", "get", {"key": "a"})])
    assert events(client)[-1] == "${HOME}$HOME get"
