import json
from textwrap import dedent, indent

import pytest

from toolhone import Executor, InputError, Pipeline, Step, ToolCall, load
from toolhone.plan import read_plan
from toolhone.plan.output import PlanOutput

TOOLS = """
import asyncio
from pydantic import BaseModel
from toolhone import ToolError, tool

calls = []

class Hit(BaseModel):
    url: str
    kind: str

@tool(read_only=True)
def search(query: str, limit: int = 3) -> list[Hit]:
    return [Hit(url=f"/{query}/{n}", kind=["page", "video"][n % 2]) for n in range(limit)]

@tool(read_only=True)
def read(url: str) -> str:
    if url.endswith("1"):
        raise ToolError("gone")
    return f"text of {url}"

@tool(read_only=True)
def archived(url: str) -> str:
    return f"copy of {url}"

@tool(read_only=True)
def as_text(url: str) -> str:
    return '{"size": 7}'

@tool(read_only=True)
def flaky(url: str) -> int:
    calls.append(url)
    if len(calls) < 3:
        raise ConnectionError("reset")
    return len(calls)

@tool
async def hang(url: str) -> str:
    await asyncio.sleep(0.2)
    return "late"
"""


@pytest.fixture
def plan(tmp_path):
    """Writes a plan whose first three lines are fixed."""
    (tmp_path / "web.py").write_text(TOOLS)

    def write(text, section="pipelines"):
        path = tmp_path / "toolhone.yaml"
        body = indent(dedent(text).lstrip("\n"), "  ")
        path.write_text(f"version: 1\nsources: [web.py]\n{section}:\n{body}")
        return path

    return write


def call(path, name="p", times=1, **arguments):
    with load(path) as catalog:
        executor = Executor(catalog)
        return [executor.run([ToolCall("1", name, arguments)])[0] for _ in range(times)][-1]


def test_fan_out_and_references_to_the_input_and_earlier_steps(plan):
    path = plan("""
        p:
          steps:
            - {name: hits, tool: search}
            - {for_each: hits, tool: read, args: {url: item.url}, min_successes: 1}
            - value: {query: input.query, found: length(hits), pages: previous, version: 2}
    """)
    result = call(path, query="a")
    pages = ["text of /a/0", "text of /a/2"]
    assert result.value == {"query": "a", "found": 3, "pages": pages, "version": 2}
    assert result.meta == {"toolhone/degraded": ["read/1 (failed): gone"]}


def test_switch_branches_and_fallbacks(plan):
    path = plan("""
        p:
          parameters: {topic: string, count: {type: integer, default: 2}}
          steps:
            - {tool: search, args: {query: input.topic, limit: input.count}, expect: array}
            - for_each: previous
              switch: item.kind
              cases:
                page: {value: "'a page'"}
              default:
                branches:
                  copy: {tool: read, args: {url: item.url}, fallback_tool: archived}
                  fixed: {tool: read, args: {url: item.url}, fallback: nothing}
                  nested: [{tool: as_text, args: {url: item.url}}, {value: as_text.size}]
    """)
    video = {"copy": "copy of /a/1", "fixed": "nothing", "nested": 7}
    assert call(path, topic="a").value == ["a page", video]
    assert call(path, count=1).failure == "invalid_arguments"


def test_a_fixed_argument_leaves_the_schema_and_cannot_be_overridden(plan):
    path = plan("p: {steps: [{tool: search, fixed: {limit: 1}}, {value: length(search)}]}")
    with load(path) as catalog:
        assert list(catalog["p"].spec.parameters) == ["query"]
        assert catalog["p"].spec.hints.read_only
    assert call(path, query="a").value == 1
    assert call(path, query="a", limit=5).failure == "invalid_arguments"


def test_a_pipeline_uses_a_later_one_and_a_hidden_tool_under_the_policy(plan):
    text = "p: {steps: [inner]}\ninner: {steps: [web/archived]}"
    path = plan(text)
    path.write_text(path.read_text() + "\nedits: [{hide: archived}]\n")
    assert call(path, url="/x").value == "copy of /x"
    path.write_text(path.read_text() + "policy: {deny: [archived]}\n")
    assert call(path, url="/x").failure == "denied"


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("tool: raed", "no operation named 'raed'. Did you mean 'read'?"),
        ("{tool: read, args: {url: 'hist[0].url'}}", "Did you mean 'hits'?"),
        ("{tool: read, args: {url: later}}", "'later' is not the input or an earlier step"),
        ("{tool: read, args: {url: item}}", "'item' is not the input"),
        ("{tool: read, args: {url: input.qurey}}", "'input' has no 'qurey'. Did you mean 'query'"),
        ("{tool: read, args: {ulr: input.query}}", "'read' has no parameter 'ulr'"),
        ("{tool: search, args: {limit: 1}}", "'search' also needs: query"),
        ("{tool: read, args: {url: /etc/motd}}", "not valid JMESPath"),
        ("value: lenght(hits)", "Did you mean 'length'?"),
        ("value: split(hits)", "split() takes 2 arguments"),
        ("{tool: read, on_eror: skip}", "Did you mean 'on_error'?"),
        ("{tool: read, value: hits}", "exactly one of"),
        ("{tool: read, concurrency: 2}", "'concurrency' goes with 'for_each'"),
        ("{tool: read, name: hits}", "the name 'hits' is taken"),
        ("tool: p", "call each other: p -> p"),
        ("branches: {a: [read, nope]}", "no operation named 'nope'"),
    ],
)
def test_a_mistake_is_reported_at_load_with_its_line(plan, step, message):
    path = plan(f"""
        p:
          steps:
            - {{name: hits, tool: search}}
            - {step}
            - {{name: later, value: hits}}
    """)
    with pytest.raises(InputError) as raised:
        load(path)
    assert message in str(raised.value)
    assert f"{path.name}:7:" in str(raised.value)


