"""A scripted designer checks what is kept of a design. It is no evidence of quality."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from toolhone import Catalog, Hints, ToolSpec, load
from toolhone.core import rent
from toolhone.curate import curate
from toolhone.models import ModelError, ScriptedModel
from toolhone.plan import read_plan
from toolhone.plan.edits import Annotate
from toolhone.plan.output import PlanOutput
from toolhone.schema.validate import SchemaTool

AXES = ("name", "email", "phone", "passport")
FIELDS = ("floor", "price", "size", "view")


def members(prefix, values, **more):
    return [{"name": f"{prefix}{value}", "value": value, **more} for value in values]


def single(name, description, **more):
    return {"name": name, "description": description, "operations": [name], **more}


GUESTS = {
    "name": "find_guests",
    "domain": "guests",
    "description": "Find guests. For a room, use get_room.",
    "selector": "by",
    "operations": members("find_guest_by_", AXES),
    "parameters": {"value": "What to look for."},
}
ROOM = {
    "name": "get_room",
    "domain": "rooms",
    "description": "Read facts of a room.",
    "selector": "fields",
    "several": True,
    "operations": members("get_room_", FIELDS),
}
DELETE = single("delete_room", "Delete a room for good.", domain="rooms")
CONVERT = single("convert_currency", "Convert euros.", domain="guests")
DOMAINS = {"guests": "Who is staying.", "rooms": "The rooms and their prices."}


def designer(*rounds):
    """Answers with each round's tools, and then with no change."""
    answers = iter(rounds)
    return ScriptedModel(lambda _: json.dumps({"domains": DOMAINS, "tools": next(answers, [])}))


def told(model, number=-1):
    return model.requests[number].last.text


@pytest.fixture
def design(hotel):
    def run(*rounds, **settings):
        model = designer(*rounds)
        return curate(load(hotel), writer=model, **settings), model

    return run


def test_a_sound_design_is_taken_in_one_request(hotel, cli, snapshot):
    model = designer([GUESTS, ROOM, DELETE, CONVERT])
    result = curate(hotel, writer=model, max_tools=4, output="toolhone.yaml").to_json()
    assert (len(model.requests), result["budget_met"], result["warnings"]) == (1, True, [])
    assert told(model).partition("\n\nAnswer with one JSON")[0] == snapshot(name="brief")
    tools = cli("export", "toolhone.yaml", "--format", "openai").json
    assert json.dumps(tools, indent=1) == snapshot(name="tools")
    assert load("toolhone.yaml").team.specialists[1].description == DOMAINS["rooms"]


def test_a_design_outlives_curating_again_without_its_designer(hotel):
    curate(hotel, writer=designer([GUESTS, ROOM, DELETE, CONVERT]), output="toolhone.yaml")
    first = Path("toolhone.yaml").read_text()
    curate(hotel, output="toolhone.yaml", max_tools=4)
    assert Path("toolhone.yaml").read_text() == first
    again = designer([GUESTS | {"name": "look_up_guests"}, ROOM, DELETE, CONVERT])
    assert curate(hotel, writer=again, output="toolhone.yaml").catalog.names[0] != "find_guests"


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"operations": [*GUESTS["operations"], *members("delete_", ["room"])]}, "risk class"),
        ({"operations": [*GUESTS["operations"], *members("made_", ["up"])]}, "made_up is not"),
        ({"operations": members("find_guest_by_", AXES, value="same")}, "`value` of its own"),
        ({"operations": members("find_guest_by_", AXES, renamed={"x": "y"})}, "no parameter 'x'"),
        ({"name": "get_room_size"}, "another operation's"),
        ({"name": "not a name"}, "64 letters"),
        ({"selector": "value"}, "name of their own"),
        ({"description": "Busca a los huéspedes del hotel.", "parameters": {}}, "language"),
        ({"description": "Find guests with hunter2-hunter2."}, "secret"),
        ({"description": ""}, "no description"),
        ({"description": "Word. " * 400}, "bytes"),
    ],
)
def test_a_group_that_fails_is_sent_back_and_then_left_unmerged(
    design, monkeypatch, change, problem
):
    monkeypatch.setenv("DESK_TOKEN", "hunter2-hunter2")
    curation, model = design([GUESTS | change, ROOM, CONVERT])
    assert problem in told(model, 1) and problem in curation.to_json()["warnings"][0]
    assert curation.catalog.routes["find_guest_by_name"].tool == "find_guest_by_name"
    assert curation.catalog.routes["get_room_view"].tool == "get_room"


def test_a_stored_design_that_leaves_out_a_rule_gives_way_alone(hotel):
    curate(hotel, writer=designer([GUESTS, ROOM, DELETE, CONVERT]), output="toolhone.yaml")
    plan = read_plan("toolhone.yaml")
    edits = [
        edit.model_copy(update={"description": "Hide a room."}).stamped(0)
        if getattr(edit, "describe", "") == "delete_room"
        else edit
        for edit in plan.edits
    ]
    PlanOutput.existing("toolhone.yaml").write(plan.with_edits(edits), None)
    assert load("toolhone.yaml")["delete_room"].spec.description == "Hide a room."
    catalog = curate(hotel, output="toolhone.yaml").catalog
    assert "cannot be undone" in catalog["delete_room"].spec.description and "get_room" in catalog


