import json
import subprocess
import sys

import pytest

NOISY = """
    import os, subprocess, sys
    print("loading")
    os.write(1, b"raw")

    def greet(name: str) -> dict:
        print("working")
        subprocess.run([sys.executable, "-c", "print('child')"])
        return {"saludo": f"¡Hola, {name}!"}

    def fail():
        raise ValueError("no room")
"""


@pytest.fixture
def tools(write):
    return write("noisy.py", NOISY)


def as_process(*words):
    done = subprocess.run([sys.executable, "-m", "toolhone", *words], capture_output=True)
    return json.loads(done.stdout), done.stderr.decode()


def test_what_a_tool_prints_stays_out_of_the_json(tools):
    result, noise = as_process("call", tools, "--tool=greet", '--args={"name": "Ñu"}', "--json")
    assert result == {"is_error": False, "content": '{"saludo":"¡Hola, Ñu!"}'}
    assert all(word in noise for word in ("loading", "raw", "working", "child"))
    assert len(as_process("export", tools)[0]["tools"]) == 2


@pytest.mark.parametrize(
    ("words", "content"),
    [
        (["--tool", "fail"], "no room"),
        (["--tool", "greet"], "name"),
        (["--tool", "gret"], "The nearest are: greet"),
        (["--tool", "fail", "--deny", "f*"], "no tool named 'fail'"),
    ],
)
def test_a_tool_error_exits_with_1(cli, tools, words, content):
    outcome = cli("call", tools, *words, "--json")
    assert (outcome.code, outcome.json["is_error"]) == (1, True)
    assert content in outcome.json["content"]


@pytest.mark.parametrize("arguments", ['{"name": ', "[1]", "@missing.json"])
def test_bad_arguments_exit_with_2(cli, tools, arguments):
    outcome = cli("call", tools, "--tool", "greet", "--args", arguments)
    assert (outcome.code, outcome.out) == (2, "")


def test_arguments_from_a_file_with_costs(cli, tools, write):
    path = write("args.json", {"name": "Ana"})
    outcome = cli("call", tools, "--tool", "greet", "--args", f"@{path}", "--costs")
    assert outcome.out == '{"saludo":"¡Hola, Ana!"}\n'
    assert "as markdown" in outcome.err


def test_a_real_server_starts_in_its_configs_folder(cli, write, real_server):
    write("project/nota.txt", "añil")
    entry = {"command": real_server("filesystem"), "args": ["."]}
    config = write("project/.mcp.json", {"mcpServers": {"files": entry}})
    outcome = cli("call", config, "--tool", "read_text_file", "--args", '{"path": "nota.txt"}')
    assert (outcome.code, outcome.out) == (0, "añil\n")


@pytest.mark.parametrize("format", ["mcp", "openai", "openai-responses", "anthropic", "gemini"])
def test_an_export_loads_again(cli, tools, write, format):
    exported = cli("export", tools, "--format", format).json
    assert cli("export", write("again.json", exported), "--format", format).json == exported


def test_export_warns_of_too_many_tools(cli, write):
    path = write("many.json", [{"name": f"t{n}"} for n in range(129)])
    outcome = cli("export", path, "--format", "openai")
    assert (outcome.code, len(outcome.json["tools"])) == (0, 129)
    assert "at most 128 tools" in outcome.err
    assert cli("export", path, "--format", "gemini").err == ""
    assert cli("export", path, "--format", "gemini", "--strict").code == 2
