"""One script with 1 call and with 50, here and in FastMCP's `CodeMode`, in one process.

    python benchmarks/scripts.py

Each side has the same 50 async tools, which do no work. No two scripts have the same text, so
toolhone checks every one. The sides take turns, and the figures are medians.
"""

import asyncio
import statistics
from time import perf_counter

from fastmcp import FastMCP
from fastmcp.experimental.transforms.code_mode import CodeMode
from fastmcp.tools import Tool

from toolhone import Catalog, tool
from toolhone.core.catalog import Layout
from toolhone.runtime import runnable

ROUNDS = 30


async def work(n: int) -> dict:
    """Add one."""
    return {"n": n + 1}


def script(call, count, chained, salt):
    step = f"({call.format('total')})['n']" if chained else f"total + ({call.format('n')})['n'] - n"
    return f"salt = {salt}\ntotal = 0\nfor n in range({count}):\n    total = {step}\n"


async def main():
    names = [f"work_{n}" for n in range(50)]
    server = FastMCP(
        tools=[Tool.from_function(work, name=n) for n in names], transforms=[CodeMode()]
    )
    for kind, chained in (("read", False), ("read", True), ("write", False)):
        tools = [tool(work, name=name, read_only=kind == "read") for name in names]
        executor = runnable(Catalog(tools, layout=Layout("code"))).executor
        for count in (1, 50):
            ours, theirs = [], []
            for salt in range(ROUNDS):
                code = script("work_0(n={})", count, chained, salt) + "total"
                started = perf_counter()
                result = await executor.dispatch("run_script", {"code": code})
                ours.append(perf_counter() - started)
                code = script("await call_tool('work_0', {{'n': {}}})", count, chained, salt)
                started = perf_counter()
                other = await server.call_tool("execute", {"code": f"{code}return total"})
                theirs.append(perf_counter() - started)
                assert result.text == other.content[0].text == str(count), (result, other)
            here, there = (1000 * statistics.median(each) for each in (ours, theirs))
            label = f"{count} {'chained ' * chained}{kind}{'s' * (count > 1)}"
            print(
                f"{label:18} toolhone {here:6.1f} ms  FastMCP {there:6.1f} ms  {here / there:.2f}"
            )


if __name__ == "__main__":
    asyncio.run(main())
