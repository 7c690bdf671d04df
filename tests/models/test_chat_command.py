import io
import json
import signal
import subprocess
import sys

import pytest

TOOLS = '''
from pathlib import Path
from toolhone import tool

@tool(read_only=True)
def read_note(path: str) -> str:
    """Read a note."""
    return Path(path).read_text()

@tool(destructive=False)
def touch_note(path: str) -> None:
    """Create a note."""
    Path(path).touch()

@tool(destructive=True)
def delete_note(path: str) -> None:
    """Delete a note."""
    Path(path).unlink()
'''


@pytest.fixture
def note(tmp_path):
    (path := tmp_path / "note.txt").write_text("milk \x1b[2J")
    return path


@pytest.fixture
def words(server, tmp_path):
    (source := tmp_path / "notes.py").write_text(TOOLS)
    return ["chat", str(source), "--model", "ollama:m", "--base-url", server.url]


@pytest.fixture
def chat(cli, words, monkeypatch):
    def run(*more, typed=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        return cli(*words, *more)

    return run


def say(server, text):
    server.send_events({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]})


def use(server, name, path):
    function = {"name": name, "arguments": json.dumps({"path": str(path)})}
    delta = {"tool_calls": [{"index": 0, "id": "k", "function": function}]}
    server.send_events({"choices": [{"delta": delta, "finish_reason": "tool_calls"}]})


def test_one_prompt_shows_its_calls_apart_from_the_answer(chat, server, note):
    use(server, "read_note", note)
    say(server, "Buy milk.\x1b[2J")
    outcome = chat("-p", "What do I need?")
    assert (outcome.code, outcome.out) == (0, "Buy milk.\\x1b[2J\n")
    assert "-> read_note" in outcome.err and "milk" in outcome.err and "\x1b" not in outcome.err


@pytest.mark.parametrize(
    ("typed", "flags", "deleted"),
    [("y\n", [], True), ("n\n", [], False), ("", [], False), ("", ["--ask", "never"], True)],
)
def test_a_destructive_call_needs_a_yes(chat, server, note, typed, flags, deleted):
    use(server, "delete_note", note)
    say(server, "Done.")
    outcome = chat("-p", "Delete it", *flags, typed=typed)
    assert note.exists() != deleted
    assert ("[y/N]" in outcome.err) == (not flags)


@pytest.mark.parametrize("flags", [[], ["--ask", "writes"], ["--read-only"]])
def test_a_write_runs_unless_told_otherwise(chat, server, tmp_path, flags):
    use(server, "touch_note", tmp_path / "new")
    say(server, "Done.")
    chat("-p", "Make it", *flags)
    assert (tmp_path / "new").exists() == (not flags)


def test_a_chat_keeps_its_history_and_can_be_continued(chat, server, tmp_path):
    for text in ("One.", "Two.", "Three."):
        say(server, text)
    saved = tmp_path / "chat.json"
    assert chat("--conversation", saved, typed="a\n\nb\n/exit\nnever\n").out == "One.\nTwo.\n"
    assert chat("--conversation", saved, "-p", "c", "--json").json["text"] == "Three."
    sent = [message["content"] for message in server.bodies[2]["messages"]]
    assert sent == ["a", "One.", "b", "Two.", "c"]


def test_a_limit_is_stated_and_fails_the_command(chat, server, note):
    use(server, "read_note", note)
    outcome = chat("-p", "Go", "--max-turns", "1")
    assert outcome.code == 1 and "limit of 1 model call" in outcome.err


def test_a_missing_model_says_what_to_pull(chat, server):
    server.send({"error": {"message": "model 'm' not found"}}, 404)
    outcome = chat("-p", "Go")
    assert outcome.code == 1 and "ollama pull m" in outcome.err


def test_a_missing_key_says_what_to_set(cli, words):
    outcome = cli(*words[:2], "--model", "openai:m", "-p", "Go")
    assert outcome.code == 2 and "set OPENAI_API_KEY" in outcome.err


def test_ctrl_c_at_a_question_runs_nothing_and_saves_the_transcript(server, words, note, tmp_path):
    use(server, "delete_note", note)
    saved = tmp_path / "chat.json"
    command = [sys.executable, "-m", "toolhone", *words, "-p", "Go", "--conversation", str(saved)]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A shell that starts the tests in the background has them ignore this signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        shown = b""
        while b"[y/N]" not in shown and (more := process.stderr.read1()):
            shown += more
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert b"Traceback" not in process.stderr.read()
    assert note.exists()
    assert json.loads(saved.read_text())["messages"][-1]["role"] == "tool"
