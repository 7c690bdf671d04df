import json
import sys
from pathlib import Path

import pytest

from toolhone.plan import read_plan

HOTEL = '''
from toolhone import tool


def _axis(name):
    @tool(name=f"find_guest_by_{name}", description=f"Find a guest by {name}.", read_only=True)
    def find(value: str) -> list:
        return [name, value]

    return find


def _getter(name):
    @tool(name=f"get_room_{name}", description=f"Get the {name} of a room.", read_only=True)
    def get(room_id: int) -> str:
        return f"{name} of {room_id}"

    return get


FINDERS = [_axis(name) for name in ("name", "email", "phone", "passport")]
GETTERS = [_getter(name) for name in ("floor", "price", "size", "view")]


@tool(destructive=True)
def delete_room(room_id: int) -> str:
    """Delete a room. Warning: this cannot be undone."""
    return "deleted"


@tool(read_only=True)
def convert_currency(amount: float, currency: str) -> float:
    """Convert euros to another currency."""
    return amount
'''


@pytest.fixture
def hotel(tmp_path, monkeypatch):
    """A module of ten tools in the working folder: two families of four, and two on their own."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hotel.py").write_text(HOTEL)
    return tmp_path / "hotel.py"


@pytest.fixture
def call_by_route(cli):
    """Calls an operation the way that a model would: through the tool that the plan shows."""

    def call(routes, operation, **arguments):
        route = routes[operation]
        sent = {route["renamed"].get(key, key): value for key, value in arguments.items()}
        words = ("--tool", route["tool"], "--args", json.dumps(sent | route["fixed"]))
        outcome = cli("call", "toolhone.yaml", *words)
        assert outcome.code == 0, outcome.err
        return outcome.out

    return call


SERVER = """
import json, sys
from pathlib import Path

offer = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "test", "version": "1"},
            "instructions": offer["instructions"],
        },
        "tools/list": {"tools": offer["tools"]},
    }
    if "id" in request:
        result = results.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
"""


class Project:
    """The working folder, with MCP servers that list what a test tells them to."""

    plan = Path("toolhone.yaml")
    lock = Path("toolhone.lock")

    def __init__(self, cli):
        self._cli = cli
        Path("server.py").write_text(SERVER)

    def server(self, name, *tools, instructions="", **settings):
        """A config's entry for it. A tool is a name or a spec. Calling again upgrades it."""
        specs = [self.spec(tool) if isinstance(tool, str) else tool for tool in tools]
        Path(f"{name}.tools").write_text(json.dumps({"tools": specs, "instructions": instructions}))
        return {"command": sys.executable, "args": ["-S", "server.py", f"{name}.tools"], **settings}

    @staticmethod
    def spec(name, description=None, *, parameter="id", **hints):
        schema = {"type": "object", "properties": {parameter: {"type": "string"}}}
        description = description or f"{name.replace('_', ' ').capitalize()}."
        return {
            "name": name,
            "description": description,
            "inputSchema": schema,
            "annotations": hints,
        }

    def config(self, file=".mcp.json", **servers):
        Path(file).write_text(json.dumps({"mcpServers": servers}))
        return file

    def run(self, *words):
        outcome = self._cli(*words)
        assert outcome.code == 0, outcome.out + outcome.err
        return outcome

    def edit(self, old, new):
        text = self.plan.read_text()
        assert old in text
        self.plan.write_text(text.replace(old, new, 1))

    def write(self, *edits, **sections):
        """Add a person's edits and sections, as YAML."""
        text = self.plan.read_text().replace("edits: []\n", "edits:\n")
        listed = "".join(f"  - {edit}\n" for edit in edits)
        text = text.replace("edits:\n", f"edits:\n{listed}").replace("edits:\n\n", "edits: []\n\n")
        self.plan.write_text(text + "".join(f"{key}: {value}\n" for key, value in sections.items()))

    def shown(self, *flags):
        return [tool["name"] for tool in self.run("export", self.plan, *flags).json["tools"]]

    def sources(self):
        return {entry.name: entry for entry in read_plan(self.plan).sources}


@pytest.fixture
def project(cli, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return Project(cli)