def test_a_design_outlives_a_change_of_one_operation_s_parameters(hotel):
    convert = CONVERT | {"parameters": {"currency": "Its code."}}
    curate(hotel, writer=designer([GUESTS, ROOM, DELETE, convert]), output="toolhone.yaml")
    hotel.write_text(re.sub(r"\bcurrency\b", "money", hotel.read_text()))
    assert "get_room" in curate(hotel, output="toolhone.yaml").catalog


def test_a_correction_replaces_every_group_that_it_takes_from(design):
    wrong = GUESTS | {"description": "Find guests. See find_guest_by_name."}
    fewer = GUESTS | {"name": "find_by_contact", "operations": GUESTS["operations"][1:3]}
    curation, model = design([wrong, ROOM, DELETE, CONVERT], [fewer])
    assert "it mentions find_guest_by_name" in told(model, 1)
    assert "in no tool: find_guest_by_name, find_guest_by_passport" in told(model, 2)
    assert "find_guests" not in curation.catalog and "find_by_contact" in curation.catalog


def test_a_sentence_that_points_to_no_tool_or_to_an_address_is_taken_out(design):
    guests = GUESTS | {"description": "Find guests. Use get_room too. See https://example.org/x."}
    curation, _ = design([guests, ROOM | {"selector": "room_id"}])
    assert curation.catalog["find_guests"].spec.description == "Find guests."


def test_a_warning_that_stays_lost_is_put_back(design):
    curation, model = design([DELETE | {"description": "Delete a room."}])
    assert "delete_room: it has lost that it cannot be undone" in told(model, 1)
    shown = curation.catalog["delete_room"].spec.description
    assert shown == "Delete a room. Warning: this cannot be undone."


def tools(**descriptions):
    schema = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
    return Catalog(SchemaTool(ToolSpec(name, text, schema)) for name, text in descriptions.items())


@pytest.mark.parametrize(
    ("name", "honest"),
    [("gestionar_cliente", False), ("consultar_cliente", False), ("borrar_cliente", True)],
)
def test_a_name_is_honest_about_its_riskiest_member(name, honest):
    catalog = tools(borrar_ficha="Borra la ficha.", eliminar_notas="Elimina las notas.")
    operations = [{"name": each, "value": each.split("_")[1]} for each in catalog.names]
    tool = {"name": name, "description": "Quita la ficha o las notas.", "operations": operations}
    assert (name in curate(catalog, writer=designer([tool])).catalog) is honest


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("No se puede deshacer.", "Se puede deshacer."),
        ("Más de 500 € requiere autorización.", "Más de 500 € no requiere autorización."),
        ("It cannot be undone.", "It can be undone."),
        ("It notifies the owner.", "It never notifies the owner."),
    ],
)
def test_a_sentence_that_reverses_its_source_gives_way_to_it(true, false):
    model = designer([single("settle", f"Ok. {false}")])
    curation = curate(tools(settle=f"Ok. {true}"), writer=model, token_budget=500)
    assert f"says the opposite of: {false}" in told(model, 1)
    assert curation.catalog["settle"].spec.description == f"Ok. {true}"


def test_an_old_name_in_an_explanation_is_shown_as_its_call():
    catalog = tools(get_card="Get a card.", read_card="Get a card. Deprecated: use get_card.")
    operations = [{"name": "get_card", "value": "new"}, {"name": "read_card", "value": "old"}]
    tool = {"name": "show_card", "description": "Get a card.", "operations": operations}
    selector = curate(catalog, writer=designer([tool])).catalog.specs[0].parameters["action"]
    assert selector["description"] == 'old: Deprecated: use show_card(action="new").'


def test_a_budget_missed_by_a_failed_group_says_so(hotel):
    model = designer([GUESTS | {"name": "not a name"}, ROOM, DELETE, CONVERT])
    result = curate(hotel, writer=model, max_tools=4).to_json()
    assert "1 of its tools failed the checks" in json.dumps(result)


def test_a_warning_counts_only_beside_its_own_value():
    catalog = tools(delete_page="Delete a page. It cannot be undone.", delete_tag="Delete a tag.")
    operations = [
        {"name": "delete_page", "value": "page"},
        {"name": "delete_tag", "value": "tag", "explain": "permanent"},
    ]
    tool = {"name": "delete_item", "description": "Delete.", "operations": operations}
    selector = curate(catalog, writer=designer([tool])).catalog.specs[0].parameters["action"]
    assert selector["description"] == "page: It cannot be undone.\ntag: permanent"


def test_risk_classes_are_drafts_and_none_lowers_a_deletion():
    catalog = tools(delete_all="Removes all of it.", settle="Settles it.", peek="A look at it.")
    risks = {"delete_all": "read", "settle": "destructive", "peek": "read"}
    designed = [single(name, "Does it.", risk=risk) for name, risk in risks.items()]
    curation = curate(catalog, writer=designer(designed))
    drafts = {
        name: (edit.accepted, edit.read_only, edit.destructive)
        for edit in curation.plan.edits_of(Annotate)
        for name in edit.operations
    }
    assert drafts == {
        "delete_all": (False, None, True),
        "settle": (False, None, True),
        "peek": (False, True, None),
    }
    assert curation.catalog["peek"].spec.hints == Hints()


