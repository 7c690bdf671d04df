from toolhone import load
from toolhone.plan import read_plan
from toolhone.plan.lock import read_lock, require_lock


def test_a_version_1_plan_opens_whole(repo, call, caplog):
    path = repo / "tests/formats/plan-v1.yaml"
    plan, catalog = read_plan(path), load(path)
    assert not caplog.records  # no drift, so fingerprints are still made the same way
    assert len(plan.edits) == 9 and plan.evidence["test_cases"] == 40 and plan.learnt_from
    assert plan.resilience["find_by_title"].retry.attempts == 2
    assert (catalog.layout.kind, catalog.layout.k) == ("top-k", 3)
    assert list(catalog.examples["find_by_author"]) == ["What did Ana report?"]
    assert set(catalog.names) == {"find_tickets", "open_ticket", "follow_up"}

    assert call(catalog, "find_tickets", by="author", query="Ana").value == ["author", "Ana"]
    assert call(catalog, "old_find", text="wifi").value == ["title", "wifi"]
    assert call(catalog, "open_ticket", title="Wifi").text == '{"project":"SUPPORT"}'
    assert call(catalog, "follow_up", author="Ana").value == {"title": "Ana", "project": "SUPPORT"}
    assert call(catalog, "refund", ticket=1).is_error


def test_a_version_1_lock_opens_whole(repo, caplog):
    path = repo / "tests/formats/lock-v1/plan.yaml"
    catalog = load(path, locked=True)
    assert not caplog.records
    assert catalog.names == ["desk_search", "close_ticket", "get", "wiki_search"]
    search = catalog["desk_search"]
    assert search.spec.description == "Search the tickets.\nAt most 50 are returned."
    assert (search.source, search.original_name, search.spec.title) == ("desk", "search", "Search")
    assert "ids" in search.spec.output_schema["properties"]
    assert catalog["close_ticket"].spec.hints.destructive
    assert read_lock(read_plan(path)).instructions == {"desk": "Search first.\nThen act."}
    assert load(path, locked=True, profile="support").names == ["desk_search"]


def test_a_version_2_lock_opens_whole(repo):
    plan = read_plan(repo / "tests/formats/lock-v2/plan.yaml")
    lock = require_lock(plan)
    get, pay = lock.operations["get_order"], lock.operations["pay_order"]
    assert (get.endpoint, get.server) == ("GET /orders/{id}", "https://shop.example/v1")
    assert get.spec.input_schema["$defs"] == {"Id": {"type": "string"}}
    assert pay.spec.input_schema["$defs"] == {"Id": {"type": "integer"}}
    assert lock.instructions == {"desk": "Search first.\nThen act."} and plan.instructions
    assert lock.offers == {"desk": {"prompts": True, "resources": False}}
    assert list(lock.results["get_order"]["properties"]) == ["total"]
