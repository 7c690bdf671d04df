import pytest

from toolhone import BaseTool, DefinitionError, ToolSpec, tool
from toolhone.compose.graph import dependency_graph, structure_findings
from toolhone.schema.validate import SchemaTool

SOURCE = """
from toolhone import Context, Pipeline, tool

@tool(read_only=True)
def search(query: str) -> str:
    return query

@tool(read_only=True)
def read(url: str) -> str:
    return url

@tool(read_only=True)
def skim(urls: list[str]) -> list[str]:
    return [read.invoke({"url": url}) for url in urls]

research = Pipeline([search, skim]).as_tool("research")

@tool(read_only=True, uses=[search])
def sneaky(query: str, context: Context) -> str:
    return context.call("skim", {"urls": [query]})
"""


def stub(name, *uses):
    made = SchemaTool(ToolSpec(name))
    made.uses = uses
    return made


def rules(nodes):
    return [(finding.rule, *finding.tools) for finding in structure_findings(nodes)]


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "layered.py").write_text(SOURCE)
    return path


def test_text_shows_levels_and_calls_found_in_code(cli, source):
    assert cli("graph", source).out.splitlines()[:6] == [
        "Level  Tool      Calls",
        "    2  research  search, skim",
        "    1  skim      read*",
        "    1  sneaky    search",
        "    0  search",
        "    0  read",
    ]


def test_mermaid_has_every_edge(cli, source):
    lines = cli("graph", source, "--format", "mermaid").out.splitlines()
    assert lines[:2] == ["flowchart TD", '    t3["research (level 2)"]']
    assert lines[6:] == ["    t3 --> t0", "    t3 --> t2", "    t2 -.-> t1", "    t4 --> t0"]


def test_a_trace_reveals_a_call_that_does_not_go_down(cli, source, tmp_path):
    trace = tmp_path / "trace.jsonl"
    assert cli("graph", source, "--strict").code == 0
    cli("call", source, "--tool", "sneaky", "--args", '{"query": "a"}', "--trace", trace)
    outcome = cli("graph", source, "--traces", trace, "--json", "--strict")
    [finding] = outcome.json["findings"]
    assert (outcome.code, finding["message"]) == (1, "sneaky (level 1) calls skim (level 1).")


def test_a_declared_cycle_is_refused_with_its_path():
    with pytest.raises(DefinitionError, match="a -> b -> c -> a"):
        dependency_graph([stub("a", "b"), stub("b", "c"), stub("c", "a"), stub("d", "a")])


def test_an_unknown_dependency_gets_a_suggestion():
    with pytest.raises(DefinitionError, match="Did you mean 'search'"):
        dependency_graph([stub("search"), stub("a", "serach")])


def test_undeclared_recursion_is_a_finding():
    @tool
    def walk(path: str) -> None:
        walk.invoke({"path": path})

    assert rules(dependency_graph([walk])) == [("not-downward", "walk", "walk")]


def test_a_class_tools_attributes_count_as_calls():
    class Outer(BaseTool):
        def __init__(self, inner):
            self.inner = inner

        def run(self) -> None:
            self.inner.invoke()

    assert dependency_graph([Outer(stub("inner"))])["outer"].calls == ["inner"]


def test_composites_that_do_too_much():
    many = stub("many", *(stub(f"get_{n}") for n in range(8)))
    mixed = stub("mixed", stub("get_order"), stub("send_mail"), stub("delete_cart"))
    fine = stub("fine", stub("get_user"), stub("save_user"))
    assert rules(dependency_graph([many, mixed, fine])) == [
        ("too-many-steps", "many"),
        ("mixed-effects", "mixed", "send_mail", "delete_cart"),
    ]


def test_a_chain_of_ten_thousand_tools():
    chain = [stub(f"t{n}", f"t{n + 1}") for n in range(9999)]
    assert dependency_graph([*chain, stub("t9999")])["t0"].level == 9999
    with pytest.raises(DefinitionError, match="9,981 more"):
        dependency_graph([*chain, stub("t9999", "t0")])
