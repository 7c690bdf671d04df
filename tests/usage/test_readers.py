"""One conversation, as each format writes it: two calls at once, of which one fails."""

import gzip
import json
import sqlite3
import tracemalloc

import pytest

from toolhone import Catalog, InputError, ToolSpec
from toolhone.schema.validate import SchemaTool
from toolhone.usage.logs import Logs
from toolhone.usage.prices import Tokens
from toolhone.usage.readers import reader

ASKED, ANSWER = "¿Qué pidió Ñandú?", "Dos cajas."
CALLS = [("a", {"id": 1}, "2 cajas", False), ("b", {"id": 2}, "Error: no existe", True)]
USED = Tokens(1200, 30, 1000, 0)
ANTHROPIC = {"input_tokens": 200, "output_tokens": 30, "cache_read_input_tokens": 1000}
ANTHROPIC["cache_creation"] = {"ephemeral_5m_input_tokens": 0}
OPENAI = {
    "prompt_tokens": "1200",
    "completion_tokens": 30,
    "prompt_tokens_details": {"cached_tokens": 1000},
}


def at(second):
    return f"2026-03-01T10:00:0{second}Z"


def anthropic(name="get_order"):
    uses = [{"type": "tool_use", "id": i, "name": name, "input": a} for i, a, _, _ in CALLS]
    results = [
        {"type": "tool_result", "tool_use_id": i, "content": text, "is_error": failed}
        for i, _, text, failed in CALLS
    ]
    said = [ASKED, uses, results, [{"type": "text", "text": ANSWER}]]
    return [{"role": ("user", "assistant")[n % 2], "content": c} for n, c in enumerate(said)]


def openai():
    uses = [
        {"id": i, "function": {"name": "get_order", "arguments": json.dumps(a)}}
        for i, a, _, _ in CALLS
    ]
    return [
        {"role": "user", "content": ASKED},
        {"role": "assistant", "content": None, "tool_calls": uses},
        *({"role": "tool", "tool_call_id": i, "content": text} for i, _, text, _ in CALLS),
        {"role": "assistant", "content": ANSWER},
    ]


def openai_requests():
    said = openai()
    return [
        {
            "request": {"messages": said[:n]},
            "response": {"choices": [{"message": said[n]}], "usage": OPENAI},
        }
        for n in (1, 4)
    ]


def claude_code():
    user, uses, results, answer = anthropic("mcp__shop__get_order")
    reply = {"id": "m1", "role": "assistant", "usage": ANTHROPIC}
    # A reply is a row for each block, and a result may come between them.
    messages = [
        {"role": "user", "content": "<command-name>/clear</command-name>"},
        user,
        reply | {"content": uses["content"][:1]},
        results | {"content": results["content"][:1]},
        reply | {"content": uses["content"][1:]},
        results | {"content": results["content"][1:]},
        answer | {"id": "m2"},
    ]
    rows = [
        {"type": m["role"], "message": m, "sessionId": "s", "timestamp": at(n)}
        for n, m in enumerate(messages)
    ]
    return [{"type": "api-request", "sessionId": "s", "messages": [user]}, *rows]


def codex():
    def item(**payload):
        return {"type": "response_item", "payload": payload}

    def event(**payload):
        return {"type": "event_msg", "payload": payload}

    def says(role, text):
        return item(type="message", role=role, content=[{"type": "input_text", "text": text}])

    counts = {"input_tokens": 1200, "output_tokens": 30, "cached_input_tokens": 1000}
    call = {"type": "McpToolCall", "server": "shop", "tool": "get_order"}
    return [
        says("user", "<environment_context>x</environment_context>"),
        says("user", ASKED),
        item(type="custom_tool_call", call_id="x", name="exec", input="text(await ...)"),
        event(type="token_count", info={"last_token_usage": counts}),
        *(
            event(type="item_completed", item=call | {"id": i, "arguments": a, "result": result})
            for i, a, text, failed in CALLS
            for result in [{"content": [{"type": "text", "text": text}], "isError": failed}]
        ),
        item(type="custom_tool_call_output", call_id="x", output="2 cajas"),
        says("assistant", ANSWER),
    ]


