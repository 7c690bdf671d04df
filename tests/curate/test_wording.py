import pytest

from toolhone import Catalog, ToolSpec, load
from toolhone.curate import curate
from toolhone.curate.constraints import lost_constraints
from toolhone.curate.tidying import tidied
from toolhone.schema import SchemaTool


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


@pytest.mark.parametrize(
    "rule", ["It must not hold liquids.", "Warning: this is final.", "No se puede deshacer."]
)
def test_a_dropped_warning_is_found(rule):
    before = catalog(f"Send a parcel. {rule}")
    assert list(lost_constraints(before, catalog("Send a parcel."))) == ["send_parcel"]
    assert not lost_constraints(before, catalog(f"Post a box. {rule}"))


def test_a_dropped_bound_is_found():
    before = catalog("Send a parcel.", weight={"type": "integer", "maximum": 2000})
    assert lost_constraints(before, catalog("Send a parcel.", weight={"type": "integer"}))


def test_real_catalogs_shrink_with_their_constraints_and_risk_classes(shared_data):
    for path in sorted(shared_data.glob("catalogs/*.json")):
        original = load(path)
        curation = curate(original, max_tools=max(1, len(original) // 2))
        result = curation.to_json()
        assert result["routes"].keys() == set(original.names), path.name
        assert result["after"]["tokens"] <= result["before"]["tokens"], path.name
        assert not lost_constraints(original, curation.catalog), path.name
        risks = {tool["name"]: tool["risk"] for tool in result["tools"]}
        for operation in result["operations"]:
            assert risks[result["routes"][operation["name"]]["tool"]] == operation["risk"]
