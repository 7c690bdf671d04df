"""`plan entry` and `plan eject`, for each client."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from toolhone import load
from toolhone.keeping.declare import declare
from toolhone.plan import Plan
from toolhone.plan.output import PlanOutput
from toolhone.serving.entries import client_snippet

FILES = {
    "claude-code": ".mcp.json",
    "claude-desktop": "claude_desktop_config.json",
    "cursor": ".cursor/mcp.json",
    "vscode": ".vscode/mcp.json",
    "codex": ".codex/config.toml",
    "gemini": ".gemini/settings.json",
    "opencode": "opencode.json",
}
SHOW = """
import json, os, sys
print(json.dumps([os.getcwd(), sys.argv[1:], {k: v for k, v in os.environ.items() if "CRM" in k}]))
"""
PLAN = """
    sources:
      - name: crm
        command: python3
        args: [show.py, "${workspaceFolder}/data", "a 'b' $c", "--key=${SIGN_KEY}"]
        env: {CRM_TOKEN: "${CRM_TOKEN}", CRM_AUTH: "Bearer ${SIGN_KEY}", CRM_ZONE: "${ZONE:-eu}"}
        pass_env: [CRM_DEBUG]
        call_timeout: 900
      - name: docs
        command: python3
        args: [../show.py, "~/notes", "${workspaceFolder}/data"]
        cwd: data
      - name: web
        url: https://x.invalid/mcp
        headers: {Authorization: "Bearer ${CRM_TOKEN}", X-Zone: año}
