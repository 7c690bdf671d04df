"""Time and peak memory of `audit` and `curate` on ten times the input.

    python benchmarks/scale.py DATA

DATA holds catalogs/*.json. Their tools are repeated under new names and wording, up to 500 and
5,000. So are the paths and definitions of openapi/gitea.swagger2.json, up to 1 and 10 MB.
Every run is a new process with no cached embeddings, so it pays for all of them.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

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


def catalog_of(data, size):
    tools = [
        (path.stem, tool)
        for path in sorted((data / "catalogs").glob("*.json"))
        for tool in json.loads(path.read_text(encoding="utf-8"))["tools"]
    ]
    return json.dumps({"tools": list(islice(variants(tools), size))})


def document_of(data, megabytes):
    api = json.loads((data / "openapi" / "gitea.swagger2.json").read_text(encoding="utf-8"))
    parts = {key: api.pop(key) for key in ("paths", "definitions", "responses")}
    text, whole = json.dumps(parts), {key: {} for key in parts}
    for copy in range(round(megabytes * 1e6 / len(text))):
        own = re.sub(r'("#/\w+/|"operationId": ")', rf"\1v{copy}", text)
        own = own.replace('"summary": "', f'"summary": "In area {copy}: ')
        for key, entries in json.loads(own).items():
            prefix = f"/v{copy}" if key == "paths" else f"v{copy}"
            whole[key] |= {prefix + name: entry for name, entry in entries.items()}
    return json.dumps(api | whole | {"host": "git.example.com", "basePath": "/api"})


INPUTS = {"tools": (catalog_of, 500), "MB of OpenAPI": (document_of, 1)}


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
    parser.add_argument("--only", choices=["tools", "MB"])
    args = parser.parse_args()
    print("| Input | Command | Seconds | CPU seconds | Peak MB | Against a tenth | Against audit |")
    print("|---" * 7 + "|")
    for unit, (make, smaller) in INPUTS.items():
        first = {}
        for size in (smaller, 10 * smaller) if unit.startswith(args.only or "") else ():
            spent = {}
            for command in ("audit", "curate"):
                with tempfile.TemporaryDirectory() as name:
                    source = Path(name, "tools.json")
                    source.write_text(make(args.data, size), encoding="utf-8")
                    options = ["-o", Path(name, "plan.yaml"), "--max-tools", 100]
                    words = [command, source, *(options if command == "curate" else [])]
                    seconds, cpu, peak = measure(words, Path(name, "cache"))
                spent[command] = cpu
                growth, share = cpu / first.setdefault(command, cpu), cpu / spent["audit"]
                cells = f"{seconds:.1f} | {cpu:.1f} | {peak:.0f} | {growth:.1f}x | {share:.1f}x"
                print(f"| {size:,} {unit} | `{command}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
