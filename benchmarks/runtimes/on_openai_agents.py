import json

from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
from agents.tool_context import ToolContext
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

set_tracing_disabled(True)  # it would upload traces

STARTUP = """
import asyncio
from agents import function_tool, set_tracing_disabled
from agents.tool_context import ToolContext
set_tracing_disabled(True)
@function_tool
def add(a: int, b: int) -> int:
    "Add two numbers."
    return a + b
context = ToolContext(None, tool_name="add", tool_call_id="c", tool_arguments="")
assert asyncio.run(add.on_invoke_tool(context, '{"a": 1, "b": 2}')) == 3
"""


def threaded_call(function):
    made = function_tool(function)
    context = ToolContext(None, tool_name=made.name, tool_call_id="c", tool_arguments="")
    return lambda arguments: made.on_invoke_tool(context, json.dumps(arguments))


def agent_run(functions, script):
    upcoming = []

    class Scripted(Model):
        async def get_response(self, *arguments, **options):
            return ModelResponse(upcoming.pop(), Usage(), None)

        def stream_response(self, *arguments, **options):
            raise NotImplementedError

    agent = Agent("bench", model=Scripted(), tools=[function_tool(each) for each in functions])
    turns = [
        [
            ResponseFunctionToolCall(
                type="function_call",
                call_id=f"c{turn}_{index}",
                name=name,
                arguments=json.dumps(sent),
            )
            for index, (name, sent) in enumerate(calls)
        ]
        for turn, calls in enumerate(script)
    ]
    text = ResponseOutputText(type="output_text", text="done", annotations=[])
    answer = ResponseOutputMessage(
        id="m", type="message", role="assistant", status="completed", content=[text]
    )

    async def run():
        upcoming[:] = [[answer], *reversed(turns)]
        finished = await Runner.run(agent, "go", max_turns=10**6)
        return sum(item.type == "tool_call_output_item" for item in finished.new_items)

    return run
