"""The bulk example in real clients."""

import json
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.timeout(600)

LATE = """
for order in list_orders():
    if order["days_late"] > 3:
        refund_order(order_id=order["id"], amount=order["total"] / 10)
"""
REFUNDED = "print([order['refunded'] for order in list_orders()])"
PERSON = """
import json, sys
with open(sys.argv[1], "a") as asked:
    print(json.dumps(json.load(sys.stdin)["message"]), file=asked)
answer = {"hookEventName": "Elicitation", "action": "accept", "content": {}}
print(json.dumps({"hookSpecificOutput": answer}))
"""


def entered(client, repo):
    shutil.copytree(repo / "examples/bulk", client.project, dirs_exist_ok=True)
    words = [sys.executable, "-m", "toolhone", "plan", "entry", "toolhone.yaml"]
    printed = subprocess.check_output(
        [*words, "--client", client.name], cwd=client.project, env=client.env, text=True
    )
    client.configure(printed)
    return [client.call("toolhone", "run_script", {"code": code}) for code in (LATE, REFUNDED)]


def test_claude_code_asks_once_for_a_bulk_change(real, repo):
    client = real("claude-code")
    calls, asked = entered(client, repo), client.home / "asked"
    client.put("~/person.py", PERSON)
    hook = {"type": "command", "command": f"{sys.executable} {client.home}/person.py {asked}"}
    settings = {"permissions": {"allow": ["mcp__toolhone__run_script"]}}
    client.put(
        "~/.claude/settings.json", settings | {"hooks": {"Elicitation": [{"hooks": [hook]}]}}
    )

    run = client.run(calls)

    assert "def refund_order(order_id: int" in json.dumps(run.requests[-1]), run.output
    assert "[0.0, 4.25, 12.0, 0.0, 3.0]" in run.results[1], run.results
    [question] = asked.read_text().splitlines()
    assert question.count("refund_order") == 3


def test_a_client_that_cannot_ask_gets_the_writes_back(real, repo):
    client = real("opencode")
    run = client.run(entered(client, repo))
    assert "Make them yourself" in run.results[0] and str([0.0] * 5) in run.results[1], run.results