def test_a_pipeline_whose_source_is_down_is_left_out(plan, caplog):
    path = plan("p: {steps: [search, other_tool]}\nq: {steps: [p]}\nr: {steps: [search]}")
    path.write_text(path.read_text().replace("[web.py]", "[web.py, missing.py]"))
    with load(path, strict=False) as catalog:
        assert [name for name in "pqr" if name in catalog] == ["r"]
    assert "p is left out: other_tool is not here" in caplog.text


def test_both_sections_survive_being_written_to_a_new_file(plan, tmp_path):
    path = plan("p: {steps: [search, {branches: {a: [{tool: read, fallback: []}]}}]}")
    path.write_text(path.read_text() + "\nresilience: {'*': {retry: true}, read: {retry: false}}\n")
    PlanOutput(copy := tmp_path / "copy.yaml").write(read_plan(path), None)
    assert read_plan(copy).pipelines == read_plan(path).pipelines
    assert read_plan(copy).resilience == read_plan(path).resilience


def test_resilience_retries_and_caches(plan):
    path = plan("flaky: {retry: {attempts: 3, delay: 0.001}, cache: 60}", "resilience")
    with load(path) as catalog:
        again = Step(catalog["flaky"], transform=lambda _: {"url": "/x"})
        assert Pipeline([again, again]).run(executor=Executor(catalog)).value == 3


def test_a_name_overrides_a_glob_and_keeps_its_other_settings(plan):
    wide = "'*': {timeout: 0.01, fallback: archived}"
    assert call(plan(wide, "resilience"), "hang", url="/x").value == "copy of /x"
    patient = plan(f"hang: {{timeout: 30}}\n{wide}", "resilience")
    assert call(patient, "hang", url="/x").value == "late"


def test_false_switches_off_what_a_glob_set(plan):
    path = plan("'*': {retry: {delay: 0.001}}\nflaky: {retry: false}", "resilience")
    assert call(path, "flaky", url="/x").failure == "unavailable"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("raed: {timeout: 1}", "Did you mean 'read'?"),
        ("read: {fallback: archive}", "Did you mean 'archived'?"),
        ("read: {retry: {atempts: 2}}", "Did you mean 'attempts'?"),
        ("read: {timeout: 0}", "greater than 0"),
    ],
)
def test_a_mistake_in_resilience_has_its_line(plan, entry, message):
    with pytest.raises(InputError) as raised:
        load(plan(f"search: {{timeout: 1}}\n{entry}", "resilience"))
    assert message in str(raised.value)
    assert "toolhone.yaml:5:" in str(raised.value)


def test_a_retry_that_could_never_happen_is_pointed_out(plan, caplog):
    load(plan("hang: {retry: 2}", "resilience"))
    assert "toolhone.yaml:4: 'retry' does nothing" in caplog.text


def test_a_pipeline_chains_the_real_filesystem_and_memory_servers(real_server, tmp_path, repo):
    (notes := tmp_path / "notes").mkdir()
    (notes / "sur.md").write_text("Está en Chile\nHace viento\n", encoding="utf-8")
    store = tmp_path / "memory.jsonl"
    sources = [
        {"name": "filesystem", "command": real_server("filesystem"), "args": [str(notes)]},
        {
            "name": "memory",
            "command": real_server("memory"),
            "env": {"MEMORY_FILE_PATH": str(store)},
        },
    ]
    documented = (repo / "docs" / "compose.md").read_text(encoding="utf-8").split("```yaml\n")[1]
    path = tmp_path / "toolhone.yaml"
    path.write_text(f"sources: {json.dumps(sources)}\n{documented.split('```')[0]}")
    result = call(path, "remember_notes", folder=str(notes))
    assert result.value == {"stored": [str(notes / "sur.md")]}, result.text
    assert json.loads(store.read_text(encoding="utf-8"))["observations"] == [
        "Está en Chile",
        "Hace viento",
    ]
