"""Times a query on a large catalog, beside a plain hybrid search with the same model.

    python benchmarks/search_speed.py DATA [--tools 10000]

DATA holds `catalogs/*.json` and `selection/SET/{tools.json,cases.jsonl}`. The catalog is their
tools, repeated under other service names. Every query is embedded afresh. The first run also
embeds the tools, which takes minutes.
"""

import argparse
import itertools
import random
import resource
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from search_quality import PlainHybrid, read_set, read_specs

from toolhone.search import SearchIndex

SETS = ["metatool-single", "bfcl-multiple", "azure-mcp"]
QUERIES_PER_SET = 100


def large_catalog(data, size):
    files = [*sorted(data.glob("catalogs/*.json")), *sorted(data.glob("selection/*/tools.json"))]
    real = {spec.name: spec for file in files for spec in read_specs(file)}.values()
    copies = (
        replace(spec, name=f"service{number}_{spec.name}")
        for number in itertools.count()
        for spec in real
    )
    return list(itertools.islice(copies, size))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--tools", type=int, default=10_000)
    args = parser.parse_args()
    specs = large_catalog(args.data, args.tools)
    wall, cpu = time.perf_counter(), time.process_time()
    index = SearchIndex(specs)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"{len(specs)} tools: built in {wall:.1f} s (CPU {cpu:.1f} s), {megabytes:.0f} MB peak")

    plain = PlainHybrid(specs)
    searches = {"toolhone": index.search, "plain": lambda query: plain.rank([query], cached=False)}
    cases = (random.Random(0).sample(read_set(args.data, s)[1], QUERIES_PER_SET) for s in SETS)
    timings = {name: [] for name in searches}
    for case in itertools.chain(*cases):
        for name, search in searches.items():
            wall, cpu = time.perf_counter(), time.process_time()
            search(case["query"])
            timings[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    for name, seconds in timings.items():
        (median, cpu), (slow, _) = 1000 * np.percentile(seconds, [50, 95], axis=0)
        print(f"{name}: median {median:.1f} ms (CPU {cpu:.1f} ms), 95th percentile {slow:.1f} ms")


if __name__ == "__main__":
    main()
