"""An MCP server that misbehaves on request. It uses no SDK, so it starts at once.

Usage: upstream.py FOLDER [FLAG...]. It appends what happens to FOLDER/events, and reads extra or
changed tools from FOLDER/tools.json. It refuses to start while FOLDER/broken exists, and says
nothing while FOLDER/silent does.
"""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from queue import SimpleQueue

FOLDER, FLAGS = Path(sys.argv[1]), set(sys.argv[2:])
NAME, MODERN = FOLDER.name, "modern" in FLAGS
QUESTION = {
    "method": "elicitation/create",
    "params": {
        "message": "Who are you?",
        "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}},
    },
}
CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {},
    "resources": {"subscribe": True},
    "completions": {},
    "logging": {},
}
RICH = {
    "content": [
        {"type": "text", "text": "a dot", "annotations": {"audience": ["user"]}},
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "resource_link", "uri": f"unlisted://{NAME}", "name": "more"},
    ],
    "structuredContent": {"dots": 1, "note": None},
    "_meta": {"example.com/cost": 2},
}
TOOLS = {}
THREADED = ("hang", "gated", "slow", "ask", "roots")
writing, ids, replies, listeners = threading.Lock(), itertools.count(), {}, []


def record(event):
    with open(FOLDER / "events", "a") as events:
        events.write(f"{event}\n")


def write(data):
    with writing:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def line(**message):
    return json.dumps({**message, "jsonrpc": "2.0"}, ensure_ascii=False).encode() + b"\n"


def announce(method, **params):
    if not MODERN:
        write(line(method=method, params=params))
    for listener in listeners:
        meta = {"io.modelcontextprotocol/subscriptionId": listener}
        write(line(method=method, params={**params, "_meta": meta}))


def ask_client(question):
    reply = replies[key := f"q{next(ids)}"] = SimpleQueue()
    write(line(id=key, **question))
    answer = reply.get()
    return answer.get("result") or answer["error"]


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def tool(function):
    TOOLS[function.__name__] = function
    return function


@tool
def echo(request, **arguments):
    return text(json.dumps({"server": NAME, **arguments}, ensure_ascii=False))


@tool
def pid(request):
    return text(os.getpid())


@tool
def meta(request):
    return text(json.dumps(request["params"].get("_meta")))


@tool
def crash(request):
    record("crash")
    print("out of cheese", file=sys.stderr, flush=True)
    os._exit(7)


@tool
def hang(request):
    record("hang")
    time.sleep(600)


@tool
def block(request):
    """Runs on the reading thread, so that not even the end of stdin is noticed."""
    record("block")
    time.sleep(600)


@tool
def big(request, size=0, letter="x"):
    return text(letter * size)


@tool
def rich(request):
    return RICH


@tool
def reply(request, **result):
    return result


@tool
def gated(request):
    record("gated")
    while not (FOLDER / "open").exists():
        time.sleep(0.02)
    return text("through")


@tool
def full(request):
    return {**text("shelf is full"), "isError": True, "structuredContent": {"free": 0}}


@tool
def noisy(request):
    write(b'starting up\n\xff\xfe not text\n{"level": "info"}\n[1]\n\nno newline... ')
    reply = line(id=request["id"], result=complete(text("caf? ?")))
    write(reply.replace(b"?", b"\xe9", 1).replace(b"?", b"\\ud83d"))


@tool
def malformed(request):
    write(line(id=request["id"], result="just a string"))


@tool
def deep(request, levels):
    result = b'{"content":[],"structuredContent":%s1%s}' % (b'{"a":' * levels, b"}" * levels)
    write(b'{"jsonrpc":"2.0","id":%d,"result":%s}\n' % (request["id"], result))


@tool
def slow(request, steps=3, pause=0.0):
    for step in range(1, steps + 1):
        time.sleep(pause)
        token = request["params"]["_meta"]["progressToken"]
        progress = {"progressToken": token, "progress": step, "total": steps}
        write(line(method="notifications/progress", params=progress))
    write(line(method="notifications/message", params={"level": "warning", "data": "nearly"}))
    return text("done")


@tool
def ask(request):
    params = request["params"]
    if MODERN and params.get("requestState") != "asked":
        record("ask")
        questions = {"who": QUESTION}
        return {"resultType": "input_required", "inputRequests": questions, "requestState": "asked"}
    if not MODERN:
        record("ask")
    answer = params["inputResponses"]["who"] if MODERN else ask_client(QUESTION)
    return text(f"hello {answer['content']['name']}" if "content" in answer else answer["message"])


@tool
def roots(request):
    return text(json.dumps(ask_client({"method": "roots/list"})))


@tool
def change(request):
    announce("notifications/tools/list_changed")
    announce("notifications/resources/updated", uri=f"note://{NAME}")
    return text("announced")


