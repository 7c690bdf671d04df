import json
import os
import tomllib

import pytest

from toolhone import InputError, load
from toolhone.core.secrets import redact
from toolhone.keeping.declare import declare
from toolhone.plan import Plan
from toolhone.plan.output import PlanOutput
from toolhone.serving.entries import client_snippet

WORD = "hunter2x"
RANDOM = "q7Zr4KpX9wLm2VbT8sNc"


def config_of(write, name="mcp.json", **entry):
    entry = entry if "url" in entry else {"command": "run"} | entry
    return write(name, {"mcpServers": {"crm": entry}})


def planned(sources, path, **options):
    declared = declare(sources, path, **options)
    PlanOutput(path).write(Plan(sources=declared.entries), None)
    return declared


@pytest.mark.parametrize(
    ("entry", "secret", "variable"),
    [
        ({"env": {"GITHUB_TOKEN": WORD}}, WORD, "GITHUB_TOKEN"),
        ({"env": {"API_KEY": "swordfish"}}, "swordfish", "CRM_API_KEY"),
        ({"env": {"DB_PASS": "123456"}}, "123456", "DB_PASS"),
        ({"env": {"MY_THING": RANDOM}}, RANDOM, "MY_THING"),
        ({"env": {"MY_THING": "not-a-real-one-at-all"}}, "not-a-real-one-at-all", "MY_THING"),
        ({"env": {"AWS_SECRET": "/aB/cd.ef"}}, "/aB/cd.ef", "AWS_SECRET"),
        ({"env": {"DB_URL": f"postgres://ana:{WORD}@db/app"}}, WORD, "CRM_DB_URL_PASSWORD"),
        ({"env": {"API_HEADERS": f'{{"X": "{WORD}"}}'}}, f'{{"X": "{WORD}"}}', "API_HEADERS"),
        ({"env": {"A": "${MY_TOKEN:-swordfish}"}}, "swordfish", "MY_TOKEN"),
        ({"env": {"PASSWORD": "${OTHER:-swordfish}"}}, "swordfish", "OTHER"),
        ({"env": {"A_TOKEN": "swordfish"}, "args": ["swordfish"]}, "swordfish", "A_TOKEN"),
        ({"args": ["--api-key", "swordfish"]}, "swordfish", "CRM_API_KEY"),
        ({"args": ["--password=two words"]}, "two words", "CRM_PASSWORD"),
        ({"args": ["-p", WORD]}, WORD, "CRM_P"),
        ({"args": [RANDOM]}, RANDOM, "CRM_SECRET"),
        ({"args": ["sk-proj-example"]}, "sk-proj-example", "CRM_SECRET"),
        ({"args": ["-e", "SLACK_TOKEN=swordfish"]}, "swordfish", "CRM_SLACK_TOKEN"),
        ({"args": ["--header", "Authorization: Bearer swordfish"]}, "swordfish", "CRM_TOKEN"),
        ({"args": ["--config", '{"apiKey":"swordfish"}']}, "swordfish", "CRM_APIKEY"),
        ({"args": ["-c", "run --token swordfish --fast"]}, "swordfish", "CRM_TOKEN"),
        ({"args": ["Server=db;Password=swordfish;"]}, "swordfish", "CRM_PASSWORD"),
        ({"args": ["redis://:p@ss/word@cache:6379/0"]}, "p@ss/word", "CRM_PASSWORD"),
        ({"url": "https://x.invalid/mcp?key=swordfish&v=2"}, "swordfish", "CRM_KEY"),
        ({"url": f"https://x.invalid/s/{RANDOM}/mcp"}, RANDOM, "CRM_SECRET"),
        ({"url": "https://swordfish@x.invalid"}, "swordfish", "CRM_TOKEN"),
        ({"url": "https://x.invalid", "headers": {"X-Api-Key": WORD}}, WORD, "CRM_API_KEY"),
        (
            {"url": "https://x.invalid", "headers": {"Authorization": "Bearer swordfish"}},
            "swordfish",
            "CRM_TOKEN",
        ),
        ({"url": "https://x.invalid", "oauth": {"clientSecret": WORD}}, WORD, "CRM_CLIENT_SECRET"),
    ],
)
def test_a_secret_becomes_a_variable_that_gives_the_same_server(
    write, started, folder, monkeypatch, entry, secret, variable
):
    config = config_of(write, **entry)
    assert planned([config], "plan.yaml").variables == [variable]
    assert secret not in (folder / "plan.yaml").read_text()
    before = started(config)["crm"]
    assert secret not in redact(f"it said {secret}")
    monkeypatch.setenv(variable, secret)
    after = started("plan.yaml")["crm"]
    for each in (before, after):
        each.env.pop("TOOLHONE_STARTED_BY", None)
    assert after == before


