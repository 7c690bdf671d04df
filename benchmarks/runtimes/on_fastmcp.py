import asyncio

from fastmcp import FastMCP
from fastmcp.tools import Tool

STARTUP = """
import asyncio
from fastmcp.tools import Tool
def add(a: int, b: int) -> int:
    "Add two numbers."
    return a + b
assert asyncio.run(Tool.from_function(add).run({"a": 1, "b": 2})).content[0].text == "3"
"""


def threaded_call(function):
    return Tool.from_function(function).run


def agent_run(functions, script):
    """FastMCP has no agent loop, so it takes only scripts of one turn, called in process."""
    if len(script) > 1:
        return None
    server = FastMCP(tools=functions)

    async def run():
        return len(await asyncio.gather(*(server.call_tool(*call) for call in script[0])))

    return run
