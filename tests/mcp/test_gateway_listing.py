"""What is listed is what a client can use, and each address in it leads to its own server."""

import json

import pytest
from mcp.server.apps import APP_MIME_TYPE

from toolhone.mcp.gateway.addresses import Addresses
from toolhone.schema.faults import without_faults

VIEW = "ui://app/main.html"


def app(name):
    meta = {"ui": {"resourceUri": VIEW, "prefersBorder": True}, "openai/outputTemplate": VIEW}
    return {"name": name, "inputSchema": {"type": "object"}, "_meta": meta}


@pytest.fixture(scope="module")
def gateway(shared_bench):
    bench = shared_bench()
    odd = [
        {"name": "research", "inputSchema": {}, "execution": {"taskSupport": "required"}},
        {"name": "skim", "inputSchema": {}, "execution": {"taskSupport": "optional"}},
        {
            "name": "book",
            "inputSchema": {"properties": {"nights": {"type": "integer", "multipleOf": -1}}},
            "outputSchema": {"type": "object", "properties": {"on": {"type": "fecha"}}},
        },
    ]
    maps = bench.fake("maps", tools=[app("show_map"), *odd])
    charts = bench.fake("charts", "modern", tools=[app("show_chart")])
    return bench.serve(bench.config(maps.entry(), charts.entry()))


def read(gateway, uri):
    return gateway.result("resources/read", uri=uri)["contents"][0]["text"]


def test_a_tool_that_runs_only_as_a_task_is_withheld_and_named(gateway):
    assert {"research", "skim"} & gateway.tools().keys() == {"skim"}
    assert gateway.error("tools/call", name="research")["code"] == -32602
    assert "research is withheld" in gateway.log


def test_a_keyword_that_is_not_valid_is_left_out_and_named(gateway):
    book = gateway.tools()["book"]
    assert book["inputSchema"]["properties"] == {"nights": {"type": "integer"}}
    assert "outputSchema" not in book
    assert "book is listed without properties.nights.multipleOf" in gateway.log
    assert '"nights": 2' in gateway.text("book", nights=2)


@pytest.mark.parametrize(
    ("given", "listed"),
    [
        ({"type": "date", "description": "When."}, {"description": "When."}),
        ({"type": ["string", "date"]}, {}),
        ({"type": "number", "exclusiveMinimum": True}, {"type": "number"}),
        ({"anyOf": [{"type": "null"}, {"type": "día"}]}, {"anyOf": [{"type": "null"}, {}]}),
        ({"type": "array", "items": [{"type": "string"}]}, {"type": "array"}),
        ({"enum": "a,b", "required": [1]}, {}),
        ("a date", {}),
        ({"type": "string", "format": "fecha"}, {"type": "string", "format": "fecha"}),
    ],
)
def test_a_repair_keeps_the_parameter_and_all_that_is_valid(given, listed):
    schema = {"type": "object", "properties": {"v": given}, "required": ["v"]}
    assert without_faults(schema)[0] == schema | {"properties": {"v": listed}}


@pytest.mark.parametrize(("tool", "server"), [("show_map", "maps"), ("show_chart", "charts")])
def test_a_view_is_its_own_servers(gateway, tool, server):
    meta, public = gateway.tools()[tool]["_meta"], f"ui://{server}+app/main.html"
    assert meta["ui"] == {"resourceUri": public, "prefersBorder": True}
    assert meta["openai/outputTemplate"] == public
    assert read(gateway, public) == f"{VIEW} of {server}"


@pytest.mark.parametrize("own", ["shared://map", "shared://page/3", "shared://never-listed"])
def test_a_link_leads_to_the_server_that_gave_it(gateway, own):
    blocks = [
        {"type": "resource_link", "uri": own, "name": "n"},
        {"type": "resource", "resource": {"uri": own, "text": "t"}},
    ]
    given = {}
    for server in ("charts", "maps"):
        link, embedded = gateway.call(f"{server}_reply", content=blocks)["content"]
        assert link["uri"] == embedded["resource"]["uri"]
        given[server] = link["uri"]
    assert {server: read(gateway, uri) for server, uri in given.items()} == {
        server: f"{own} of {server}" for server in given
    }


@pytest.mark.parametrize("own", ["shared://map", "shared://page/4", "shared://guessed"])
def test_an_address_that_two_servers_have_is_refused(gateway, own):
    message = gateway.error("resources/read", uri=own)["message"]
    assert f"maps+{own}, charts+{own}" in message


def test_an_address_that_went_out_never_passes_to_another_server():
    addresses, sources = Addresses(), ["my_db", "my-db", "año", "日本", "中国"]
    for source in sources:
        addresses.admit(source)
    for own in ("db://1", "ui://app/a", "my-db+db://2"):
        given = [addresses.public(source, own, False) for source in sources]
        assert list(map(addresses.owner, given)) == [(source, own) for source in sources]


APP_HOST = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": [APP_MIME_TYPE]}}}


def chart_server(bench):
    zoom = app("zoom_chart") | {"description": "Zoom the chart."}
    zoom["_meta"]["ui"]["visibility"] = ["app"]
    return bench.config(bench.fake("charts", "bare", tools=[app("show_chart"), zoom]).entry())


def test_an_apps_own_tool_is_listed_to_its_hosts_and_never_offered_to_a_model(bench):
    gateway = bench.serve(chart_server(bench), "--layout", "search", revision="2026-07-28")
    assert "zoom_chart" not in gateway.tools()
    gateway.capabilities = APP_HOST
    assert gateway.tools()["zoom_chart"]["_meta"]["ui"]["visibility"] == ["app"]
    assert "zoom_chart" in gateway.text("zoom_chart")
    found = json.loads(gateway.text("search_tools", query="zoom_chart"))["tools"]
    assert [tool["name"] for tool in found] == ["show_chart"]
    gateway.failure("call_destructive_tool", name="zoom_chart")


def test_the_flat_layout_lists_an_apps_own_tool_unless_the_client_is_known_to_host_none(bench):
    config = chart_server(bench)
    on_http = bench.start(config, "--http", "0")
    assert list(bench.serve(config).tools()) == ["show_chart"]
    assert on_http.client().tools() == ["show_chart", "zoom_chart"]
