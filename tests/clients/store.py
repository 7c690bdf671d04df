"""A small MCP server. Usage: store.py NAME LOG. It appends its start and each call to LOG."""

import json
import os
import sys

NAME, LOG = sys.argv[1:3]
SCHEMA = {
    "type": "object",
    "properties": {"key": {"type": "string"}},
    "required": ["key"],
    "additionalProperties": False,
}
TOOLS = {"get": True, "dump": True, "put": False, "append": False, "delete": False}


def record(event):
    with open(LOG, "a") as log:
        log.write(f"{NAME} {event}\n")


def answer(method, params):
    if method == "initialize":
        info = {"name": NAME, "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [listed(name, is_read) for name, is_read in TOOLS.items()]}
    record(params["name"])
    text = f"{params['name']} ran in {NAME} with {os.environ.get('STORE_TOKEN')}"
    if params["name"] == "dump":
        text = "".join(f"row {number} of the dump\n" for number in range(20_000))
    return {"content": [{"type": "text", "text": text}]}


def listed(name, is_read):
    hints = {"readOnlyHint": is_read, "destructiveHint": not is_read}
    text = f"{name.title()} a key."
    return {"name": name, "description": text, "inputSchema": SCHEMA, "annotations": hints}


record("started")
for line in sys.stdin:
    message = json.loads(line)
    if message.get("method") in ("initialize", "tools/list", "tools/call"):
        reply = {"result": answer(message["method"], message.get("params"))}
    else:
        reply = {"error": {"code": -32601, "message": "unknown method"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
