"""Scores the search on public sets, beside a plain hybrid search with the same model.

    python benchmarks/search_quality.py DATA [PART ...] [--most N]

DATA holds `selection/`, `tasks/` and `catalogs/`. The ranking was tuned on a set's training file,
or else on half of its requests, so the figures are from the others.
"""

import argparse
import hashlib
import json
import random
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from toolhone import load
from toolhone.core import ToolSpec
from toolhone.core.names import split_words
from toolhone.search import SearchIndex
from toolhone.search.bm25 import Bm25
from toolhone.search.embedder import MULTILINGUAL_MODEL, default_embedder, load_embedder
from toolhone.text.words import terms

SETS = {  # and whether each has enough requests to spare some as examples
    "metatool-single": True,
    "bfcl-multiple": False,
    "azure-mcp": True,
    "home-assistant-es": True,
    "metatool-multi": False,
    "bfcl-parallel-multiple": False,
}
DISCOUNTS = 1 / np.log2(np.arange(5) + 2)


class PlainHybrid:
    """z(dense) + 0.25 z(BM25) over name and description; examples are averaged in."""

    def __init__(self, specs, examples=None, embedder=None):
        self.names = [spec.name for spec in specs]
        self.embedder = embedder or default_embedder()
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


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_set(data, name, file="cases.jsonl"):
    folder = data / "selection" / name
    return read_specs(folder / "tools.json"), read_lines(folder / file)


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


def recall(rankings, cases):
    pairs = zip(rankings, cases, strict=True)
    return np.mean([np.isin(case["expected"], ranking).mean() for ranking, case in pairs])


def ranked(index, cases):
    found = index.search_many([case["query"] for case in cases])
    return [[hit.name for hit in hits] for hits in found]


def sampled(cases, most):
    cases = list(cases)
    return random.Random(0).sample(cases, most) if len(cases) > most else cases


def examples_of(cases, each):
    examples = defaultdict(list)
    for case in random.Random(0).sample(cases, len(cases)):
        if len(case["expected"]) == 1 and len(examples[case["expected"][0]]) < each:
            examples[case["expected"][0]].append(case["query"])
    return examples


def one_set(data, name, most):
    specs, cases = read_set(data, name)
    tuning, held = [c for c in cases if not held_out(c)], sampled(filter(held_out, cases), most)
    embedder = load_embedder(MULTILINGUAL_MODEL) if name.endswith("-es") else None
    for each in (0, 1, 5) if SETS[name] else (0,):
        examples = examples_of(tuning, each)
        plain = PlainHybrid(specs, examples, embedder).rank([case["query"] for case in held])
        ours = ranked(SearchIndex(specs, examples), held)
        print(
            f"{name}, {len(held)} requests, {each} examples a tool: nDCG@5 plain "
            f"{ndcg(plain, held).mean():.3f}, ours {ndcg(ours, held).mean():.3f}; "
            f"recall at 5 {recall(ours, held):.3f}"
        )


def spanish(data, most):
    specs, cases = read_set(data, "massive-es", "ten-examples.jsonl")
    train, test = ([case for case in cases if case["split"] == s] for s in ("train", "test"))
    for each in (0, 1, 10):
        ours = ranked(SearchIndex(specs, examples_of(train, each)), test)
        first = recall([ranking[:1] for ranking in ours], test)
        print(
            f"massive-es, {len(test)} requests, {each} examples a tool: "
            f"first {first:.3f}, recall at 5 {recall(ours, test):.3f}"
        )


def ten_examples(data, most):
    for name in ("clinc150", "metatool-single"):
        specs, cases = read_set(data, name)
        train, test = [c for c in cases if not held_out(c)], list(filter(held_out, cases))
        if name == "clinc150":
            train, test = read_set(data, name, "train.jsonl")[1], cases
        test = sampled((case for case in test if case["expected"]), most)
        ours = ranked(SearchIndex(specs, examples_of(train, 10)), test)
        first = recall([ranking[:1] for ranking in ours], test)
        print(f"{name}, {len(test)} requests, 10 examples a tool: first {first:.3f}")


def steps(data, most):
    """Recall at 5 by what is asked for alone, and with the steps that come first."""

    def report(label, index, cases):
        alone = [list(index.asked_for(case["query"]))[:5] for case in cases]
        print(
            f"{label}, {len(cases)} requests: recall at 5 alone {recall(alone, cases):.3f}, "
            f"with first steps {recall(ranked(index, cases), cases):.3f}"
        )

    folder = data / "selection/restbench-tmdb"
    cases = read_lines(folder / "cases.jsonl")
    with load(folder / "openapi.json") as catalog:
        index = SearchIndex(catalog.specs)
    report("restbench-tmdb", index, cases)
    report("restbench-tmdb, held out", index, list(filter(held_out, cases)))

    folder = data / "tasks/bfcl-multi-turn-base"
    specs, tasks = read_specs(folder / "tools.json"), read_lines(folder / "tasks.jsonl")
    solved, held = (
        [
            {"query": turn["query"], "expected": list({c["name"]: 0 for c in turn["calls"]})}
            for task in part
            for turn in task["turns"]
            if turn["calls"]
        ]
        for part in (tasks[::2], tasks[3::4])
    )
    report("bfcl-multi-turn", SearchIndex(specs), held)
    sequences = [(case["query"], case["expected"]) for case in solved]
    report(f"bfcl-multi-turn, {len(solved)} solved", SearchIndex(specs, sequences=sequences), held)


def no_fit(data, most):
    def report(label, index, cases):
        said = sum(not index.fits(case["query"]) for case in cases)
        print(f"'no tool fits', {label}: said for {said} of {len(cases)}")

    specs, cases = read_set(data, "clinc150")
    train = read_set(data, "clinc150", "train.jsonl")[1]
    for each in (0, 5):
        index = SearchIndex(specs, examples_of(train, each))
        for served in (False, True):
            own = sampled((case for case in cases if bool(case["expected"]) == served), most)
            report(f"clinc150, {each} examples, {'a' if served else 'no'} tool serves", index, own)
    servers = ("filesystem", "git", "memory", "time")
    index = SearchIndex(s for each in servers for s in read_specs(data / f"catalogs/{each}.json"))
    unrelated = list(filter(held_out, read_set(data, "bfcl-irrelevance")[1]))
    report("bfcl-irrelevance on four MCP servers", index, unrelated)


PARTS = {"massive-es": spanish, "ten-examples": ten_examples, "steps": steps, "no-fit": no_fit}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"default: {', '.join([*SETS, *PARTS])}")
    parser.add_argument("--most", type=int, default=300, help="requests sampled from a large set")
    args = parser.parse_args()
    if default_embedder() is None:
        parser.error("this needs an embedding model")
    for name in args.parts or [*SETS, *PARTS]:
        if name in PARTS:
            PARTS[name](args.data, args.most)
        else:
            one_set(args.data, name, args.most)


if __name__ == "__main__":
    main()
