"""Times toolhone beside LangChain, pydantic-ai, openai-agents and FastMCP, in one run.

    make benchmark

Each round runs every library once, in turn, and the table gives the median of the rounds.
"""

import argparse
import asyncio
import gc
import inspect
import statistics
import subprocess
import sys
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

MODULES = {
    "toolhone": "on_toolhone",
    "langchain": "on_langchain",
    "pydantic-ai-slim": "on_pydantic_ai",
    "openai-agents": "on_openai_agents",
    "fastmcp": "on_fastmcp",
}
LIBRARIES = {name: import_module(f"runtimes.{module}") for name, module in MODULES.items()}
REPEATS = 2000
ARGUMENTS = {"a": 1, "b": 2}


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def wait_async(n: int) -> int:
    """Wait 50 ms."""
    await asyncio.sleep(0.05)
    return n


def wait_sync(n: int) -> int:
    """Wait 50 ms."""
    time.sleep(0.05)
    return n


def numbered_tool(number):
    async def step(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    step.__name__ = f"step_{number}"
    return step


def program(*command):
    return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def repeated(call):
    return lambda: [call(ARGUMENTS) for _ in range(REPEATS)]


def repeated_async(call):
    async def run():
        for _ in range(REPEATS):
            await call(ARGUMENTS)

    return run


def agents(functions, script, names=LIBRARIES):
    """Each library's run of the script, which fails unless every call succeeds."""

    def checked(run):
        async def run_and_check():
            if (results := await run()) != sum(map(len, script)):
                raise RuntimeError(f"only {results} calls succeeded")

        return run_and_check

    runs = {name: LIBRARIES[name].agent_run(functions, script) for name in names}
    return {name: checked(run) for name, run in runs.items() if run}


def one_turn(function, calls):
    return agents([function], [[(function.__name__, {"n": n}) for n in range(calls)]])


def loop(turns, names=LIBRARIES):
    script = [[(f"step_{turn % 40}", {"a": turn, "b": 1})] for turn in range(turns)]
    return agents([numbered_tool(number) for number in range(40)], script, names)


def rows():
    """Each row's label, the factor from seconds to its unit, and the work by library."""
    each = LIBRARIES.items()
    starts = {name: program(sys.executable, "-c", library.STARTUP) for name, library in each}
    yield "Import, define a tool, call it (ms)", 1e3, starts
    direct = {n: repeated(lib.direct_call(add)) for n, lib in each if hasattr(lib, "direct_call")}
    yield "Validated sync call, same thread (µs)", 1e6 / REPEATS, direct
    hops = {name: repeated_async(library.threaded_call(add)) for name, library in each}
    yield "Validated sync call, thread hop (µs)", 1e6 / REPEATS, hops
    bare = {"floor": lambda: asyncio.gather(*map(wait_async, range(1000)))}
    yield "One turn, 1,000 async calls of 50 ms (ms)", 1e3, one_turn(wait_async, 1000) | bare
    yield "One turn, 100 sync calls of 50 ms (ms)", 1e3, one_turn(wait_sync, 100)
    yield "Agent loop, 40 tools, 100 turns (µs a turn)", 1e6 / 100, loop(100)
    yield "Agent loop, 40 tools, 2,000 turns (µs a turn)", 1e6 / 2000, loop(2000, ["toolhone"])
    commands = {
        "toolhone": program(Path(sys.executable).with_name("toolhone"), "--help"),
        "floor": program(sys.executable, "-c", "pass"),
    }
    yield "`toolhone --help` (ms)", 1e3, commands


async def medians(work, rounds):
    seconds = {name: [] for name in work}
    for _ in range(rounds + 1):  # the first warms up
        for name, run in work.items():
            gc.collect()
            started = time.perf_counter()
            if inspect.isawaitable(outcome := run()):
                await outcome
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def ratio(times):
    ours = times["toolhone"]
    if "floor" in times:
        return f"{ours / times['floor']:.2f} times the floor"
    peers = [seconds for name, seconds in times.items() if name != "toolhone"]
    return f"best peer takes {min(peers) / ours:.1f} times as long" if peers else ""


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    gc.freeze()  # no library should pay to scan the others' modules
    columns = [*LIBRARIES, "floor"]
    print(
        "| Work |", " | ".join(f"{name} {version(name)}" for name in LIBRARIES), "| Floor | Ratio |"
    )
    print("|---" * (len(columns) + 2) + "|")
    for label, factor, work in rows():
        times = await medians(work, rounds)
        cells = [f"{times[name] * factor:,.1f}" if name in times else "" for name in columns]
        print("|", " | ".join([label, *cells, ratio(times)]), "|", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
