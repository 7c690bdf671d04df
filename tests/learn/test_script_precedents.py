from toolhone import load
from toolhone.runtime import runnable

SCRIPT = """
# for {who}
{who}_orders = list_orders(email="{who}@example.com")
for order in {who}_orders:
    if order["total"] < {most}:
        refund(id=order["id"], note=f"Sorry, {who}")
finish("Refunded for {who}.")
"""


def test_a_script_that_recurs_becomes_a_precedent_without_its_values(use, cli):
    fields = {"total": {"type": "number"}, "id": {"type": "integer"}}
    use.call("list_orders", {"email": ""})
    use.call("refund", {"id": 1, "note": ""})
    use.declare("list_orders", outputSchema={"type": "array", "items": {"properties": fields}})
    for who, most in (("ana", 50), ("bo", 70), ("cruz", 90)):
        request = f"Refund the orders under {most} of {who}@example.com"
        use.run(request, ("run_script", {"code": SCRIPT.format(who=who, most=most)}))
    del use.specs["run_script"]

    words = use.save("layout: {kind: code, precedents: 1}\n")
    assert cli(*words, "--accept", "--only", "precedents").code == 0

    shown = runnable(load(use.plan), request="Refund the orders under 20").request
    assert shown.splitlines()[1] == (
        '- "Refund the orders under <value> of <value>" → '
        "\"v1 = list_orders(email=...)\\nfor v2 in v1:\\n    if v2['total'] < ...:\\n"
        "        refund(id=v2['id'], note=...)\\nfinish(...)\""
    )
    hidden = load(use.plan).only(lambda operation: operation.spec.name != "refund")
    assert "v1" not in runnable(hidden, request="Refund the orders under 20").request


def test_types_are_promised_only_where_a_lock_can_keep_them(use, cli):
    use.call("refund", {"id": 1}, {"id": 1})
    found = use.learnt("layout: code\n")
    assert found["types"] == [] and "plan accept" in " ".join(found["warnings"])
    assert cli("plan", "accept", use.plan).code == 0
    assert use.learnt()["types"] == ["refund"]
