"""Scores the search on public sets, beside a plain hybrid search with the same model.

    python benchmarks/search_quality.py DATA [SET ...]

DATA holds `selection/SET/{tools.json,cases.jsonl}`. The ranking's weights were fitted on the
tuning half of each set, so the held-out half is the fair figure.
"""

import argparse
import hashlib
import json
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from toolhone.core import ToolSpec, split_words
from toolhone.search import SearchIndex, default_embedder, terms
from toolhone.search.bm25 import Bm25

SETS = [
    "metatool-single",
    "bfcl-multiple",
    "azure-mcp",
    "home-assistant-es",
    "metatool-multi",
    "bfcl-parallel-multiple",
]
WITH_EXAMPLES = ["metatool-single", "home-assistant-es"]
EXAMPLES, DRAWS = 5, 3
DISCOUNTS = 1 / np.log2(np.arange(5) + 2)


class PlainHybrid:
    """z(dense) + 0.25 z(BM25) over name and description; examples are averaged in."""

    def __init__(self, specs, examples=None):
        self.names = [spec.name for spec in specs]
        self.embedder = default_embedder()
        texts = [f"{' '.join(split_words(spec.name))}: {spec.description}" for spec in specs]
        self.vectors = self.embedder.embed(texts)
        for row, name in enumerate(self.names):
            if own := (examples or {}).get(name):
                self.vectors[row] += self.embedder.embed(own).sum(axis=0)
                self.vectors[row] /= np.linalg.norm(self.vectors[row])
                texts[row] = " ".join([texts[row], *own])
        self.keywords = Bm25([Counter(terms(text)) for text in texts])

    def rank(self, queries, cached=True):
        rankings = []
        for query, vector in zip(queries, self.embedder.embed(queries, cached=cached), strict=True):
            dense = np.einsum("ij,j->i", self.vectors, vector)
            scores = standard(dense) + 0.25 * standard(self.keywords.scores(terms(query)))
            rankings.append([self.names[row] for row in np.argsort(-scores)[:5]])
        return rankings


def standard(scores):
    return (scores - scores.mean()) / max(scores.std(), 1e-6)


def read_specs(path):
    return [ToolSpec.from_mcp(tool) for tool in json.loads(path.read_bytes())["tools"]]


def read_set(data, name):
    folder = data / "selection" / name
    cases = [json.loads(line) for line in (folder / "cases.jsonl").read_bytes().splitlines()]
    return read_specs(folder / "tools.json"), cases


def held_out(case):
    return hashlib.sha256(" ".join(case["query"].casefold().split()).encode()).digest()[0] % 2 == 1


def ndcg(rankings, cases):
    return np.array(
        [
            sum(DISCOUNTS[rank] for rank, name in enumerate(ranking) if name in case["expected"])
            / DISCOUNTS[: len(case["expected"])].sum()
            for ranking, case in zip(rankings, cases, strict=True)
        ]
    )


def both(specs, cases, examples=None):
    """Each case's nDCG@5 by the plain search and by ours."""
    queries = [case["query"] for case in cases]
    found = SearchIndex(specs, examples).search_many(queries)
    ours = [[hit.name for hit in hits] for hits in found]
    return ndcg(PlainHybrid(specs, examples).rank(queries), cases), ndcg(ours, cases)


def report_plain(name, specs, cases):
    plain, ours = both(specs, cases)
    held = np.array([held_out(case) for case in cases])
    gains = (ours - plain)[held]
    margin = 1.96 * gains.std(ddof=1) / np.sqrt(len(gains))
    print(
        f"{name}: all {len(cases)}: {plain.mean():.4f} -> {ours.mean():.4f}; held-out "
        f"{held.sum()}: {plain[held].mean():.4f} -> {ours[held].mean():.4f} "
        f"({gains.mean():+.3f} ± {margin:.3f})",
        flush=True,
    )


def report_examples(name, specs, cases):
    pool = defaultdict(list)
    for case in cases:
        if not held_out(case):
            pool[case["expected"][0]].append(case["query"])
    held, means = list(filter(held_out, cases)), []
    for seed in range(DRAWS):
        shuffle = np.random.default_rng(seed).permutation
        examples = {tool: shuffle(own)[:EXAMPLES].tolist() for tool, own in pool.items()}
        means.append([scores.mean() for scores in both(specs, held, examples)])
    plain, ours = np.array(means).T
    print(
        f"{name}, {EXAMPLES} examples a tool: held-out {len(held)}: {plain.mean():.4f} -> "
        f"{ours.mean():.4f} ({ours.min():.3f} to {ours.max():.3f} over {DRAWS} draws)",
        flush=True,
    )


def report_no_fit(data):
    def report(label, declined):
        print(f"no tool fits, {label}: said for {sum(declined)} of {len(declined)}", flush=True)

    for name in ("bfcl-irrelevance", "bfcl-multiple"):
        specs, cases = read_set(data, name)
        cases = list(filter(held_out, cases))
        offered = [[spec for spec in specs if spec.name in case["offered"]] for case in cases]
        pairs = zip(offered, cases, strict=True)
        report(f"{name}, offered tools", [not SearchIndex(o).fits(c["query"]) for o, c in pairs])
        index = SearchIndex(specs)
        report(f"{name}, whole pool", [not index.fits(case["query"]) for case in cases])
    servers = ("filesystem", "git", "memory", "time")
    index = SearchIndex(s for each in servers for s in read_specs(data / f"catalogs/{each}.json"))
    unrelated = filter(held_out, read_set(data, "bfcl-irrelevance")[1])
    report("bfcl-irrelevance, four MCP servers", [not index.fits(c["query"]) for c in unrelated])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", help="default: all, and the 'no tool fits' figures")
    args = parser.parse_args()
    if default_embedder() is None:
        parser.error("this needs an embedding model")
    print(f"nDCG@5, plain hybrid -> toolhone, with {default_embedder().name}")
    for name in args.sets or SETS:
        specs, cases = read_set(args.data, name)
        report_plain(name, specs, cases)
        if name in WITH_EXAMPLES:
            report_examples(name, specs, cases)
    if not args.sets:
        report_no_fit(args.data)


if __name__ == "__main__":
    main()
