"""What goes wrong around a gateway in production, with real processes."""

import json
import os
import re
import signal
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

STUCK_TOOLS = '''
import pathlib, subprocess, threading, time
from toolhone import tool

def settle_in():
    threading.Thread(target=time.sleep, args=[600], daemon=False).start()
    pathlib.Path("child").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
    time.sleep(600)

@tool
def stuck() -> None:
    """Block a worker thread."""
    settle_in()

@tool
async def stuck_on_the_loop() -> None:
    """Block the event loop."""
    settle_in()
'''


@pytest.fixture(scope="module")
def gateway(shared_bench):
    bench = shared_bench()
    servers = {name: bench.fake(name, "child") for name in ("one", "two")}
    config = bench.config(servers["one"].entry(), servers["two"].entry(tool_timeout_sec=30))
    gateway = bench.serve(config, bench.file("tools.py", STUCK_TOOLS), "--timeout", "2")
    gateway.servers, gateway.wait_until = servers, bench.wait_until
    gateway.tools()
    return gateway


def test_a_death_mid_call_fails_the_calls_in_flight_and_replays_none(gateway):
    two = gateway.servers["two"]
    waiting = gateway.send("tools/call", name="two_hang")
    gateway.wait_until(lambda: "hang" in two.events)
    text = gateway.failure("two_crash")
    assert "'two' exited with code 7" in text and "out of cheese" in text
    assert "'two' exited" in gateway.reply(waiting)["result"]["content"][0]["text"]
    assert gateway.text("two_pid") == str(two.pids[2])
    assert two.alive == two.pids[2:]
    assert (two.events.count("crash"), two.events.count("hang")) == (1, 1)


def test_every_death_is_logged(gateway):
    def deaths():
        return gateway.log.count("two exited with code 7")

    for _ in range(2):
        gateway.text("two_echo")
        before = deaths()
        gateway.failure("two_crash")
        gateway.wait_until(lambda before=before: deaths() > before)
    assert deaths() >= 2


def test_a_hung_call_times_out_and_holds_up_no_other(gateway):
    one = gateway.servers["one"]
    hung = [gateway.send("tools/call", name=name) for name in ("one_hang", "stuck")]
    assert "one" in gateway.text("one_echo") and "two" in gateway.text("two_echo")
    for request in hung:
        result = gateway.reply(request)["result"]
        assert result["isError"] and "timed out" in result["content"][0]["text"]
    gateway.wait_until(lambda: "notifications/cancelled" in one.events)
    assert gateway.text("one_pid") == str(one.pids[0])


def test_a_client_that_cannot_be_asked_gets_an_answer_all_the_same(gateway):
    assert "not supported" in gateway.text("one_ask")


def test_huge_results_are_capped_and_paged_in_bounded_memory(gateway):
    memory = []
    for letter in "abcdefghijkl":
        first = gateway.text("two_big", size=2_000_000, letter=f"{letter} comes up ")
        memory.append(psutil.Process(gateway.process.pid).memory_info().rss)
        assert len(first) < 200_000
    assert min(memory[-3:]) - max(memory[:4]) < 60_000_000  # Keeping them all would add 130 MB.
    name, page = re.findall(r'"(\w+)": ?"([^"]+)"', first)[-1]
    second = gateway.text("two_big", **{name: page})
    assert second != first and "l comes up" in second[:100]


def test_servers_that_fail_or_stay_silent_are_named_and_join_later(bench):
    good, broken, silent = (
        bench.fake(name, "bare", tools=[{"name": f"of_{name}"}])
        for name in ("good", "broken", "silent")
    )
    (broken.folder / "broken").touch()
    (silent.folder / "silent").touch()
    entries = [good.entry(), broken.entry(env={"SERVICE_TOKEN": "tok-8f3a91c2"}), silent.entry()]
    gateway = bench.serve(bench.config(*entries, {"missing": {"command": "no-such-program"}}))
    bench.wait_until(lambda: list(gateway.tools()) == ["of_good"])
    assert "good" in gateway.text("of_good")
    unknown = gateway.error("tools/call", name="of_broken")["message"]
    for name in ("broken", "silent", "missing"):
        assert f"source '{name}'" in gateway.log
        assert f"{name} (" in gateway.greeting["instructions"] and f"{name} (" in unknown
    assert "cannot log in with [redacted]" in gateway.log and "tok-8f3a91c2" not in gateway.log

    (silent.folder / "silent").unlink()
    bench.wait_until(lambda: gateway.heard("notifications/tools/list_changed"))
    bench.wait_until(lambda: list(gateway.tools()) == ["of_good", "of_silent"])
    (broken.folder / "broken").unlink()
    bench.wait_until(
        lambda: "result" in gateway.reply(gateway.send("tools/call", name="of_broken"))
    )
    assert len(good.pids) == 1


