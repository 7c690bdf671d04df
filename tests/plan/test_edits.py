import pytest

from toolhone import InputError
from toolhone.core.catalog import Route
from toolhone.execution import Policy, restrict
from toolhone.plan import Plan, apply_plan
from toolhone.plan.edits import Merge

FIND = """\
- merge: find
  description: Find tickets.
  selector: by
  members: {title: find_by_title, year: find_by_year}
  renamed: {find_by_title: {title: query}}
"""


def test_a_merged_call_arrives_with_the_original_names(curated, call):
    catalog = curated(FIND)
    assert catalog.names[:2] == ["find", "get_owner"]
    assert catalog.routes["find_by_title"] == Route("find", {"by": "title"}, {"title": "query"})
    arrived = ["find_by_title", {"title": "x"}]
    assert call(catalog, "find", by="title", query="x", year=None, limit=None).value == arrived
    assert call(catalog, "find_by_title", title="x").value == arrived


def test_errors_speak_in_the_names_that_the_model_saw(curated, call):
    catalog = curated(FIND)
    assert call(catalog, "find", by="title").text == (
        'Invalid arguments for find with by="title": query: required, but missing. '
        "Expected: {query: string, limit?: integer}."
    )
    assert "Use one of: title, year." in call(catalog, "find", by="autor").text


def test_getters_merge_into_a_list_of_fields(curated, call):
    catalog = curated(
        "- {merge: info, selector: fields, several: true, members: {a: get_owner, b: get_state}}"
    )
    assert catalog.routes["get_state"].fixed == {"fields": ["b"]}
    assert call(catalog, "info", fields=["a", "b"], id=7).value == {
        "a": ["get_owner", {"id": 7}],
        "b": ["get_state", {"id": 7}],
    }


def test_a_merge_under_a_members_name_still_takes_that_members_calls(curated, call):
    catalog = curated("- {merge: get_owner, members: [get_owner, get_state]}")
    assert call(catalog, "get_owner", id=1).value == ["get_owner", {"id": 1}]


def test_a_parameter_named_like_the_selector_is_moved_aside(curated, call):
    catalog = curated("- {merge: m, selector: id, members: {owner: get_owner, state: get_state}}")
    assert call(catalog, "m", id="owner", owner_id=3).value == ["get_owner", {"id": 3}]


def test_a_riskier_member_stays_apart_unless_forced(curated):
    edit = "- merge: ticket\n  members: [get_owner, get_state, ticket_delete]\n"
    assert curated(edit).routes["ticket_delete"].tool == "ticket_delete"
    assert curated(edit)["ticket"].spec.hints.read_only is True
    forced = curated(edit + "  force: true")
    assert forced.routes["ticket_delete"].tool == "ticket"
    assert not forced["ticket"].spec.hints.read_only


def test_a_pin_holds_under_every_name(curated, call):
    catalog = curated(FIND + "- {pin: find_by_title, arguments: {limit: 5}}")
    assert "limit" not in catalog["find"].spec.parameters
    assert call(catalog, "find", by="title", query="x").value[1] == {"title": "x", "limit": 5}
    assert call(catalog, "find_by_title", title="x", limit=900).is_error


def test_hide_rename_describe_and_annotate(curated, call):
    catalog = curated(
        "- hide: old_find\n"
        "- {rename: get_owner, to: owner}\n"
        "- {describe: get_owner, description: Who has it., parameters: {id: The ticket.}}\n"
        "- {annotate: ticket_delete, destructive: true}\n"
    )
    assert call(catalog, "old_find", text="x").failure == "unknown_tool"
    assert catalog["owner"].spec.description == "Who has it."
    assert catalog["owner"].spec.parameters["id"]["description"] == "The ticket."
    assert call(catalog, "owner", id=1).value == call(catalog, "get_owner", id=1).value
    assert catalog["ticket_delete"].spec.hints.destructive is True


def test_a_generated_merge_gives_way_to_a_persons_edit(desk):
    generated = Merge(merge="find", members=["find_by_title", "find_by_year", "old_find"]).stamped()
    mine = Merge(merge="search", members=["old_find", "get_owner"])
    routes = apply_plan(Plan(edits=[generated, mine]), desk).routes
    assert (routes["old_find"].tool, routes["find_by_year"].tool) == ("search", "find")


def test_an_absorb_waits_for_acceptance_then_routes_to_the_survivor(curated, call):
    absorb = "- {absorb: old_find, into: find_by_title, renamed: {text: title}, accepted: %s}"
    assert "old_find" in curated(FIND + absorb % "false").names
    catalog = curated(FIND + absorb % "true")
    assert "old_find" not in catalog.names
    assert catalog.routes["old_find"] == Route("find", {"by": "title"}, {"text": "query"})
    assert call(catalog, "old_find", text="x").value == ["find_by_title", {"title": "x"}]
    assert call(restrict(catalog, Policy(deny=["old_find"])), "old_find", text="x").is_error


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ("- slim: all\n- hide: get_ownr", r"plan.yaml:3: .*'get_ownr'.*Did you mean 'get_owner'"),
        ("- {pin: get_owner, arguments: {idd: 1}}", r":2: .*no parameter 'idd'.*mean 'id'"),
        ("- {rename: get_owner, to: get_state}", r":2: the name 'get_state' is taken"),
        (FIND + "- {merge: b, members: [find_by_year]}", r":7: 'find_by_year' is already in"),
        (FIND + "- keep_apart: find_by_year", r":7: the merge 'find' goes against"),
    ],
)
def test_a_mistake_is_reported_with_its_line(curated, edits, message):
    with pytest.raises(InputError, match=message):
        curated(edits)
