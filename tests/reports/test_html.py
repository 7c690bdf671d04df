import json
from html.parser import HTMLParser

import pytest

from toolhone.reports.html.changes import word_diff

MARKUP = '<script>alert(1)</script><img src="x"> {{ 7 * 7 }}'
SECRET = "tok&en<0123456789"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.parts = set(), set(), []
        self.html = path.read_text(encoding="utf-8")
        self.feed(self.html)
        self.text = " ".join("".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.parts.append(data)


def spec(name, description, parameter):
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}}
    return {"name": name, "description": description, "inputSchema": schema}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    monkeypatch.chdir(tmp_path)
    tools = [
        spec("find_by_title", f"Find books by title. {MARKUP}", "title"),
        spec("find_by_author", "Find books by author.", "author"),
        spec("opening_hours", f"Say when the shop opens. {SECRET}", "day"),
        spec("<b>año</b>", "Tell the year.", "<i>"),
        spec("debug", "Dump the shop's state.", "level"),
    ]
    (tmp_path / "shop.json").write_text(json.dumps(tools))
    edits = [
        {
            "merge": "find",
            "selector": "by",
            "members": {"t": "find_by_title", "a": "find_by_author"},
        },
        {
            "describe": "opening_hours",
            "description": "Say when the shop closes.",
            "parameters": {"day": "A weekday."},
        },
        {"hide": "debug"},
    ]
    (tmp_path / "plan.yaml").write_text(json.dumps({"sources": ["shop.json"], "edits": edits}))
    cases = [
        {"query": "when does the shop open", "expected": "opening_hours"},
        {"query": f"find books by author {MARKUP}", "expected": "opening_hours"},
    ]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    return tmp_path


COMMANDS = {
    "audit": ["audit", "shop.json"],
    "eval": ["eval", "shop.json", "--cases", "cases.jsonl"],
    "eval of a plan": ["eval", "plan.yaml", "--cases", "cases.jsonl"],
    "curate": ["curate", "plan.yaml", "-o", "plan.yaml"],
}


def page_of(cli, folder, command):
    outcome = cli(*COMMANDS[command], "--html", "page.html", "--json")
    assert outcome.code == 0, outcome.err
    return Page(folder / "page.html"), outcome.json


@pytest.mark.parametrize("command", COMMANDS)
def test_a_page_loads_nothing_runs_nothing_and_holds_no_secret(cli, folder, command):
    page, _ = page_of(cli, folder, command)
    assert "Rent by tool" in page.text
    assert page.tags.isdisjoint({"script", "img", "link", "iframe", "a", "i"})
    assert page.attributes.isdisjoint({"src", "href"})
    assert "url(" not in page.html
    assert "0123456789" not in page.html


def test_the_audit_page_has_the_verdict_and_every_finding(cli, folder):
    page, result = page_of(cli, folder, "audit")
    assert "A provider would refuse this catalog" in page.text
    assert "<b>año</b>" in page.text
    for finding in result["findings"]:
        assert finding["message"] in page.text
        assert finding["fix"] in page.text


def test_the_eval_page_has_the_accuracy_and_the_confusions(cli, folder):
    page, result = page_of(cli, folder, "eval")
    assert result["accuracy"] == 0.5
    assert "1 of 2 cases right" in page.text
    assert f"find books by author {MARKUP} opening_hours find_by_" in page.text


@pytest.mark.parametrize("command", ["eval of a plan", "curate"])
def test_a_plans_page_has_the_map_and_the_diffs(cli, folder, command):
    page, result = page_of(cli, folder, command)
    assert f"Verdict: {result['verdict']}" in page.text
    assert "find find_by_title by=t" in page.text
    assert "Hidden by the plan: debug" in page.text
    assert MARKUP in page.text
    assert 'class="beside"' in page.html and "opens" in page.html
    assert "closes" in page.text and "A weekday." in page.text


def test_a_diff_is_by_word_and_ignores_spacing():
    assert word_diff("Lee   el\n    libro viejo.", "Lee el libro.") == [
        ("same", "Lee el libro"),
        ("removed", "viejo"),
        ("same", ". "),
    ]
