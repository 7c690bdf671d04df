import subprocess
import sys

import pytest

from toolhone import Catalog, InputError, aload, load, tool
from toolhone.core.loops import run_blocking
from toolhone.serving.entries import client_snippet
from toolhone.sources.given import target_of

TOOLS = """
    from toolhone import BaseTool, tool

    @tool
    def add(a: int, b: int) -> int:
        return a + b

    @tool
    def _private(): ...

    def helper(text: str): ...

    class Clock(BaseTool):
        def run(self) -> str:
            return "noon"

    class Greeter(BaseTool):
        def __init__(self, word):
            self.word = word

        def run(self) -> str:
            return self.word

    class Shop:
        @tool
        def stock(self) -> int:
            return 3

    def make() -> list[BaseTool]:
        return [Clock()]

    shop = Shop()
    chosen = [add, Greeter("hola")]
    number = 3
"""


@pytest.mark.parametrize(
    ("ending", "names"),
    [
        ("", ["add", "greeter", "clock"]),
        (":add", ["add"]),
        (":chosen", ["add", "greeter"]),
        (":helper", ["helper"]),
        (":Clock", ["clock"]),
        (":shop", ["stock"]),
        (":shop.stock", ["stock"]),
        (":make", ["clock"]),
    ],
)
def test_what_a_file_gives(write, ending, names):
    write("kit.py", TOOLS)
    catalog = load(f"kit.py{ending}")
    assert catalog.names == names
    assert {each.source for each in catalog} == {"kit"}


def test_a_module_of_plain_functions(write):
    path = write(
        "plain.py",
        """
        from os.path import join
        def double(n: int) -> int:
            return n * 2
        def _helper(): ...
        def main(): ...
        """,
    )
    assert load(path).names == ["double"]
    assert load(path)["double"].invoke({"n": 4}) == 8


def test_all_decides(write):
    assert load(write("kit.py", TOOLS + "    __all__ = ['add']")).names == ["add"]


def test_each_file_gets_its_own_siblings(write):
    for word in ("uno", "dos"):
        write(f"{word}/helpers.py", f"WORD = {word!r}")
        write(f"{word}/tools.py", "from helpers import WORD\ndef say(): return WORD")
    catalog = load("uno/tools.py", "dos/tools.py")
    assert {each.spec.name: each.invoke() for each in catalog} == {
        "uno_tools_say": "uno",
        "dos_tools_say": "dos",
    }


def test_a_sibling_can_be_imported_when_the_tool_runs(write):
    write("app/late_sibling.py", "N = 7")
    write("app/tools.py", "def n():\n    from late_sibling import N\n    return N")
    assert load("app/tools.py")["n"].invoke() == 7


@pytest.mark.parametrize("source", ["shop/api/tools.py", "shop.api.tools:price", "shop.api.tools"])
def test_a_module_in_a_package(write, source):
    write("shop/__init__.py", "PRICE = 5")
    write("shop/api/__init__.py", "")
    write("shop/api/tools.py", "from .. import PRICE\ndef price(): return PRICE")
    assert load(source)["price"].invoke() == 5


def test_a_file_named_like_a_standard_module_does_not_replace_it(write):
    assert load(write("calendar.py", "def today(): ...")).names == ["today"]
    import calendar

    assert calendar.isleap(2028)


def test_state_is_kept_until_the_file_changes(write):
    counter = "seen = []\ndef count():\n    seen.append(1)\n    return len(seen) * {}"
    path = write("counter.py", counter.format(1))
    assert [load(path)["count"].invoke() for _ in range(2)] == [1, 2]
    write("counter.py", counter.format(5))
    assert load(path)["count"].invoke() == 5


def test_a_module_may_run_its_own_loop_under_aload(write):
    path = write("looping.py", "import asyncio\nasyncio.run(asyncio.sleep(0))\ndef ok(): ...")
    assert run_blocking(aload(path)).names == ["ok"]


