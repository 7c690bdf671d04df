import itertools
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from queue import SimpleQueue
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import psutil
import pytest

from toolhone.mcp.config import ServerConfig

UPSTREAM = Path(__file__).with_name("upstream.py")
MODERN = "2026-07-28"
PATIENCE = 120


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return found


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Fake:
    """The folder and the config of one run of upstream.py."""

    def __init__(self, folder, *flags, tools=None):
        folder.mkdir()
        self.folder, self.name = folder, folder.name
        self.args = ["-S", str(UPSTREAM), str(folder), *flags]
        if tools is not None:
            self.offer(tools)

    def offer(self, tools):
        (self.folder / "tools.json").write_text(json.dumps(tools))

    def config(self, **options):
        return ServerConfig(self.name, sys.executable, tuple(self.args), **options)

    def source(self, **options):
        return {"name": self.name, "command": sys.executable, "args": self.args, **options}

    def entry(self, **options):
        return {self.name: {"command": sys.executable, "args": self.args, **options}}

    @property
    def events(self):
        path = self.folder / "events"
        return path.read_text().splitlines() if path.exists() else []

    @property
    def pids(self):
        return [int(event.split()[1]) for event in self.events if event.startswith("pid ")]

    @property
    def alive(self):
        return [pid for pid in self.pids if is_alive(pid)]


class Gateway:
    """`toolhone serve` in a subprocess, and a client that shows exactly what is on its stdout."""

    def __init__(self, folder, words, *, revision, capabilities, env):
        self.revision, self.capabilities = revision, capabilities
        self.notifications, self.noise, self.answers = [], [], {}
        self._ids, self._replies = itertools.count(1), defaultdict(SimpleQueue)
        self._log = folder / f"gateway-{time.monotonic_ns()}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "toolhone", "serve", *map(str, words)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
                env={**os.environ, "TOOLHONE_EMBEDDER": "none", **env},
            )
        threading.Thread(target=self._read, daemon=True).start()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def url(self):
        return wait_until(lambda: re.search(r"listening on (\S+)", self.log))[1]

    def client(self, token=None):
        return HttpClient(self.url, token)

    def greet(self):
        if self.revision == MODERN:
            self.greeting = self.result("server/discover")
            return self
        client = {"name": "test", "version": "1"}
        self.greeting = self.result(
            "initialize",
            protocolVersion=self.revision,
            capabilities=self.capabilities,
            clientInfo=client,
        )
        self.write(method="notifications/initialized")
        return self

    def write(self, **message):
        self.write_bytes(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def write_bytes(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, method, **params):
        if self.revision == MODERN:
            params["_meta"] = params.get("_meta", {}) | {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
            }
        self._replies[request_id := next(self._ids)] = SimpleQueue()
        self.write(id=request_id, method=method, params=params)
        return request_id

    def reply(self, request_id):
        reply = self._replies[request_id].get(timeout=PATIENCE)
        assert reply is not None, f"the gateway ended:\n{self.log}"
        return reply

    def answered(self, request_id):
        return not self._replies[request_id].empty()

    def result(self, method, **params):
        reply = self.reply(self.send(method, **params))
        assert "result" in reply, (reply, self.log)
        return reply["result"]

    def error(self, method, **params):
        return self.reply(self.send(method, **params))["error"]

    def tools(self):
        return {tool["name"]: tool for tool in self.result("tools/list")["tools"]}

    def call(self, tool, /, **arguments):
        return self.result("tools/call", name=tool, arguments=arguments)

    def text(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert not result["isError"], result
        return result["content"][0]["text"]

    def failure(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert result["isError"], result
        return result["content"][0]["text"]

    def heard(self, method):
        return [note.get("params") for note in self.notifications if note["method"] == method]

    def close(self):
        self.process.terminate()
        self.process.wait(PATIENCE)
        self.process.stdin.close()
        assert not self.noise
        assert "Traceback" not in self.log

    def _read(self):
        for line in self.process.stdout:
            try:
                message = json.loads(line.decode())
                assert message["jsonrpc"] == "2.0"
            except (ValueError, KeyError, AssertionError):
                self.noise.append(line)
                continue
            if "method" not in message:
                self._replies[message["id"]].put(message)
            elif "id" in message:
                self.write(id=message["id"], result=self.answers[message["method"]])
            else:
                self.notifications.append(message)
        self.process.stdout.close()
        for waiting in list(self._replies.values()):
            waiting.put(None)


class HttpClient:
    """One caller of a gateway on HTTP, with a connection for each request."""

    def __init__(self, url, token=None):
        self.url = url
        self.headers = {"Accept": "application/json, text/event-stream"}
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def ask(self, method, **params):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        headers = self.headers | {"Content-Type": "application/json"}
        with self._open(Request(self.url, body.encode(), headers)) as response:
            reply = json.loads(response.read().decode().rpartition("data: ")[2])
        return reply.get("result", reply)

    def get(self, path):
        with self._open(Request(self.url.replace("/mcp", path), headers=self.headers)) as response:
            return response.read().decode()

    def tools(self):
        return [tool["name"] for tool in self.ask("tools/list")["tools"]]

    def call(self, tool, /, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def text(self, tool, /, **arguments):
        return self.call(tool, **arguments)["content"][0]["text"]

    def _open(self, request):
        try:
            return urlopen(request, timeout=PATIENCE)
        except HTTPError as refusal:  # It has a JSON-RPC error for a body.
            return refusal


class Bench:
    """A folder in which to set up servers and gateways, all ended afterwards."""

    patience = PATIENCE
    wait_until = staticmethod(wait_until)
    is_alive = staticmethod(is_alive)

    def __init__(self, folder, cleanup):
        self.folder, self._cleanup = folder, cleanup

    def fake(self, name, *flags, tools=None):
        return Fake(self.folder / name, *flags, tools=tools)

    def file(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def config(self, *entries):
        servers = {name: server for entry in entries for name, server in entry.items()}
        return self.file("mcp.json", json.dumps({"mcpServers": servers}))

    def plan(self, *sources, **sections):
        plan = {"version": 1, "sources": sources, **sections}
        return self.file("toolhone.yaml", json.dumps(plan, indent=1))

    def start(self, *words, revision="2025-11-25", capabilities=None, env=None):
        options = {"revision": revision, "capabilities": capabilities or {}, "env": env or {}}
        gateway = Gateway(self.folder, words, **options)
        self._cleanup.callback(gateway.close)
        return gateway

    def serve(self, *words, **options):
        return self.start(*words, **options).greet()


@pytest.fixture
def bench(tmp_path):
    with ExitStack() as cleanup:
        yield Bench(tmp_path, cleanup)


@pytest.fixture(scope="module")
def shared_bench(tmp_path_factory):
    """For gateways that several tests share, since each takes a second or two to start."""
    with ExitStack() as cleanup:
        yield lambda: Bench(tmp_path_factory.mktemp("bench"), cleanup)
