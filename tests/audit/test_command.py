import json

import pytest

from toolhone.audit.rules import RULES

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
FORECAST = {"name": "forecast", "description": "Give a week's weather.", "inputSchema": SCHEMA}


@pytest.fixture
def specs(tmp_path):
    def write(*tools, name="weather"):
        (path := tmp_path / f"{name}.json").write_text(json.dumps({"tools": tools}))
        return path

    return write


def test_json_gives_the_rent_by_tool_and_source_and_the_findings(cli, specs):
    longer = FORECAST | {"description": "Give the tides and waves at a city's harbour."}
    report = cli("audit", specs(FORECAST), specs(longer, name="sea"), "--json").json
    assert (report["tools"], report["tokenizer"]) == (2, "o200k_base")
    assert [(each["source"], each["name"]) for each in report["rent"]] == [
        ("sea", "forecast"),
        ("weather", "forecast"),
    ]
    assert report["tokens"] == sum(source["tokens"] for source in report["sources"]) > 50
    first = report["findings"][0]
    assert (first["rule"], first["severity"], first["tools"]) == (
        "name-clash",
        "error",
        ["forecast"],
    )


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ([], 0),
        (["--fail-on", "error"], 0),
        (["--fail-on", "warning"], 1),
        (["--fail-on", "warning", "--disable", "opaque-id,undocumented-parameter"], 0),
        (["--fail-on", "info", "--disable", "undocumented-parameter"], 1),
        (["--max-tokens", "10"], 1),
        (["--max-tokens", "1000"], 0),
    ],
)
def test_gates(cli, specs, options, code):
    outcome = cli("audit", specs(FORECAST), *options)
    assert outcome.code == code
    assert ("The audit failed" in outcome.err) == bool(code)


def test_bad_input_exits_with_2(cli, specs, tmp_path):
    misspelt = cli("audit", specs(FORECAST), "--disable", "confusible")
    assert (misspelt.code, "Did you mean 'confusable'?" in misspelt.err) == (2, True)
    missing = cli("audit", specs(FORECAST), "--traces", tmp_path / "none.jsonl")
    assert (missing.code, "none.jsonl" in missing.err) == (2, True)


def test_a_plan_is_audited_as_a_model_sees_it(cli, specs, tmp_path):
    specs(*(FORECAST | {"name": f"get.day{n}", "description": f"Day {n}."} for n in range(130)))
    plan = tmp_path / "plan.yaml"
    plan.write_text("sources: [weather.json]\nlayout: search\n")
    outcome = cli("audit", plan, "--json", "--fail-on", "error", "--max-tokens", "1000")
    assert outcome.code == 0
    assert outcome.json["tokens_shown"] < 1000 < outcome.json["tokens"]


def test_tool_text_is_only_text_in_the_terminal_and_holds_no_secret(cli, specs, monkeypatch):
    secret = "sk-" + "0123456789" * 7
    monkeypatch.setenv("WEATHER_TOKEN", secret)
    path = specs(FORECAST | {"name": "[bold]x\x1b[31m", "description": f"stuff {secret}"})
    out = cli("audit", path, "--all").out
    assert "[bold]x\\x1b[31m" in out
    assert "\x1b" not in out
    assert "0123456789" not in out + cli("audit", path, "--json").out


def test_the_first_screen_of_a_large_real_catalog_is_short(cli, shared_data):
    path = shared_data / "catalogs" / "atlassian.json"
    lines = cli("audit", path).out.splitlines()
    assert lines[0].startswith("98 tools")
    assert len(lines) <= 45
    assert len(cli("audit", path, "--all").out.splitlines()) > 150


def test_real_servers_have_no_errors_but_their_clashes(cli, shared_data):
    paths = sorted((shared_data / "catalogs").glob("*.json"))
    findings = cli("audit", *paths, "--json").json["findings"]
    errors = [finding for finding in findings if finding["severity"] == "error"]
    assert {finding["rule"] for finding in errors} == {"name-clash", "too-many-tools"}
    (shared,) = (finding for finding in errors if finding["sources"] == ["github", "gitlab"])
    assert len(shared["tools"]) == 8


def test_every_rule_is_documented(repo):
    page = (repo / "docs" / "audit.md").read_text()
    assert [rule for rule in RULES if f"| `{rule}` |" not in page] == []
