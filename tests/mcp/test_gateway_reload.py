"""A saved plan is served whole or not at all."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


def named(*names):
    return [{"name": name, "inputSchema": {"type": "object"}} for name in names]


@pytest.fixture(scope="module")
def running(shared_bench):
    bench = shared_bench()
    base = bench.fake("base", tools=named("drop_db"))
    gateway = bench.serve(bench.plan(base.source()), env={"NO_PROXY": "127.0.0.1"})
    return bench, base, gateway


def reloads(gateway):
    return re.findall(r"(?:not )?reloaded.*", gateway.log)


def after(running, save):
    """The log line of the reload that `save` causes."""
    bench, _, gateway = running
    before = len(reloads(gateway))
    save()
    return bench.wait_until(lambda: reloads(gateway)[before:])[0]


def saved(running, *sources, **sections):
    bench, base, _ = running
    return after(running, lambda: bench.plan(base.source(), *sources, **sections))


def test_an_edit_is_served_announced_and_logged(running):
    bench, base, gateway = running
    saved(running)
    gateway.notifications.clear()
    extra = bench.fake("extra", "bare", tools=named("greet"))
    assert saved(running, extra.source(), policy={"deny": ["drop_db"]}) == (
        "reloaded toolhone.yaml: changes in sources, policy; started extra; new tools greet; "
        "tools gone drop_db"
    )
    assert {"greet", "drop_db"} & gateway.tools().keys() == {"greet"}
    assert gateway.heard("notifications/tools/list_changed")
    assert "extra" in gateway.text("greet")

    assert "stopped extra" in saved(running)
    bench.wait_until(lambda: not extra.alive)
    assert "only_extra" not in str(gateway.result("prompts/list"))
    assert len(base.pids) == 1


def test_a_changed_server_is_replaced_once_its_calls_have_ended(running):
    bench, _, gateway = running
    slow = bench.fake("slow", "child")
    saved(running, slow.source())
    call = gateway.send("tools/call", name="slow_gated")
    unrelated = gateway.send("tools/call", name="base_hang")
    bench.wait_until(lambda: "gated" in slow.events)
    assert "restarted slow" in saved(running, slow.source(env={"MODE": "2"}))
    assert gateway.text("slow_pid") == str(slow.pids[2])
    assert slow.alive == slow.pids
    (slow.folder / "open").touch()
    assert gateway.reply(call)["result"]["content"][0]["text"] == "through"
    bench.wait_until(lambda: slow.alive == slow.pids[2:])
    gateway.write(method="notifications/cancelled", params={"requestId": unrelated})


def test_an_apis_call_outlives_a_reload_and_its_connection_does_not(running):
    bench, _, gateway = running
    asked, may_answer, closed = (threading.Event() for _ in range(3))

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            asked.set()
            may_answer.wait()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\npong")

        def finish(self):
            closed.set()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        document = {
            "openapi": "3.1.0",
            "servers": [{"url": f"http://127.0.0.1:{api.server_port}"}],
            "paths": {"/ping": {"get": {"operationId": "ping"}}},
        }
        saved(running, {"path": bench.file("api.json", json.dumps(document)).name})
        call = gateway.send("tools/call", name="ping")
        bench.wait_until(asked.is_set)
        assert "tools gone ping" in saved(running)
        may_answer.set()
        assert gateway.reply(call)["result"]["content"][0]["text"] == "pong"
        bench.wait_until(closed.is_set)
        api.shutdown()


@pytest.mark.parametrize("mistake", ["syntax", "edit", "server", "variable", "deleted"])
def test_a_plan_with_one_mistake_changes_nothing(running, mistake):
    bench, base, gateway = running
    saved(running, policy={"deny": ["drop_db"]})
    before, good = gateway.tools(), bench.fake(f"good_{mistake}", "bare", tools=named("fine"))
    sources, path = [base.source(), good.source()], bench.folder / "toolhone.yaml"
    unset = {"name": "bad", "command": "sh", "env": {"KEY": "${NOT_SET_ANYWHERE}"}}
    save, cause = {
        "syntax": (lambda: path.write_text("version: 1\nsources: [\n"), "toolhone.yaml"),
        "edit": (lambda: bench.plan(*sources, edits=[{"hide": "nonesuch"}]), "nonesuch"),
        "server": (lambda: bench.plan(*sources, {"name": "bad", "command": "nope"}), "'nope'"),
        "variable": (lambda: bench.plan(*sources, unset), "NOT_SET_ANYWHERE"),
        "deleted": (path.unlink, "toolhone.yaml"),
    }[mistake]
    line = after(running, save)
    assert line.startswith("not reloaded") and cause in line
    assert gateway.tools() == before
    bench.wait_until(lambda: not good.alive)

    # A server's news is still followed, under the plan that is being served.
    base.offer(named("drop_db", f"after_{mistake}"))
    gateway.text("change")
    bench.wait_until(lambda: f"after_{mistake}" in gateway.tools())
    assert not {"drop_db", "fine"} & gateway.tools().keys()
    assert json.loads(gateway.text("echo")) == {"server": "base"}


def test_a_mistake_is_refused_once_and_a_silent_server_holds_up_no_later_save(bench):
    shop, mute = bench.fake("shop"), bench.fake("mute")
    (mute.folder / "silent").touch()
    gateway = bench.serve(bench.plan(shop.source(), policy={"deny": ["crash"]}))
    bench.file("toolhone.yaml", "policy: [")
    bench.wait_until(lambda: "not reloaded" in gateway.log)
    bench.plan(shop.source(), policy={"deny": ["crsh"]})
    bench.wait_until(
        lambda: "'crsh' matches no operation" in gateway.log.rpartition("not reloaded")[2]
    )
    assert "crash" not in gateway.tools()

    bench.plan(shop.source(), mute.source(startup_timeout=3000))
    bench.wait_until(lambda: mute.alive)
    bench.plan(shop.source(), policy={"deny": ["crash", "echo"]})
    bench.wait_until(lambda: "echo" not in gateway.tools() and not mute.alive)
    assert gateway.log.count("not reloaded") == 2
