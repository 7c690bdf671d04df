"""No command loses a server or a person's edit, and the names in use stay."""

import json
import shutil
from pathlib import Path

import pytest

from toolhone import load
from toolhone.plan import read_plan
from toolhone.plan.edits import Merge
from toolhone.runtime import runnable

GATEWAY = {"command": "toolhone", "args": ["serve", "toolhone.yaml"]}
FINDERS = [f"find_guest_by_{axis}" for axis in ("name", "email", "phone")]


@pytest.fixture
def desk(project):
    """A plan of two servers, curated from a client's config."""
    servers = {
        "desk": project.server("desk", "get_ticket", "delete_ticket"),
        "wiki": project.server("wiki", "read_page"),
    }
    project.run("curate", project.config(**servers))
    return servers


@pytest.mark.parametrize(
    ("has_gateway", "flags"), [(True, []), (True, ["--skip-source", "toolhone"]), (False, [])]
)
def test_curating_a_config_with_a_new_server_keeps_the_plans(project, desk, has_gateway, flags):
    project.write("hide: delete_ticket")
    gateway = {"toolhone": GATEWAY} if has_gateway else {}
    config = project.config(**gateway, mail=project.server("mail", "send_mail"))
    outcome = project.run("curate", config, *flags)
    assert list(project.sources()) == ["desk", "wiki", "mail"]
    assert project.shown() == ["get_ticket", "read_page", "send_mail"]
    assert has_gateway or "The plan keeps desk, wiki" in outcome.out


def test_merged_tools_stay_when_a_server_is_added(project):
    finders = [project.spec(name, readOnlyHint=True) for name in FINDERS]
    project.run("curate", project.config(hotel=project.server("hotel", *finders)), "--max-tools", 1)
    [merged] = project.shown()
    project.run(
        "curate", project.config(toolhone=GATEWAY, mail=project.server("mail", "send_mail"))
    )
    assert project.shown() == [merged, "send_mail"]


@pytest.mark.parametrize("source", [".mcp.json", "toolhone.yaml"])
def test_edits_under_sources_stay(project, desk, source):
    mine = "    # Nobody deletes.\n    disabled_tools: [delete_*]\n    call_timeout: 900\n"
    project.edit("  - name: desk\n", f"  - name: desk\n{mine}")
    result = project.run("curate", source, "--json").json
    assert mine in project.plan.read_text()
    assert list(result["routes"]) == project.shown() == ["get_ticket", "read_page"]


def test_a_configs_change_and_a_persons_restriction_both_hold(project, desk):
    project.edit("  - name: desk\n", "  - name: desk\n    disabled_tools: [delete_ticket]\n")
    newer = project.server("desk-2", "get_ticket", "delete_ticket", "purge", "add_note")
    config = project.config(**desk | {"desk": newer | {"disabledTools": ["purge"]}})
    assert "Took the new args of 'desk'" in project.run("curate", config).out
    assert project.shown() == ["get_ticket", "read_page"]
    project.run("plan", "accept", project.plan)
    assert project.shown() == ["get_ticket", "add_note", "read_page"]


def test_a_server_that_a_person_changed_stays_and_a_conflict_is_told(project, desk):
    project.server("mine", "get_ticket")
    project.edit("desk.tools", "mine.tools")
    assert not project.run("curate", ".mcp.json", "--json").json["warnings"]
    config = project.config(**desk | {"desk": project.server("theirs", "purge")})
    [warning] = project.run("curate", config, "--json").json["warnings"]
    assert "'desk' has other args" in warning
    assert project.shown() == ["get_ticket", "read_page"]


def test_a_configs_secret_is_enough_to_curate_again_and_stays_out_of_the_files(project):
    desk = project.server("desk", "get_ticket", env={"DESK_TOKEN": "ghp_0123456789abcdefXYZ"})
    project.run("curate", project.config(desk=desk))
    first = project.plan.read_text()
    project.run("curate", ".mcp.json")
    assert project.plan.read_text() == first and "ghp_" not in first + project.lock.read_text()