"""
VALUES = {"CRM_TOKEN": "tok-k7q", "SIGN_KEY": "k 'x\" $y", "CRM_DEBUG": "1"}


@pytest.fixture(autouse=True)
def project(write, monkeypatch):
    write("show.py", SHOW)
    write("data/a.txt", "")
    write("plan.yaml", PLAN)
    monkeypatch.setenv("PATH", f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    for name, value in VALUES.items():
        monkeypatch.setenv(name, value)


def effect(config):
    """What a local server would see, from really running it; or where a remote one is."""
    if config.url:
        return config.url, config.headers
    env = {"PATH": os.environ["PATH"], **config.env}
    done = subprocess.run([config.command, *config.args], cwd=config.cwd, env=env, stdout=-1)
    folder, args, env = json.loads(done.stdout)
    paths = [Path(folder, word).resolve() if word.endswith("data") else word for word in args]
    return folder, paths, env


@pytest.mark.parametrize("client", FILES)
def test_ejected_servers_are_equal_in_effect(cli, write, started, client):
    before = {name: effect(config) for name, config in started("plan.yaml").items()}
    outcome = cli("plan", "eject", "plan.yaml", "--client", client)
    assert outcome.code == 0 and "tok-k7q" not in outcome.out
    text = outcome.out
    if client == "claude-desktop":  # a person fills these in, as the notes ask
        for name, value in VALUES.items():
            assert f"<the value of {name}>" in outcome.err
            text = text.replace(f"<the value of {name}>", json.dumps(value)[1:-1])
        url, headers = before.pop("web")
        bridge = started(write(FILES[client], text))["web"].args
        assert bridge[2:5] == (url, "--header", f"Authorization:{headers['Authorization']}")
    after = started(write(FILES[client], text))
    assert {name: effect(after[name]) for name in before} == before
    has_timeout = client in ("claude-code", "codex", "gemini", "opencode")
    assert after["crm"].call_timeout == (900 if has_timeout else None)


@pytest.mark.parametrize("client", FILES)
def test_the_configs_are_in_each_clients_own_words(cli, folder, snapshot, client):
    outcomes = [cli("plan", how, "plan.yaml", "--client", client) for how in ("entry", "eject")]
    text = "\n".join(each.out + each.err for each in outcomes)
    for path, name in ((folder, "PROJECT"), (Path.home(), "HOME"), (Path(sys.prefix), "PYTHON")):
        text = text.replace(str(path), name)
    assert text == snapshot


@pytest.mark.parametrize("limit", ["disabled_tools: [drop]", "enabled_tools: [read]"])
@pytest.mark.parametrize("client", FILES)
def test_a_restriction_is_ejected_or_named(cli, write, started, client, limit):
    write("plan.yaml", f"sources: [{{name: my.db, command: db, {limit}}}]")
    outcome = cli("plan", "eject", "plan.yaml", "--client", client)
    db = started(write(FILES[client], outcome.out))["my.db"]
    holds = client in ("codex", "gemini", "opencode") or (
        client == "claude-code" and "drop" in limit
    )
    assert (db.offers("read"), db.offers("drop"), outcome.code) == (True, not holds, int(not holds))
    assert holds or "cannot switch these tools of 'my.db' off" in outcome.err


def test_the_policy_and_globs_become_lists_of_real_tools(cli, write, real_server):
    memory = {"command": real_server("memory"), "disabledTools": ["delete_*"]}
    write(".mcp.json", {"mcpServers": {"memory": memory}})
    write("memory.yaml", "sources: [.mcp.json]\npolicy: {deny: ['create_*']}")
    assert cli("plan", "accept", "memory.yaml").code == 0
    for client in ("codex", "opencode"):
        outcome = cli("plan", "eject", "memory.yaml", "--client", client)
        with load(write(FILES[client], outcome.out)) as catalog:
            assert set(catalog.names) == {
                "add_observations",
                "open_nodes",
                "read_graph",
                "search_nodes",
            }
    os.remove("toolhone.lock")
    outcome = cli("plan", "eject", "memory.yaml", "--client", "opencode")
    assert outcome.code == 1 and "The policy of memory.yaml is left out" in outcome.err


@pytest.mark.parametrize("client", sorted(FILES.keys() - {"claude-desktop"}))
def test_the_entry_works_in_a_clone(
    cli, write, started, folder, tmp_path_factory, monkeypatch, client
):
    write(FILES[client], cli("plan", "entry", "plan.yaml", "--client", client).out)
    clone = shutil.copytree(folder, tmp_path_factory.mktemp("other") / "clone")
    monkeypatch.chdir(clone / "data")
    gateway = started(clone / FILES[client])["crm"]
    assert (gateway.command, gateway.args[0]) == ("toolhone", "serve")
    assert Path(gateway.cwd, gateway.args[1]) == clone / "plan.yaml"
    assert gateway.env.items() >= VALUES.items()
    assert effect(started(clone / "plan.yaml")["crm"])[1][0] == clone / "data"


def test_vs_codes_places_prompts_and_env_file_survive(cli, write):
    prompt = {"id": "api-key", "type": "promptString", "description": "Key", "password": True}
    server = {
        "type": "stdio",
        "command": "run",
        "args": ["${workspaceFolder}/data", "${userHome}"],
        "env": {"KEY": "${input:api-key}"},
        "envFile": "${workspaceFolder}/.env",
    }
    config = write(".vscode/mcp.json", {"inputs": [prompt], "servers": {"a": server}})
    PlanOutput("conf/p.yaml").write(Plan(sources=declare([config], "conf/p.yaml").entries), None)
    ejected = cli("plan", "eject", "conf/p.yaml", "--client", "vscode").json
    assert ejected == json.loads(config.read_text())
    entry = json.loads(client_snippet("conf/p.yaml", [config]))
    assert entry["inputs"] == [prompt]
    assert entry["servers"]["a"]["env"] == {"TOOLHONE_INPUT_API_KEY": "${input:api-key}"}
    assert entry["servers"]["a"]["args"][:2] == ["serve", "${workspaceFolder}/conf/p.yaml"]


def test_codexs_timeouts_and_variables_reach_the_gateways_entry(write):
    text = """
        [mcp_servers.a]
        command = "a"
        env_vars = ["A_TOKEN"]
        tool_timeout_sec = 900
        tools.drop.approval_mode = "prompt"
        [mcp_servers.b]
        url = "https://x.invalid"
        bearer_token_env_var = "B_TOKEN"
        env_http_headers = {X-Team = "TEAM"}
    """
    config = write(".codex/config.toml", text)
    PlanOutput("p.yaml").write(Plan(sources=declare([config], "p.yaml").entries), None)
    a, b = tomllib.loads(client_snippet("p.yaml", [config]))["mcp_servers"].values()
    assert (a["tool_timeout_sec"], a["env_vars"]) == (900 + 60, ["A_TOKEN"])  # with its start
    assert a["tools"] == {"drop": {"approval_mode": "prompt"}}
    assert "tool_timeout_sec" not in b and set(b["env_vars"]) == {"B_TOKEN", "TEAM"}


def test_one_servers_timeout_does_not_cap_the_others_under_one_entry(cli):
    entry = cli("plan", "entry", "plan.yaml", "--client", "claude-code", "--single").json
    assert "timeout" not in entry["mcpServers"]["toolhone"]


def test_an_apis_entry_names_its_credentials(cli, write):
    schemes = {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
    write("shop.json", {"openapi": "3.1.0", "paths": {}, "components": schemes})
    write("plan.yaml", "sources: [shop.json]")
    assert "TOOLHONE_AUTH_SHOP_KEY" in cli("plan", "entry", "plan.yaml", "--client", "codex").out


def test_a_users_own_config_gets_full_paths(cli, folder):
    entry = cli("plan", "entry", "plan.yaml", "--client", "cursor", "--user").json
    gateway = entry["mcpServers"]["crm"]
    assert os.path.isabs(gateway["command"]) and gateway["args"][1] == str(folder / "plan.yaml")


@pytest.mark.parametrize("action", ["entry", "eject"])
@pytest.mark.parametrize("file", ["gone.yaml", "show.py"])
def test_only_a_plan_is_taken(cli, action, file):
    outcome = cli("plan", action, file, "--client", "codex")
    assert (outcome.code, outcome.out) == (2, "") and file in outcome.err


def test_a_config_that_has_become_the_gateway_and_a_new_server_ejects_to_both(
    cli, write, real_server
):
    files = {"command": real_server("filesystem"), "args": ["./data"]}
    write(".mcp.json", {"mcpServers": {"files": files}})
    config = json.loads(cli("curate", ".mcp.json", "--json").json["snippet"])
    config["mcpServers"]["memory"] = memory = {"command": real_server("memory")}
    assert cli("curate", write(".mcp.json", config)).code == 0
    ejected = cli("plan", "eject", "toolhone.yaml", "--client", "claude-code").json
    assert ejected == {"mcpServers": {"files": files, "memory": memory}}


def test_a_program_inside_the_project_is_found_from_a_subfolder(cli, write, folder, monkeypatch):
    write("venv/toolhone", '#!/bin/sh\necho "$PWD" "$@"').chmod(0o755)
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(folder / "venv"))
    config = cli("plan", "entry", "plan.yaml", "--client", "claude-code").json
    words = [config["mcpServers"]["docs"]["command"], *config["mcpServers"]["docs"]["args"]]
    said = subprocess.run(words, cwd=folder / "data", capture_output=True, text=True).stdout
    assert said.startswith(f"{folder} serve ./plan.yaml --source docs")
    again = declare([write(".mcp.json", config)], "plan.yaml").entries
    assert [entry.command for entry in again] == ["python3", "python3", None]


def test_a_search_plan_with_more_writes_than_the_client_takes_gets_one_entry(cli, write):
    marks = {f"t{n}": {"source": "a", "interface": "i", "spec": "s"} for n in range(90)}
    sources = [{"name": "a", "command": "a"}]
    write(
        "plan.yaml", {"version": 1, "sources": sources, "layout": "search", "fingerprints": marks}
    )
    for client, names in (("cursor", ["toolhone"]), ("gemini", ["toolhone", "a"])):
        assert (
            list(cli("plan", "entry", "plan.yaml", "--client", client).json["mcpServers"]) == names
        )
