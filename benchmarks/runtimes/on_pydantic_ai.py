from pydantic_ai import Agent, Tool, UsageLimits
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

STARTUP = """
import asyncio
from pydantic_ai import Tool
def add(a: int, b: int) -> int:
    "Add two numbers."
    return a + b
schema = Tool(add).function_schema
assert asyncio.run(schema.call(schema.validator.validate_python({"a": 1, "b": 2}), None)) == 3
"""


def threaded_call(function):
    schema = Tool(function).function_schema
    return lambda arguments: schema.call(schema.validator.validate_python(arguments), None)


def agent_run(functions, script):
    upcoming = []

    async def respond(messages, info):
        # With usage given, the test model does not spend time estimating it.
        return ModelResponse(upcoming.pop(), usage=RequestUsage(input_tokens=1, output_tokens=1))

    agent = Agent(FunctionModel(respond), tools=functions)
    turns = [
        [ToolCallPart(*call, f"c{turn}_{index}") for index, call in enumerate(calls)]
        for turn, calls in enumerate(script)
    ]

    async def run():
        upcoming[:] = [[TextPart("done")], *reversed(turns)]
        finished = await agent.run("go", usage_limits=UsageLimits(request_limit=None))
        parts = (part for message in finished.all_messages() for part in message.parts)
        return sum(part.part_kind == "tool-return" for part in parts)

    return run