def test_a_required_server_that_fails_stops_the_gateway(bench):
    good = bench.fake("good", "child")
    missing = {"missing": {"command": "no-such-program", "required": True}}
    gateway = bench.start(bench.config(good.entry(), missing))
    assert gateway.process.wait(bench.patience) == 2
    assert "source 'missing'" in gateway.log
    assert not good.alive


@pytest.mark.parametrize("ending", ["EOF", "SIGINT", "SIGTERM"])
def test_nothing_is_left_after_the_end(bench, ending):
    blocked, polite = (
        bench.fake("blocked", "child", "daemon", "stubborn"),
        bench.fake("polite", "child"),
    )
    config = bench.config(blocked.entry(), polite.entry())
    gateway = bench.serve(config, bench.file("tools.py", STUCK_TOOLS))
    gateway.send("tools/call", name="blocked_block")
    bench.wait_until(lambda: "block" in blocked.events)
    gateway.send("tools/call", name="stuck_on_the_loop" if ending == "SIGINT" else "stuck")
    bench.wait_until(lambda: (bench.folder / "child").exists())
    family = [child.pid for child in psutil.Process(gateway.process.pid).children(recursive=True)]
    assert {*blocked.pids, *polite.pids} < set(family)

    if ending == "EOF":
        gateway.process.stdin.close()
    else:
        gateway.process.send_signal(getattr(signal, ending))
    bench.wait_until(lambda: not any(map(bench.is_alive, family)))
    assert gateway.process.wait(bench.patience) == 0


def test_requests_that_are_piped_in_are_answered_before_the_end(bench):
    # The time for calls to end includes the gateway's start, which a busy machine draws out.
    patient = "from toolhone.mcp.gateway import run\nrun.DRAIN_SECONDS = run._ORDERLY_SECONDS = 600"
    bench.file("sitecustomize.py", patient)
    paths = os.pathsep.join(filter(None, [str(bench.folder), os.environ.get("PYTHONPATH")]))
    config = bench.config(bench.fake("one").entry())
    gateway = bench.start(config, revision="2026-07-28", env={"PYTHONPATH": paths})
    request = gateway.send("tools/call", name="echo")
    gateway.process.stdin.close()
    assert json.loads(gateway.reply(request)["result"]["content"][0]["text"]) == {"server": "one"}
    assert gateway.process.wait(bench.patience) == 0


def test_a_source_that_does_not_exist_is_bad_input(bench):
    gateway = bench.start("nowhere.yaml")
    gateway.process.stdin.close()
    assert gateway.process.wait(bench.patience) == 2
    assert "nowhere.yaml" in gateway.log


def test_a_source_that_fails_long_after_the_input_ended_is_bad_input_too(bench):
    slow = "import time\ntime.sleep(4.5)\nraise RuntimeError('no database')"
    gateway = bench.start(bench.file("tools.py", slow))
    gateway.process.stdin.close()
    assert gateway.process.wait(bench.patience) == 2 and "no database" in gateway.log


def test_an_apis_own_timeout_wins_and_the_gateways_is_its_default(bench):
    asked, may_answer = threading.Event(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.set()
            may_answer.wait()
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 4\r\n\r\npong")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        document = {
            "openapi": "3.1.0",
            "servers": [{"url": f"http://127.0.0.1:{api.server_port}"}],
            "paths": {"/ping": {"get": {"operationId": "ping"}}},
        }
        slow, plain = (bench.file(f"{n}.json", json.dumps(document)) for n in ("slow", "plain"))
        plan = bench.plan({"path": slow.name, "call_timeout": 900}, {"path": plain.name})
        try:
            gateway = bench.serve(plan, "--timeout", "0.3")
            call = gateway.send("tools/call", name="slow_ping")
            bench.wait_until(asked.is_set)
            assert "did not answer in 0.3 s" in gateway.failure("plain_ping")
            may_answer.set()
            assert gateway.reply(call)["result"]["content"][0]["text"] == "pong"
        finally:
            may_answer.set()
            api.shutdown()
