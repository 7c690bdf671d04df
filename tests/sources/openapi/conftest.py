import json
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from toolhone import Executor, ToolCall, load


class Seen(NamedTuple):
    method: str
    target: str
    headers: object
    body: bytes


class Server(ThreadingHTTPServer):
    """A loopback API that keeps its requests, and answers by path or else with `{}`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.answers = [], {}

    def answer(self, path, body=b"", status=200, kind="application/json", delay=0, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.answers[path] = status, {"Content-Type": kind} | named, data, delay

    @property
    def last(self):
        return self.seen[-1]

    def handle_error(self, request, client_address):
        """A client that has given up is expected."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        target = self.requestline.split()[1]
        self.server.seen.append(Seen(self.command, target, self.headers, body))
        plain = 200, {"Content-Type": "application/json"}, b"{}", 0
        status, headers, data, delay = self.server.answers.get(target.partition("?")[0], plain)
        time.sleep(delay)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def no_embedder(monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")


@pytest.fixture
def stack():
    with ExitStack() as closing:
        yield closing


@pytest.fixture
def start(stack):
    def server():
        started = stack.enter_context(Server())
        threading.Thread(target=started.serve_forever, args=(0.005,), daemon=True).start()
        stack.callback(started.shutdown)
        return started

    return server


@pytest.fixture
def server(start):
    return start()


@pytest.fixture
def api(server, write, stack):
    """Loads a document with these paths. With `entry`, it is loaded through a plan."""

    def loaded(paths, entry=None, **top):
        base = {"openapi": "3.0.3", "servers": [{"url": f"{server.url}/v1"}]}
        if "swagger" in top:
            base = {"host": server.url.partition("//")[2], "basePath": "/v1", "schemes": ["http"]}
        file = write("api.json", base | {"paths": paths} | top)
        if entry is not None:
            file = write("plan.yaml", {"version": 1, "sources": [{"path": "api.json"} | entry]})
        return stack.enter_context(load(file))

    return loaded


@pytest.fixture
def one(api):
    """Loads a document whose only operation is `op`."""

    def loaded(route, operation=None, entry=None, **top):
        method, path = route.split()
        return api(
            {path: {method.lower(): {"operationId": "op"} | (operation or {})}}, entry, **top
        )

    return loaded


@pytest.fixture
def call():
    def result(catalog, tool="op", /, **arguments):
        return Executor(catalog).run([ToolCall("1", tool, arguments)])[0]

    return result
