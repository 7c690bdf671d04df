"""Many concurrent calls through the gateway while its upstreams are killed.

    python benchmarks/gateway_soak.py [--calls 50000] [--concurrency 50] [--kill-every 3]

Exits with 1 if a call goes unanswered or gets another's answer, if memory or the count of open
files grows, or if a process is left at the end.
"""

import argparse
import asyncio
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter

import gateway_peers
import psutil
from mcp import Client, MCPError, StdioServerParameters, stdio_client

UNANSWERED_AFTER = 90
MOST_GROWTH = 1.05


class Soak:
    def __init__(self, client, gateway, calls):
        self.client, self.gateway, self.calls = client, gateway, calls
        self.numbers, self.causes = iter(range(calls)), Counter()
        self.outcomes, self.samples, self.seen, self.slowest = Counter(), [], set(), 0.0

    async def call_on(self):
        for number in self.numbers:
            name = gateway_peers.UPSTREAMS[number % len(gateway_peers.UPSTREAMS)]
            started = time.perf_counter()
            self.outcomes[await self.outcome(name, str(number))] += 1
            self.slowest = max(self.slowest, time.perf_counter() - started)
            if number % max(self.calls // 100, 1) == 0:
                self.samples.append(
                    (self.gateway.memory_info().rss / 2**20, self.gateway.num_fds())
                )

    async def outcome(self, name, text):
        try:
            result = await self.client.call_tool(f"echo_{name}", {"text": text}, UNANSWERED_AFTER)
        except MCPError as error:
            self.causes[error.message] += 1
            return "unanswered"
        if result.is_error:
            return "error naming the server" if f"'{name}'" in result.content[0].text else "wrong"
        return "right" if result.content[0].text == text else "wrong"

    async def kill_in_turn(self, seconds):
        for name in itertools.cycle(gateway_peers.UPSTREAMS):
            await asyncio.sleep(seconds)
            for child in self.gateway.children():
                self.seen.add(child)
                try:
                    if child.cmdline()[-2:] == ["upstream", name]:
                        child.kill()
                        self.outcomes["kills"] += 1
                except psutil.Error:
                    continue


async def run(config, args):
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "toolhone", "serve", config]
    )
    async with Client(stdio_client(command, errlog=subprocess.DEVNULL)) as client:
        # On a busy machine a server can miss the first list, and its tool is unknown until then.
        async with asyncio.timeout(UNANSWERED_AFTER):
            while len((await client.list_tools()).tools) < len(gateway_peers.UPSTREAMS):
                await asyncio.sleep(0.5)
        soak = Soak(client, psutil.Process().children()[0], args.calls)
        killer = asyncio.create_task(soak.kill_in_turn(args.kill_every))
        await asyncio.gather(*(soak.call_on() for _ in range(args.concurrency)))
        killer.cancel()
        soak.seen.update(soak.gateway.children(recursive=True))
    return soak


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=50_000)
    parser.add_argument("--concurrency", type=int, default=50)
    parser.add_argument("--kill-every", type=float, default=3, metavar="SECONDS")
    args = parser.parse_args()
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        soak = asyncio.run(run(gateway_peers.write_config(folder), args))
    _, left = psutil.wait_procs(soak.seen, timeout=5)
    fifth = max(len(soak.samples) // 5, 1)
    parts = [soak.samples[start : start + fifth] for start in range(0, 5 * fifth, fifth)]
    memory = [statistics.median(rss for rss, _ in part) for part in parts]
    files = [max(count for _, count in part) for part in parts]
    print(
        f"{args.calls} calls in {time.perf_counter() - started:.0f} s; slowest {soak.slowest:.1f} s"
    )
    for outcome in ("kills", "right", "error naming the server", "wrong", "unanswered"):
        print(f"{outcome}: {soak.outcomes[outcome]}")
    for cause, count in soak.causes.most_common(5):
        print(f"  {count}: {cause}")
    print("memory by fifth of the run, MiB:", *(f"{size:.1f}" for size in memory))
    print("open files by fifth of the run:", *files)
    print("processes left:", len(left))
    flat = memory[-1] <= memory[1] * MOST_GROWTH and files[-1] <= files[0] + 8
    return 0 if flat and not (left or soak.outcomes["wrong"] or soak.outcomes["unanswered"]) else 1


if __name__ == "__main__":
    sys.exit(main())
