"""What is accepted, and that a failure accepts nothing."""

import json
import os
from pathlib import Path

import pytest

from toolhone import Executor, InputError, ToolCall, load, tool
from toolhone.execution import Policy
from toolhone.files import text as text_files
from toolhone.plan import read_plan
from toolhone.plan.edits import Describe
from toolhone.plan.lock import read_lock, shown_instructions
from toolhone.plan.output import PlanOutput


def kinds(cli):
    found = cli("check", "toolhone.yaml", "--json").json["differences"]
    return {each["operation"]: each["kind"] for each in found}


def change(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@pytest.fixture
def reworded(project):
    project.run("curate", project.config(desk=project.server("desk", "get", instructions="Old.")))
    project.server("desk", project.spec("get", "Reworded."), instructions="New.")


@pytest.mark.parametrize(
    "section",
    [
        "policy: {allow: []}\nprofiles: {p: {}}",
        "profiles:\n  p:\n    sources:\n      # - hotel",
        "profiles:\n  p:\n    policy:\n      allow:\n        # - get_*",
    ],
)
def test_an_empty_list_allows_nothing(hotel, section):
    Path("plan.yaml").write_text(f"sources: [hotel.py]\n{section}\n")
    assert load("plan.yaml", profile="p").names == []
    file = PlanOutput("plan.yaml")
    file.write(file.plan.replace(target="agent"), None)
    assert load("plan.yaml", profile="p").names == []


def test_an_empty_list_in_python_allows_nothing():
    ping = tool(lambda: "pong", name="ping", description="Ping.")
    for allow, failure in (([], "denied"), (None, None)):
        [result] = Executor([ping], [Policy(allow=allow)]).run([ToolCall("1", "ping", {})])
        assert result.failure == failure


@pytest.mark.parametrize("key", ["tags", "paths"])
def test_an_empty_selection_is_refused(hotel, key):
    Path("plan.yaml").write_text(f"sources:\n- path: api.json\n  {key}:\n    # - a\n")
    with pytest.raises(InputError, match=r"plan.yaml:3: .*selects nothing"):
        read_plan("plan.yaml")


def test_the_lock_does_not_decide_which_instructions_are_accepted(project, reworded, cli):
    def shown():
        plan = read_plan(project.plan)
        return shown_instructions(plan, read_lock(plan), "desk", "New.")

    assert shown() == "Old."
    change(project.lock, "Old.", "New.")
    assert kinds(cli)["desk:instructions"] == "instructions" and shown() == ""
    project.lock.unlink()
    project.run("plan", "accept", project.plan, "get")
    assert kinds(cli) == {"desk:instructions": "instructions"} and shown() == ""
    project.run("plan", "accept", project.plan)
    assert kinds(cli) == {} and shown() == "New."


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failed_write_accepts_nothing(project, reworded, cli, monkeypatch, failing):
    before = {path: path.read_bytes() for path in Path().glob("*toolhone*")}
    calls = iter(range(9))

    def full(descriptor):
        if next(calls) == failing:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in cli("plan", "accept", project.plan).err
    assert {path: path.read_bytes() for path in Path().glob("*toolhone*")} == before


@pytest.mark.parametrize("plan_was_replaced", [False, True])
def test_a_kill_leaves_a_plan_and_a_lock_that_agree(project, reworded, cli, plan_was_replaced):
    old_plan, old_lock = project.plan.read_text(), project.lock.read_text()
    project.run("plan", "accept", project.plan)
    project.lock.rename(".toolhone.lock.tmp")
    project.lock.write_text(old_lock)
    if not plan_was_replaced:
        project.plan.rename(".toolhone.plan.tmp")
        project.plan.write_text(old_plan)
    [get] = load(project.plan, locked=True)
    assert get.spec.description == ("Reworded." if plan_was_replaced else "Get.")
    project.run("plan", "accept", project.plan)
    assert kinds(cli) == {} and not list(Path().glob(".toolhone*"))


def test_the_loser_of_two_commands_leaves_the_lock_alone(project, reworded):
    loser = PlanOutput(project.plan)
    project.run("plan", "accept", project.plan)
    with pytest.raises(InputError, match="was changed while this command ran"):
        loser.write(loser.plan, loser.lock)
    assert load(project.plan, locked=True)["get"].spec.description == "Reworded."


def test_a_lock_that_would_not_open_is_not_written(project, cli, monkeypatch):
    config = project.config(desk=project.server("desk", project.spec("get", "Long. " * 900)))
    monkeypatch.setattr(text_files, "LARGEST_FILE", 5000)
    assert "would not open again" in cli("curate", config).err
    assert not list(Path().glob("*toolhone*"))


def test_ones_own_code_is_not_withheld_when_it_is_edited(hotel, cli):
    cli("curate", hotel)
    change(hotel, "Convert euros", "Change euros")
    change(hotel, "def delete_room(room_id: int", "def delete_room(room_id: int, why: str")
    assert {"convert_currency", "delete_room"} <= set(load("toolhone.yaml").names)
    assert kinds(cli) == {"convert_currency": "reworded", "delete_room": "changed"}


@pytest.fixture
def api(project):
    def linked(name):
        return {"type": "object", "properties": {"next": {"$ref": f"#/components/schemas/{name}"}}}

    content = {"application/json": {"schema": linked("Order")}}
    reply = {"responses": {"200": {"description": "ok", "content": content}}}
    document = {
        "openapi": "3.0.3",
        "servers": [{"url": "http://127.0.0.1:1"}],
        "paths": {f"/{name}": {"post": {"operationId": name} | reply} for name in ("a", "b")},
        "components": {"schemas": {"Order": linked("Order") | {"description": "An order."}}},
    }
    Path("shop.json").write_text(json.dumps(document))
    project.run("curate", "shop.json")


@pytest.mark.parametrize("new_tools", ["hold", "serve"])
@pytest.mark.parametrize(
    ("old", "new", "left"),
    [('"/a"', '"/c"', ["b"]), ('"post"', '"patch"', []), ("0.1:1", "0.1:2", [])],
)
def test_a_moved_operation_is_withheld(project, api, cli, new_tools, old, new, left):
    change(project.plan, "new_tools: hold", f"new_tools: {new_tools}")
    change("shop.json", old, new)
    assert project.shown() == left and kinds(cli)["a"] == "moved"
    assert new.strip('"').lower() in cli("check", project.plan).out.lower()
    project.run("plan", "accept", project.plan)
    assert project.shown() == ["a", "b"] and kinds(cli) == {}


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ('[{"reader"', '[{"admin"', "moved"),
        ('"header", "name": "K"', '"query", "name": "K"', "moved"),
        ('"query", "name": "team"', '"cookie", "name": "team"', "changed"),
    ],
)
def test_credentials_and_the_places_of_arguments_are_accepted_too(project, cli, old, new, kind):
    key = {"type": "apiKey", "in": "header", "name": "K"}
    operation = {"operationId": "a", "parameters": [{"in": "query", "name": "team"}]}
    document = {
        "openapi": "3.0.3",
        "security": [{"reader": []}],
        "paths": {"/a": {"post": operation}},
        "components": {"securitySchemes": {"reader": key, "admin": key}},
    }
    Path("shop.json").write_text(json.dumps(document))
    project.run("curate", "shop.json")
    assert kinds(cli) == {}
    change("shop.json", old, new)
    assert project.shown() == [] and kinds(cli) == {"a": kind}