def test_harmless_values_stay_as_they_are(write, folder):
    env = {
        "MEMORY_FILE_PATH": str(folder / f"{RANDOM}.json"),
        "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "account.json"),
        "DATA": "/srv/tmpa8_x2k1q/pytest-12/test_one0/data",
        "SSH_KEY_PATH": "~/.ssh/id_ed25519",
        "CACHE": "${HOME}/.cache",
        "LOG_LEVEL": "debug",
        "AWS_REGION": "us-east-1",
        "TZ": "America/Argentina/Buenos_Aires",
        "MAX_TOKENS": "100000",
        "AUTH_ENABLED": "true",
        "HOST": "127.0.0.1",
        "JIRA_URL": "https://acme.atlassian.invalid/rest/api/3",
        "JIRA_USERNAME": "ana.garcia@acme.invalid",
        "ENABLED_TOOLS": "jira_search,jira_get_issue,confluence_search",
        "MODEL": "gpt-4o-mini",
        "GITHUB_TOKEN": "${GITHUB_TOKEN}",
        "MORE": '{"Authorization": "Bearer ${GITHUB_TOKEN}"}',
    }
    args = [
        *("-y", "@modelcontextprotocol/server-filesystem@2026.8.31", ".", "../docs"),
        *("mcp-server-git==2026.10.19", "--repository", "C:\\Users\\ana\\repo", "-p", "8080:80"),
        *("-e", "GITHUB_TOKEN", "ghcr.io/github/github-mcp-server:v1.2", "--no-auth", "stdio"),
        *("--token-file", "token.txt", "postgresql://localhost:5432/app?sslmode=disable"),
        *("-u", "server.py", "--auth", "none", "awslabs.aws-documentation-mcp-server@latest"),
    ]
    declared = declare([config_of(write, env=env, args=args)], "plan.yaml")
    assert (declared.entries[0].env, declared.entries[0].args) == (env, args)
    assert declared.variables == ["GITHUB_TOKEN"]


def test_two_secrets_under_one_name_get_a_variable_each(write):
    entries = {name: {"command": name, "env": {"GH_TOKEN": name * 8}} for name in "ab"}
    declared = declare([write("mcp.json", {"mcpServers": entries})], "plan.yaml")
    assert [entry.env["GH_TOKEN"] for entry in declared.entries] == ["${GH_TOKEN}", "${B_GH_TOKEN}"]


def test_relative_paths_work_from_the_plans_folder(write, started, folder, monkeypatch):
    write("app/tools.py", "def a(): ...\ndef b(): ...")
    write("stacks/books.py", "def c(): ...")
    config_of(write, "app/.mcp.json", command="./bin/run")
    sources = ["app/tools.py:a", "stacks.books:c", "app/.mcp.json"]
    entries = planned(sources, "plans/plan.yaml").entries
    assert [(each.path, each.cwd) for each in entries] == [
        ("../app/tools.py:a", None),
        (None, ".."),
        (None, "../app"),
    ]
    planned(["plans/plan.yaml"], "copy.yaml")
    monkeypatch.chdir(folder / "stacks")
    for plan in ("../plans/plan.yaml", "../copy.yaml"):
        assert os.path.normpath(started(plan)["crm"].command) == str(folder / "app/bin/run")
        assert load(plan, skip=["crm"]).names == ["a", "c"]


