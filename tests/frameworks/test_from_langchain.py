import threading
from typing import Annotated

import pytest
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool, ToolException
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import InjectedState, ToolRuntime
from pydantic import BaseModel

from toolhone import DefinitionError, Executor, ToolCall, load
from toolhone.langchain import from_langchain, to_langchain
from toolhone.langchain.inbound import is_langchain_tool


class Guest(BaseModel):
    name: str


@langchain_tool(parse_docstring=True, return_direct=True)
def quote(guest: Guest, hours: int = 1) -> dict:
    """Quote a room.

    Args:
        guest: Who books it.
        hours: For how long.
    """
    return {"for": guest.name, "cents": 2500 * hours}


class Shout(BaseTool):
    name: str = "shout"
    description: str = "Say it loudly."

    def _run(self, text: str) -> str:
        return "sync"

    async def _arun(self, text: str) -> str:
        return text.upper()


def run(native, **arguments):
    return Executor([from_langchain(native)]).run([ToolCall("id7", native.name, arguments)])[0]


def test_the_spec_and_the_python_value_survive():
    ours = from_langchain(quote)
    assert (ours.spec.name, ours.spec.description) == ("quote", "Quote a room.")
    assert ours.spec.parameters["hours"]["description"] == "For how long."
    assert ours.invoke({"guest": {"name": "Ana"}, "hours": 3}) == {"for": "Ana", "cents": 7500}
    assert run(quote, hours=3).failure == "invalid_arguments"
    assert to_langchain(ours)[0].return_direct


def test_a_subclass_a_plain_tool_and_a_json_schema_tool_run():
    plain = Tool(name="echo", description="Echo.", func=lambda text: text)
    schema = {"type": "object", "properties": {"type": {"type": "string"}}}
    declared = StructuredTool(
        name="kind", args_schema=schema, func=lambda type: type, metadata={"readOnlyHint": True}
    )

    assert run(Shout(), text="hola").value == "HOLA"
    assert run(plain, **dict.fromkeys(from_langchain(plain).spec.parameters, "hi")).value == "hi"
    assert run(declared, type="tool_call").value == "tool_call"
    assert from_langchain(declared).spec.hints.read_only


@pytest.mark.parametrize("handled", [False, True])
def test_a_tool_exception_is_an_error_result(handled):
    def fail() -> str:
        raise ToolException("Sold out.")

    result = run(StructuredTool.from_function(fail, description="Fail.", handle_tool_error=handled))
    assert (result.failure, result.text) == ("tool_error", "Sold out.")


def test_an_artifact_is_the_value_and_the_call_id_is_injected():
    @langchain_tool(response_format="content_and_artifact")
    def rows(call: Annotated[str, InjectedToolCallId]) -> tuple:
        """Fetch rows."""
        return f"2 rows for {call}", [1, 2]

    result = run(rows)
    assert (result.text, result.value) == ("2 rows for id7", [1, 2])


def test_a_tool_that_needs_a_graph_loads_and_says_so_when_called():
    @langchain_tool
    def recall(topic: str, state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> str:
        """Recall a topic."""
        return "never"

    assert list(from_langchain(recall).spec.parameters) == ["topic"]
    assert "needs state, runtime from a LangGraph run" in run(recall, topic="x").text


def test_many_blocking_tools_overlap():
    barrier = threading.Barrier(40, timeout=10)
    meet = StructuredTool.from_function(lambda: barrier.wait(), name="meet", description="Meet.")
    results = Executor([from_langchain(meet)]).run([ToolCall(str(n), "meet") for n in range(40)])
    assert {result.value for result in results} == set(range(40))


def test_a_module_of_langchain_tools_is_a_source(tmp_path):
    (source := tmp_path / "graph_tools.py").write_text(
        "from langchain_core.tools import tool\n"
        "@tool\ndef double(n: int) -> int:\n    'Double it.'\n    return 2 * n\n"
    )
    assert load(source)["double"].invoke({"n": 4}) == 8


def test_other_objects_are_not_langchain_tools():
    assert is_langchain_tool(quote) and not is_langchain_tool(Shout)
    with pytest.raises(DefinitionError, match="instance"):
        from_langchain(Shout)
