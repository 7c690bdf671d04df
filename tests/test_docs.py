"""Runs the examples in the README and the docs, and checks their links."""

import ast
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from toolhone.cli.main import _parser
from toolhone.plan.file import parse_plan

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n+)? *```(\w+)\n(.*?)^ *```", re.M | re.S)
PLAN_KEY = re.compile(r"^(version|sources|layout|policy|edits|pipelines|resilience|results):", re.M)


def blocks(page, *languages):
    """Each block's code, and whether it is meant to run."""
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(code, not excuse) for excuse, language, code in found if language in languages]


def pages_with(*languages):
    chosen = [page for page in PAGES if blocks(page, *languages)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


def commands(code):
    lines = code.replace("\\\n", " ").splitlines()
    found = (re.match(r" *(?:\$ )?(?:\.venv/bin/)?toolhone ([^|>]*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return tmp_path


def run(folder, *words):
    done = subprocess.run(
        [sys.executable, *words],
        cwd=folder,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pages_with("python")
def test_python_examples_run(page, folder):
    for code, _ in blocks(page, "python"):
        compile(code, page.name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    script = "\n".join(code for code, runs in blocks(page, "python") if runs)
    (folder / "page.py").write_text(script, encoding="utf-8")
    run(folder, "page.py")


@pages_with("sh", "bash", "console")
def test_commands_parse_and_those_on_the_examples_run(page, folder):
    for code, runs in blocks(page, "sh", "bash", "console"):
        for words in commands(code):
            _parser(words).parse_args(words)
            needs_more = {"--model", "serve", "chat"} & set(words) or "servers" in " ".join(words)
            if runs and words[1].startswith("examples/") and not needs_more:
                run(folder, "-m", "toolhone", *words)


@pages_with("yaml")
def test_plans_are_valid(page):
    for code, runs in blocks(page, "yaml"):
        if runs and PLAN_KEY.match(code):
            assert (
                parse_plan(code if "sources:" in code else f"{code}sources: []", page).version == 1
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{path}#{anchor}"


def test_every_export_is_shown():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`\n]*`", manual, re.S))))
    exported = {
        name.value: path.relative_to(ROOT)
        for path in ROOT.glob("src/**/*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
        for name in node.value.elts
    }
    assert {name: str(path) for name, path in exported.items() if name not in shown} == {}


def test_the_readme_shows_what_the_demo_prints(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    example = ROOT / "examples/backoffice"
    logs, plan = ("--traces", example / "log.jsonl"), ("-o", tmp_path / "plan.yaml")
    printed = cli("curate", example / "tools.py", *logs, *plan).out
    (shown, _), *_ = blocks(ROOT / "README.md", "text")
    assert [line for line in shown.splitlines() if line not in printed] == []
