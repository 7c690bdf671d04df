"""Risk hints and prefixes that `curate` drafts, and what it says at its end."""

import json
from pathlib import Path

import pytest

from toolhone.plan import read_plan
from toolhone.plan.edits import Annotate

HUB = ("get_issue", "list_issues", "merge_pull_request", "delete_branch")


@pytest.fixture
def hub(project):
    declared = project.spec("read_file", readOnlyHint=True)
    servers = {
        "hub": project.server("hub", *HUB, declared),
        "redis": project.server("r", "get", "set"),
    }
    return project.run("curate", project.config(**servers))


def test_drafts_are_written_for_a_person_and_do_nothing(project, hub, snapshot):
    text = project.plan.read_text()
    assert text[text.index("edits:") : text.index("fingerprints:")] == snapshot
    assert "plan accept toolhone.yaml --hints" in hub.out and "--prefixes" in hub.out
    project.write(policy="{read_only: true}")
    assert project.shown() == ["read_file"]
    assert "dropped 6 tools for lack of hints" in project.run("export", project.plan).err


def test_hints_are_accepted_in_one_step_with_no_server_and_then_stay(project, hub):
    Path("server.py").rename("away")
    project.run("plan", "accept", project.plan, "--hints")
    Path("away").rename("server.py")
    reads = ["get_issue", "list_issues", "read_file", "get"]
    assert project.shown("--read-only") == reads
    assert "--hints" not in project.run("curate", ".mcp.json").out
    assert project.shown("--read-only") == reads


def test_some_hints_may_be_accepted_and_the_rest_wait(project, hub):
    project.run("plan", "accept", project.plan, "--hints", "list_*", "redis")
    assert project.shown("--read-only") == ["list_issues", "read_file", "get"]
    drafts = [edit for edit in read_plan(project.plan).edits_of(Annotate) if not edit.accepted]
    assert {name for edit in drafts for name in edit.operations} == set(HUB) - {"list_issues"}


@pytest.mark.parametrize("accepted", [True, False])
def test_a_guess_that_a_person_took_out_is_not_drafted_again(project, hub, accepted):
    project.edit("      - list_issues\n", "")
    if accepted:
        project.run("plan", "accept", project.plan, "--hints")
    project.server("hub", *HUB, "get_label")
    project.run("plan", "accept", project.plan)
    project.run("curate", ".mcp.json")
    project.run("plan", "accept", project.plan, "--hints")
    assert project.shown("--read-only") == ["get_issue", "get_label", "get"]


def test_accepting_hints_releases_no_held_tool(project, hub):
    project.server("hub", *HUB, "get_secret")
    project.run("plan", "accept", project.plan, "--hints")
    assert "get_secret" not in project.shown()


def test_a_source_that_comes_to_say_that_a_tool_writes_is_heard(project, hub):
    project.run("plan", "accept", project.plan, "--hints")
    project.server("r", project.spec("get", readOnlyHint=False), "set")
    assert (
        "Review get: its source says that it writes"
        in project.run("plan", "accept", project.plan).out
    )


def test_bare_names_take_their_servers_prefix_once_accepted(project, hub):
    project.run("plan", "accept", project.plan, "--prefixes")
    project.run("curate", ".mcp.json")
    assert project.shown()[-2:] == ["redis_get", "redis_set"]


def test_a_profile_selects_sources_and_policy(project, hub, cli):
    project.write(
        "{annotate: [get_*, list_*], read_only: true}",
        profiles="{support: {sources: [hub], policy: {read_only: true, deny: [read_*]}}}",
    )
    project.run("curate", ".mcp.json")
    for flags in ([], ["--locked"]):
        assert project.shown("--profile", "support", *flags) == ["get_issue", "list_issues"]
    assert len(project.shown()) == 7
    assert "support" in cli("export", project.plan, "--profile", "suport").err


def many(project, count):
    return [project.spec(f"get_item{n}", readOnlyHint=True) for n in range(count)]


def test_an_entry_over_a_clients_limit_is_not_printed_in_silence(project):
    Path(".vscode").mkdir()
    config = ".vscode/mcp.json"
    Path(config).write_text(
        json.dumps({"servers": {"big": project.server("big", *many(project, 129))}})
    )
    out = project.run("curate", config).out
    assert "129 tools, which is over the tool limit of VS Code (128)" in out.split("Wrote ")[1]
    assert "limit" not in project.run("curate", config, "--layout", "search").out


@pytest.mark.parametrize(
    ("flags", "ending"), [([], "from toolhone import"), (["--for", "mcp"], "mcpServers")]
)
def test_the_last_words_follow_the_target_which_the_plan_remembers(cli, hotel, flags, ending):
    assert ending in cli("curate", hotel, *flags, "--json").json["snippet"]
    assert ending in cli("curate", hotel, "--json").json["snippet"]


def test_servers_are_curated_for_mcp_unless_top_k_is_asked_for(project, hub):
    assert read_plan(project.plan).target == "mcp"
    project.run("curate", ".mcp.json", "--layout", "top-k")
    assert read_plan(project.plan).target == "agent"
