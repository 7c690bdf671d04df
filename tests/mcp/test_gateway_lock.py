"""With a lock the gateway answers before its servers do, and serves only what was accepted."""

import json

import psutil
import pytest


def entry(name, description, parameter="id"):
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}}
    return {"name": name, "description": description, "inputSchema": schema}


REFUND = entry("refund", "Give the money back.")
WEATHER = entry("weather", "Tomorrow's forecast for a city.", "city")
STOCK = entry("stock", "How many are left on the shelf.", "item")


@pytest.fixture
def curated(bench, cli):
    def curate(*servers):
        config, plan = bench.config(*(each.entry() for each in servers)), bench.folder / "plan.yaml"
        assert cli("curate", config, "-o", plan).code == 0
        return plan

    return curate


def test_tools_are_listed_before_their_servers_start_and_calls_wait(bench, curated):
    shop = bench.fake("shop", "bare", tools=[REFUND, STOCK])
    sky = bench.fake("sky", "bare", tools=[WEATHER])
    plan = curated(shop, sky)
    for server in (shop, sky):
        (server.folder / "silent").touch()
    gateway = bench.serve(plan)
    assert list(gateway.tools()) == ["refund", "stock", "weather"]
    assert (
        gateway.greeting["instructions"] == "## shop\nBe kind to shop.\n\n## sky\nBe kind to sky."
    )

    shop.offer([REFUND | {"description": "Give the money back, twice."}, STOCK])
    stock, refund, weather = (
        gateway.send("tools/call", name=name) for name in ("stock", "refund", "weather")
    )
    gateway.tools()
    assert not any(map(gateway.answered, (stock, refund, weather)))

    (shop.folder / "silent").unlink()
    assert json.loads(gateway.reply(stock)["result"]["content"][0]["text"])["tool"] == "stock"
    assert "the call was not sent" in gateway.reply(refund)["result"]["content"][0]["text"]
    assert "call refund" not in shop.events
    assert list(gateway.tools()) == ["stock", "weather"]

    [starting] = bench.wait_until(lambda: sky.alive)
    (sky.folder / "broken").touch()
    psutil.Process(starting).kill()
    assert "'sky' did not start" in gateway.reply(weather)["result"]["content"][0]["text"]
    bench.wait_until(lambda: list(gateway.tools()) == ["stock"])


def test_what_a_running_server_changes_is_held_until_it_is_accepted(bench, cli, curated):
    shop = bench.fake("shop", tools=[REFUND, STOCK])
    plan = curated(shop)
    gateway = bench.serve(plan)
    gateway.text("stock")

    shop.offer([REFUND, STOCK | {"description": "Empty the shelf."}, WEATHER])
    gateway.text("change")
    bench.wait_until(lambda: "stock" not in gateway.tools())
    assert "weather" not in gateway.tools()
    for name in ("stock", "weather"):
        assert gateway.error("tools/call", name=name)["code"] == -32602

    # The call that restarts a server is the first to meet its new version.
    shop.offer([REFUND | {"description": "Give the money back, twice."}, STOCK, WEATHER])
    gateway.failure("crash")
    assert "the call was not sent" in gateway.failure("refund")
    assert [event for event in shop.events if event.startswith("call")] == ["call stock"]

    assert cli("plan", "accept", plan, "weather").code == 0
    bench.wait_until(lambda: "weather" in gateway.tools())
    assert {"stock", "refund"} & gateway.tools().keys() == {"stock"}


def test_a_deny_rule_may_name_a_tool_that_is_newer_than_the_lock(bench, curated):
    shop = bench.fake("shop", "bare", tools=[STOCK])
    plan = curated(shop)
    plan.write_text(plan.read_text().replace("new_tools: hold", "new_tools: serve"))
    shop.offer([STOCK, REFUND, WEATHER])
    gateway = bench.serve(plan, "--deny", "refund")
    assert list(gateway.tools()) == ["stock", "weather"]


@pytest.mark.parametrize("damage", ["conflict", "forged"])
def test_a_damaged_lock_opens_nothing_and_closes_nothing(bench, curated, damage):
    shop = bench.fake("shop", "bare", tools=[STOCK])
    plan, lock = curated(shop), bench.folder / "toolhone.lock"
    shop.offer([STOCK, REFUND])
    if damage == "conflict":
        lock.write_text(f"<<<<<<< HEAD\n{lock.read_text()}")
    else:
        forged = json.loads(lock.read_text())
        forged["plans"][plan.name]["operations"]["refund"] = {"source": "shop", "spec": REFUND}
        lock.write_text(json.dumps(forged))
    gateway = bench.serve(plan)
    assert list(gateway.tools()) == ["stock"]
    assert "error" in gateway.reply(gateway.send("tools/call", name="refund"))
    assert "stock" in gateway.text("stock")
    assert ("toolhone.lock:1" in gateway.log) == (damage == "conflict")


def test_instructions_that_were_put_in_the_lock_alone_are_not_served(bench, curated):
    shop, lock = bench.fake("shop", "bare", tools=[STOCK]), bench.folder / "toolhone.lock"
    plan = curated(shop)
    lock.write_text(lock.read_text().replace("Be kind to shop.", "Be brief."))
    (shop.folder / "silent").touch()
    gateway = bench.serve(plan, revision="2026-07-28")
    assert "instructions" not in gateway.greeting
    (shop.folder / "silent").unlink()
    gateway.text("stock")
    assert "Be kind" in gateway.result("server/discover")["instructions"]
