from toolhone import Catalog
from toolhone.core.errors import SourceError
from toolhone.plan import Hide, Plan, apply_plan
from toolhone.plan.drift import find_drift, fingerprints_of
from toolhone.plan.edits import Merge, Pin


def test_a_changed_operation_leaves_its_merge_and_the_rest_go_on(desk, echo, call, caplog):
    members = {"owner": "get_owner", "state": "get_state", "year": "find_by_year"}
    plan = Plan(edits=[Merge(merge="ticket", members=members)], fingerprints=fingerprints_of(desk))
    now = Catalog(
        [
            desk["find_by_title"].relabelled(description="Now with a warning."),
            desk["get_owner"],
            echo("get_state", "key", key="string"),
            *desk.tools[4:],
            echo("ticket"),
        ]
    )
    assert {(each.operation, each.kind) for each in find_drift(plan, now)} == {
        ("find_by_title", "reworded"),
        ("find_by_year", "removed"),
        ("get_state", "changed"),
        ("desk_ticket", "added"),
    }
    catalog = apply_plan(plan, now)
    assert catalog["ticket"].spec.parameters["action"]["enum"] == ["owner"]
    assert call(catalog, "ticket", action="state", id=1).is_error
    assert call(catalog, "get_state", key="k").value == ["get_state", {"key": "k"}]
    assert "toolhone plan accept" in caplog.text


def test_edits_hold_when_a_name_no_longer_clashes(echo):
    hub, lab = echo("fork", source="hub"), echo("fork", source="lab")
    both = Catalog([hub.relabelled(name="hub_fork"), lab.relabelled(name="lab_fork")])
    plan = Plan(edits=[Hide(hide="hub_fork")], fingerprints=fingerprints_of(both))
    only_hub = Catalog([hub], failures=[SourceError("down", source="lab")])
    assert find_drift(plan, only_hub) == []
    assert apply_plan(plan, only_hub).names == []
    assert apply_plan(plan, Catalog([lab])).names == ["lab_fork"]


def test_an_operation_that_lost_its_pinned_parameter_is_withheld(echo):
    before = Catalog([echo("query", tenant="string")])
    plan = Plan(
        edits=[Pin(pin="query", arguments={"tenant": "t9"})], fingerprints=fingerprints_of(before)
    )
    assert apply_plan(plan, Catalog([echo("query", account="string")])).names == []
