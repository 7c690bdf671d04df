import asyncio
import json
import logging

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from toolhone import Agent, Executor, InputError, Pipeline, ToolCall, ToolError, tool
from toolhone.core.tool import caller_name
from toolhone.execution.tracing import Tracer, read_trace
from toolhone.execution.tracing.span import Span, sibling_groups
from toolhone.execution.tracing.summary import Figures, SpanTree, recurring_sequences
from toolhone.models import ScriptedModel


@tool(read_only=True)
async def quote(room: str, api_key: str = "") -> dict:
    return {"room": room, "price": 6000}


@tool
async def book(room: str, price: int) -> str:
    if room == "Attic":
        raise ToolError("Attic is taken")
    return "booked"


reserve = Pipeline([quote, book]).as_tool("reserve")
TOOLS = [quote, book, reserve]


def run(tracer, name="reserve", **arguments):
    return Executor(TOOLS, [tracer]).run([ToolCall("c1", name, arguments)])[0]


def run_agent(tracer, prompt, *turns):
    Agent(ScriptedModel([*turns, "Done."]), TOOLS, middleware=[tracer]).run(prompt)


def quoting(room="Focus"):
    return ToolCall("q", "quote", {"room": room})


def booking(price, room="Focus"):
    return ToolCall("b", "book", {"room": room, "price": price})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.jsonl"


def test_spans_nest_and_hold_no_content_by_default(path):
    run(Tracer(path), room="Attic")
    first, second, outer = read_trace(path)
    assert [first.name, second.name, outer.name] == ["quote", "book", "reserve"]
    assert first.parent_id == second.parent_id == outer.span_id
    assert first.trace_id == outer.trace_id
    assert (first.failure, second.failure, outer.call_id) == (None, "tool_error", "c1")
    assert first.result_tokens > 5
    assert "Attic" not in path.read_text()


def test_recording_keeps_content_but_no_secret(path, monkeypatch):
    monkeypatch.setenv("ROOMS_TOKEN", 'hunter"22')
    run(Tracer(path, record=True), "quote", room='Sala ñ hunter"22', api_key="abc")
    [span] = read_trace(path)
    assert span.arguments == {"room": "Sala ñ [redacted]", "api_key": "[redacted]"}
    assert span.result == '{"room":"Sala ñ [redacted]","price":6000}'


def test_an_agent_run_is_the_parent_and_numbers_its_turns(path):
    run_agent(Tracer(path, record=True), "Book Focus", [quoting()], [booking(6000)])
    first, second, agent = read_trace(path)
    assert (agent.kind, agent.prompt) == ("agent", "Book Focus")
    assert [(s.parent_id, s.turn) for s in (first, second)] == [(agent.span_id, n) for n in (1, 2)]


@pytest.mark.parametrize(
    ("prompt", "turns", "linked"),
    [
        ("Book it", [[quoting()], [booking(6000)]], True),
        ("Book it", [[quoting()], [booking(600)]], False),
        ("Book it for 6000", [[quoting()], [booking(6000)]], False),
        ("Book it", [[quoting(), booking(6000)]], False),
    ],
    ids=["from the result", "only echoed or part of a number", "from the prompt", "same turn"],
)
def test_a_span_says_which_result_its_input_came_from(prompt, turns, linked):
    spans = []
    run_agent(Tracer(on_span=spans.append), prompt, *turns)
    assert spans[1].inputs_from == ((spans[0].span_id,) if linked else ())


def test_structured_logging(caplog):
    with caplog.at_level(logging.INFO, "toolhone.trace"):
        run(Tracer(log=True), room="Focus")
    assert [record.span["name"] for record in caplog.records] == ["quote", "book", "reserve"]
    assert caplog.records[0].span["parent_id"] == caplog.records[2].span["span_id"]


@pytest.mark.parametrize("record", [False, True])
def test_opentelemetry(record, path):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with provider.get_tracer("app").start_as_current_span("request"):
        run(Tracer(path, otel=provider, record=record), room="Attic")
    first, second, outer, request = exporter.get_finished_spans()
    assert (first.name, first.parent.span_id) == ("execute_tool quote", outer.context.span_id)
    assert outer.parent.span_id == request.context.span_id
    assert outer.attributes["gen_ai.operation.name"] == "execute_tool"
    assert outer.attributes["gen_ai.tool.name"] == "reserve"
    assert outer.attributes["gen_ai.tool.call.id"] == "c1"
    assert (second.attributes["error.type"], second.status.is_ok) == ("tool_error", False)
    assert ("Attic" in first.to_json() + second.to_json()) is record
    assert int(next(read_trace(path)).span_id, 16) == first.context.span_id


def test_a_cancelled_call_still_ends_its_span():
    @tool
    async def hang() -> None:
        await asyncio.Event().wait()

    spans = []
    calls = Executor([hang], [Tracer(on_span=spans.append)]).arun([ToolCall("1", "hang")])
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(calls, 0.05))
    assert spans[0].failure == "cancelled"


