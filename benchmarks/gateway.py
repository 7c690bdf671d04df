"""The cost of a call through the gateway, beside FastMCP's proxy and a bare SDK proxy.

    python benchmarks/gateway.py [--fastmcp-python PATH] [--revision 2025-11-25]

Each proxy runs on stdio in front of its own three upstreams. A minimal client calls them in
shuffled turns, one call at a time, so that a busy machine slows them all alike. Exits with 1 if a
target is missed.
"""

import argparse
import itertools
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

import gateway_peers
import psutil

TARGETS = {"FastMCP, held client": 0.5, "bare SDK proxy": 1.25}
MODES = {"2026-07-28": "auto", "2025-11-25": "legacy"}
WARM_UP = 60


class Contender:
    def __init__(self, command, revision, tool_count):
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self.revision, self.tool_count, self.tools, self.times = revision, tool_count, [], []
        self.ids, self.envelope = itertools.count(1), {}
        if MODES[revision] == "legacy":
            client = {"name": "benchmark", "version": "1"}
            greeting = {"protocolVersion": revision, "capabilities": {}, "clientInfo": client}
            self.send(id=0, method="initialize", params=greeting)
            self.send(method="notifications/initialized")
        else:
            self.envelope["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": revision,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
            self.send(id=0, method="server/discover", params=self.envelope)

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def request(self, method, **params):
        self.send(id=(number := next(self.ids)), method=method, params=params | self.envelope)
        while (reply := json.loads(self.process.stdout.readline())).get("id") != number:
            pass
        return reply["result"]

    def wait_for_tools(self):
        while len(self.tools) < self.tool_count:
            time.sleep(0.2)
            self.tools = [tool["name"] for tool in self.request("tools/list")["tools"]]

    def call(self, turn):
        name, started = self.tools[turn % len(self.tools)], time.perf_counter()
        result = self.request("tools/call", name=name, arguments={"text": str(turn)})
        self.times.append(1000 * (time.perf_counter() - started))
        assert result["content"][0]["text"] == str(turn), result

    def cpu(self):
        return 1000 * sum(psutil.Process(self.process.pid).cpu_times()[:2])


def measure(args, config, stack):
    peers, mode = gateway_peers.__file__, MODES[args.revision]
    commands = {
        "no proxy": [sys.executable, peers, "upstream", "a"],
        "toolhone": [sys.executable, "-m", "toolhone", "serve", config],
        "bare SDK proxy": [sys.executable, peers, "bare", config, mode],
        "FastMCP, held client": [args.fastmcp_python, peers, "fastmcp", config, mode],
        "FastMCP, held providers": [args.fastmcp_python, peers, "providers", config, mode],
    }
    running = {}
    for name, command in commands.items():
        running[name] = Contender(command, args.revision, 1 if name == "no proxy" else 3)
        stack.enter_context(running[name].process)
        running[name].wait_for_tools()
    order, shuffle = list(running.values()), random.Random(0).shuffle
    for turn in range(-WARM_UP, args.calls):
        if turn == 0:
            cpu_before = {name: each.cpu() for name, each in running.items()}
        shuffle(order)
        for contender in order:
            contender.call(turn)
    return {
        name: {
            "median": statistics.median(each.times[WARM_UP:]),
            "p95": statistics.quantiles(each.times[WARM_UP:], n=20)[-1],
            "cpu": (each.cpu() - cpu_before[name]) / args.calls,
        }
        for name, each in running.items()
    }


def report(rows):
    ratios = {name: rows["toolhone"]["median"] / row["median"] for name, row in rows.items()}
    print("| | Median, ms | 95th, ms | Own CPU per call, ms | toolhone's median ÷ this |")
    print("|---|---|---|---|---|")
    for name, row in rows.items():
        print(f"| {name} |", *(f"{figure:.2f} |" for figure in (*row.values(), ratios[name])))
    for peer, target in TARGETS.items():
        print(f"At most {target} of {peer}:", "met" if ratios[peer] <= target else "MISSED")
    return all(ratios[peer] <= target for peer, target in TARGETS.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=1000, help="for each proxy")
    parser.add_argument("--revision", choices=MODES, default="2026-07-28")
    parser.add_argument("--fastmcp-python", default=sys.executable, help="one that has fastmcp")
    args = parser.parse_args()
    probe = "import importlib.metadata as m; print('fastmcp', m.version('fastmcp'))"
    if subprocess.run([args.fastmcp_python, "-c", probe], stderr=subprocess.DEVNULL).returncode:
        parser.error("install fastmcp, here or in another environment given by --fastmcp-python")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        return 0 if report(measure(args, gateway_peers.write_config(folder), stack)) else 1


if __name__ == "__main__":
    sys.exit(main())
