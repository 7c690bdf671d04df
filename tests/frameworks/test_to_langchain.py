import asyncio
import json
import sys

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.runtime import get_runtime
from langgraph.types import Command, interrupt

from toolhone import (
    Agent,
    Catalog,
    Executor,
    InputError,
    Pipeline,
    ToolCall,
    ToolResult,
    ToolSpec,
    load,
    tool,
)
from toolhone.core.catalog import Layout
from toolhone.execution.resilience import Cache
from toolhone.langchain import to_langchain
from toolhone.models import ScriptedModel
from toolhone.schema.validate import SchemaTool
from toolhone.stdtools import calculator

GO = {"messages": [("user", "Go")]}
BOOKS = '''
from toolhone import tool

@tool(read_only=True)
def find_by_title(title: str) -> str:
    """Find books by title."""
    return f"title {title}"

@tool(read_only=True)
async def find_by_author(author: str) -> str:
    """Find books by author."""
    return f"author {author}"

@tool(read_only=True)
def find_by_reader(reader: str) -> str:
    """Find the books that a reader borrowed."""
    return "private"
'''
PLAN = """
version: 1
sources: [shelf.py]
policy: {deny: [find_by_reader]}
edits:
  - merge: find
    description: Find books.
    selector: by
    members: {title: find_by_title, author: find_by_author, reader: find_by_reader}
    renamed: {find_by_title: {title: query}, find_by_author: {author: query}}
"""


@pytest.fixture
def curated(tmp_path):
    (tmp_path / "shelf.py").write_text(BOOKS)
    (tmp_path / "toolhone.yaml").write_text(PLAN)
    with load(tmp_path / "toolhone.yaml") as catalog:
        yield catalog


class Echo(SchemaTool):
    async def execute(self, prepared):
        return prepared


def tool_node(tools, name, arguments):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(tools)).add_edge(START, "tools")
    asked = AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "c"}])
    return graph.compile().invoke({"messages": [asked]})["messages"][-1]


@pytest.mark.parametrize("blocking", [True, False])
def test_a_curated_catalog_runs_in_create_agent_under_its_policy(curated, chat_calling, blocking):
    model = chat_calling(
        ("find", {"by": "title", "query": "Ficciones"}),
        ("find", {"by": "author", "query": "Borges"}),
        ("find", {"by": "reader", "reader": "Ana"}),
        ("find", {"by": "title"}),
    )
    agent = create_agent(model, to_langchain(curated, unguarded=True))

    *answers, last = (agent.invoke(GO) if blocking else asyncio.run(agent.ainvoke(GO)))["messages"][
        2:
    ]

    assert [answer.content for answer in answers[:2]] == ["title Ficciones", "author Borges"]
    assert [answer.status for answer in answers] == ["success", "success", "error", "error"]
    assert "query" in answers[3].content
    assert last.content == "Done."


def test_bind_tools_sends_our_schema(curated):
    bound = ChatOpenAI(model="m", api_key="unused").bind_tools(
        to_langchain(curated, unguarded=True)
    )
    [function] = [definition["function"] for definition in bound.kwargs["tools"]]
    assert (function["name"], function["description"]) == ("find", curated["find"].spec.description)
    assert function["parameters"]["properties"] == curated["find"].spec.parameters


def test_parameters_named_like_langchains_own_arrive_unchanged():
    names = ["self", "config", "args", "kwargs", "run_manager", "callbacks", "runtime", "title"]
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
    tools = to_langchain(Echo(ToolSpec("echo", "Echo.", schema)))
    arguments = {name: name.upper() for name in names}

    assert list(convert_to_openai_tool(tools[0])["function"]["parameters"]["properties"]) == names
    assert json.loads(tool_node(tools, "echo", arguments).content) == arguments


def test_a_name_or_key_that_providers_refuse_is_aliased_and_mapped_back():
    schema = {"type": "object", "properties": {"page[size]": {"type": "integer"}}}
    tools = to_langchain(Echo(ToolSpec("añadir", "Echo.", schema)))
    [alias] = tools[0].args
    assert alias != "page[size]"
    assert tool_node(tools, "anadir", {alias: 5}).content == '{"page[size]":5}'


def test_every_real_catalog_converts_and_keeps_its_parameters(shared_data):
    files = sorted((shared_data / "catalogs").glob("*.json"))
    assert files
    for file in files:
        catalog = load(file)
        for ours, theirs in zip(catalog, to_langchain(catalog), strict=True):
            parameters = convert_to_openai_tool(theirs)["function"]["parameters"]
            assert len(parameters["properties"]) == len(ours.spec.parameters)


