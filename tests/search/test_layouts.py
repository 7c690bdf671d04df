import json

import pytest

from toolhone import Catalog, Executor, ToolCall, tool
from toolhone.core.catalog import Layout, Precedent
from toolhone.execution import Policy, restrict
from toolhone.search import present


@tool(read_only=True)
def get_forecast(city: str) -> str:
    """Get the weather forecast for a city."""
    return f"Sunny in {city}."


@tool(destructive=True)
def drop_table(table: str) -> str:
    """Drop a database table."""
    return "Dropped."


@tool
def send_email(to: str) -> str:
    """Send an email."""
    return "Sent."


def laid_out(kind, tools=(get_forecast, drop_table, send_email), **options):
    return Catalog(tools).replace(layout=Layout(kind=kind, **options))


def call(catalog, tool_name, **arguments):
    return Executor(catalog).run([ToolCall("1", tool_name, arguments)])[0]


def test_without_sources_the_search_layout_does_not_change_with_the_catalog():
    assert present(laid_out("search")).specs == present(laid_out("search", [send_email])).specs


def test_search_gives_the_schema_and_the_tool_that_runs_it():
    shown = present(laid_out("search"))
    found = call(shown, "search_tools", query="weather forecast", limit=1).text
    assert all(word in found for word in ("get_forecast", "city", "call_read_tool"))
    result = call(shown, "call_read_tool", name="get_forecast", arguments={"city": "Lima"})
    assert result.text == "Sunny in Lima."


@pytest.mark.parametrize("caller", ["call_read_tool", "call_write_tool"])
def test_a_milder_call_tool_does_not_run_a_destructive_one(caller):
    result = call(present(laid_out("search")), caller, name="drop_table", arguments={"table": "t"})
    assert result.is_error and "call_destructive_tool" in result.text


def test_a_rejected_call_returns_the_schema():
    shown = present(laid_out("search"))
    result = call(shown, "call_read_tool", name="get_forecast", arguments={"town": "Lima"})
    assert result.is_error and '"city"' in result.text


def test_a_policy_holds_through_search():
    shown = present(restrict(laid_out("search"), Policy(read_only=True)))
    assert shown.names == ["search_tools", "call_read_tool"]
    assert "drop_table" not in json.dumps(call(shown, "search_tools", query="drop table").text)
    assert call(shown, "drop_table", table="t").is_error


def test_top_k_shows_the_pinned_the_best_and_a_way_out():
    shown = present(laid_out("top-k", k=1, pinned=("send_email",)), "the weather in Lima")
    assert shown.names == ["send_email", "get_forecast", "search_tools", "call_tool"]
    assert call(shown, "call_tool", name="drop_table", arguments={"table": "t"}).text == "Dropped."


def test_top_k_shows_the_tools_of_the_precedents():
    solved = [Precedent("the weather in Quito", (("drop_table", {}),))]
    catalog = laid_out("top-k", k=1, precedents=1).replace(precedents=solved)
    assert {"get_forecast", "drop_table"} <= set(present(catalog, "the weather in Lima").names)


def test_tools_in_use_are_added_without_moving_the_others():
    catalog = laid_out("top-k", k=1)
    used = ["send_email", "search_tools", "get_forecast", "drop_table"]
    shown = present(catalog, "the weather in Lima", in_use=used)
    assert shown.names[:-2] == ["get_forecast", "drop_table", "send_email"]
