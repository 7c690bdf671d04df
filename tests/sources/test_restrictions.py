"""What a client's settings forbid stays forbidden in the plan, or no plan is written."""

from pathlib import Path

import pytest

from toolhone import InputError
from toolhone.keeping.declare import declare
from toolhone.keeping.gather import gather
from toolhone.plan import Plan, read_plan
from toolhone.plan.output import PlanOutput

BOTH = {"fs": {"command": "fs"}, "git": {"command": "git"}}
OPENCODES = {"mcp": {name: {"type": "local", "command": [name]} for name in BOTH}}
CLAUDE, GEMINI = ".claude/settings.json", ".gemini/settings.json"
CODEX = '[mcp_servers.git]\ncommand = "git"\n[mcp_servers.fs]\ncommand = "fs"\n'
POLICY = '[[rule]]\nmcpName = "fs"\ntoolName = "%s"\ndecision = "%s"\npriority = %d\n'
AGENT = "---\ndescription: Use it: now\ndisallowedTools: Bash, mcp__fs__write\n---\nReview."
OWN_OPENCODE = "~/.config/opencode/opencode.json"


def gemini(name, content):
    return {GEMINI: {"mcpServers": BOTH}, f"~/.gemini/{name}": content}


def beside(settings, name=CLAUDE):
    return {".mcp.json": {"mcpServers": BOTH}, name: settings}


@pytest.mark.parametrize(
    ("files", "offered"),
    [
        (beside({"disabledMcpjsonServers": ["fs"]}, ".claude/settings.local.json"), None),
        (beside({"allowedMcpServers": [{"serverName": "git"}]}), None),
        (beside({"permissions": {"deny": ["mcp__fs"]}}), None),
        (beside({"permissions": {"deny": ["Bash(rm:*)", "mcp__fs__write"]}}), ["read"]),
        (beside({"permissions": {"deny": ["mcp__*__wri*"], "allow": ["mcp__fs"]}}), ["read"]),
        (beside({"permissions": {"deny": ["mcp__fs2__write"]}}), ["read", "write"]),
        ({GEMINI: {"mcpServers": BOTH, "mcp": {"excluded": ["fs"]}}}, None),
        ({GEMINI: {"mcpServers": BOTH, "mcp": {"allowed": ["git"]}}}, None),
        ({GEMINI: {"mcpServers": BOTH, "tools": {"exclude": ["fs__write"]}}}, ["read"]),
        (gemini("mcp-server-enablement.json", {"fs": {"enabled": False}}), None),
        (gemini("policies/a.toml", POLICY % ("write", "deny", 5)), ["read"]),
        (
            gemini("policies/a.toml", POLICY % ("read", "allow", 9) + POLICY % ("*", "deny", 5)),
            ["read"],
        ),
        ({"opencode.json": OPENCODES, OWN_OPENCODE: {"tools": {"fs_write": False}}}, ["read"]),
        ({"opencode.json": OPENCODES | {"tools": {"fs_*": False, "fs_read": True}}}, ["read"]),
        ({"opencode.json": OPENCODES | {"permission": {"fs_write": "deny"}}}, ["read"]),
        ({"opencode.json": OPENCODES | {"tools": {"fs*": False}}}, None),
        ({"config.toml": CODEX + "tools.write.enabled = false"}, ["read"]),
        (
            {
                ".cursor/mcp.json": {"mcpServers": BOTH},
                ".cursor/cli.json": {"permissions": {"deny": ["Mcp(fs:write)"]}},
            },
            ["read"],
        ),
    ],
)
def test_a_restriction_holds_in_the_config_and_in_its_plan(write, started, files, offered):
    config, *_ = [write(name, content) for name, content in files.items()]
    PlanOutput("plan.yaml").write(Plan(sources=declare([config], "plan.yaml").entries), None)
    for source in (config, "plan.yaml"):
        found = started(source)
        assert found.pop("git").offers("read")
        assert [list(filter(fs.offers, ["read", "write"])) for fs in found.values()] == (
            [] if offered is None else [offered]
        )


@pytest.mark.parametrize(
    ("files", "setting"),
    [
        (
            {".vscode/mcp.json": {"servers": BOTH | {"fs": BOTH["fs"] | {"sandboxEnabled": True}}}},
            "sandboxEnabled",
        ),
        ({"config.toml": CODEX + 'blocked_paths = ["/"]'}, "blocked_paths"),
        (
            {GEMINI: {"mcpServers": BOTH | {"fs": {"url": "http://x", "authProviderType": "g"}}}},
            "authProviderType",
        ),
    ],
)
def test_one_that_cannot_be_kept_stops_the_plan_and_is_named(write, started, files, setting):
    config, *_ = [write(name, content) for name, content in files.items()]
    with pytest.raises(InputError, match=f"{setting}.*--skip-source fs"):
        declare([config], "plan.yaml")
    assert [entry.name for entry in declare([config], "plan.yaml", ["fs"]).entries] == ["git"]


@pytest.mark.parametrize(
    ("files", "setting"),
    [
        ({"config.toml": CODEX + 'tools.write.approval_mode = "prompt"'}, "approval_mode"),
        (beside({"permissions": {"ask": ["mcp__fs__write"]}}), "permissions.ask"),
        (beside({"hooks": {"PreToolUse": [{"matcher": "mcp__.*__write"}]}}), "PreToolUse"),
        (beside(AGENT, ".claude/agents/a.md"), "a.md:3: 'disallowedTools"),
        ({"opencode.json": OPENCODES | {"agent": {"a": {"tools": {"fs_*": False}}}}}, "agent.a"),
    ],
)
def test_one_that_the_client_enforces_is_named_and_takes_no_tool_from_the_plan(
    write, started, files, setting, caplog
):
    config, *_ = [write(name, content) for name, content in files.items()]
    assert started(*gather(Plan(), Path("plan.yaml"), [config]).new)["fs"].offers("write")
    assert setting in caplog.text


def test_a_command_line_keeps_its_backslashes(write, started):
    line = r'node C:\mcp\a.js "C:\My Files\b" #1'
    server = started(write(".cursor/mcp.json", {"mcpServers": {"a": {"command": line}}}))["a"]
    assert server.args == (r"C:\mcp\a.js", r"C:\My Files\b", "#1")


def test_a_confined_server_never_starts_and_a_tool_that_asks_is_not_loaded(write, started):
    confined = {"servers": BOTH | {"fs": BOTH["fs"] | {"sandboxEnabled": True}}}
    assert list(started(write(".vscode/mcp.json", confined), strict=False)) == ["git"]
    fs = started(write("config.toml", CODEX + 'tools.write.approval_mode = "prompt"'))["fs"]
    assert fs.offers("read") and not fs.offers("write")


def test_codexs_scopes_limit_the_sign_in(write):
    config = write("config.toml", '[mcp_servers.a]\nurl = "https://x.invalid"\nscopes = ["r", "l"]')
    assert declare([config], "plan.yaml").entries[0].oauth == {"scope": "r l"}


def test_a_server_switched_off_after_it_was_curated_stays_in_the_plan_and_is_named(write):
    config = write(".mcp.json", {"mcpServers": BOTH})
    PlanOutput("plan.yaml").write(Plan(sources=declare([config], "plan.yaml").entries), None)
    write(CLAUDE, {"disabledMcpjsonServers": ["fs"]})
    gathered = gather(read_plan("plan.yaml"), Path("plan.yaml"), [config], update=True)
    assert [entry.name for entry in gathered.entries] == ["fs", "git"]
    assert gathered.notes == ["The plan keeps fs. To drop one: toolhone plan remove plan.yaml NAME"]