def listed_tools():
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}}
    tools = {name: {"name": name, "inputSchema": schema} for name in TOOLS if "bare" not in FLAGS}
    if tools:
        tools["echo"]["annotations"] = {"readOnlyHint": True}
        tools["full"]["outputSchema"] = {"type": "object", "required": ["shelf"]}
    extra = FOLDER / "tools.json"
    for entry in json.loads(extra.read_text()) if extra.exists() else []:
        tools[entry.get("name")] = entry
    return list(tools.values())


def list_tools(params):
    tools = listed_tools()
    if "paged" not in FLAGS:
        return {"tools": tools}
    cursor = params.get("cursor")
    if cursor is None or "endless" in FLAGS:
        return {"tools": tools[:2], "nextCursor": ""}
    return {"tools": tools[2:4], "nextCursor": "end"} if cursor == "" else {"tools": tools[4:]}


def call_tool(request):
    name, arguments = request["params"]["name"], request["params"].get("arguments") or {}
    if name in TOOLS:
        return TOOLS[name](request, **arguments)
    record(f"call {name}")
    return echo(request, tool=name, **arguments)


def read_resource(uri):
    if not uri.startswith((f"note://{NAME}", f"unlisted://{NAME}", "shared://", "ui://app/")):
        raise LookupError(-32602, "Resource not found")
    return {"contents": [{"uri": uri, "text": f"{uri} of {NAME}"}]}


def listen(request):
    listeners.append(request["id"])
    meta = {"io.modelcontextprotocol/subscriptionId": request["id"]}
    params = {"notifications": request["params"]["notifications"], "_meta": meta}
    write(line(method="notifications/subscriptions/acknowledged", params=params))
    record("listen")


def result_of(request):
    params = request.get("params") or {}
    about = {"capabilities": CAPABILITIES, "instructions": f"Be kind to {NAME}."}
    old = {"protocolVersion": "2025-06-18", "serverInfo": {"name": NAME, "version": "1"}}
    greeting = {
        "role": "user",
        "content": {"type": "text", "text": f"{NAME} {params.get('arguments')}"},
    }
    handlers = {
        "server/discover" if MODERN else "initialize": lambda: (
            about | ({"supportedVersions": ["2026-07-28"]} if MODERN else old)
        ),
        "subscriptions/listen": lambda: listen(request),
        "tools/list": lambda: list_tools(params),
        "tools/call": lambda: call_tool(request),
        "prompts/list": lambda: {"prompts": [{"name": "greet"}, {"name": f"only_{NAME}"}]},
        "prompts/get": lambda: {"messages": [greeting], "description": params["name"]},
        "completion/complete": lambda: {"completion": {"values": [NAME, params["ref"]["name"]]}},
        "resources/list": lambda: {
            "resources": [{"uri": uri, "name": "n"} for uri in (f"note://{NAME}", "shared://map")]
        },
        "resources/templates/list": lambda: {
            "resourceTemplates": [{"uriTemplate": "shared://page/{number}", "name": "page"}]
        },
        "resources/read": lambda: read_resource(params["uri"]),
        "resources/subscribe": lambda: record(f"subscribe {params['uri']}") or {},
    }
    if request["method"] in handlers:
        return handlers[request["method"]]()
    if "exits-on-unknown" in FLAGS:
        os._exit(1)
    if "ignores-unknown" in FLAGS:
        return None
    raise LookupError(-32601, "Method not found")


def complete(result):
    modern = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    return modern | result if MODERN else result


def answer(request):
    try:
        if (result := result_of(request)) is not None:
            write(line(result=complete(result), id=request["id"]))
    except LookupError as error:
        write(line(id=request["id"], error={"code": error.args[0], "message": error.args[1]}))


def start():
    record(f"pid {os.getpid()}")
    if (FOLDER / "broken").exists():
        sys.exit(f"cannot log in with {os.environ.get('SERVICE_TOKEN')} {os.environ.get('DSN')}")
    if "stubborn" in FLAGS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Its children inherit this.
    for detached in ([False] if "child" in FLAGS else []) + ([True] if "daemon" in FLAGS else []):
        child = subprocess.Popen(
            ["sleep", "600"], stdin=subprocess.DEVNULL, start_new_session=detached
        )
        record(f"pid {child.pid}")
    while (FOLDER / "silent").exists():
        time.sleep(0.05)


def main():
    start()
    for message in map(json.loads, sys.stdin.buffer):
        if "method" not in message:
            replies.pop(message["id"]).put(message)
        elif "id" not in message:
            record(message["method"])
        elif (message.get("params") or {}).get("name") in THREADED:
            threading.Thread(target=answer, args=[message], daemon=True).start()
        else:
            answer(message)


main()
