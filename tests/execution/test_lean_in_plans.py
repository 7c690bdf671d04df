import json
import re

import pytest

from toolhone import Agent, Executor, InputError, ToolCall, ToolResult, load, tool
from toolhone.core.spec import count_tokens
from toolhone.execution.lean import ResultRule, with_lean_results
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


def test_top_k_cuts_a_merged_tool_s_list_and_a_model_can_ask_for_more(planned):
    catalog = planned(MERGED + "results: {list: {top_k: 2, fields: [id]}}")
    assert catalog["list"].spec.parameters["top_k"]["default"] == 2
    rooms = {"what": "rooms", "limit": 9}
    assert call(catalog, "list", rooms) == {
        "items": [{"id": 0}, {"id": 1}],
        "left_out": "7 of 9 items. To see more, raise top_k.",
    }
    assert len(call(catalog, "list", rooms | {"top_k": "4"})["items"]) == 4
    assert len(call(catalog, "list_rooms", {"limit": 9, "top_k": 9})) == 9
    assert call(catalog, "list", {"what": "floors"}) == [{"id": 1}]


@pytest.mark.parametrize("count", [0, -1, True, "many", 2.5])
def test_a_top_k_that_is_no_count_is_refused(planned, count):
    executor = Executor(planned("results: {list_floors: {top_k: 2}}"))
    [result] = executor.run([ToolCall("1", "list_floors", {"top_k": count})])
    assert "top_k: must be a whole number above 0" in result.text


def test_top_k_cuts_the_structured_part_and_leaves_a_tool_its_own_parameter():
    @tool
    def buscar(top_k: int):
        """Busca en los documentos de la base."""
        found = [{"etiquetas": ["a", "b", "c"]}] * top_k
        text = "\n".join(map(json.dumps, found))
        return ToolResult(text=text, value=found, structured={"result": found})

    catalog = with_lean_results([buscar], {"buscar": ResultRule(top_k=2)})
    many, one = Executor(catalog).run([ToolCall("1", "buscar", {"top_k": n}) for n in (5, 1)])
    assert catalog["buscar"].spec.parameters["_top_k"]["description"].startswith("Cuántos")
    assert (len(many.structured["result"]), len(many.value)) == (2, 5)
    assert json.loads(many.text) == many.structured | {
        "left_out": "3 of 5 items. To see more, raise _top_k."
    }
    assert json.loads(one.text) == {"etiquetas": ["a", "b", "c"]}
