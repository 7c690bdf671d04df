import json
import re
from uuid import UUID, uuid5
from xml.etree import ElementTree

import pytest

from toolhone import DefinitionError, Executor, ToolCall, ToolError, tool
from toolhone.core.spec import count_tokens
from toolhone.execution import Approval
from toolhone.execution.lean import ResultRule, with_lean_results
from toolhone.execution.lean.formats import format_costs, render, select_fields
from toolhone.execution.lean.handles import Handles

ANA = "0b7e6c52-3f1d-4a9e-8c44-5d2f9a1b7e30"
FOUND = {
    "total": 2,
    "self": "https://example.test/search",
    "people": [
        {"id": ANA, "name": "Ana", "team": {"name": "Ventas", "floor": 3}},
        {"id": "7", "name": "Íñigo | <b>", "team": {"name": "I+D", "floor": 1}},
    ],
}


@tool
def find_people() -> dict:
    """Find people."""
    return FOUND


@tool
def greet(person: UUID, note: str = "") -> str:
    """Greet a person."""
    return f"{person.hex} {note}"


def call(executor, name, **arguments):
    return executor.run([ToolCall("1", name, arguments)])[0]


def test_concise_is_the_default_and_detailed_gives_everything():
    rules = {"find_*": ResultRule(fields=["total", "people.team.name"])}
    catalog = with_lean_results([find_people.relabelled(output_schema={}), greet], rules)
    executor = Executor(catalog)
    assert json.loads(call(executor, "find_people").text) == {
        "total": 2,
        "people": [{"team": {"name": "Ventas"}}, {"team": {"name": "I+D"}}],
    }
    assert json.loads(call(executor, "find_people", response_format="detailed").text) == FOUND
    assert "'concise' or 'detailed'" in call(executor, "find_people", response_format="x").text
    spec = catalog["find_people"].spec
    assert spec.parameters["response_format"]["enum"] == ["concise", "detailed"]
    assert spec.output_schema is None
    assert catalog["greet"].spec == greet.spec


def test_a_tools_own_response_format_is_left_alone():
    @tool
    def report(response_format: str) -> dict:
        """Report."""
        return {"as": response_format, "noise": 1}

    executor = Executor(with_lean_results([report], {"report": ResultRule(fields=["as"])}))
    assert call(executor, "report", response_format="detailed").text == '{"as":"detailed"}'


@pytest.mark.parametrize(
    ("data", "paths", "kept"),
    [
        ({"error": "no access"}, ["items.id"], {"error": "no access"}),
        ({"items": [], "x": 1}, ["items.id"], {"items": []}),
        ([{"id": 1, "x": 1}, {"x": 2}], ["id"], [{"id": 1}, {}]),
        ({"a": {"n": 1, "x": 2}, "b": {"n": 3}}, ["*.n"], {"a": {"n": 1}, "b": {"n": 3}}),
        ({"@odata.count": 4, "x": 1}, ["@odata.count"], {"@odata.count": 4}),
        ({"owner": None, "x": 1}, ["owner.name"], {"owner": None}),
    ],
)
def test_selecting_fields(data, paths, kept):
    assert select_fields(data, paths) == kept


def test_markdown():
    assert render({"total": 2, "note": "a\nb", "people": FOUND["people"]}, "markdown") == (
        "- total: 2\n"
        "- note: a\n"
        "  b\n"
        "- people:\n"
        "  |id|name|team.name|team.floor|\n"
        "  |-|-|-|-|\n"
        f"  |{ANA}|Ana|Ventas|3|\n"
        "  |7|Íñigo \\| <b>|I+D|1|"
    )


def test_xml_is_well_formed_whatever_the_keys_and_text():
    root = ElementTree.fromstring(render({'2 "x"': "<&\x00", "none": None, "n": [1, True]}, "xml"))
    assert (root[0].get("name"), root[0].text) == ('2 "x"', "<&\ufffd")
    assert [item.text for item in root.find("n")] == ["1", "true"]


def test_the_cost_of_each_format_is_that_of_the_text_a_model_gets():
    costs = format_costs(json.dumps(FOUND, indent=2))
    assert list(costs) == ["json", "markdown", "xml"]
    for format, tokens in costs.items():
        executor = Executor(with_lean_results([find_people], {"*": ResultRule(format=format)}))
        assert count_tokens(call(executor, "find_people").text) == tokens
    assert format_costs("plain text") == {}


def test_a_handle_from_one_tool_reaches_another_as_the_id():
    asked = []
    catalog = with_lean_results([find_people, greet], {"find_people": ResultRule(handles=True)})
    executor = Executor(catalog, [Approval(lambda request: not asked.append(request))])
    handle = json.loads(call(executor, "find_people").text)["people"][0]["id"]
    assert re.fullmatch(r"ref-[a-z]+-[a-z]+-\d{12}", handle)
    assert count_tokens(handle) * 2 < count_tokens(ANA)
    greeted = call(executor, "greet", person=handle, note=f"/p/{handle} ref-fix-login-123")
    assert greeted.text == f"{UUID(ANA).hex} /p/{ANA} ref-fix-login-123"
    assert asked[-1].arguments["person"] == ANA

    wrong = call(executor, "greet", person=f"{handle}1")
    assert wrong.failure == "invalid_arguments"
    assert "not a known handle" in wrong.text
    assert f"'{handle}'" not in wrong.text


def test_handles_are_distinct_stable_and_bounded():
    ids = [str(uuid5(UUID(ANA), str(n))) for n in range(10_000)]
    handles = Handles()
    short = handles.shorten(" ".join(ids)).split()
    assert short[::-1] == Handles().shorten(" ".join(ids[::-1])).split()  # whichever came first
    assert handles.restore(short) == ids
    few = Handles(most=2)
    assert few.shorten(" ".join(ids[:3])).split() == short[:3]
    with pytest.raises(ToolError, match="not a known handle"):
        few.restore(short[0])


def test_a_tool_that_calls_another_gets_the_whole_result():
    seen = []

    async def watch(invocation, proceed):
        seen.append((result := await proceed(invocation)).text)
        return result

    @tool
    def first_id() -> str:
        """The first id."""
        return find_people.invoke()["people"][0]["id"]

    rules = {"find_people": ResultRule(fields=["total"], handles=True)}
    executor = Executor(with_lean_results([find_people, first_id], rules), [watch])
    assert call(executor, "first_id").text == ANA
    assert json.loads(seen[0]) == FOUND


def test_an_exact_name_wins_over_a_glob_and_other_settings_add_up():
    rules = {
        "find_people": ResultRule(format="markdown"),
        "*": ResultRule(format="xml", fields=["total"]),
    }
    catalog = with_lean_results([find_people], rules)
    assert call(Executor(catalog), "find_people").text == "- total: 2"
    assert with_lean_results(catalog) is catalog


@pytest.mark.parametrize("wrong", [{"max_tokens": 5}, {"format": "csv"}, {"fields": "id"}])
def test_a_wrong_rule_is_refused(wrong):
    with pytest.raises(DefinitionError, match=next(iter(wrong))):
        ResultRule(**wrong)