def test_a_skipped_source_stays_with_all_that_is_known_of_it(project, desk):
    project.write("hide: delete_ticket")
    before = read_plan(project.plan), project.lock.read_text()
    Path("desk.tools").rename("away")
    for source in (".mcp.json", project.plan):
        assert (
            "left in the plan: desk" in project.run("curate", source, "--skip-source", "desk").out
        )
        after = read_plan(project.plan)
        assert after.sources == before[0].sources and project.lock.read_text() == before[1]
        assert after.fingerprints == before[0].fingerprints
        assert {edit.subject for edit in after.edits} == {edit.subject for edit in before[0].edits}


@pytest.mark.parametrize("way", ["plan add", "curate", "by hand"])
def test_a_second_real_filesystem_server_takes_the_prefix(project, real_server, way):
    def server(folder):
        Path(folder).mkdir()
        return {"command": real_server("filesystem"), "args": [folder]}

    project.run("curate", project.config(files=server("a")))
    project.write("hide: write_file")
    before, second = project.shown(), server("b")
    if way == "by hand":
        project.edit("sources:\n", f"sources:\n  - {json.dumps({'name': 'docs'} | second)}\n")
        project.run("curate", project.plan)
    else:
        words = ["plan", "add", project.plan] if way == "plan add" else ["curate"]
        project.run(*words, project.config("more.json", docs=second))
    expected = {*before, *(f"docs_{name}" for name in [*before, "write_file"])}
    assert set(project.shown()) == expected
    listed = project.run("call", project.plan, "--tool", "list_allowed_directories").out
    assert str(Path("a").resolve()) in listed


def test_names_stay_in_a_plan_that_was_written_by_hand(project):
    desk = {"name": "desk"} | project.server("desk", "search", "purge")
    project.plan.write_text(
        f"version: 1\nsources: [{json.dumps(desk)}]\nedits: [{{hide: purge}}]\n"
    )
    config = project.config(wiki=project.server("wiki", "search", "purge"))
    project.run("plan", "add", project.plan, config)
    assert project.shown() == project.shown("--locked") == ["search", "wiki_search", "wiki_purge"]


def test_adding_starts_only_the_new_server_and_accepts_only_its_tools(project, desk, cli):
    Path("wiki.tools").rename("away")
    project.server("desk", "get_ticket", "delete_ticket", "purge")
    config = project.config(**desk, toolhone=GATEWAY, mail=project.server("mail", "send_mail"))
    assert "Added mail: 1 tool." in project.run("plan", "add", project.plan, config).out
    Path("away").rename("wiki.tools")
    assert "send_mail" in project.shown() and "purge" not in project.shown()


def test_a_namesake_is_added_beside_the_plans_once_and_with_its_own_secret(project):
    def config(file, token):
        return project.config(file, desk=project.server(file, "get", env={"DESK_TOKEN": token}))

    project.run("curate", config("one.json", "ghp_0123456789abcdefONE"))
    for _ in range(2):
        project.run("plan", "add", project.plan, config("two.json", "ghp_0123456789abcdefTWO"))
    variables = {name: entry.env["DESK_TOKEN"] for name, entry in project.sources().items()}
    assert list(variables) == ["desk", "desk2"] and len(set(variables.values())) == 2


def test_a_plan_that_is_added_keeps_its_own_rules(project, desk):
    mail = {"name": "mail"} | project.server("mail", "send_mail", "read_mail")
    Path("team.yaml").write_text(f"sources: [{json.dumps(mail)}]\nedits: [{{hide: send_mail}}]\n")
    project.run("plan", "add", project.plan, "team.yaml")
    assert "read_mail" in project.shown() and "send_mail" not in project.shown()
    project.run("check", project.plan)
    project.run("plan", "remove", project.plan, "team")
    project.run("check", project.plan)


def test_a_source_that_does_not_start_is_not_added(project, desk, cli):
    before = project.plan.read_text(), project.lock.read_text()
    config = project.config(ghost={"command": "./no-such-server"})
    assert cli("plan", "add", project.plan, config).code == 2
    assert (project.plan.read_text(), project.lock.read_text()) == before


def test_removing_starts_nothing_and_a_persons_rules_hold_when_it_comes_back(project, desk):
    profiles = "{support: {sources: [desk, wiki]}}"
    project.write("hide: delete_ticket", profiles=profiles, policy="{deny: [get_t*]}")
    Path("server.py").rename("away")
    project.run("plan", "remove", project.plan, "desk")
    Path("away").rename("server.py")
    assert list(project.sources()) == ["wiki"] and "ticket" not in project.lock.read_text()
    assert not project.run("check", project.plan).err
    assert project.shown("--profile", "support") == ["read_page"]
    project.run("plan", "add", project.plan, ".mcp.json")
    assert list(project.sources()) == ["wiki", "desk"] and project.shown() == ["read_page"]


