import json
import re

import pytest

from toolhone import Agent, Executor, InputError, ToolCall, load
from toolhone.core import count_tokens
from toolhone.models import ScriptedModel
from toolhone.search import present

TOOLS = '''
from toolhone import tool

ROWS = [{"id": n, "name": f"Sala {n}", "notes": "amplia y luminosa"} for n in range(5000)]

@tool
def list_rooms(limit: int) -> list:
    """List rooms."""
    return ROWS[:limit]

@tool
def list_floors() -> list:
    """List floors."""
    return [{"id": 1, "name": "Baja"}]
'''
MERGED = """
edits:
  - {merge: list, selector: what, members: {rooms: list_rooms, floors: list_floors}}
"""


@pytest.fixture
def planned(tmp_path):
    def catalog(text):
        (tmp_path / "rooms.py").write_text(TOOLS)
        (tmp_path / "plan.yaml").write_text("sources: [rooms.py]\n" + text)
        return load(tmp_path / "plan.yaml")

    return catalog


def call(catalog, name, arguments):
    result = Executor(catalog).run([ToolCall("1", name, arguments)])[0]
    assert not result.is_error, result.text
    return json.loads(result.text)


def test_a_plan_without_rules_is_capped_and_no_larger(planned):
    catalog = planned("")
    assert catalog.specs == catalog.original.specs
    assert 500 < len(call(catalog, "list_rooms", {"limit": 5000})["part"]) < 5000


def test_a_merged_tool_offers_the_choice_of_one_member(planned):
    catalog = planned(MERGED + "results: {list_rooms: {fields: [id]}}")
    assert "response_format" in catalog["list"].spec.parameters
    assert call(catalog, "list", {"what": "rooms", "limit": 1}) == [{"id": 0}]
    assert call(catalog, "list_rooms", {"limit": 1}) == [{"id": 0}]
    detailed = {"response_format": "detailed"}
    assert "notes" in call(catalog, "list", {"what": "rooms", "limit": 1} | detailed)[0]
    assert call(catalog, "list", {"what": "floors"} | detailed) == [{"id": 1, "name": "Baja"}]


def test_a_rule_can_name_the_merged_tool(planned):
    catalog = planned(MERGED + "results: {list: {fields: [name]}, list_rooms: {fields: [id]}}")
    assert call(catalog, "list", {"what": "floors"}) == [{"name": "Baja"}]
    assert call(catalog, "list", {"what": "rooms", "limit": 1}) == [{"id": 0}]


@pytest.mark.parametrize("layout", ["flat", "search"])
def test_the_call_that_a_page_offers_works_as_written(planned, layout):
    shown = present(planned(MERGED + f"layout: {layout}\nresults: {{'*': {{max_tokens: 300}}}}"))
    name, arguments = "list", {"what": "rooms", "limit": 100}
    if layout == "search":
        name, arguments = "call_write_tool", {"name": name, "arguments": arguments}
    first = call(shown, name, arguments)
    reader, following = re.search(r"call (\w+) with ({.*})", first["more"]).groups()
    assert reader in shown.names
    assert call(shown, reader, following)["part"][0]["id"] == len(first["part"])


def test_a_plans_own_cap_holds_beside_another_source(planned, tmp_path):
    from toolhone.execution.lean import with_lean_results
    from toolhone.stdtools import calculator

    planned("results: {list_rooms: {max_tokens: 0}}")
    catalog = with_lean_results(load(tmp_path / "plan.yaml", [calculator]))
    assert len(call(catalog, "list_rooms", {"limit": 5000})) == 5000


def test_an_agents_model_reads_the_capped_result(planned):
    model = ScriptedModel([ToolCall("1", "list_rooms", {"limit": 5000}), "Done."])
    Agent(model, tools=planned("results: {list_rooms: {max_tokens: 500}}")).run("List the rooms")
    assert 300 < count_tokens(model.requests[1].messages[-1].tool_results[0].text) <= 500


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("list_room: {format: xml}", r"plan.yaml:3: no tool matches.*Did you mean 'list_rooms'"),
        ("list_rooms: {max_tokens: 5}", "plan.yaml:3: max_tokens must be at least"),
        ("list_rooms: {feilds: [id]}", "plan.yaml:3:.*Did you mean 'fields'"),
    ],
)
def test_a_mistake_is_reported_with_its_line(planned, rule, message):
    with pytest.raises(InputError, match=message):
        planned(f"results:\n  {rule}")