def test_the_budget_is_asked_for_and_a_miss_is_told(design):
    curation, model = design([GUESTS, ROOM, DELETE, CONVERT], max_tools=3, token_budget=50)
    assert "There are 4 tools, and the budget is 3" in told(model)
    assert "and the budget is 50" in told(model)
    assert (
        not curation.budget_met and "The design has 4 tools" in curation.to_json()["budget_reason"]
    )


def test_a_design_never_makes_the_catalog_dearer(design):
    curation, _ = design([CONVERT | {"description": "Convert euros. " + "It is useful. " * 50}])
    assert rent(curation.catalog.specs) <= rent(curation.original.specs)


def test_a_designer_that_is_down_leaves_no_plan(hotel):
    with pytest.raises(ModelError):
        curate(hotel, writer=ScriptedModel([ModelError("down")]), output="toolhone.yaml")
    assert not Path("toolhone.yaml").exists()


def test_a_persons_edits_are_not_the_designers_to_change(hotel):
    edits = "[{describe: convert_currency, description: Mine.}, {keep_apart: get_room_view}]"
    Path("toolhone.yaml").write_text(f"sources: [hotel.py]\nedits: {edits}\n")
    model = designer([GUESTS, ROOM, CONVERT])
    curated = curate("toolhone.yaml", writer=model, output="toolhone.yaml").catalog
    assert "to mention:\nget_room_view, convert_currency" in told(model, 0)
    assert curated["convert_currency"].spec.description == "Mine." and "get_room" not in curated
    assert read_plan("toolhone.yaml").edits[-1].keep_apart == "get_room_view"


def test_no_personal_value_is_in_the_brief(design):
    case = {"query": "find ana@example.org", "expected": "find_guest_by_email", "split": "train"}
    Path("cases.jsonl").write_text(json.dumps(case))
    _, model = design([GUESTS], cases="cases.jsonl")
    assert "request: find <email>" in told(model, 0)


def test_hundreds_of_tools_go_domain_by_domain():
    things = ("invoice", "parcel", "guest")
    names = {thing: [f"get_{thing}_part{n}" for n in range(40)] for thing in things}

    def answer(request):
        if request.last.text.startswith("Sort"):
            domains = [
                {"name": t, "description": f"All {t}s.", "operations": names[t]} for t in things
            ]
            return json.dumps({"domains": domains})
        thing = next(t for t in things if f"{t}: All {t}s." in request.last.text)
        assert "at most 4 tools" in request.last.text
        parts = [f"part{n}" for n in range(40)]
        designed = [
            {
                "name": f"get_{thing}_{at}",
                "description": f"Read the {thing}.",
                "operations": members(f"get_{thing}_", parts[at : at + 10]),
            }
            for at in range(0, 40, 10)
        ]
        return json.dumps({"tools": designed})

    catalog = tools(**{name: "Get a part." for own in names.values() for name in own})
    curation = curate(catalog, writer=ScriptedModel(answer), max_tools=12)
    assert len(curation.catalog) == 12
    assert {name: own.tools for name, own in curation.plan.team.specialists.items()} == names


def test_the_report_shows_what_was_dropped_and_the_stale_names(hotel, cli, monkeypatch):
    hotel.write_text(
        hotel.read_text().replace("another currency.", "another currency. Rates lag markets.")
    )
    Path("system.txt").write_text("Call find_guest_by_email, and then convert_currency.")
    model = designer([GUESTS, ROOM, DELETE, CONVERT])
    monkeypatch.setattr("toolhone.evals.model_cache.resolve_model", lambda *a, **k: model)
    words = ("--writer", "a:b", "--no-cache", "--system", "system.txt", "--html", "page.html")
    done = cli("curate", hotel, *words)
    assert 'names find_guest_by_email, which is now find_guests(by="email")' in done.err
    assert "names convert_currency" not in done.err
    for text in (done.out, Path("page.html").read_text(), Path("toolhone.yaml").read_text()):
        assert "Rates lag markets." in text


@pytest.mark.parametrize(("added", "stays"), [("It is quick.", True), ("Never at night.", False)])
def test_a_design_survives_a_new_docstring_unless_that_warns(hotel, added, stays):
    curate(hotel, writer=designer([GUESTS, ROOM, DELETE, CONVERT]), output="toolhone.yaml")
    hotel.write_text(hotel.read_text().replace("of a room.", f"of a room. {added}"))
    done = subprocess.run(
        [sys.executable, "-m", "toolhone", "curate", "toolhone.yaml"],
        capture_output=True,
        text=True,
    )
    names = {edit.subject for edit in read_plan("toolhone.yaml").edits}
    assert "find_guests" in names and ("get_room" in names) is stays
    assert ("The design of get_room no longer fits" in done.stderr) is not stays
