"""A failure never exits 0, and a reader that leaves changes nothing."""

import json
import os
import subprocess
import sys

import pytest

TOOLS = """
import subprocess, sys

def chatty(n: int) -> int:
    print("working")
    subprocess.run([sys.executable, "-c", "print('and so is its child')"], check=True)
    return n

def broken() -> str:
    raise BrokenPipeError("its own socket")

def leave() -> str:
    sys.exit(0)

def delete_user(name: str) -> str:
    return "deleted"
"""
BATCH = ["run", "tools.py", "--input", "in.jsonl", "--output", "out.jsonl", "--tool"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "tools.py").write_text(TOOLS)
    (tmp_path / "in.jsonl").write_text('{"n": 1}\n{"n": 2}\n')
    monkeypatch.chdir(tmp_path)
    return tmp_path


def unread(*words):
    """The exit code when the reader of both streams has left, as with `2>&1 | head`."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        command = [sys.executable, "-m", "toolhone", *words]
        return subprocess.run(command, stdout=pipe, stderr=pipe).returncode


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["export", "tools.py"], 0),
        (["audit", "tools.py", "--fail-on", "info", "--json"], 1),
        (["call", "tools.py", "--tool", "broken"], 1),
        (["export", "missing.py"], 2),
    ],
)
def test_a_closed_pipe_leaves_the_exit_code_as_it_was(words, code):
    assert unread(*words) == code


def test_a_batch_whose_tool_prints_outlasts_its_reader(folder):
    assert unread(*BATCH, "chatty") == 0
    rows = map(json.loads, (folder / "out.jsonl").read_text().splitlines())
    assert [row["value"] for row in rows] == [1, 2]


@pytest.mark.parametrize("name", ["broken", "leave"])
def test_a_tool_cannot_end_the_command_with_success(cli, name):
    assert cli("call", "tools.py", "--tool", name).code == 1


@pytest.mark.parametrize(
    "words",
    [
        ["call", "tools.py", "--tool", "delete_user", "--args", '{"name": "ana"}'],
        [*BATCH, "delete_user"],
        ["export", "tools.py"],
        ["chat", "tools.py", "--model", "ollama:none", "-p", "hello"],
    ],
    ids=lambda words: words[0],
)
def test_a_mistyped_deny_rule_stops_the_command(cli, words):
    outcome = cli(*words, "--deny", "delete_usr")
    assert (outcome.code, outcome.out) == (2, "")
    assert "'delete_usr' matches no operation. Did you mean 'delete_user'?" in outcome.err


def test_read_only_says_what_it_dropped_for_lack_of_hints(cli):
    outcome = cli("export", "tools.py", "--read-only")
    assert outcome.json == {"tools": []}
    assert "dropped 4 tools for lack of hints" in outcome.err
