from toolhone import Agent, ToolCall, tool
from toolhone.agent import Limits
from toolhone.models import ScriptedModel

STARTUP = """
from toolhone import tool
@tool
def add(a: int, b: int) -> int:
    "Add two numbers."
    return a + b
assert add.invoke({"a": 1, "b": 2}) == 3
"""


def direct_call(function):
    return tool(function).invoke


def threaded_call(function):
    return tool(function).ainvoke


def agent_run(functions, script):
    tools = [tool(function) for function in functions]
    turns = [
        [ToolCall(f"c{turn}_{index}", *call) for index, call in enumerate(calls)]
        for turn, calls in enumerate(script)
    ]
    upcoming = []
    model = ScriptedModel(lambda request: upcoming.pop())
    agent = Agent(model, tools, limits=Limits(turns=10**6, calls=10**6))

    async def run():
        upcoming[:] = ["done", *reversed(turns)]
        finished = await agent.arun("go")
        return finished.tool_calls - finished.errors

    return run
