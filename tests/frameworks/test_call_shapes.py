"""The executor takes other libraries' calls, and they accept its answers."""

import runpy
import sys

from langchain_core.messages import ToolMessage
from openai.types.chat import ChatCompletionMessageFunctionToolCall, ChatCompletionToolMessageParam
from openai.types.responses import ResponseFunctionToolCall
from openai.types.responses.response_input_param import FunctionCallOutput
from pydantic import TypeAdapter

from toolhone import Executor
from toolhone.stdtools import calculator

ARGUMENTS = {"expression": "25 * 4"}
TEXT = '{"expression": "25 * 4"}'


def test_the_sdks_own_objects():
    from anthropic.types import ToolResultBlockParam, ToolUseBlock

    chat, responses, block = Executor([calculator]).run(
        [
            ChatCompletionMessageFunctionToolCall(
                id="a", type="function", function={"name": "calculator", "arguments": TEXT}
            ),
            ResponseFunctionToolCall(
                id="fc", call_id="b", type="function_call", name="calculator", arguments=TEXT
            ),
            ToolUseBlock(id="c", type="tool_use", name="calculator", input=ARGUMENTS),
        ]
    )
    assert TypeAdapter(ChatCompletionToolMessageParam).validate_python(chat) == chat
    assert TypeAdapter(FunctionCallOutput).validate_python(responses) == responses
    assert ToolResultBlockParam.__annotations__.keys() >= block.keys()
    assert (chat["tool_call_id"], responses["call_id"], block["tool_use_id"]) == ("a", "b", "c")
    assert chat["content"] == responses["output"] == block["content"] == "100"


def test_the_executor_as_the_tool_node_of_a_state_graph(repo, chat_calling):
    build_graph = runpy.run_path(str(repo / "examples/langgraph_tool_node.py"))["build_graph"]
    model = chat_calling(("calculator", ARGUMENTS), ("calculater", ARGUMENTS))

    messages = build_graph(model, [calculator]).invoke({"messages": [("user", "Go")]})["messages"]

    assert messages[2] == ToolMessage(
        "100", tool_call_id="c0", name="calculator", id=messages[2].id
    )
    assert messages[3].status == "error" and "calculator" in messages[3].content
    assert messages[4].content == "Done."


def test_the_create_agent_example(repo, chat_calling, monkeypatch, capsys):
    model = chat_calling(("calculator", ARGUMENTS))
    monkeypatch.setattr("langchain.chat_models.init_chat_model", lambda name: model)
    monkeypatch.setattr(sys, "argv", ["", "toolhone.stdtools:calculator", "Go", "--model", "m"])
    runpy.run_path(str(repo / "examples/langgraph_agent.py"), run_name="__main__")
    assert "\n100\n" in capsys.readouterr().out
