import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from toolhone.models import resolve_model

PROVIDER_VARIABLES = [
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_PROFILE",
    "ANTHROPIC_CONFIG_DIR",
    "XDG_CONFIG_HOME",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "OLLAMA_API_KEY",
    "OLLAMA_HOST",
]


class Provider(ThreadingHTTPServer):
    """A loopback server that gives queued answers and keeps the requests."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answers, self.bodies, self.paths, self.headers = [], [], [], []

    def model(self, provider, **settings):
        return resolve_model(f"{provider}:m", base_url=self.url, **{"max_retries": 0, **settings})

    def send(self, body, status=200, kind="application/json"):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.answers.append((status, kind, data))

    def send_file(self, path, status=200):
        kind = "text/event-stream" if path.suffix == ".sse" else "application/json"
        self.send(path.read_bytes(), status, kind)

    def send_events(self, *events):
        lines = [
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {json.dumps(event)}\n\n"
            for event in events
        ]
        self.send("".join(lines).encode(), kind="text/event-stream")

    def send_chat(self, finish="stop", **message):
        choice = {"message": {"role": "assistant", **message}, "finish_reason": finish}
        self.send({"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}})

    def send_blocks(self, *blocks, stop="end_turn"):
        usage = {"input_tokens": 7, "output_tokens": 3}
        self.send({"content": blocks, "stop_reason": stop, "usage": usage})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.paths.append(self.path)
        self.server.headers.append(self.headers)
        status, kind, data = self.server.answers.pop(0)
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def no_provider_settings(monkeypatch, tmp_path):
    for name in PROVIDER_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    # Anthropic's SDK also looks for a profile in the home folder.
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def server():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=(0.005,), daemon=True).start()
        yield provider
        provider.shutdown()