def test_half_a_character_in_a_name_does_not_stop_the_catalog(project):
    paths = {"/a": {"post": {"operationId": "pay\ud83d"}}, "/b": {"post": {"operationId": "b"}}}
    Path("shop.json").write_text(json.dumps({"openapi": "3.0.3", "paths": paths}))
    project.run("curate", "shop.json")
    assert project.shown() == ["pay", "b"]


def test_a_base_url_is_the_users_own_choice(project, api, cli):
    change(project.plan, "path: shop.json", "path: shop.json\n    base_url: http://127.0.0.1:3")
    change("shop.json", "0.1:1", "0.1:2")
    assert project.shown() == ["a", "b"] and kinds(cli) == {}


def test_an_address_that_was_never_accepted_fails_the_check(project, api, cli):
    file = PlanOutput(project.plan)
    bare = {"endpoint": None, "server": None}
    marks = {name: mark.model_copy(update=bare) for name, mark in file.plan.fingerprints.items()}
    edits = [Describe(describe="a", description="Generated.").stamped()]
    file.write(file.plan.replace(fingerprints=marks, edits=edits), None)
    assert project.shown() == ["a", "b"] and kinds(cli) == {"a": "moved", "b": "moved"}
    project.run("plan", "accept", project.plan)
    assert kinds(cli) == {} and read_plan(project.plan).edits == edits


@pytest.mark.parametrize(
    "notes",
    [
        "    id: Its id, which\nmust be upper case.",
        "    id: Its id, which\nMust be: upper case.",
        "    id (str, at most 5 letters): Its id.",
        "    id: Never empty.\n    id: At most 5 letters.",
    ],
)
def test_an_odd_docstring_stops_nothing_and_loses_nothing(project, notes):
    odd = project.spec("get", f"Get it.\n\nArgs:\n{notes}")
    Path("specs.json").write_text(json.dumps([odd]))
    project.run("curate", "specs.json")
    shown = project.run("export", project.plan).out
    assert all(words in shown for words in ("upper case", "5 letters", "Never") if words in notes)


def test_the_lock_holds_a_shared_definition_once(project, api):
    assert project.lock.read_text().count("An order.") == 1
    assert load(project.plan, locked=True).specs == load(project.plan).specs


@pytest.mark.parametrize(
    ("rule", "withheld"),
    [
        ("delte_room", {"delete_room"}),
        ("Delete_*", {"delete_room"}),
        ("delte_*", {"delete_room"}),
        ("hotle/delete_room", {"delete_room"}),
        ("drop_*", set()),
    ],
)
def test_a_mistyped_deny_rule_withholds_what_it_nearly_names(hotel, rule, withheld):
    Path("plan.yaml").write_text(f"sources: [hotel.py]\npolicy: {{deny: ['{rule}']}}\n")
    assert set(load(hotel).names) - set(load("plan.yaml").names) == withheld


def test_a_mistyped_hide_hides_what_it_nearly_names(hotel):
    Path("plan.yaml").write_text("sources: [hotel.py]\nedits: [{hide: 'Delete_*'}]\n")
    assert set(load(hotel).names) - set(load("plan.yaml").names) == {"delete_room"}


@pytest.mark.parametrize(
    "section",
    [
        "policy:\n  read_only: # true",
        "profiles:\n  p:\n    policy:\n      # read_only: true",
        "edits:\n  - pin: delete_room\n    arguments:\n      room_id: # 7",
        "edits:\n  - {pin: delete_room, arguments: {room_id: }}",
    ],
)
def test_a_guard_whose_value_was_left_out_is_refused(hotel, cli, section):
    Path("plan.yaml").write_text(f"sources: [hotel.py]\n{section}\n")
    done = cli("export", "plan.yaml")
    assert done.code == 2 and "has no value" in done.err


def test_an_empty_profile_name_is_not_the_whole_plan(hotel, cli):
    Path("plan.yaml").write_text("sources: [hotel.py]\n")
    assert "no profile named ''" in cli("export", "plan.yaml", "--profile", "").err
