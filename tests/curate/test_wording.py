import json

import pytest

from toolhone import Catalog, Executor, ToolCall, ToolSpec, load
from toolhone.core import rent
from toolhone.core.risk import risk_of
from toolhone.core.spec import declaration
from toolhone.curate import curate
from toolhone.curate.constraints import lost_constraints
from toolhone.curate.settings import Limits
from toolhone.curate.tidying import tidied
from toolhone.plan import Absorb, Describe, Merge, Plan, apply_plan
from toolhone.schema.validate import SchemaTool
from toolhone.text.sentences import mentions


def spec(description, **parameters):
    return ToolSpec("send_parcel", description, {"type": "object", "properties": parameters})


def catalog(description, **parameters):
    return Catalog([SchemaTool(spec(description, **parameters))])


def test_an_args_section_moves_to_the_parameters():
    text = "Send a parcel.\n\nArgs:\n    weight: In grams, at most 2000.\n"
    edit = tidied(spec(text, weight={"type": "integer"}))
    assert edit.description == "Send a parcel."
    assert edit.parameters == {"weight": "In grams, at most 2000."}


def test_a_tidy_description_is_left_alone():
    weight = {"type": "integer", "description": "In grams."}
    assert tidied(spec("Send a parcel. It must not hold liquids.", weight=weight)) is None


WIPES = "Useful for starting over, since it wipes all uncommitted work for good."


def test_no_sentence_is_tidied_away():
    text = f"Clean the workspace. {WIPES}\n\n    Returns:\n        A success message."
    [shown] = curate(catalog(text)).catalog.specs
    assert WIPES in shown.description and "A success message." in shown.description


@pytest.mark.parametrize(
    "rule", ["It must not hold liquids.", "No se puede deshacer.", "It takes a day.", WIPES]
)
def test_a_dropped_sentence_is_found(rule):
    before = catalog(f"Send a parcel. {rule}")
    assert list(lost_constraints(before, catalog("Send a parcel."))) == ["send_parcel"]
    assert not lost_constraints(before, catalog(f"Post a box. {rule}"))


def test_a_dropped_bound_is_found():
    before = catalog("Send a parcel.", weight={"type": "integer", "maximum": 2000})
    assert lost_constraints(before, catalog("Send a parcel.", weight={"type": "integer"}))


def test_real_catalogs_are_merged_with_their_constraints_and_risk_classes(shared_data):
    for path in sorted(shared_data.glob("catalogs/*.json")):
        original = load(path)
        curation = curate(original, max_tools=max(1, len(original) // 2))
        result = curation.to_json()
        assert result["routes"].keys() == set(original.names), path.name
        assert rent(curate(original).catalog.specs) <= result["before"]["tokens"], path.name
        for merge in curation.plan.edits_of(Merge):
            shown = curation.catalog[merge.merge].spec
            assert all(each.get("description") for each in shown.parameters.values()), merge.merge
            kept = {merge.merge, *merge.members}
            gone = [name for name in merge.operations if "_" in name and name not in kept]
            assert not any(mentions(declaration(shown), name) for name in gone), merge.merge
        assert len({merge.selector for merge in curation.plan.edits_of(Merge)}) <= 1
        assert not lost_constraints(original, curation.catalog), path.name
        risks = {tool["name"]: tool["risk"] for tool in result["tools"]}
        for operation in result["operations"]:
            assert risks[result["routes"][operation["name"]]["tool"]] == operation["risk"]


@pytest.mark.parametrize("text", ["Returns a parcel's label.", "Lists what is there."])
def test_gentler_words_do_not_lower_a_guessed_risk(text):
    original = Catalog([SchemaTool(ToolSpec("parcel_info", "Deletes a parcel's label.", {}))])
    curated = apply_plan(Plan(edits=[Describe(describe="parcel_info", description=text)]), original)
    assert risk_of(curated.specs[0]).risk == "destructive"


def test_getters_join_the_tool_that_reads_the_same_id(repo):
    tools = repo / "examples" / "magallanes" / "tools.py"
    routes = curate(tools, max_tools=4, limits=Limits(operations=20)).catalog.routes
    assert routes["obtener_autor"].tool == routes["leer"].tool != routes["buscar"].tool


def test_the_manual_s_search_with_a_default_and_a_top_k_can_be_had(repo, tmp_path):
    manual = (repo / "docs" / "curate.md").read_text(encoding="utf-8")
    edits = manual.split("```yaml\n")[1].split("```")[0]
    source = json.dumps(str(repo / "examples" / "magallanes" / "tools.py"))
    (tmp_path / "plan.yaml").write_text(f"sources: [{{path: {source}}}]\n{edits}")
    tools = load(tmp_path / "plan.yaml")
    defaults = {name: each.get("default") for name, each in tools["buscar"].spec.parameters.items()}
    assert defaults == {"campo": "todos", "consulta": None, "top_k": 5}
    call = ToolCall("1", "buscar", {"consulta": "Magallanes", "top_k": 1})
    assert Executor(tools).run([call])[0].text.count('"id"') == 1


def test_names_with_one_stem_are_not_absorbed():
    specs = (
        ToolSpec(f"list_{who}", f"List a user's {who}.", {}) for who in ("followers", "following")
    )
    assert not curate(Catalog(map(SchemaTool, specs))).plan.edits_of(Absorb)


def merged(**descriptions):
    schema = {
        "properties": {"name": {"type": "string", "description": "Its name."}},
        "required": ["name"],
    }
    specs = (ToolSpec(name, text, schema) for name, text in descriptions.items())
    [merge] = curate(Catalog(map(SchemaTool, specs)), max_tools=1).plan.edits_of(Merge)
    return merge


def test_a_particle_stays_as_a_value():
    merge = merged(lamp_turn_on="Turn on a lamp.", lamp_turn_off="Turn off a lamp.")
    assert list(merge.members) == ["on", "off"]


def test_what_holds_for_one_member_is_not_said_of_all():
    merge = merged(
        edit_pending_order="Edit a pending order.", exchange_sent_order="Exchange a sent order."
    )
    assert "about a pending order" not in merge.description
    assert "about a sent order" not in merge.description