def test_a_broken_sink_fails_no_call():
    assert run(Tracer(on_span=lambda span: 1 / 0), room="Focus").value == "booked"


def test_a_span_cut_short_by_a_kill_costs_only_itself(path, caplog):
    path.write_text('{"version":1,"kind":"to')
    run(Tracer(path), "quote", room="Focus")
    assert [span.name for span in read_trace(path)] == ["quote"]
    assert "trace.jsonl:1: left out" in caplog.text


def test_another_file_is_never_appended_to(path):
    path.write_text("version: 1\n")
    with pytest.raises(InputError, match="not a trace"):
        Tracer(path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"version": 2}', "Upgrade toolhone"),
        ('{"query": "x"}', "no version"),
        ('{"version": 1, "name": "a", "span_id": "1", "start": "noon"}', "start"),
        ('{"version": 1, "name": "a", "span_id": "1", "start": 1, "seconds": NaN}', "seconds"),
        ("hello", "not JSON"),
    ],
)
def test_bad_files_are_refused_with_the_line(path, line, message):
    path.write_text(f"\n{line}\n")
    with pytest.raises(InputError, match=f"trace.jsonl:2:.*{message}"):
        list(read_trace(path))


def test_the_stored_sample_opens(repo):
    spans = list(read_trace(repo / "tests" / "formats" / "trace-v1.jsonl"))
    assert [span.name for span in spans] == ["quote", "book", "agent"]
    assert spans[1].inputs_from == (spans[0].span_id,)
    assert spans[2].prompt == "Book Focus"


def test_the_command_shows_tree_figures_and_sequences(cli, path):
    tracer = Tracer(path, record=True)
    for room in ("Focus", "Loft", "Den", "Attic"):
        run_agent(tracer, "Book \x1b[2J[bold]", [quoting(room)], [booking(6000, room)])
    shown = cli("trace", path, "--last", "1").out
    assert "\x1b" not in shown
    assert [line.split()[0] for line in shown.splitlines()[1:4]] == ["agent", "quote", "book"]
    assert "FAILED: tool_error" in shown
    assert "quote -> book" in shown
    report = cli("trace", path, "--json").json
    assert [(t["name"], t["calls"], t["error_rate"]) for t in report["tools"]] == [
        ("book", 4, 0.25),
        ("quote", 4, 0),
    ]
    steps = [["quote"], ["book"]]
    assert report["sequences"] == [{"steps": steps, "times": 3, "chained": 3, "turns_saved": 3}]


def session(names, gap=1, **fields):
    return [Span(name=n, span_id=str(i), start=i * gap, **fields) for i, n in enumerate(names)]


def test_latency_percentiles():
    spans = session("a" * 100)
    for n, span in enumerate(spans, 1):
        span.seconds = span.result_tokens = n
    figures = Figures()
    assert len(list(figures.counting(spans[::-1]))) == figures.spans
    [tool] = figures.tools
    assert (tool.median_seconds, tool.p95_seconds, tool.mean_result_tokens) == (50, 95, 50.5)


def test_a_sequence_is_reported_once_without_its_parts_or_rotations():
    [found] = recurring_sequences(session("srrrw" * 4 + "xy"))
    assert (json.dumps(found.steps), found.turns_saved) == ('[["s"], ["r"], ["w"]]', 16)


def test_calls_far_apart_or_inside_a_tool_are_no_sequence():
    assert recurring_sequences(session("ab" * 5, gap=1000)) == []
    assert recurring_sequences(session("ab" * 5, parent_id="composite")) == []


def test_a_very_deep_tree_is_walked():
    spans = [Span(name="t", span_id=str(n), parent_id=str(n - 1), start=n) for n in range(10_000)]
    tree = SpanTree(spans)
    assert max(depth for depth, _ in tree.walk(*tree.roots)) == 9999


def test_a_recorded_run_holds_the_request_and_each_call_in_order(path):
    together = [quoting("Focus"), ToolCall("x", "cancel", {"room": "Attic"})]
    run_agent(Tracer(path, record=True), "Book Focus", together, booking(6000))
    *_, agent = spans = list(read_trace(path))
    calls = sibling_groups(spans)[agent.span_id]
    assert agent.prompt == "Book Focus"
    assert [(c.turn, c.name, c.arguments, c.result or c.failure) for c in calls] == [
        (1, "quote", {"room": "Focus"}, '{"room":"Focus","price":6000}'),
        (1, "cancel", {"room": "Attic"}, "unknown_tool"),
        (2, "book", {"room": "Focus", "price": 6000}, "booked"),
    ]


def test_each_caller_has_a_name_and_a_session_in_the_trace(path):
    tracer = Tracer(path)
    for caller in ("ana", "luis", "ana"):
        token = caller_name.set(caller)
        run(tracer, "quote", room="Focus")
        caller_name.reset(token)
    first, second, third = read_trace(path)
    assert (first.caller, second.caller) == ("ana", "luis")
    assert first.session == third.session != second.session
