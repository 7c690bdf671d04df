"""What rules alone make of real catalogs, asked for half their tools.

    python benchmarks/curation.py DATA [--plans FOLDER]

DATA holds `catalogs/*.json`.
"""

import argparse
from collections import Counter
from itertools import pairwise
from pathlib import Path

from toolhone import load
from toolhone.curate import curate

STAGES = ("original", "slimmed", "described", "merged")


def row(name, tools, left, sizes):
    first = sizes["original"]
    steps = [(sizes[b] - sizes[a]) / first for a, b in pairwise(STAGES)]
    changes = " | ".join(f"{change:+.1%}" for change in (*steps, sum(steps)))
    print(f"| {name} | {tools} | {left} | {first:,} | {changes} |", flush=True)


def report_catalogs(data, plans):
    print("| Catalog | Tools | After | Bytes | Slimming | Describing | Merging | In all |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    total, tools, left = Counter(), 0, 0
    for path in sorted(data.glob("catalogs/*.json")):
        count = len(load(path))
        output = plans and plans / f"{path.stem}.yaml"
        # `curate` raises if an operation, a warning or a constraint would be lost.
        result = curate(path, max_tools=max(1, count // 2), output=output).to_json()
        sizes = {stage: result["stages"][stage]["bytes"] for stage in STAGES}
        row(path.stem, count, result["after"]["tools"], sizes)
        total.update(sizes)
        tools, left = tools + count, left + result["after"]["tools"]
    row("All", tools, left, total)
    print(f"\nTools {left / tools - 1:+.1%}; bytes {total['original']:,} to {total['merged']:,}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--plans", type=Path, help="write each catalog's plan into this folder")
    args = parser.parse_args()
    report_catalogs(args.data, args.plans)


if __name__ == "__main__":
    main()
