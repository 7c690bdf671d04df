"""The peak memory of `toolhone learn` on a long trace, as a ratio to one a tenth as long.

    python benchmarks/learn_memory.py [--spans 1000000]

The trace mixes agents' runs, a gateway's callers and a framework's requests. Nearly every request,
query, id, session and wrong name in it is new, so nothing stays small by repeating.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

TOOLS = [f"get_thing_{number}" for number in range(60)]


def spans():
    draw, ids = random.Random(0), count()
    for run in count():
        request = f"what happened to item {run} of batch {draw.random()}"
        host = [{"parent_id": f"a{run}"}, {"session": f"s{run // 30}"}, {"request_id": f"r{run}"}]
        first = draw.randrange(len(TOOLS))
        names = TOOLS[:3] if run % 4 == 0 else [TOOLS[first], *draw.sample(TOOLS, 2)]
        calls = [
            {"name": "search_tools", "arguments": {"query": request}},
            {"name": f"guess_{run}", "failure": "unknown_tool"},
        ]
        calls[0]["search"] = {"found": names[:1], "fits": run % 7 > 0}
        for step, name in enumerate(names):
            result = json.dumps({"id": f"k{run}-{step + 1}", "note": "lorem ipsum " * 20})
            calls.append({"name": name, "arguments": {"id": f"k{run}-{step}"}, "result": result})
        for turn, call in enumerate(calls, 1):
            known = [{"turn": turn}, {}, {"prompt": request}][run % 3]
            yield (
                call | host[run % 3] | known | {"span_id": str(next(ids)), "start": run + turn / 9}
            )
        if run % 3 == 0:
            yield {
                "kind": "agent",
                "name": "a",
                "span_id": f"a{run}",
                "start": run,
                "prompt": request,
            }


def measure(folder, size):
    trace, output = folder / "trace.jsonl", folder / "result.json"
    with trace.open("w") as file:
        file.writelines(json.dumps({"version": 1} | span) + "\n" for span in islice(spans(), size))
    words = ["-m", "toolhone", "learn", folder / "plan.yaml", "--traces", trace, "--json"]
    started = time.perf_counter()
    with output.open("w") as file:
        process = subprocess.Popen([sys.executable, *words], stdout=file)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    result = json.loads(output.read_text())
    assert result["spans"] == size and result["composites"][0]["steps"] == TOOLS[:3]
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(
        f"{size:,} spans ({trace.stat().st_size / 2**20:,.0f} MB): peak {peak:.0f} MB, "
        f"{usage.ru_utime:.0f} s of CPU in {time.perf_counter() - started:.0f} s",
        flush=True,
    )
    return peak


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--spans", type=int, default=1_000_000)
    size = parser.parse_args().spans
    schema = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
    specs = [{"name": name, "description": "Get a thing.", "inputSchema": schema} for name in TOOLS]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "tools.json").write_text(json.dumps(specs))
        (folder / "plan.yaml").write_text("sources: [tools.json]\nlayout: search\n")
        short, long = measure(folder, size // 10), measure(folder, size)
    print(f"Ten times the spans take {long / short:.2f} times the memory.")


if __name__ == "__main__":
    main()
