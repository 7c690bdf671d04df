import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from toolhone import load

TOOLS = '''
from toolhone import tool


@tool(read_only=True)
def get_weather(city: str, days: int = 1) -> str:
    """Forecast of rain and temperature for a city."""
    raise SystemExit("an eval ran a real tool")


@tool(read_only=True)
def get_price(ticker: str) -> str:
    """Stock market price of a company's shares."""
    raise SystemExit("an eval ran a real tool")


@tool(read_only=True)
def get_recipe(dish: str) -> str:
    """Ingredients and steps to cook a dish."""
    raise SystemExit("an eval ran a real tool")


@tool(read_only=False, destructive=False)
def send_mail(to: str) -> str:
    """Send an email message."""
    raise SystemExit("an eval ran a real tool")
'''
MERGED = """
sources: [tools.py]
edits:
  - merge: look_up
    description: Look something up.
    members: {weather: get_weather, price: get_price}
  - rename: send_mail
    to: mail
"""


@pytest.fixture(autouse=True)
def own_cache_and_no_embeddings(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLHONE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")


@pytest.fixture
def tools_file(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    return tmp_path / "tools.py"


@pytest.fixture
def plan_file(tools_file):
    tools_file.with_name("plan.yaml").write_text(MERGED)
    return tools_file.with_name("plan.yaml")


@pytest.fixture
def catalog(tools_file):
    return load(tools_file)


@pytest.fixture
def merged(plan_file):
    return load(plan_file)


@pytest.fixture
def cases_file(tmp_path):
    """Sixty requests whose first word is the right operation's last."""
    words = {"weather": "rain", "price": "shares", "recipe": "cook"}
    rows = [
        {"query": f"{word} {hint} {number}", "expected": f"get_{word}"}
        for word, hint in words.items()
        for number in range(20)
    ]
    (tmp_path / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "cases.jsonl"


def right_call(noun):
    return f"get_{noun}", {{"price": "ticker", "recipe": "dish"}.get(noun, "city"): "x"}


class ChatServer(ThreadingHTTPServer):
    """Chat Completions on loopback. `answer(request)` gives text, (name, arguments) or a status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ChatHandler)
        self.requests, self.paths = [], []
        self.answer = lambda request: right_call(request["messages"][-1]["content"].split()[0])
        self.count = lambda reply: 7
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.options = ("--model", "openai-chat:fake", "--base-url", self.url)


class ChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.paths.append(self.path)
        answer = self.server.answer(request)
        message = {"role": "assistant", "content": answer}
        if isinstance(answer, tuple):
            function = {"name": answer[0], "arguments": json.dumps(answer[1])}
            message = {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}
        usage = {
            "prompt_tokens": len(json.dumps(request)) // 4,
            "completion_tokens": self.server.count(message),
        }
        body = {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}
        failed = isinstance(answer, int)
        payload = json.dumps({"error": {"message": "no"}} if failed else body).encode()
        self.send_response(answer if failed else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ChatServer() as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()
