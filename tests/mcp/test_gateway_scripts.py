import pytest

LATE = """
for order in list_orders():
    if order["days_late"] > 3:
        refund_order(order_id=order["id"], amount=order["total"] / 10)
"""
REFUNDED = "print([order['refunded'] for order in list_orders()])"
ALL, NONE = "[0.0, 4.25, 12.0, 0.0, 3.0]", str([0.0] * 5)


@pytest.fixture
def serve(bench, repo):
    plan = bench.plan(str(repo / "examples/bulk/orders.py"), layout="code")
    return lambda **options: bench.serve(plan, **options)


@pytest.mark.parametrize(
    ("action", "refunded"), [("accept", ALL), ("decline", NONE), ("cancel", NONE)]
)
def test_the_person_is_asked_once_about_a_scripts_writes(serve, action, refunded):
    gateway = serve(revision="2026-07-28", capabilities={"elicitation": {}})
    assert list(gateway.tools()) == ["run_script", "refund_order"]

    asked = gateway.call("run_script", code=LATE)
    [(key, question)] = asked["inputRequests"].items()
    assert question["params"]["message"].splitlines() == [
        "Let the script make these 3 calls?",
        'refund_order {"order_id":102,"amount":4.25}',
        'refund_order {"order_id":103,"amount":12.0}',
        'refund_order {"order_id":105,"amount":3.0}',
    ]
    answer = {"inputResponses": {key: {"action": action}}, "requestState": asked["requestState"]}
    done = gateway.result("tools/call", name="run_script", arguments={"code": LATE}, **answer)

    assert done["isError"] == (action != "accept")
    assert "yourself" not in str(done)
    assert gateway.text("run_script", code=REFUNDED) == refunded


def test_without_elicitation_the_writes_go_back_to_be_called_by_name(serve):
    gateway = serve()
    assert 'refund_order {"order_id":105,"amount":3.0}' in gateway.failure("run_script", code=LATE)
    assert gateway.text("run_script", code=REFUNDED) == NONE
    assert "4.25" in gateway.text("refund_order", order_id=102, amount=4.25)


def test_no_write_goes_back_that_rests_on_a_stale_read(serve):
    code = "refund_order(102, 1)\nrefund_order(103, list_orders()[1]['refunded'])"
    told = serve().failure("run_script", code=code)
    assert '"order_id":102' in told and '"order_id":103' not in told


def test_a_repair_in_a_later_call_repeats_no_write(serve):
    gateway = serve(capabilities={"elicitation": {}})
    gateway.answers = {"elicitation/create": {"action": "accept", "content": {}}}
    assert "no order 7" in gateway.failure("run_script", code=f"{LATE}refund_order(7, 1)")
    gateway.text("run_script", code=LATE)
    assert gateway.text("run_script", code=REFUNDED) == ALL


def test_a_failed_pipeline_that_is_called_again_repeats_no_write(bench, repo):
    steps = [
        {"tool": "refund_order", "fixed": {"order_id": 102, "amount": 1}, "args": {}},
        {"tool": "refund_order", "fixed": {"amount": 1}, "args": {"order_id": "input.other"}},
        {"tool": "list_orders", "args": {}},
        {"value": "previous[].refunded"},
    ]
    both = {"description": "Refund two.", "parameters": {"other": "integer"}, "steps": steps}
    plan = bench.plan(str(repo / "examples/bulk/orders.py"), pipelines={"both": both})
    gateway = bench.serve(plan)
    assert "no order 7" in gateway.failure("both", other=7)
    assert gateway.text("both", other=103).startswith("[0.0,1.0,1.0,0.0,0.0]")
    assert gateway.text("both", other=103) == "[0.0,2.0,2.0,0.0,0.0]"
