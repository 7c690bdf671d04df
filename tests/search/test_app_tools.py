"""A tool that MCP Apps keeps for an app's view is never offered to a model, nor run by one."""

import json

import pytest

from toolhone import Agent, Catalog, ToolCall, ToolSpec, load, tool
from toolhone.adapter.adapter import Adapter
from toolhone.core.catalog import Layout
from toolhone.models import ScriptedModel
from toolhone.runtime import runnable
from toolhone.search import present

KINDS = ["flat", "top-k", "search"]


def seen_by(*visibility):
    return {"_meta": {"ui": {"visibility": list(visibility)}}}


@pytest.fixture
def ran():
    return []


@pytest.fixture
def catalog(ran):
    def named(name, extra):
        @tool(read_only=True)
        def function() -> str:
            """Show the cart."""
            ran.append(name)
            return "Done."

        return function.relabelled(name=name, extra=extra)

    tools = {"refresh_cart": seen_by("app"), "show_cart": seen_by("model", "app"), "help": {}}
    examples = {"refresh_cart": ["refresh my cart"], "show_cart": ["show my cart"]}
    return Catalog([named(*each) for each in tools.items()], examples=examples)


def laid_out(catalog, kind):
    return catalog.replace(layout=Layout(kind, k=1, pinned=("refresh_cart",), precedents=2))


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({}, True),
        ({"_meta": {"ui": {"resourceUri": "ui://cart"}}}, True),
        ({"_meta": {"ui": "odd"}}, True),
        (seen_by("model"), True),
        (seen_by("app"), False),
        (seen_by(), False),
        ({"_meta": {"ui": {"visibility": "app"}}}, False),
    ],
)
def test_only_a_visibility_without_the_model_hides(extra, expected):
    assert ToolSpec("t", extra=extra).for_model is expected


@pytest.mark.parametrize("kind", KINDS)
def test_an_agent_is_not_told_of_it_and_cannot_run_it(catalog, ran, kind):
    calls = [
        ToolCall("1", "refresh_cart", {}),
        ToolCall("2", "call_tool", {"name": "refresh_cart"}),
        ToolCall("3", "call_read_tool", {"name": "refresh_cart"}),
        ToolCall("4", "show_cart", {}),
    ]
    model = ScriptedModel([calls, "Done."])
    Agent(model, laid_out(catalog, kind)).run("refresh my cart")
    assert ran == ["show_cart"]
    assert "refresh_cart" not in repr(model.requests[0])


@pytest.mark.parametrize("kind", KINDS)
def test_no_layout_and_no_framework_holds_it(catalog, kind):
    catalog = laid_out(catalog, kind)
    assert "refresh_cart" not in present(catalog, "refresh my cart", in_use=["refresh_cart"])
    adapter = Adapter(catalog)
    assert "refresh_cart" not in adapter.operations | adapter.others


def test_a_host_of_apps_reaches_it_by_its_own_name_only(catalog, ran):
    ready = runnable(laid_out(catalog, "search"), apps=True)
    found, routed, direct = ready.executor.run(
        [
            ToolCall("1", "search_tools", {"query": "refresh_cart"}),
            ToolCall("2", "call_read_tool", {"name": "refresh_cart"}),
            ToolCall("3", "refresh_cart", {}),
        ]
    )
    assert "refresh_cart" not in found.text + repr(ready.catalog.specs)
    assert (routed.is_error, direct.is_error, ran) == (True, False, ["refresh_cart"])


def test_a_merge_or_an_export_does_not_bring_it_back(catalog, cli, tmp_path):
    specs = [spec.to_mcp() for spec in catalog.specs]
    (tmp_path / "tools.json").write_text(json.dumps({"tools": specs}))
    (plan := tmp_path / "plan.yaml").write_text(
        "sources: [tools.json]\nedits:\n  - merge: cart\n    description: The cart.\n"
        "    members: {refresh: refresh_cart, show: show_cart, help: help}\n"
    )
    exported = cli("export", plan, "--format", "anthropic").out
    for text in (repr(runnable(load(plan)).catalog.specs), exported):
        assert "show" in text and "refresh" not in text
