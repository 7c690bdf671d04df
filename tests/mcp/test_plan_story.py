"""A team's plan from its first day to its last, on the real filesystem, memory and git servers."""

import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from toolhone import load

# The next release of the installed memory server: it has a new tool, and rewords another.
UPGRADE = {
    "async function main() {": (
        'server.registerTool("forget_everything", {description: "Erase the whole graph."}, '
        'async () => ({content: [{type: "text", text: "forgotten"}]}));\n'
        "async function main() {"
    ),
    "Read the entire knowledge graph": "Read the whole graph, relations included",
}


def write_json(path, data):
    path.write_text(json.dumps(data, indent=2))
    return path


def git(folder, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


def effect_of(*configs):
    """What a client gets from these configs: each server's tools, and what the servers work on."""
    with load(*configs) as catalog:
        specs = {(tool.source, tool.original_name): tool.spec for tool in catalog}
        seen = [
            catalog["read_text_file"].invoke({"path": "menu.txt"}),
            catalog["list_allowed_directories"].invoke(),
            catalog["read_graph"].invoke(),
            catalog["git_log"].invoke({"repo_path": "."}),
        ]
    return specs, seen


class Load:
    """Clients that call three servers without a pause, and keep every answer."""

    def __init__(self, client):
        self.answers, self._client, self._stop = [], client, threading.Event()

    def __enter__(self):
        self._threads = ThreadPoolExecutor()
        calls = [
            ("read_text_file", {"path": "menu.txt"}, "paella"),
            ("open_nodes", {"names": ["Ana"]}, "cocina"),
            ("git_log", {"repo_path": "."}, "Add the plan"),
        ]
        self._callers = [self._threads.submit(self._call, *call) for call in calls * 2]
        return self

    def __exit__(self, *_):
        self._stop.set()
        for caller in self._callers:
            caller.result()
        self._threads.shutdown()

    def _call(self, tool, arguments, expected):
        while not self._stop.wait(0.02):
            answer = self._client.call(tool, **arguments)
            right = answer.get("isError") is False and expected in str(answer)
            self.answers.append(right or answer)


@pytest.mark.timeout(600)
def test_a_plan_is_curated_shared_upgraded_reloaded_and_left(bench, cli, real_server, monkeypatch):
    ours, theirs = bench.folder / "ours", bench.folder / "a teammate" / "clone"
    (ours / "docs").mkdir(parents=True)
    (ours / "docs" / "menu.txt").write_text("paella")
    # A copy of the memory server, so that it can be upgraded.
    installed = Path(real_server("memory")).resolve()
    memory = bench.folder / "memory" / "dist" / "index.js"
    shutil.copytree(installed.parents[1], memory.parents[1])
    (bench.folder / "node_modules").symlink_to(installed.parents[3])

    # Curate.
    monkeypatch.chdir(ours)
    first = {
        "files": {
            "command": real_server("filesystem"),
            "args": ["${workspaceFolder}/docs"],
            "disabledTools": ["move_file"],
        },
        "memory": {
            "command": "node",
            "args": [str(memory)],
            "env": {"MEMORY_FILE_PATH": "${workspaceFolder}/graph.jsonl"},
        },
    }
    write_json(ours / ".mcp.json", {"mcpServers": first})
    assert cli("curate", ".mcp.json", "-o", "toolhone.yaml").code == 0

    # Add a server.
    git(ours, "init")
    second = {"git": {"command": real_server("git"), "args": ["--repository", "."]}}
    write_json(ours / "git.json", {"mcpServers": second})
    assert cli("plan", "add", "toolhone.yaml", "git.json").code == 0

    # Clone to another folder. The first one goes, so that nothing can depend on it.
    git(ours, "add", "docs", "toolhone.yaml", "toolhone.lock")
    git(ours, "commit", "-m", "Add the plan")
    git(bench.folder, "clone", ours, theirs)
    monkeypatch.chdir(theirs)
    shutil.rmtree(ours)
    plan = theirs / "toolhone.yaml"
    assert cli("check", plan).code == 0

    # Upgrade a server, and see the check fail.
    code = memory.read_text()
    for old, new in UPGRADE.items():
        assert old in code
        code = code.replace(old, new)
    memory.write_text(code)
    failed = cli("check", plan)
    assert failed.code == 1
    assert "forget_everything" in failed.out and "relations included" in failed.out

    gateway = bench.start(plan, "--http", "0")
    client = gateway.client()
    ana = {"name": "Ana", "entityType": "person", "observations": ["cocina"]}
    assert not client.call("create_entities", entities=[ana])["isError"]
    assert (theirs / "graph.jsonl").exists()
    for withheld in ("forget_everything", "read_graph", "move_file"):
        assert "error" in client.call(withheld)

    # Accept, and then change a server's entry, both under load.
    with Load(client) as calls:
        bench.wait_until(lambda: len(calls.answers) > 20)
        assert cli("plan", "accept", plan).code == 0
        bench.wait_until(lambda: "new tools" in gateway.log)
        assert not client.call("read_graph")["isError"]
        assert client.text("forget_everything") == "forgotten"
        accepted = plan.read_text()
        plan.write_text(
            accepted.replace("name: memory\n", "name: memory\n    call_timeout: 45\n", 1)
        )
        bench.wait_until(lambda: "restarted memory" in gateway.log)
        so_far = len(calls.answers)
        bench.wait_until(lambda: len(calls.answers) > so_far + 40)
    assert [answer for answer in calls.answers if answer is not True] == []
    assert "not reloaded" not in gateway.log
    gateway.close()
    plan.write_text(accepted)
    assert cli("check", plan).code == 0

    # Eject.
    ejected = cli("plan", "eject", plan, "--client", "gemini")
    assert ejected.code == 0
    (theirs / ".gemini").mkdir()
    specs, seen = effect_of(write_json(theirs / ".gemini" / "settings.json", ejected.json))
    assert (specs, seen) == effect_of(
        write_json(theirs / ".mcp.json", {"mcpServers": first | second})
    )
    assert ("files", "write_file") in specs and ("files", "move_file") not in specs
    assert str(theirs / "docs") in str(seen)