def gemini():
    uses = [
        {
            "id": i,
            "name": "mcp_shop_get_order",
            "args": a,
            "status": "error" if failed else "success",
        }
        | {"result": [{"functionResponse": {"response": {"output": text}}}]}
        for i, a, text, failed in CALLS
    ]
    reply = {"id": "2", "type": "gemini", "timestamp": at(1), "content": ""}
    return [
        {"sessionId": "s", "projectHash": "p"},
        {"id": "0", "type": "user", "timestamp": at(0), "content": "Taken back"},
        {"$rewindTo": "0"},
        {"id": "1", "type": "user", "timestamp": at(0), "content": [{"text": ASKED}]},
        reply,
        {"$set": {"lastUpdated": at(1)}},
        reply | {"toolCalls": uses, "tokens": {"input": 1200, "output": 30, "cached": 1000}},
        {"id": "3", "type": "gemini", "timestamp": at(2), "content": ANSWER},
    ]


def opencode():
    states = [
        {"status": "error" if failed else "completed", "input": a, "output": text, "error": text}
        for _, a, text, failed in CALLS
    ]
    uses = [
        {"type": "tool", "tool": "shop_get_order", "callID": str(n), "state": s}
        for n, s in enumerate(states)
    ]
    tokens = {"input": 200, "output": 30, "cache": {"read": 1000}}
    messages = [
        {"info": {"id": "1", "role": "user"}, "parts": [{"type": "text", "text": ASKED}]},
        {"info": {"id": "2", "role": "assistant", "tokens": tokens}, "parts": uses},
        {"info": {"id": "3", "role": "assistant"}, "parts": [{"type": "text", "text": ANSWER}]},
    ]
    return [{"info": {"id": "s"}, "messages": messages}]


def atif():
    uses = [
        {"tool_call_id": i, "function_name": "get_order", "arguments": a} for i, a, _, _ in CALLS
    ]
    seen = {"results": [{"source_call_id": i, "content": text} for i, _, text, _ in CALLS]}
    metrics = {"prompt_tokens": 1200, "completion_tokens": 30, "cached_tokens": 1000}
    steps = [
        {"source": "user", "message": ASKED},
        {"source": "agent", "tool_calls": uses, "observation": seen, "metrics": metrics},
        {"source": "agent", "message": ANSWER},
    ]
    return [{"schema_version": "ATIF-v1.7", "steps": steps}]


def steps():
    """As a tracer sees it, the last to start first: kind, start, input, output and failure."""
    said = openai()
    tools = [("tool", 2, arguments, text, failed) for _, arguments, text, failed in CALLS]
    return [
        ("model", 4, said[:4], said[4:], False),
        *tools[::-1],
        ("model", 1, said[:1], said[1:2], False),
    ]


