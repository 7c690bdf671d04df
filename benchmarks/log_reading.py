"""Time and peak memory of the commands that read logs, beside a bare json.loads of the same file.

python benchmarks/log_reading.py [--megabytes 100 1000] [--commands audit curate learn trace]

The log is made up, in Claude Code's format: a conversation is three requests of two calls.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

TOOLS = [f"{verb}_{thing}" for verb in ("get", "list") for thing in "abcdefghijklmnopqrst"]
WORDS = "order invoice customer parcel refund total state address note carrier north south".split()
BARE = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def rows(draw, session):
    def row(role, content):
        message = {"id": str(draw.random()), "role": role, "content": content}
        message["usage"] = {
            "input_tokens": 4,
            "output_tokens": 90,
            "cache_read_input_tokens": 14000,
        }
        ids = {"uuid": str(uuid.UUID(int=draw.getrandbits(128))), "sessionId": str(session)}
        return {"type": role, "message": message, "timestamp": 1_770_000_000 + 60 * session} | ids

    for _ in range(3):
        yield row("user", " ".join(draw.choices(WORDS, k=12)))
        for name in draw.choices(TOOLS, [1 / rank for rank in range(1, 41)], k=2):
            use = {"type": "tool_use", "id": "1", "name": f"mcp__shop__{name}"}
            yield row("assistant", [use | {"input": {"id": str(draw.randrange(10**6))}}])
            count = round(draw.lognormvariate(3, 1))
            items = [
                {"id": draw.randrange(10**6), "note": " ".join(draw.choices(WORDS, k=20))}
                for _ in range(count)
            ]
            yield row(
                "user", [{"type": "tool_result", "tool_use_id": "1", "content": json.dumps(items)}]
            )
        yield row("assistant", " ".join(draw.choices(WORDS, k=60)))


def write_log(path, megabytes):
    draw, session = random.Random(0), 0
    with path.open("w") as file:
        while file.tell() < megabytes * 1e6:
            session += 1
            file.writelines(json.dumps(row) + "\n" for row in rows(draw, session))


def measured(*words):
    """CPU seconds, and peak megabytes."""
    environment = os.environ | {"TOOLHONE_EMBEDDER": "none"}
    child = subprocess.Popen(
        [sys.executable, *map(str, words)], stdout=subprocess.DEVNULL, env=environment
    )
    _, status, used = os.wait4(child.pid, 0)
    assert status == 0, words
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--commands", nargs="+", default=["audit", "curate", "learn", "trace"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        specs, plan, log = (Path(folder, name) for name in ("shop.json", "plan.yaml", "log.jsonl"))
        schema = {"type": "object", "properties": {"id": {"type": "string"}}}
        specs.write_text(json.dumps([{"name": name, "inputSchema": schema} for name in TOOLS]))
        plan.write_text("sources: [shop.json]\n")
        commands = {
            "audit": [specs, "--traces", log],
            "curate": [specs, "--traces", log, "-o", Path(folder, "new.yaml")],
            "learn": [plan, "--traces", log],
            "trace": [log],
        }
        for megabytes in args.megabytes:
            write_log(log, megabytes)
            bare, _ = measured("-c", BARE, log)
            print(f"{megabytes} MB: json.loads {bare:.1f} s", flush=True)
            for name in args.commands:
                seconds, peak = measured("-m", "toolhone", name, *commands[name])
                print(
                    f"  {name}: {seconds:.1f} s, {seconds / bare:.0f} times; {peak:.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