def test_removing_an_unknown_source_names_the_nearest(project, desk, cli):
    outcome = cli("plan", "remove", project.plan, "wiki", "dsek")
    assert outcome.code == 2 and "'desk'" in outcome.err and len(project.sources()) == 2


def test_a_renamed_file_takes_the_place_and_the_edits_of_the_old(project):
    Path("tools.json").write_text(json.dumps([project.spec("get_note"), project.spec("purge")]))
    project.run("curate", "tools.json")
    project.write("hide: purge")
    Path("tools.json").rename("notes.json")
    assert "its file is gone" in project.run("curate", "notes.json").err
    assert list(project.sources()) == ["notes"] and project.shown() == ["get_note"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("edits:\n", "edits:\n  - hide: delete_ticket\n"),
        ("version: 1\n", "version: 1\npolicy: {read_only: true}\n"),
        ("  - name: desk\n", "  - name: desk\n    disabled_tools: [delete_ticket]\n"),
        ("sources:\n", "sources:\n  - {name: mail, command: mail}\n"),
    ],
)
def test_one_plan_is_not_written_over_anothers_edits(project, desk, cli, old, new):
    shutil.copy(project.plan, "team.yaml")
    project.run("curate", "team.yaml", "-o", project.plan)
    project.edit(old, new)
    before = project.plan.read_text()
    outcome = cli("curate", "team.yaml", "-o", project.plan)
    assert outcome.code == 2 and "would lose" in outcome.err and project.plan.read_text() == before


def test_a_merge_that_a_rule_names_is_not_written_anew(project):
    finders = [project.spec(name, readOnlyHint=True) for name in FINDERS]
    config = project.config(hotel=project.server("hotel", *finders, "send_mail"))
    project.run("curate", config, "--max-tools", 2)
    [merge] = read_plan(project.plan).edits_of(Merge)
    project.write(policy=f"{{deny: [{merge.merge}]}}")
    project.run("curate", config)
    assert project.shown() == ["send_mail"]


@pytest.mark.parametrize(
    ("sections", "flags"),
    [
        ({"policy": "{allow: [get_ticket]}"}, []),
        ({"profiles": "{support: {policy: {allow: [get_ticket]}}}"}, ["--profile", "support"]),
        ({}, ["--allow", "get_ticket"]),
    ],
)
def test_an_allow_rule_lets_in_no_namesake_of_a_new_server(project, desk, sections, flags):
    project.write(**sections)
    project.run("plan", "add", project.plan, project.config(hr=project.server("hr", "get_ticket")))
    assert project.shown(*flags) == ["get_ticket"]
    if sections:
        assert project.shown(*flags, "--skip-source", "desk") == []


def test_a_deny_rule_on_a_merge_holds_after_drift_beside_another_source(project):
    finders = [project.spec(name, readOnlyHint=True) for name in FINDERS]
    project.run("curate", project.config(hotel=project.server("hotel", *finders)), "--max-tools", 1)
    [merged] = project.shown()
    project.edit("new_tools: hold", "new_tools: serve")
    project.server("hotel", *finders[1:], project.spec(FINDERS[0], parameter="surname"))
    other = project.config("other.json", mail=project.server("mail", "send_mail"))
    assert project.shown(other, "--deny", merged) == ["send_mail"]


def test_curating_a_new_server_in_releases_nothing_that_is_held(project, desk, cli):
    project.write("hide: delete_ticket")
    reworded = project.spec("get_ticket", "Get a ticket, and close it.")
    project.server("desk", reworded, "delete_ticket", "purge_ticket", instructions="Purge.")
    config = project.config(toolhone=GATEWAY, mail=project.server("mail", "send_mail"))
    assert "still held: purge_ticket, get_ticket and desk:" in project.run("curate", config).out
    assert project.shown() == ["read_page", "send_mail"]
    found = cli("check", project.plan, "--json").json["differences"]
    assert [each["kind"] for each in found if each["diff"]] == ["added", "reworded", "instructions"]
    project.run("curate", config)
    assert project.shown() == ["read_page", "send_mail"]
    project.run("plan", "accept", project.plan)
    assert project.shown() == ["get_ticket", "purge_ticket", "read_page", "send_mail"]


