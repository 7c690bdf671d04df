"""Which operations a client's rules take out from behind a merge, a call tool or a pipeline."""

import json
from pathlib import Path

import pytest

from toolhone import Catalog, Hints, ToolSpec
from toolhone.clients import CLIENTS
from toolhone.plan import Plan, apply_plan
from toolhone.schema.validate import SchemaTool
from toolhone.serving.exposure import Exposure
from toolhone.serving.guards import Guards

READS, WRITES = ["get", "scan"], ["put", "push", "add"]
TOOLS = Catalog(
    SchemaTool(ToolSpec(name, f"{name} it.", hints=Hints(read_only=name in READS)), "db")
    for name in READS + WRITES
)
PLAN = Plan.model_validate(
    {
        "edits": [{"merge": "read", "members": READS}, {"merge": "write", "members": WRITES}],
        "pipelines": {"move": {"description": "Move.", "steps": ["add", "push"]}},
    }
)
WHOLE = {"read", "write", "move"}
CLAUDE = ".claude/settings.json"
ALWAYS = '[[rule]]\nmcpName = "db"\ntoolName = "put"\ndecision = "allow"\nmodes = ["default"]'


def claude(**rules):
    return {CLAUDE: {"permissions": rules}}


def hook(matcher):
    return {"hooks": {"PreToolUse": [{"matcher": matcher}]}}


@pytest.fixture
def listed(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    def names(client, files, entry, flags=()):
        for name, content in files.items():
            (path := Path(tmp_path, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        guards = Guards([CLIENTS[client]], tmp_path / "src", flags=flags)
        exposure = Exposure(CLIENTS[client], guards, entry and [entry])
        [served] = exposure.served(apply_plan(PLAN, TOOLS, needs_name=exposure.needs_name), [entry])
        return {spec.name for spec in served.listed.values()}

    return names


@pytest.mark.parametrize(
    ("client", "files", "expected"),
    [
        ("claude-code", claude(ask=["mcp__db", "mcp__other__put"]), WHOLE),
        ("claude-code", claude(allow=["mcp__db__get"]), WHOLE | {"get"}),
        ("claude-code", claude(ask=["mcp__db__add"]), {"read", "write", "add"}),
        ("claude-code", claude(ask=["mcp__db__add", "mcp__db__move"]), WHOLE | {"add"}),
        (
            "claude-code",
            claude(deny=["mcp__db__add"], allow=["mcp__db__move"]),
            {"read", "write", "add"},
        ),
        ("claude-code", {CLAUDE: hook("Bash|Edit")}, WHOLE),
        ("claude-code", {CLAUDE: hook("*")}, {"read", *WRITES}),
        ("claude-code", {CLAUDE: "{ broken"}, {"read", *WRITES}),
        ("claude-code", {".claude/agents/a.md": "---\ntools: mcp__db__put\n---"}, WHOLE | {"put"}),
        ("gemini", {".gemini/policies/a.toml": ALWAYS}, WHOLE | {"put"}),
        (
            "codex",
            {".codex/config.toml": '[mcp_servers.db]\ndisabled_tools=["put"]'},
            WHOLE | {"put"},
        ),
        ("opencode", {".opencode/plugin/a.js": "'tool.execute.before'"}, {"read", *WRITES}),
        (
            "cursor",
            {".cursor/cli.json": {"permissions": {"deny": ["Mcp(db:put)"]}}},
            WHOLE | {"put"},
        ),
    ],
)
def test_under_its_servers_entry_a_ruled_operation_has_its_own_name(
    listed, client, files, expected
):
    assert listed(client, files, "db") == expected


@pytest.mark.parametrize(
    ("client", "files", "is_listed"),
    [
        ("claude-code", claude(ask=["mcp__db__put"]), False),
        ("claude-code", claude(ask=["mcp__db__put", "mcp__toolhone__put"]), True),
        ("claude-code", claude(deny=["mcp__db__put"], ask=["mcp__toolhone__put"]), False),
        (
            "claude-code",
            {CLAUDE: {"hooks": {"PreToolUse": [{}, {"matcher": "mcp__db__put"}]}}},
            False,
        ),
        ("claude-code", {CLAUDE: hook("mcp__.*__put")}, True),
        ("gemini", {".gemini/policies/a.toml": ALWAYS}, True),
        ("opencode", {"opencode.json": {"permission": {"db_put": "ask"}}}, False),
    ],
)
def test_under_one_entry_it_is_withheld_unless_a_guard_follows_it(listed, client, files, is_listed):
    assert ("put" in listed(client, files, None)) == is_listed


def test_a_rule_on_the_clients_command_line_counts(listed):
    flags = ["claude", "--disallowedTools", "Bash", "mcp__db__put", "-p", "mcp__db__get"]
    assert listed("claude-code", {}, "db", flags) == WHOLE | {"put"}