def test_a_plan_curated_again_keeps_its_sources(write):
    first = planned([config_of(write, env={"A_TOKEN": WORD})], "plan.yaml")
    assert declare(["plan.yaml"], "plan.yaml") == first


@pytest.mark.parametrize("skip", [[], ["toolhone"]])
@pytest.mark.parametrize(
    "gateway",
    [
        {"command": "toolhone", "args": ["serve", "plan.yaml", "--trace", "calls.jsonl"]},
        {"command": "/opt/bin/python", "args": ["-m", "toolhone", "serve", "./plan.yaml"]},
        {"command": "uvx", "args": ["toolhone", "serve", "${workspaceFolder}/plan.yaml"]},
    ],
)
def test_the_gateway_in_a_config_stands_for_its_plans_servers(write, gateway, skip):
    write("plan.yaml", "sources:\n- {name: git, command: git, disabled_tools: [push]}")
    write(".mcp.json", {"mcpServers": {"toolhone": gateway, "new": {"command": "new"}}})
    git, new = declare([".mcp.json"], "plan.yaml", skip).entries
    assert (git.name, git.disabled_tools, new.name) == ("git", ["push"], "new")


def test_the_plan_about_to_be_written_cannot_be_its_own_source(write):
    gateway = {"command": "toolhone", "args": ["serve", "plan.yaml"]}
    write("mcp.json", {"mcpServers": {"gateway": gateway, "git": {"command": "git"}}})
    assert [entry.name for entry in planned(["mcp.json"], "plan.yaml").entries] == ["git"]
    with pytest.raises(InputError, match="would load itself"):
        declare(["plan.yaml", write("tools.py", "def a(): ...")], "plan.yaml")


def test_a_path_in_a_home_folder_gets_a_warning(write, caplog):
    declare([config_of(write, args=["${userHome}/a", "https://x.invalid/home/b"])], "plan.yaml")
    assert not caplog.messages
    declare([config_of(write, args=["--dir=/Users/ana/notes"])], "plan.yaml")
    assert "'crm' names a path in one person's home folder" in caplog.text


@pytest.mark.parametrize(
    ("source", "section", "passed"),
    [
        ("tools.py", "mcpServers", {"env": {"KEY": "${KEY}"}}),
        (".cursor/mcp.json", "mcpServers", {"env": {"KEY": "${env:KEY}"}}),
        (".vscode/mcp.json", "servers", {"type": "stdio", "env": {"KEY": "${env:KEY}"}}),
        ("claude_desktop_config.json", "mcpServers", {"env": {"KEY": "<the value of KEY>"}}),
        (
            "config.toml",
            "mcp_servers",
            {"env_vars": ["KEY"], "required": True, "startup_timeout_sec": 60},
        ),
    ],
)
def test_the_snippet_is_in_the_clients_dialect(folder, source, section, passed):
    parse = tomllib.loads if source.endswith(".toml") else json.loads
    server = parse(client_snippet("mi plan.yaml", [source], ["KEY"]))[section]["toolhone"]
    assert os.access(server.pop("command"), os.X_OK)
    assert server.pop("args")[-2:] == ["serve", str(folder / "mi plan.yaml")]
    assert server == passed


@pytest.mark.parametrize(
    ("layout", "entries"), [("flat", ["toolhone"]), ("search", ["toolhone", "shop"])]
)
def test_no_printed_entry_has_one_call_tool_for_every_write(write, layout, entries):
    write("shop.py", 'def refund() -> str:\n    "Refund."\n')
    plan = write("plan.yaml", f"sources: [shop.py]\nlayout: {layout}\n")
    assert list(json.loads(client_snippet(plan))["mcpServers"]) == entries
