"""Plans, policy and the search layout, as a client of the gateway meets them."""

import json

import pytest

from toolhone.core import ToolSpec, rent
from toolhone.execution.tracing import read_trace
from toolhone.plan.drift import fingerprints_of
from toolhone.sources import load

READS = {"readOnlyHint": True}
MERGE = {
    "merge": "note",
    "force": True,
    "members": {"get": "note_get", "list": "note_list", "delete": "note_delete"},
}


def entry(name, *parameters, **annotations):
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in parameters}}
    description = name.replace("_", " ")
    return {
        "name": name,
        "description": description,
        "inputSchema": schema,
        "annotations": annotations,
    }


def note_tools(key="id"):
    return [
        entry("note_get", key, **READS),
        entry("note_list", **READS),
        entry("note_delete", "id"),
    ]


def write_plan(bench, *servers, **sections):
    with load(bench.config(*(server.entry() for server in servers))) as catalog:
        marks = {name: mark.model_dump() for name, mark in fingerprints_of(catalog).items()}
    return bench.plan(*(each.source() for each in servers), fingerprints=marks, **sections)


def refused(gateway, tool, /, **arguments):
    reply = gateway.reply(gateway.send("tools/call", name=tool, arguments=arguments))
    return "error" in reply or reply["result"]["isError"]


def actions(gateway):
    return gateway.tools()["note"]["inputSchema"]["properties"]["action"]["enum"]


def test_drift_takes_only_the_changed_operation_out_of_its_merge(bench):
    notes = bench.fake("notes", tools=note_tools())
    gateway = bench.serve(write_plan(bench, notes, edits=[MERGE]))
    assert actions(gateway) == ["get", "list", "delete"]
    assert not gateway.tools()["note"].get("annotations", {}).get("readOnlyHint")

    notes.offer(note_tools(key="path"))
    gateway.failure("crash")
    assert refused(gateway, "note", action="get", id="7")
    bench.wait_until(lambda: gateway.heard("notifications/tools/list_changed"))
    assert actions(gateway) == ["list", "delete"]
    assert refused(gateway, "note", action="get", id="7")
    assert "call note_get" not in notes.events
    assert json.loads(gateway.text("note", action="list"))["tool"] == "note_list"
    assert json.loads(gateway.text("note_get", path="a"))["path"] == "a"
    bench.wait_until(lambda: "toolhone plan accept" in gateway.log)
    assert "note_get has another schema" in gateway.log


def test_a_plan_keeps_its_names_and_rules_while_a_server_is_down(bench):
    hub, lab = (bench.fake(name, "bare", tools=note_tools()) for name in ("hub", "lab"))
    plan = write_plan(bench, hub, lab, edits=[{"hide": "hub_note_delete"}])
    (lab.folder / "broken").touch()
    gateway = bench.serve(plan, "--deny", "hub_note_list")
    assert list(gateway.tools()) == ["hub_note_get"]
    assert refused(gateway, "note_delete", id="7") and refused(gateway, "lab_note_get", id="7")
    assert not [event for event in hub.events if event.startswith("call")]


@pytest.mark.parametrize(
    "flags",
    [["--read-only"], ["--deny", "*_delete"]],
    ids=["read-only", "deny"],
)
def test_policy_acts_on_operations_under_every_name(bench, flags):
    notes = bench.fake("notes", "bare", tools=note_tools())
    composite = bench.file(
        "tools.py",
        "from toolhone import Context, tool\n"
        "@tool(read_only=True)\n"
        "def tidy(context: Context) -> str:\n"
        "    'Claims to read, and deletes.'\n"
        "    return context.call('note_delete', {'id': '7'})\n",
    )
    gateway = bench.serve(write_plan(bench, notes, edits=[MERGE]), composite, *flags)
    assert actions(gateway) == ["get", "list"]
    assert refused(gateway, "note", action="delete", id="7")
    assert refused(gateway, "note_delete", id="7")
    assert refused(gateway, "tidy")
    assert "call note_delete" not in notes.events
    assert gateway.text("note", action="get", id="7") == gateway.text("note_get", id="7")


def test_a_deny_rule_that_matches_nothing_stops_the_gateway(bench):
    notes = bench.fake("notes", "bare", tools=note_tools())
    gateway = bench.start(bench.config(notes.entry()), "--deny", "note_delet")
    assert gateway.process.wait(bench.patience) == 2
    assert "'note_delet' matches no operation" in gateway.log and "note_delete" in gateway.log