@pytest.mark.parametrize("images", [False, True])
def test_structured_content_and_images_are_kept(images):
    image = {"type": "image", "data": "QUJD", "mimeType": "image/png"}
    result = ToolResult(text="A chart.", content=(image,), structured={"points": 3})
    chart = tool(lambda: result, name="chart", description="Draw.")
    answer = tool_node(to_langchain(chart, images=images), "chart", {})
    assert answer.artifact == {"structured": {"points": 3}, "content": [image]}
    assert ("QUJD" in str(answer.content)) == images


@pytest.mark.parametrize("answer", [True, False])
def test_approval_can_pause_the_graph(chat_calling, answer):
    deleted = []
    delete = tool(lambda: deleted.append(1), name="delete", description="Delete.", destructive=True)
    tools = to_langchain(delete, approve=lambda request: interrupt(request.operation))
    agent = create_agent(chat_calling(("delete", {})), tools, checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}

    assert agent.invoke(GO, thread)["__interrupt__"][0].value == "delete"
    assert deleted == []
    assert agent.invoke(Command(resume=answer), thread)["messages"][-1].content == "Done."
    assert deleted == [1] * answer


def test_the_search_layout_is_kept(monkeypatch):
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")
    tools = to_langchain(Catalog([calculator], layout=Layout("search")), unguarded=True)
    arguments = {"name": "calculator", "arguments": {"expression": "25 * 4"}}
    assert "calculator" in tool_node(tools, "search_tools", {"query": "arithmetic"}).content
    assert tool_node(tools, "call_read_tool", arguments).content == "100"


def test_decorated_functions_need_no_conversion():
    @tool
    async def greet(name: str) -> str:
        """Greet someone."""
        return f"Hola, {name}"

    assert tool_node([calculator], "calculator", {"expression": "25 * 4"}).content == "100"
    native = ToolNode([greet]).tools_by_name["greet"]
    assert asyncio.run(native.ainvoke({"name": "Ana"})) == "Hola, Ana"


def test_without_langchain_the_install_command_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_core", None)
    with pytest.raises(InputError, match=r"pip install .*\[langchain\]"):
        to_langchain([calculator])


def test_one_plan_over_a_live_mcp_server_serves_both_loops(tmp_path, real_server, chat_calling):
    (note := tmp_path / "note.txt").write_text("milk")
    servers = {"files": {"command": real_server("filesystem"), "args": [str(tmp_path)]}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    (tmp_path / "toolhone.yaml").write_text(
        "version: 1\nsources: [mcp.json]\nedits:\n"
        "  - {merge: read, members: {text: read_text_file, info: get_file_info}}\n"
    )
    arguments = {"action": "text", "path": str(note)}

    with load(tmp_path / "toolhone.yaml") as catalog:
        ours = Agent(ScriptedModel([ToolCall("1", "read", arguments), "Done."]), catalog).run("Go")
        graph = create_agent(
            chat_calling(("read", arguments)), to_langchain(catalog, unguarded=True)
        )
        theirs = asyncio.run(graph.ainvoke(GO))["messages"][2]

    assert ours.conversation.messages[2].tool_results[0].text == theirs.content == "milk"


def test_in_a_plain_list_a_pipeline_fails_rather_than_repeat_a_write(chat_calling):
    ran = []
    steps = [tool(lambda n=n: ran.append(n), name=n, description="Acts.") for n in ("pay", "ship")]
    checkout = Pipeline(steps).as_tool("checkout", input_schema={"type": "object"})
    tools = to_langchain(checkout, approve=lambda r: interrupt(r.operation), unguarded=True)
    agent = create_agent(chat_calling(("checkout", {})), tools, checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}

    agent.invoke(GO, thread)
    state = agent.invoke(Command(resume=True), thread)

    assert ran == ["pay"] and "would repeat what is done (pay)" in state["messages"][2].text


def test_an_executor_in_a_node_caches_nothing_across_users():
    whoami = tool(lambda: get_runtime().context, name="whoami", description="Who.", read_only=True)
    executor, told = Executor([whoami], [Cache()]), []
    graph = StateGraph(MessagesState).add_edge(START, "tools")
    graph.add_node("tools", lambda state: told.extend(executor.run([ToolCall("1", "whoami")])))
    for user in ("ana", "bo"):
        graph.compile().invoke(GO, context=user)
    assert [result.text for result in told] == ["ana", "bo"]
