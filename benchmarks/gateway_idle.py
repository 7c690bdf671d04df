"""Memory and time to the first list for ten idle servers, directly and through toolhone's entries.

    python benchmarks/gateway_idle.py [--servers .servers] [--rounds 3] [--tiny]

The servers are two each of the five that `make servers` installs; with --tiny, ten scripts that
import no SDK. Like a client, it starts every entry at once, and asks each for its tools and for the
prompts and resources that it offers. Memory is the proportional set size (so Linux only) of every
process that this leaves running. Exits with 1 if toolhone's is the larger.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

STORE = Path(__file__).parent.parent / "tests/clients/store.py"


def config_of(installed, folder, tiny):
    if tiny:
        words = {"store": [sys.executable, "-S", str(STORE), "store", str(folder / "log")]}
    else:
        node, python = installed / "node_modules/.bin", installed / "venv/bin"
        words = {name: [str(node / f"mcp-server-{name}")] for name in ("memory", "everything")}
        words |= {name: [str(python / f"mcp-server-{name}")] for name in ("git", "time")}
        words["filesystem"] = [str(node / "mcp-server-filesystem"), str(folder)]
    return {
        f"{name}{copy}": {"command": command, "args": args}
        for name, (command, *args) in words.items()
        for copy in range(10 // len(words))
    }


def connect(entry, folder):
    """The process, how many tools it lists, and when it had listed them."""
    words = [entry["command"], *entry.get("args", [])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(words, cwd=folder, text=True, **pipes)

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

    def ask(method, **params):
        send(id=method, method=method, params=params)
        return next(each for each in map(json.loads, process.stdout) if each.get("id") == method)

    client = {"name": "benchmark", "version": "1"}
    greeting = ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
    send(method="notifications/initialized")
    count, listed = len(ask("tools/list")["result"]["tools"]), time.perf_counter()
    for kind in greeting["result"]["capabilities"].keys() & {"prompts", "resources"}:
        ask(f"{kind}/list")
    return process, count, listed


def running_in(folder):
    """The shared process is nobody's child, so processes are found by their folder."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * (Path(process.cwd()) == folder)
    return found


def measure(entries, folder):
    started = time.perf_counter()
    with ThreadPoolExecutor(len(entries)) as pool:
        opened = list(pool.map(lambda entry: connect(entry, folder), entries.values()))
    time.sleep(2)
    processes = running_in(folder)
    memory = sum(each.memory_full_info().pss for each in processes) / 2**20
    for process, _, _ in opened:
        process.stdin.close()
    for process, _, _ in opened:
        process.wait()
    psutil.wait_procs(processes, 10)
    tools, listed = sum(each[1] for each in opened), max(each[2] for each in opened)
    return tools, len(processes), memory, listed - started


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--servers", type=Path, default=Path(".servers"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tiny", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        direct = config_of(args.servers.resolve(), folder, args.tiny)
        (folder / ".mcp.json").write_text(json.dumps({"mcpServers": direct}))
        entry = ["plan", "entry", "toolhone.yaml", "--client", "claude-code", "--user"]
        for words in (["curate", ".mcp.json"], entry):
            command = [sys.executable, "-m", "toolhone", *words]
            printed = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout
        sides = {"Directly": direct, "Through toolhone": json.loads(printed)["mcpServers"]}
        rounds = [[measure(each, folder) for each in sides.values()] for _ in range(args.rounds)]
    theirs, ours = (
        [statistics.median(figures) for figures in zip(*side, strict=True)]
        for side in zip(*rounds, strict=True)
    )
    print("| | Tools | Processes | Memory, MiB | Every tool listed, s |\n|---|--:|--:|--:|--:|")
    for label, (tools, processes, memory, seconds) in zip(sides, (theirs, ours), strict=True):
        print(f"| {label} | {tools:g} | {processes:g} | {memory:.0f} | {seconds:.1f} |")
    print(f"| Ratio | | | {ours[2] / theirs[2]:.2f} | {ours[3] / theirs[3]:.2f} |")
    return int(ours[2] > theirs[2])


if __name__ == "__main__":
    sys.exit(main())
