"""How soon a client has the tools of three slow servers, beside FastMCP's proxy.

    python benchmarks/gateway_start.py [--fastmcp-python PATH] [--delay 10] [--rounds 3]

The clock runs from starting the proxy to the first `tools/list` that has every tool, and on to the
answer of a call made at once. toolhone serves the plan and lock that `curate` wrote. Exits with 1
if the target is missed against the quickest FastMCP set-up.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gateway_peers
from gateway import Contender

TARGET = 5


def prepare(folder, delay):
    delay_file, config, plan = folder / "delay", folder / "mcp.json", folder / "toolhone.yaml"
    servers = {
        name: {
            "command": sys.executable,
            "args": ["-S", gateway_peers.__file__, "slow", name, str(delay_file)],
        }
        for name in gateway_peers.UPSTREAMS
    }
    config.write_text(json.dumps({"mcpServers": servers}))
    delay_file.write_text("0")
    curate = [sys.executable, "-m", "toolhone", "curate", str(config), "-o", str(plan)]
    subprocess.run(curate, check=True, stdout=subprocess.DEVNULL)
    delay_file.write_text(str(delay))
    return str(config), str(plan)


def first_answers(command):
    started = time.perf_counter()
    contender = Contender(command, "2025-11-25", len(gateway_peers.UPSTREAMS))
    with contender.process:
        while len(contender.tools) < contender.tool_count:
            contender.tools = [tool["name"] for tool in contender.request("tools/list")["tools"]]
        listed = time.perf_counter() - started
        contender.call(0)
        called = time.perf_counter() - started
        contender.process.stdin.close()
        contender.process.wait()
    return listed, called


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--delay", type=float, default=10, help="seconds for a server to start")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--fastmcp-python", default=sys.executable, help="one that has fastmcp")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config, plan = prepare(Path(folder), args.delay)
        peer = [args.fastmcp_python, gateway_peers.__file__]
        commands = {
            "toolhone": [sys.executable, "-m", "toolhone", "serve", plan],
            "FastMCP, proxy of the config": [*peer, "proxy", config],
            "FastMCP, a proxy for each server": [*peer, "mounted", config],
        }
        rounds = [
            {name: first_answers(command) for name, command in commands.items()}
            for _ in range(args.rounds)
        ]
    medians = {
        name: [statistics.median(each[name][step] for each in rounds) for step in (0, 1)]
        for name in commands
    }
    ratios = {name: listed / medians["toolhone"][0] for name, (listed, _) in medians.items()}
    print("| | First list, s | First call answered, s | First list ÷ toolhone's |")
    print("|---|---|---|---|")
    for name, (listed, called) in medians.items():
        print(f"| {name} | {listed:.1f} | {called:.1f} | {ratios[name]:.1f} |")
    met = all(ratio >= TARGET for name, ratio in ratios.items() if name != "toolhone")
    print(f"At least {TARGET} times sooner than each:", "met" if met else "MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
