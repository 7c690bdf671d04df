"""Several tokens on one gateway, and what its operator sees."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from toolhone.execution.tracing import read_trace

TOKENS = {"TOOLHONE_TOKEN_ANA": "ana-7d1f03c2", "TOOLHONE_TOKEN_HELP_DESK": "desk-90be44a1"}
OPERATOR = "ops-31c7d0aa"
TOKENS["TOOLHONE_TOKEN_BO"] = "bo-55c8e2f7"
UUID = "8e2ca234-2190-481a-88cf-adabb06b7448"
READS = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}


@pytest.fixture(scope="module")
def collector():
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                spans.extend(span for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", spans
        server.shutdown()


@pytest.fixture(scope="module")
def gateway(shared_bench, collector):
    bench = shared_bench()
    shop = bench.fake("shop", tools=[{"name": name, **READS} for name in ("stock", "ticket")])
    payroll = bench.fake("payroll", "bare", tools=[{"name": "salaries", **READS}])
    plan = bench.plan(
        shop.source(),
        payroll.source(),
        {"name": "missing", "command": "no-such-program"},
        profiles={"support": {"sources": ["shop"], "policy": {"read_only": True}}},
        results={"ticket": {"handles": True}},
        resilience={"stock": {"cache": 600}},
    )
    callers = ["--caller", "ana", "--caller", "bo", "--caller", "help-desk=support"]
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector[0], "OTEL_BSP_SCHEDULE_DELAY": "100"}
    words = [plan, "--http", "0", *callers, "--trace", "trace.jsonl", "--otel"]
    gateway = bench.start(
        *words, env=TOKENS | env | {"NO_PROXY": "127.0.0.1", "TOOLHONE_TOKEN": OPERATOR}
    )
    gateway.ana, gateway.desk, gateway.bo = map(gateway.client, TOKENS.values())
    gateway.bench, gateway.shop = bench, shop
    return gateway


def test_each_token_is_served_its_profile_from_the_same_servers(gateway):
    assert gateway.desk.tools() == ["echo", "stock", "ticket"]
    assert {"pid", "salaries"} <= set(gateway.ana.tools())
    for tool in ("pid", "salaries"):
        refusal = gateway.desk.call(tool)
        assert "error" in refusal or refusal["isError"]
    assert gateway.ana.text("pid") == str(gateway.shop.pids[-1])
    assert len(gateway.shop.alive) == 1


def test_a_profile_shows_nothing_of_the_servers_outside_it(gateway):
    client = {"name": "test", "version": "1"}
    greeting = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    asks = [("initialize", greeting), ("prompts/list", {}), ("resources/list", {})]
    for method, params in asks:
        assert "payroll" in str(gateway.ana.ask(method, **params))
        assert not re.search("payroll|missing", str(gateway.desk.ask(method, **params)))
    for uri in ("note://payroll", "payroll+shared://map"):
        assert "contents" in gateway.ana.ask("resources/read", uri=uri)
        assert "error" in gateway.desk.ask("resources/read", uri=uri)
    assert "error" in gateway.desk.ask("prompts/get", name="only_payroll")


def test_a_page_is_its_callers_alone(gateway):
    first = gateway.ana.text("big", size=50_000, letter="private ")
    page = dict(re.findall(r'"(\w+)": ?"([^"]+)"', first)[-1:])
    refusal = gateway.bo.call("big", **page)
    assert refusal["isError"] and "private" not in str(refusal)
    assert "private" in gateway.ana.text("big", **page)


def test_a_handle_is_its_callers_alone(gateway):
    handle = json.loads(gateway.ana.text("ticket", id=UUID))["id"]
    assert handle != UUID and json.loads(gateway.ana.text("echo", id=handle))["id"] == UUID
    assert gateway.bo.call("echo", id=handle)["isError"]
    assert handle not in gateway.ana.text("echo", id=f"{handle[:-1]}{(int(handle[-1]) + 1) % 10}")


def test_a_cached_result_is_its_callers_alone(gateway):
    for client in (gateway.ana, gateway.ana, gateway.bo, gateway.bo):
        client.text("stock", item="7")
    assert gateway.shop.events.count("call stock") == 2


def test_a_call_that_waits_for_an_answer_is_its_callers_alone(gateway):
    def ask(client, **params):
        client = gateway.client(client.headers["Authorization"].split()[1])
        client.headers |= {
            "Mcp-Protocol-Version": "2026-07-28",
            "Mcp-Method": "tools/call",
            "Mcp-Name": "ask",
        }
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
        }
        return client.ask("tools/call", name="ask", _meta=meta, **params)

    asked = ask(gateway.ana)
    answers = {
        key: {"action": "accept", "content": {"name": "A"}} for key in asked["inputRequests"]
    }
    again = {"inputResponses": answers, "requestState": asked["requestState"]}
    assert "unknown" in ask(gateway.bo, **again)["error"]["message"]
    assert ask(gateway.ana, **again)["content"][0]["text"] == "hello A"


def test_traces_name_the_caller_and_never_a_token(gateway, collector):
    trace_id = "4bf92f3577b34da6a3ce929d0e0e4736"
    meta = {"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"}
    gateway.desk.ask("tools/call", name="echo", _meta=meta)
    path = gateway.bench.folder / "trace.jsonl"
    span = list(read_trace(path))[-1]
    assert (span.name, span.caller, span.trace_id) == ("echo", "help-desk", trace_id)

    def exported():
        return [each for each in collector[1] if each.span_id.hex() == span.span_id]

    [sent] = gateway.bench.wait_until(exported)
    assert sent.name == "execute_tool echo"
    assert "help-desk" in [each.value.string_value for each in sent.attributes]
    assert not [token for token in TOKENS.values() if token in path.read_text() + gateway.log]


def samples(gateway, name, caller=None):
    families = text_string_to_metric_families((caller or gateway.client(OPERATOR)).get("/metrics"))
    found = (sample for family in families for sample in family.samples if sample.name == name)
    return {tuple(value for _, value in sorted(each.labels.items())): each.value for each in found}


def test_metrics_count_calls_by_caller_and_outcome(gateway):
    for tool in ("salaries", "salaries", "full", "made_up_1", "made_up_2"):
        gateway.bo.call(tool)
    calls = samples(gateway, "toolhone_calls_total")
    assert calls["bo", "salaries", "ok", "payroll"] == 2
    assert calls["bo", "full", "tool_error", "shop"] == 1
    assert calls["bo", "", "unknown_tool", ""] == 2
    assert samples(gateway, "toolhone_call_seconds_count")["salaries", "payroll"] == 2


def test_a_caller_learns_nothing_of_other_callers_or_their_servers(gateway):
    gateway.bo.call("salaries")
    gateway.desk.call("echo")
    assert {key[0] for key in samples(gateway, "toolhone_calls_total", gateway.desk)} == {
        "help-desk"
    }
    assert "payroll" not in gateway.desk.get("/metrics") + gateway.desk.get("/health")
    assert json.loads(gateway.client().get("/health"))["servers"] == {}


def test_health_follows_each_server_and_the_plan(gateway):
    def health():
        return json.loads(gateway.client(OPERATOR).get("/health"))

    states = {"missing": "failed", "shop": "ready", "payroll": "ready"}
    servers = {name: {"state": state} for name, state in states.items()}
    assert health() == {"status": "ok", "plan": "current", "servers": servers}
    gateway.ana.call("crash")
    assert health()["servers"]["shop"] == {"state": "down"}
    assert samples(gateway, "toolhone_server_up") == {
        ("missing",): 0,
        ("shop",): 0,
        ("payroll",): 1,
    }
    gateway.ana.call("echo")
    assert health()["servers"]["shop"] == {"state": "ready"}

    gateway.bench.plan(gateway.shop.source())  # without the profile that a token needs
    gateway.bench.wait_until(lambda: health()["plan"] == "stale")
    assert gateway.desk.tools() == ["echo", "stock", "ticket"]
    assert samples(gateway, "toolhone_reloads_total") == {("applied",): 0, ("refused",): 1}


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["--http", "0", "--caller", "eve"], "Set TOOLHONE_TOKEN_EVE"),
        (["--http", "0", "--caller", "ana", "--caller", "Ana"], "both use TOOLHONE_TOKEN_ANA"),
        (["--http", "0", "--caller", "ana", "--caller", "twin"], "hold the same token"),
        (["--caller", "ana"], "Add --http"),
    ],
)
def test_callers_that_cannot_be_told_apart_are_refused(cli, monkeypatch, words, problem):
    for variable in ("TOOLHONE_TOKEN_ANA", "TOOLHONE_TOKEN_TWIN"):
        monkeypatch.setenv(variable, "same-3c1d9e55")
    outcome = cli("serve", "toolhone.yaml", *words)
    assert outcome.code == 2 and problem in outcome.err
    assert "same-3c1d9e55" not in outcome.err


@pytest.mark.parametrize(
    ("env", "said"),
    [
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "does not speak the protocol 'http/json'"),
        ({"OTEL_TRACES_EXPORTER": "console,zipkin_json"}, "opentelemetry-exporter-zipkin-json"),
    ],
)
def test_an_exporter_that_cannot_be_had_is_not_replaced_by_another(cli, monkeypatch, env, said):
    for name, value in (env | {"OTEL_SERVICE_NAME": "test"}).items():
        monkeypatch.setenv(name, value)
    outcome = cli("serve", "toolhone.stdtools:calculator", "--otel")
    assert outcome.code == 2 and said in outcome.err