@pytest.mark.parametrize(
    ("text", "ending", "message"),
    [
        ("x = 1\ndef broken(:", "", r"bad.py:2: is not valid Python"),
        ("x = 1\n\nimport no_such_library", "", r"bad.py:3: .*no_such_library.*install it"),
        ("raise SystemExit(3)", "", r"bad.py:1: .*__main__"),
        ("x = 1", "", "no tools and no public functions"),
        ("x = 1", ":x", "not a tool"),
        ("def search(): ...", ":serch", "Did you mean 'search'"),
        ("from toolhone import load\nload(__file__)", "", "loads itself"),
    ],
)
def test_failures_name_the_source_and_the_cause(write, text, ending, message):
    write("bad.py", text)
    with pytest.raises(InputError, match=f"source 'bad': .*{message}"):
        load(f"bad.py{ending}")


def test_objects_mix_with_files(write):
    @tool
    def one(): ...

    def two(): ...

    @tool
    def three(): ...

    catalog = load(one, [two, one], Catalog([three]), write("kit.py", "def four(): ..."))
    assert catalog.names == ["one", "two", "three", "four"]
    assert catalog["one"] is one


def test_langchain_tools_in_a_module(write):
    pytest.importorskip("langchain_core")
    path = write(
        "theirs.py",
        '''
        from langchain_core.tools import tool

        @tool
        def shout(text: str) -> str:
            """Upper-case a text."""
            return text.upper()
        ''',
    )
    assert load(path)["shout"].invoke({"text": "hola"}) == "HOLA"


def test_a_python_source_loads_no_heavy_library(write):
    write("kit.py", TOOLS)
    check = (
        "import sys, toolhone; toolhone.load('kit.py');"
        "print(*sys.modules.keys() & {'langchain_core', 'mcp', 'numpy', 'ruamel.yaml'})"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == ""


PYDANTIC = "import pydantic_ai; holder = pydantic_ai.%s(); register = holder.tool_plain"
SERVER = """
    import os
    from mcp.server import MCPServer
    from mcp.types import ToolAnnotations

    app = MCPServer("harbour")
    print("starting")

    def read_table(path: str): ...

    @app.tool(name="tides", annotations=ToolAnnotations(read_only_hint=True))
    def tide_times(port: str) -> str:
        return f"{port} {os.environ['HIGH_TIDE']}"
"""


@pytest.mark.parametrize("source", ["harbour.py", "harbour:app"])
def test_a_server_module_gives_its_registered_tools(write, monkeypatch, source):
    write("harbour.py", SERVER)
    monkeypatch.setenv("HIGH_TIDE", "06:10")
    with load(source) as catalog:
        assert catalog.names == ["tides"] and catalog["tides"].spec.hints.read_only
        assert catalog["tides"].invoke({"port": "Vigo"}) == {"result": "Vigo 06:10"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from mcp.server import Server\napp = Server('a')\ndef helper(): ...", "low-level MCP"),
        ("from mcp.server import MCPServer as S\na, b = S('a'), S('b')", r"servers \(a, b\)"),
    ],
)
def test_a_server_module_that_cannot_be_run_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        load(write("server.py", text))


@pytest.mark.parametrize(
    ("package", "text", "line"),
    [
        ("toolhone", "from toolhone import tool as register", "Agent(model, catalog)"),
        ("langchain", "from langchain.tools import tool as register", "ToolhoneMiddleware"),
        ("agents", "from agents import function_tool as register", "to_openai_agents(catalog)"),
        ("pydantic_ai", PYDANTIC % "Agent", "to_capability"),
        ("pydantic_ai", PYDANTIC % "FunctionToolset", "to_capability"),
    ],
)  # fmt: skip
def test_a_frameworks_tools_load_and_get_python_that_runs(write, monkeypatch, package, text, line):
    pytest.importorskip(package)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    body = (
        'def helper(): ...\n@register\ndef tides(port: str) -> str:\n    "Tides."\n    return port'
    )
    write("tools.py", f"{text}\n{body}")
    write('a "plan".yaml', "sources: [tools.py]")
    snippet = client_snippet('a "plan".yaml', ["tools.py"], target=target_of(["tools.py"]))
    made = {"model": "gpt-4.1" if package == "agents" else "openai:gpt-4.1"}
    exec(snippet, made)
    assert line in snippet and made["catalog"].names == ["tides"] and made["agent"]
