import json
import subprocess
from pathlib import Path

from toolhone import load
from toolhone.evals import read_cases, split_cases
from toolhone.plan import read_plan
from toolhone.usage.masking import masked


def shown(result):
    return {route["tool"] for route in result["routes"].values()}


def test_without_a_budget_merges_are_only_suggested(cli, hotel):
    result = cli("curate", hotel, "--json").json
    assert result["after"]["tools"] == 10 and len(result["suggestions"]) == 2
    assert result["after"]["accuracy"] is None and result["verdict"] == "unmeasured"
    assert "not measured" in cli("curate", hotel).out


def test_a_budget_is_met_and_merged_calls_arrive(cli, hotel, call_by_route):
    result = cli("curate", hotel, "--max-tools", 4, "--json").json
    routes = result["routes"]
    assert result["budget_met"] and len(shown(result)) == 4 and len(routes) == 10
    assert result["after"]["tokens"] < result["before"]["tokens"]
    assert routes["delete_room"] == {"tool": "delete_room", "fixed": {}, "renamed": {}}
    assert json.loads(call_by_route(routes, "find_guest_by_phone", value="5")) == ["phone", "5"]
    assert "price of 7" in call_by_route(routes, "get_room_price", room_id=7)


def test_a_budget_that_needs_unrelated_merges_is_explained(cli, hotel):
    outcome = cli("curate", hotel, "--max-tools", 1, "--json")
    result = outcome.json
    assert outcome.code == 0 and not result["budget_met"]
    assert {"delete_room", "convert_currency"} <= shown(result)
    assert "--writer" in result["budget_reason"]


def test_a_merged_tool_keeps_to_the_limit_on_operations(cli, hotel):
    result = cli("curate", hotel, "--max-tools", 1, "--max-operations", 3, "--json").json
    homes = [route["tool"] for route in result["routes"].values()]
    assert max(map(homes.count, homes)) <= 3
    assert "--max-operations" in result["budget_reason"]


def test_curating_again_keeps_a_persons_edits_and_comments(cli, hotel):
    cli("curate", hotel, "--max-tools", 4)
    plan = Path("toolhone.yaml")
    first = plan.read_text()
    cli("curate", hotel, "--max-tools", 4)
    assert plan.read_text() == first

    mine = (
        "edits:\n  # Legal wants this one audited alone.\n  - keep_apart: find_guest_by_passport\n"
    )
    plan.write_text(first.replace("edits:\n", f"{mine}  - hide: delete_room\n"))
    result = cli("curate", hotel, "--max-tools", 4, "--json").json
    assert "# Legal wants this one audited alone." in plan.read_text()
    assert result["routes"]["find_guest_by_passport"]["fixed"] == {}
    assert result["routes"]["find_guest_by_email"]["fixed"] != {}
    assert result["coverage"]["withheld"] == ["delete_room"]


def test_a_person_who_drops_a_warning_is_told(cli, hotel):
    edit = "{describe: delete_room, description: Delete a room.}"
    Path("toolhone.yaml").write_text(
        f"version: 1\nsources: [{{path: hotel.py}}]\nedits: [{edit}]\n"
    )
    [warning] = cli("curate", "toolhone.yaml", "--json").json["warnings"]
    assert "delete_room" in warning and "cannot be undone" in warning


def test_no_plan_is_written_for_half_a_catalog(cli, hotel):
    Path("mcp.json").write_text('{"mcpServers": {"ghost": {"command": "./no-such-server"}}}')
    outcome = cli("curate", hotel, "mcp.json")
    assert outcome.code == 2 and "--skip-source ghost" in outcome.err
    assert not Path("toolhone.yaml").exists()
    skipped = cli("curate", hotel, "mcp.json", "--skip-source", "ghost", "--json")
    assert skipped.json["before"]["tools"] == 10


def test_magallanes_shrinks_and_its_test_split_stays_out_of_the_plan(cli, repo, tmp_path):
    tools, cases = (repo / "examples/magallanes" / name for name in ("tools.py", "cases.jsonl"))
    plan = tmp_path / "toolhone.yaml"
    result = cli("curate", tools, "--cases", cases, "--max-tools", 12, "-o", plan, "--json").json
    assert result["after"]["tools"] <= 12 and len(result["routes"]) == 40
    assert result["verdict"] == "unmeasured" and result["after"]["accuracy"] is not None

    splits = split_cases(read_cases(cases, load(tools)))
    examples = {query for queries in read_plan(plan).examples.values() for query in queries}
    assert examples and examples <= {masked(case.query) for case in splits.train}


def test_merged_tools_of_real_servers_do_their_work(cli, hotel, real_server, call_by_route):
    folder = hotel.parent
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Zarpamos"], check=True)
    graph = folder / "graph.jsonl"
    servers = {
        "files": {"command": real_server("filesystem"), "args": [str(folder)]},
        "memory": {"command": real_server("memory"), "env": {"MEMORY_FILE_PATH": str(graph)}},
        "git": {"command": real_server("git")},
    }
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}))
    Path("toolhone.yaml").write_text(
        "edits:\n  - {merge: change_file, members: [write_file, edit_file]}\n"
        "  - {merge: remember, members: [create_entities, create_relations]}\n"
        "  - {merge: history, members: [git_log, git_show]}\n"
    )
    routes = cli("curate", "mcp.json", "--json").json["routes"]
    assert all(routes[name]["fixed"] for name in ("write_file", "create_entities", "git_log"))

    call_by_route(routes, "write_file", path=str(folder / "nota.txt"), content="año")
    assert (folder / "nota.txt").read_text() == "año"
    entity = {"name": "Victoria", "entityType": "ship", "observations": ["returned"]}
    call_by_route(routes, "create_entities", entities=[entity])
    assert "Victoria" in graph.read_text()
    assert "Zarpamos" in call_by_route(routes, "git_log", repo_path=str(folder))


def test_a_warning_is_given_once(cli, hotel):
    plan = "version: 1\nsources: [{path: hotel.py}]\npolicy: {deny: [admin_*]}\n"
    Path("toolhone.yaml").write_text(plan)
    assert cli("curate", "toolhone.yaml").err.count("'admin_*' matches no operation") == 1


def test_a_secret_in_a_description_or_a_request_stays_out_of_the_plan(project, monkeypatch):
    secret = "s3cr3t-Value-98765"
    monkeypatch.setenv("DESK_TOKEN", secret)
    wordy = f"Get a ticket.\n\n\n        It is read with {secret}.\n\nArgs:\n    id: Its number."
    desk = project.server("desk", project.spec("get_ticket", wordy), env={"TOKEN": "${DESK_TOKEN}"})
    rows = [
        {"query": query, "expected": "get_ticket", "split": "train"}
        for query in (f"open the ticket with {secret}", "show the last ticket", "by ana@x.org")
    ]
    Path("cases.json").write_text(json.dumps(rows))
    project.run("curate", project.config(desk=desk), "--cases", "cases.json")
    assert "show the last ticket" in project.plan.read_text()
    assert "ana@" not in project.plan.read_text()
    assert secret not in project.plan.read_text() + project.lock.read_text()