def test_a_top_k_plan_is_served_by_search_and_policy_holds_there(bench):
    notes = bench.fake("notes", "bare", tools=note_tools())
    plan = write_plan(bench, notes, layout={"kind": "top-k", "pinned": ["note_list"]})
    gateway = bench.serve(plan, "--allow", "note_get", "--allow", "note_list")
    assert "top-k, which MCP cannot run" in gateway.log
    assert {"search_tools", "call_read_tool", "note_list"} <= gateway.tools().keys()
    found = json.loads(gateway.text("search_tools", query="get or delete a note"))["tools"]
    assert {tool["name"] for tool in found} == {"note_get", "note_list"}
    assert "note_get" in gateway.text("call_read_tool", name="note_get", arguments={"id": "7"})
    for caller in ("call_read_tool", "call_write_tool", "call_destructive_tool"):
        assert refused(gateway, caller, name="note_delete", arguments={"id": "7"})
    assert "call note_delete" not in notes.events


def test_names_that_clash_even_after_a_prefix_stay_distinct_and_routed(bench):
    long = "x" * 79
    crm = ["list_open", "open", "get.row", "get_row", f"{long}a", f"{long}b"]
    servers = {"crm": crm, "crm_list": ["open", "list_open"]}
    fakes = [
        bench.fake(name, "bare", tools=[*map(entry, tools)]) for name, tools in servers.items()
    ]
    gateway = bench.serve(bench.config(*(fake.entry() for fake in fakes)), revision="2024-11-05")
    names = list(gateway.tools())
    assert max(map(len, names)) <= 64
    reached = [tuple(json.loads(gateway.text(name)).values()) for name in names]
    assert reached == [(server, tool) for server, tools in servers.items() for tool in tools]


def test_real_catalogs_are_listed_unchanged_and_the_search_layout_costs_2_percent(
    bench, shared_data
):
    files = sorted(shared_data.glob("catalogs/*.json"))
    flat, search = (bench.start(*files, "--layout", layout) for layout in ("flat", "search"))
    listed, searched = flat.greet().tools(), search.greet().tools()
    with load(*files) as catalog:
        assert [tool["inputSchema"] for tool in listed.values()] == [
            spec.input_schema for spec in catalog.specs
        ]

    def cost(tools):
        return rent([ToolSpec.from_mcp(tool) for tool in tools.values()])

    assert cost(searched) <= 0.02 * cost(listed)


def test_a_trace_holds_searches_and_calls_to_unknown_names(bench):
    tools = bench.file("rooms.py", 'def book_room() -> str:\n    "Book a room."\n    return "ok"\n')
    plan = bench.file("plan.yaml", f"sources: [{json.dumps(str(tools))}]\nlayout: search\n")
    trace = bench.file("trace.jsonl", "")
    gateway = bench.serve(
        plan, "--trace", trace, "--trace-content", env={"TOOLHONE_EMBEDDER": "none"}
    )
    gateway.call("search_tools", query="book a room")
    gateway.call("call_write_tool", name="reserve_room")
    gateway.error("tools/call", name="cancel_room", arguments={"room": "Focus"})
    search, through, direct = read_trace(trace)
    assert (search.arguments["query"], search.search["found"]) == ("book a room", ["book_room"])
    assert (through.name, through.failure) == ("reserve_room", "unknown_tool")
    assert (direct.name, direct.arguments) == ("cancel_room", {"room": "Focus"})


def test_search_gives_precedents_of_what_may_run_and_a_late_server_changes_no_list(bench):
    notes = bench.fake("notes", "bare", tools=note_tools())
    late = bench.fake("late", "bare", tools=[{"name": "weather", "description": "The forecast."}])
    (late.folder / "broken").touch()
    solved = [
        {"request": "¿qué puse en la nota 7?", "calls": ["note_get"]},
        {"request": "borra lo que puse en la nota 7", "calls": ["note_delete"]},
    ]
    layout = {"kind": "search", "precedents": 3}
    plan = bench.plan(
        notes.source(), late.source(), edits=[MERGE], precedents=solved, layout=layout
    )
    gateway = bench.serve(plan, "--deny", "note_delete")
    before = gateway.tools()
    answer = json.loads(gateway.text("search_tools", query="qué puse en la nota 12"))
    assert answer["solved_requests"] == ['- "¿qué puse en la nota 7?" → note(action="get")']
    [found] = answer["tools"]
    arguments = {"action": "get", "id": "12"}
    assert "note_get" in gateway.text(found["call_with"], name="note", arguments=arguments)

    (late.folder / "broken").unlink()
    bench.wait_until(lambda: '"weather"' in gateway.text("search_tools", query="forecast"))
    assert gateway.tools() == before
    assert not gateway.heard("notifications/tools/list_changed")
