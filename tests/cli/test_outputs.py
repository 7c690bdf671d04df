"""No output of any command replaces an input, or an edit made while the command ran."""

import json
import socket
from pathlib import Path

import pytest

TOOLS = '''
from pathlib import Path
from toolhone import tool

if Path("edit-meanwhile").exists():
    Path(Path("edit-meanwhile").read_text()).write_text("mine")

@tool(read_only=True)
def read_note(title: str) -> str:
    """Read a note."""
    return title
'''
MODEL = "--model openai:never-called --base-url {url}"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("notes.py").write_text(TOOLS)
    Path("plan.yaml").write_text("version: 1\nsources: [{path: notes.py}]\n")
    Path("toolhone.lock").write_text('{"version": 1, "plans": {}}')
    Path("cases.jsonl").write_text(json.dumps({"query": "a note", "expected": "read_note"}))
    Path("rows.jsonl").write_text('{"title": "a"}\n')
    Path("system.txt").write_text("Be brief.")
    Path("link.html").symlink_to("plan.yaml")


@pytest.fixture
def url():
    """A port of our own at which nothing answers."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "audit plan.yaml --html plan.yaml",
        "audit plan.yaml --html link.html",
        "audit plan.yaml --html notes.py",
        "audit plan.yaml --html toolhone.lock",
        "audit notes.py:read_note --html ./notes.py",
        "audit plan.yaml --traces rows.jsonl --html rows.jsonl",
        "eval plan.yaml --cases cases.jsonl --html cases.jsonl",
        f"eval plan.yaml --cases cases.jsonl --system system.txt --html system.txt {MODEL}",
        "curate notes.py --html toolhone.yaml",
        "curate notes.py -o toolhone.lock",
        "curate notes.py -o cases.jsonl --cases cases.jsonl",
        "cases plan.yaml --traces rows.jsonl -o rows.jsonl --force",
        f"cases plan.yaml -o notes.py --force {MODEL}",
        "run plan.yaml --tool read_note --input rows.jsonl --output rows.jsonl",
        "run plan.yaml --tool read_note --input rows.jsonl --output out --trace out",
        "learn plan.yaml --traces rows.jsonl -o rows.jsonl",
        "learn plan.yaml --traces rows.jsonl -o notes.py",
        "learn plan.yaml --traces rows.jsonl -o toolhone.lock",
        "eval cases.jsonl --cases cases.jsonl --against plan.yaml --html notes.py",
        "call plan.yaml --tool read_note --trace plan.yaml",
        f"chat plan.yaml --prompt hi --system system.txt --conversation system.txt {MODEL}",
    ],
)
def test_an_output_that_is_an_input_is_refused(cli, url, words):
    before = files()
    outcome = cli(*words.format(url=url).split())
    assert outcome.code == 2 and "is also used by this command" in outcome.err
    assert files() == before


@pytest.mark.parametrize(
    ("words", "output", "beside"),
    [
        ("audit notes.py --html page.html", "page.html", "page.new.html"),
        ("eval notes.py --cases cases.jsonl --html page.html", "page.html", "page.new.html"),
        ("curate notes.py -o plan.yaml", "plan.yaml", "plan.new.yaml"),
        ("plan accept plan.yaml", "plan.yaml", "plan.new.yaml"),
    ],
)
def test_an_edit_made_meanwhile_stays_and_the_result_goes_beside_it(cli, words, output, beside):
    Path("edit-meanwhile").write_text(output)
    lock = Path("toolhone.lock").read_text()
    outcome = cli(*words.split())
    assert outcome.code == 2 and beside in outcome.err
    assert Path(output).read_text() == "mine" and "read_note" in Path(beside).read_text()
    assert Path("toolhone.lock").read_text() == lock


def test_an_earlier_page_is_replaced(cli):
    Path("page.html").write_text("old")
    assert cli("audit", "plan.yaml", "--html", "page.html").code == 0
    assert "read_note" in Path("page.html").read_text()
