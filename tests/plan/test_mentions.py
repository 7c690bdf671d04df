"""What a description says of other tools stays true, whatever the plan does to them."""

import pytest

from toolhone import Catalog, Hints, ToolSpec
from toolhone.execution import Policy, restrict
from toolhone.plan import Hide, Plan, apply_plan
from toolhone.plan.edits import Describe, Merge, Rename
from toolhone.schema.validate import SchemaTool

SCAN = Merge(
    merge="scan",
    description="Scan some or all keys. Use it to explore.",
    members={"some": "scan_keys", "all": "scan_all_keys"},
)


def curated(*edits):
    texts = {
        "scan_keys": "Scan a page of keys. Use scan_all_keys() for the rest.",
        "scan_all_keys": "Scan every key.",
        "get": "Read a key that scan_keys found.",
        "count": "Count the keys, which `get` cannot. You get a number.",
    }
    specs = (ToolSpec(name, text, {}, hints=Hints(read_only=True)) for name, text in texts.items())
    return apply_plan(Plan(edits=list(edits)), Catalog(map(SchemaTool, specs)))


def test_a_name_that_is_gone_becomes_the_call_that_replaces_it():
    catalog = curated(SCAN, Rename(rename="get", to="read_key"))
    values = catalog["scan"].spec.parameters["action"]["description"]
    assert 'Use scan(action="all") for the rest.' in values
    assert catalog["read_key"].spec.description == 'Read a key that scan(action="some") found.'
    assert catalog["count"].spec.description == (
        "Count the keys, which `read_key` cannot. You get a number."
    )


@pytest.mark.parametrize(
    ("edit", "ending"),
    [
        (SCAN, ' Do not use it in place of scan ("Scan some or all keys.").'),
        (
            Rename(rename="scan_all_keys", to="keys"),
            ' Do not use it in place of keys ("Scan every key.").',
        ),
        (Hide(hide="scan_all_keys"), ""),
    ],
)
def test_a_neighbour_is_named_as_it_is_shown(edit, ending):
    catalog = curated(
        edit, Describe(describe="count", description="Count.", neighbour="scan_all_keys")
    )
    assert catalog["count"].spec.description == f"Count.{ending}"
    assert catalog.operations["count"].spec.description == "Count."


def test_a_merged_tool_does_not_offer_what_policy_took_away():
    [shown] = restrict(curated(SCAN), Policy(allow=["scan_keys"])).specs
    assert shown.description == "Runs one of these operations: some. Use it to explore."


def test_a_mistyped_neighbour_is_reported(caplog):
    curated(Describe(describe="count", neighbour="scan_key"))
    assert "Did you mean 'scan_keys'" in caplog.text