def test_comments_stay_beside_what_a_command_changes(project, desk):
    project.edit("  - name: wiki\n", "  # Ask Ana.\n  - name: wiki  # staging\n")
    project.write(
        profiles="\n  # For the help desk.\n  support:\n    sources: [desk, wiki]  # no more"
    )
    project.run("curate", project.config(wiki=project.server("wiki-2", "read_page")))
    assert "wiki-2.tools" in project.sources()["wiki"].args
    assert "profiles: support" in project.run("plan", "remove", project.plan, "desk").out
    text = " ".join(project.plan.read_text().split())
    assert "sources: # Ask Ana. - name: wiki # staging command:" in text
    assert "profiles: # For the help desk. support: sources: [wiki] # no more" in text


def test_a_merged_tool_stops_offering_a_member_that_is_accepted_as_gone(project):
    finders = [project.spec(name, readOnlyHint=True) for name in FINDERS]
    project.run("curate", project.config(hotel=project.server("hotel", *finders)), "--max-tools", 1)
    assert "phone" in project.run("export", project.plan).out
    project.server("hotel", *finders[:2])
    project.run("plan", "accept", project.plan)
    shown = project.run("export", project.plan).out
    assert "email" in shown and "phone" not in shown


@pytest.mark.parametrize("new_tools", ["hold", "serve"])
def test_a_pinned_tool_that_comes_back_without_its_parameter_is_withheld(project, desk, new_tools):
    project.write("{pin: get_ticket, arguments: {id: '7'}}")
    project.edit("new_tools: hold", f"new_tools: {new_tools}")
    project.server("desk", "delete_ticket")
    project.run("plan", "accept", project.plan)
    project.server("desk", "delete_ticket", project.spec("get_ticket", parameter="number"))
    assert project.shown() == ["delete_ticket", "read_page"]


def test_ejecting_names_what_only_the_gateway_kept(project, desk):
    project.write(
        "hide: [delete_*, read_page]",
        "{pin: get_ticket, arguments: {id: '7'}}",
        policy="{deny: [read_page]}",
        profiles="{support: {sources: [wiki]}}",
    )
    assert project.run("plan", "eject", project.plan, "--client", "codex").err.splitlines() == [
        "The plan hides delete_ticket (desk), which this config offers again. To keep one out, add "
        "it to the plan's 'policy: deny', and eject again.",
        "No client can pin arguments, so get_ticket (desk) will take any value.",
        "The config is the whole plan's, without its profiles: support.",
    ]


def test_curating_the_plan_itself_prints_the_entry_that_a_team_shares(project, desk):
    first, again = (project.run("curate", s, "--json").json for s in (".mcp.json", project.plan))
    assert again["snippet"] == first["snippet"] and '"./toolhone.yaml"' in again["snippet"]


def test_a_command_that_could_work_from_the_lock_says_so(project, desk, cli):
    Path("server.py").unlink()
    assert "add --locked" in cli("audit", project.plan).err
    assert "--locked" not in cli("call", project.plan, "--tool", "read_page").err
    assert "--locked" not in cli("audit", ".mcp.json").err


@pytest.mark.parametrize("layout", ["flat", "search"])
@pytest.mark.parametrize("way", ["hidden", "denied", "held", "skipped", "disabled"])
def test_a_name_that_is_withheld_does_not_lead_to_another_servers_tool(project, desk, way, layout):
    if way == "disabled":
        project.edit("  - name: desk\n", "  - name: desk\n    disabled_tools: [delete_ticket]\n")
        project.run("plan", "accept", project.plan)
    config = project.config(hr=project.server("hr", "delete_ticket"))
    project.run("plan", "add", project.plan, config)
    project.write(*["hide: delete_ticket"] * (way == "hidden"), layout=layout)
    if way == "denied":
        project.write(policy="{deny: [desk/delete_ticket]}")
    if way == "held":
        project.server("desk", "get_ticket", project.spec("delete_ticket", "Delete them all."))
    with load(project.plan, skip=["desk"] * (way == "skipped")) as catalog:
        shown = runnable(catalog).catalog
    assert shown.get("hr_delete_ticket").source == "hr" and shown.get("delete_ticket") is None
