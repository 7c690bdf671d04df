"""Time and peak memory of `audit` and `curate` on 500 and 5,000 tools.

    python benchmarks/scale.py DATA

DATA holds catalogs/*.json. Their tools are repeated under new names and wording up to each size.
Every run is a new process with no cached embeddings, so it pays for all of them.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

SIZES = (500, 5000)
REGIONS = "north south east west central coastal alpine urban".split()
TRADES = "retail freight health energy media".split()


def variants(tools):
    """Endless distinct tools, so that no cache of tokens or embeddings sees one twice."""
    for copy in count():
        region, trade = REGIONS[copy % len(REGIONS)], TRADES[copy % len(TRADES)]
        for source, tool in tools:
            yield tool | {
                "name": f"{region}{trade}_{source[:4]}_{tool['name']}"[:64],
                "description": f"For {region} {trade}: {tool.get('description', '')}",
            }


def measure(words, cache):
    """Seconds on the clock, seconds of CPU, and peak megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "toolhone", *map(str, words)],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"TOOLHONE_CACHE": str(cache)},
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"toolhone {words[0]} failed")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["audit", "curate"])
    args = parser.parse_args()
    tools = [
        (path.stem, tool)
        for path in sorted((args.data / "catalogs").glob("*.json"))
        for tool in json.loads(path.read_text(encoding="utf-8"))["tools"]
    ]
    print(
        "| Command | Tools | Seconds | CPU seconds | Peak MB | CPU against 500 |\n"
        + "|---" * 6
        + "|"
    )
    for command in [args.only] if args.only else ["audit", "curate"]:
        smallest = None
        for size in SIZES:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                source = folder / "tools.json"
                source.write_text(json.dumps({"tools": list(islice(variants(tools), size))}))
                options = ["-o", folder / "plan.yaml", "--max-tools", size // 2]
                words = [command, source, *(options if command == "curate" else [])]
                seconds, cpu, peak = measure(words, folder / "cache")
            smallest = smallest or cpu
            cells = f"{size:,} | {seconds:.1f} | {cpu:.1f} | {peak:.0f} | {cpu / smallest:.1f}x"
            print(f"| `{command}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
