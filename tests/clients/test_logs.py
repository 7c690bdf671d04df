"""What the real clients write is read, and the estimate agrees with what they send."""

import json
import sys

import pytest
import tomli_w
from mock_model import Call

from toolhone import load
from toolhone.clients import client_named
from toolhone.core.jsontext import to_json
from toolhone.core.spec import count_tokens
from toolhone.usage.logs import Logs
from toolhone.usage.spending import spending

pytestmark = pytest.mark.timeout(600)

LOGS = {
    "claude-code": ".claude/projects",
    "codex": ".codex/sessions",
    "gemini": ".gemini/tmp",
    "opencode": ".local/share/opencode",
}


def configure(client, tools):
    server = {"command": sys.executable, "args": ["-m", "toolhone", "serve", str(tools)]}
    if client.name == "codex":
        server |= {"required": True, "startup_timeout_sec": 120}
        client.configure(tomli_w.dumps({"mcp_servers": {"office": server}}))
    elif client.name == "opencode":
        local = {"type": "local", "command": [sys.executable, *server["args"]], "timeout": 120_000}
        client.configure({"mcp": {"office": local}})
    else:
        client.configure({"mcpServers": {"office": server | {"trust": True}}})
        client.put("~/.claude/settings.json", {"permissions": {"allow": ["mcp__office"]}})


def tokens_sent(request):
    """A deferred definition reaches the model only once a search has named it."""
    said = to_json({key: request[key] for key in request if key != "tools"})
    tools = request.get("tools") or ()
    loaded = [
        t for t in tools if not t.get("defer_loading") or f'"tool_name":"{t["name"]}"' in said
    ]
    return count_tokens(said + to_json(loaded))


@pytest.mark.parametrize("name", LOGS)
def test_a_real_clients_log(real, repo, name):
    client, tools = real(name), repo / "examples/backoffice/tools.py"
    configure(client, tools)
    script = [client.call("office", "get_order", {"id": key}) for key in ("ORD-7", "ORD-99")]
    if name == "claude-code":
        script.insert(0, Call("ToolSearch", {"query": "office order"}))
    run = client.run(script, prompt="¿Dónde está el pedido?", env={"MCP_TIMEOUT": "120000"})
    catalog = load(tools)
    catalog = catalog.replace(tools=[tool.relabelled(source="office") for tool in catalog])

    (transcript,) = logs = Logs([client.home / LOGS[name]], catalog)

    (exchange,) = transcript.exchanges
    calls = [(c.name, c.arguments, c.failure) for c in exchange.calls if c.search is None]
    assert calls == [
        ("get_order", {"id": "ORD-7"}, None),
        ("get_order", {"id": "ORD-99"}, "tool_error"),
    ]
    assert "¿Dónde está el pedido?" in exchange.request and len(exchange.request) < 30
    assert json.loads(exchange.calls[-2].result)["id"] == "ORD-7"
    assert (len(exchange.turns), logs.unreadable) == (len(script) + 1, 0)

    # The mock's own counts are taken out, or the estimate would lean on them.
    for turn in exchange.turns:
        turn.used = None
    estimated = spending(catalog, [transcript], client_named(name), None)["tokens"]
    sent = sum(map(tokens_sent, run.requests[-len(exchange.turns) :]))
    print(f"{name}: estimated {estimated} tokens, sent {sent}")
    assert estimated == pytest.approx(sent, rel=0.15)