def otlp():
    def span(number, kind, start, given, gave, failed):
        if kind == "tool":
            values = {"operation.name": "execute_tool", "tool.name": "get_order"}
            values |= {"tool.call.arguments": json.dumps(given), "tool.call.result": gave}
        else:
            values = {"operation.name": "chat", "input.messages": json.dumps(given)}
            values |= {"output.messages": json.dumps(gave), "usage.input_tokens": "1200"}
            values |= {"usage.output_tokens": "30", "usage.cache_read.input_tokens": "1000"}
        pairs = [{"key": f"gen_ai.{k}", "value": {"stringValue": v}} for k, v in values.items()]
        times = {"startTimeUnixNano": f"177000000{start}000000000", "status": {"code": 2 * failed}}
        return {"traceId": "t", "spanId": str(number), "name": kind, "attributes": pairs} | times

    spans = [span(number, *step) for number, step in enumerate(steps())]
    return [{"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}]


def openinference():
    def numbered(side, messages):
        return {
            f"llm.{side}_messages.{n}.message.{key}": value
            for n, message in enumerate(messages)
            for key, value in message.items()
        }

    counts = {"prompt": 1200, "completion": 30, "prompt_details.cache_read": 1000}
    spans = []
    for number, (kind, start, given, gave, failed) in enumerate(steps()):
        values = {
            "openinference.span.kind": "TOOL",
            "input.value": json.dumps(given),
            "output.value": gave,
        }
        if kind == "model":
            values = (
                {"openinference.span.kind": "LLM"}
                | numbered("input", given)
                | numbered("output", gave)
            )
            values |= {f"llm.token_count.{key}": count for key, count in counts.items()}
        spans.append(
            {"name": "get_order", "context": {"trace_id": "t", "span_id": str(number)}}
            | {
                "start_time": at(start),
                "status_code": "ERROR" if failed else "OK",
                "attributes": values,
            }
        )
    return spans


def langfuse():
    seen = [
        {"id": str(n), "type": "TOOL" if kind == "tool" else "GENERATION", "name": "get_order"}
        | {"startTime": at(start), "input": json.dumps(given), "output": json.dumps(gave)}
        | {"level": "ERROR" if failed else "DEFAULT"}
        | {"usageDetails": {"input": 200, "input_cache_read": 1000, "output": 30}}
        for n, (kind, start, given, gave, failed) in enumerate(steps())
    ]
    return [{"id": "t", "timestamp": at(0), "observations": seen}]


def langsmith():
    runs = [
        {
            "id": str(n),
            "run_type": "llm",
            "name": "chat",
            "start_time": at(start),
            "end_time": at(start),
        }
        | {
            "inputs": {"messages": given},
            "outputs": {"choices": [{"message": gave[0]}], "usage": OPENAI},
        }
        | ({"run_type": "tool", "name": "get_order", "inputs": given} if kind == "tool" else {})
        | (
            {"outputs": {"output": gave}, "error": gave if failed else None}
            if kind == "tool"
            else {}
        )
        for n, (kind, start, given, gave, failed) in enumerate(steps())
    ]
    return [
        {"id": "t", "run_type": "chain", "name": "agent", "start_time": at(0), "child_runs": runs}
    ]


WITH_USAGE = [
    claude_code,
    codex,
    gemini,
    opencode,
    atif,
    otlp,
    openinference,
    langfuse,
    langsmith,
    openai_requests,
]


def shop(*more):
    sources = [("shop", "get_order"), ("files", "read_file"), *more]
    return Catalog(SchemaTool(ToolSpec(name, "")).relabelled(source=each) for each, name in sources)


def as_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def as_a_document(records):
    return json.dumps(records[0] if len(records) == 1 else records, indent=2, ensure_ascii=False)


def check(transcript):
    (exchange,) = transcript.exchanges
    calls, answer = exchange.turns
    assert (exchange.request, answer.text) == (ASKED, ANSWER)
    outcomes = [(c.name, c.arguments["id"], c.result, c.failure) for c in calls.calls]
    assert sorted(outcomes) == [
        ("get_order", 1, "2 cajas", None),
        ("get_order", 2, None, "tool_error"),
    ]
    return calls


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("saved", [as_lines, as_a_document])
@pytest.mark.parametrize("written", [*WITH_USAGE, openai, anthropic])
def test_every_format_gives_the_same_conversation(tmp_path, written, saved, encoding):
    (tmp_path / "log.json").write_text(saved(written()), encoding, newline="\r\n")

    (transcript,) = logs = Logs([tmp_path], shop())

    assert check(transcript).used == (USED if written in WITH_USAGE else None)
    assert (logs.unreadable, logs.conversations) == (0, 1)


def requests_of(who, turns=6, window=99, clock=False):
    """One line for each call to the model, of which a request takes two."""
    said, lines = [], []
    for turn in range(turns):
        call = {"id": f"{who}{turn}", "function": {"name": "get_order", "arguments": "{}"}}
        for given, reply in (
            ({"role": "user", "content": "Next"}, {"tool_calls": [call]}),
            ({"role": "tool", "content": "ok"}, {"content": "Done."}),
        ):
            system = {"role": "system", "content": f"It is 10:{len(lines) * clock:02}."}
            said += [given, {"role": "assistant"} | reply]
            request = {"messages": [system, *said[4 * max(turn + 1 - window, 0) : -1]]}
            response = {"id": f"{who}{len(lines)}", "choices": [{"message": said[-1]}]}
            lines.append({"request": request, "response": response})
    return lines


@pytest.mark.parametrize("shape", [{}, {"clock": True}, {"window": 2}])
@pytest.mark.parametrize(
    "order", [list, reversed, lambda lines: lines * 2, lambda lines: lines[::2] + lines[1::2]]
)
def test_requests_that_repeat_their_history_are_counted_once(tmp_path, shape, order):
    lines = [*requests_of("a", **shape), *requests_of("b", **shape)]
    (tmp_path / "log.jsonl").write_text(as_lines(order(lines)))
    found = [[call.call_id for call in each.calls] for each in Logs([tmp_path])]
    assert sorted(found) == [[f"{who}{turn}" for turn in range(6)] for who in "ab"]


@pytest.mark.parametrize("room", [reader.MOST_WEIGHT, 5_000])
def test_a_request_that_joins_no_line_does_not_repeat_their_calls(tmp_path, monkeypatch, room):
    monkeypatch.setattr(reader, "MOST_WEIGHT", room)
    lines = requests_of("a")
    retry = lines[-1] | {"response": lines[-1]["response"] | {"id": "again"}}
    (tmp_path / "log.jsonl").write_text(as_lines([*lines, retry]))
    assert sum(len(e.turns) for each in Logs([tmp_path]) for e in each.exchanges) == 13


@pytest.mark.parametrize("saved", [as_lines, as_a_document])
def test_rotated_and_gzipped_files_are_read(tmp_path, saved):
    (tmp_path / "log.jsonl.1").write_text(saved(langfuse()), "utf-8")
    (tmp_path / "log.jsonl.2.gz").write_bytes(packed := gzip.compress(saved(atif()).encode()))
    assert len([check(each) for each in Logs([tmp_path], shop())]) == 2
    (tmp_path / "cut.gz").write_bytes(packed[:-20])
    with pytest.raises(InputError, match="damaged gzip"):
        list(Logs([tmp_path]))


def test_opencodes_database(tmp_path):
    with sqlite3.connect(tmp_path / "opencode.db") as database:
        database.execute("CREATE TABLE message (id, session_id, time_created, data)")
        database.execute("CREATE TABLE part (id, message_id, data)")
        for key, message in enumerate(opencode()[0]["messages"]):
            row = (str(key), "s", key, json.dumps(message["info"]))
            database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
            parts = [(n, str(key), json.dumps(part)) for n, part in enumerate(message["parts"])]
            database.executemany("INSERT INTO part VALUES (?, ?, ?)", parts)
    database.close()
    check(*Logs([tmp_path], shop()))


def test_the_public_samples_are_told_apart(shared_data):
    logs = Logs([shared_data / "logs"])
    calls = [call for transcript in logs for call in transcript.calls]
    assert sum(logs.formats.values()) == 18 and len(logs.formats) == 8
    assert (len(calls), sum(call.is_error for call in calls), logs.unreadable) == (21, 4, 2)


def test_a_line_that_cannot_be_read_is_counted_and_the_rest_is_kept(tmp_path):
    rows = as_lines(claude_code()).splitlines(keepends=True)
    rows[2:2] = ['{"type": "user", "mess\n', '{"type": "user", "message": 7}\n', "[1]\n"]
    (path := tmp_path / "log.jsonl").write_text("".join(rows), "utf-8")

    (transcript,) = logs = Logs([path], shop())

    check(transcript)
    assert logs.warnings == [f"Left out 3 lines that could not be read. The first is in {path}:3."]


def test_an_unknown_format_is_refused_with_the_known_ones_unless_it_lies_among_logs(tmp_path):
    (tmp_path / "settings.json").write_text('{"theme": "dark"}')
    for path in (tmp_path / "settings.json", tmp_path):
        with pytest.raises(InputError, match=r"known format.*Claude Code; Codex.*LangSmith"):
            list(Logs([path]))
    (tmp_path / "log.jsonl").write_text(as_lines(codex()), "utf-8")
    assert len(list(logs := Logs([tmp_path]))) == logs.other_files == 1


def session(*calls, result="ok", **flags):
    rows = [{"type": "user", "message": {"content": "Go"}}]
    for name, arguments in calls:
        use = {"type": "tool_use", "id": "1", "name": name, "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": "1", "content": result} | flags
        rows += [{"type": "assistant", "message": {"content": [use]}}]
        rows += [{"type": "user", "message": {"content": [answer]}}]
    return as_lines(rows)


def test_a_clients_names_become_operations_and_its_own_tools_do_not(tmp_path):
    called = [
        ("mcp__shop__get_order", {}),
        ("mcp__toolhone__get_order", {}),
        ("mcp__toolhone__call_read_tool", {"name": "read_file", "arguments": {}}),
        ("mcp__other__get_order", {}),
        ("read_file", {}),
    ]
    (tmp_path / "log.jsonl").write_text(session(*called))
    (transcript,) = Logs([tmp_path], shop())
    names = [
        "get_order",
        "get_order",
        "read_file",
        "mcp__other__get_order",
        "claude-code:read_file",
    ]
    assert [call.name for call in transcript.calls] == names


def test_a_refusal_is_told_from_a_failure(tmp_path):
    said = "The user doesn't want to proceed with this tool use."
    (tmp_path / "log.jsonl").write_text(session(("Edit", {}), result=said, is_error=True))
    assert [call.failure for each in Logs([tmp_path]) for call in each.calls] == ["denied"]


def test_one_endless_session_is_read_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MOST_WEIGHT", 50_000)
    monkeypatch.setattr("toolhone.files.text._SAMPLE", 50_000)
    (path := tmp_path / "log.jsonl").write_text(session(*[("Read", {})] * 2000, result="a" * 999))
    next(iter(Logs([path])))  # loads the vocabulary
    tracemalloc.start()
    calls = sum(len(each.calls) for each in Logs([path]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert calls == 2000 and peak < path.stat().st_size / 4


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("way", ["messages_to_dict", "dumpd", "model_dump"])
def test_langchains_dumps_keep_their_calls_usage_and_model(tmp_path, way, indent):
    from langchain_core import messages as lc
    from langchain_core.load import dumpd

    usage = {"input_tokens": 1200, "output_tokens": 30, "total_tokens": 1230}
    about = {"usage_metadata": usage | {"input_token_details": {"cache_read": 1000}}}
    about["response_metadata"] = {"model_name": "gpt-4.1"}
    uses = [{"id": i, "name": "get_order", "args": a} for i, a, _, _ in CALLS]
    said = [lc.SystemMessage("Sé breve."), lc.HumanMessage(ASKED)]
    said += [lc.AIMessage("", tool_calls=uses, **about)]
    said += [lc.ToolMessage(text, tool_call_id=i) for i, _, text, _ in CALLS]
    said += [lc.AIMessage(ANSWER, **about)]
    dump = {"messages_to_dict": lc.messages_to_dict, "dumpd": dumpd}.get(way)
    dumped = dump(said) if dump else [each.model_dump() for each in said]
    (tmp_path / "log.json").write_text(json.dumps(dumped, indent=indent))

    [transcript] = Logs([tmp_path / "log.json"])

    [exchange] = transcript.exchanges
    assert (transcript.model, exchange.request) == ("gpt-4.1", ASKED)
    assert [turn.used for turn in exchange.turns] == [USED, USED]
    assert [call.failure for call in exchange.calls] == [None, "tool_error"]


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        ("El usuario rechazó la acción.", "denied"),
        ("La clienta no ha confirmado.", "denied"),
        ("Operación cancelada por el usuario", "denied"),
        ("No se pudo cancelar el pedido", "tool_error"),
        ('{"success": false}', "tool_error"),
        ('{"status": 403}', "tool_error"),
        ("Error invoking tool 'get_order'", "tool_error"),
        ("El cliente canceló el pedido el lunes", None),
        ("Pedido cancelado por el usuario", None),
    ],
)
def test_a_result_with_no_flag_tells_a_refusal_or_a_failure_in_words(tmp_path, text, failure):
    said = openai()
    said[2]["content"] = text
    (tmp_path / "log.json").write_text(json.dumps(said))

    [transcript] = Logs([tmp_path / "log.json"])

    assert transcript.calls[0].failure == failure


def test_another_hosts_log_tells_which_result_fed_a_call(tmp_path):
    said = [{"role": "user", "content": ASKED}]
    for name, given in (("find", "Ñandú"), ("get", "CLI-7")):
        call = {"id": name, "function": {"name": name, "arguments": {"key": given}}}
        said += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "CLI-7"}]
    (tmp_path / "log.json").write_text(json.dumps(said))

    find, get, _ = Logs([tmp_path / "log.json"]).spans()

    assert (find.inputs_from, get.inputs_from) == ((), (find.span_id,))


def test_an_export_that_was_cut_short_is_not_called_an_unknown_format(tmp_path):
    (tmp_path / "log.json").write_text(json.dumps({"messages": openai()}, indent=2)[:-40])
    with pytest.raises(InputError, match="is not valid JSON"):
        list(Logs([tmp_path / "log.json"]))
