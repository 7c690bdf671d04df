"""Curates real catalogs to half their tools, and scores the families against Microsoft's.

    python benchmarks/curation.py DATA [--plans FOLDER]

DATA holds `catalogs/*.json` and `selection/azure-mcp/{tools.json,families.json}`.
"""

import argparse
import json
from collections import Counter
from itertools import combinations, pairwise
from pathlib import Path

from toolhone import load
from toolhone.curate import curate
from toolhone.families.grouping import Kinship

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


def pairs(groups):
    return {frozenset(pair) for group in groups for pair in combinations(group, 2)}


def report_families(folder):
    families = json.loads((folder / "families.json").read_bytes())["families"]
    theirs = pairs(family["members"] for family in families)
    catalog = load(folder / "tools.json")
    given = {tool.spec.name: tool.original_name for tool in catalog}
    merges = curate(catalog, max_tools=len(families)).plan.edits
    for label, groups in (
        ("audit", [family.members for family in Kinship(catalog).families()]),
        (f"--max-tools {len(families)}", [e.operations for e in merges if e.kind == "merge"]),
    ):
        ours = pairs([given[name] for name in group] for group in groups)
        both = len(ours & theirs)
        print(
            f"Azure, {label}: precision {both / len(ours):.2f} ({both} of {len(ours)} pairs), "
            f"recall {both / len(theirs):.2f} (of {len(theirs)})"
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--plans", type=Path, help="write each catalog's plan into this folder")
    args = parser.parse_args()
    report_catalogs(args.data, args.plans)
    report_families(args.data / "selection" / "azure-mcp")


if __name__ == "__main__":
    main()
