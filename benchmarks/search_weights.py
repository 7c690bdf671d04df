"""Fits the ranker's weights, and prints them for `toolhone/search/weights.py`.

    python benchmarks/search_weights.py DATA

DATA holds `selection/SET/` and `catalogs/`. A softmax regression learns to pick the right tools
from each request's shortlist. It reads only tuning requests: a set's training file, else the half
that `search_quality.py` does not hold out, and the train and dev splits of the examples' cases.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
from search_quality import held_out, read_specs

from toolhone import load
from toolhone.evals import read_cases, split_cases
from toolhone.search import SearchIndex
from toolhone.search.embedder import MULTILINGUAL_MODEL, REPOSITORY, load_embedder
from toolhone.search.weights import ODDS_SCALE

EXAMPLES = Path(__file__).parent.parent / "examples"
SERVERS = ("filesystem", "git", "memory", "time")
SHORTLIST, FOLDS, SHRINKAGE = 32, 4, 2e-4


def public(data, name, each, most):
    """A set's tools, and one trial: `each` examples a tool, and up to `most` other requests."""
    folder = data / "selection" / name
    training = folder / "train.jsonl"
    file = training if training.exists() else folder / "cases.jsonl"
    cases = [json.loads(line) for line in file.read_bytes().splitlines()]
    cases = [
        case for case in cases if case["expected"] and (file == training or not held_out(case))
    ]
    random.Random(0).shuffle(cases)
    by_answer = defaultdict(list)
    for case in cases:
        by_answer[tuple(case["expected"])].append((case["query"], case["expected"]))
    known = [case for own in by_answer.values() for case in own[:each]]
    rest = [case for own in by_answer.values() for case in own[each:]]
    asked = random.Random(0).sample(rest, min(most, len(rest)))
    return read_specs(folder / "tools.json"), [(known, asked)]


def folded(specs, folder):
    """Too few cases for one trial, so each quarter is asked with the rest as examples."""
    splits = split_cases(read_cases(EXAMPLES / folder / "cases.jsonl"))
    cases = [
        (case.query, [*case.expected, *case.any_of])
        for case in (*splits.train, *splits.dev)
        if len(case.expected) == 1
    ]
    random.Random(1).shuffle(cases)
    asked = [cases[fold::FOLDS] for fold in range(FOLDS)]
    return specs, [([case for case in cases if case not in own], own) for own in asked]


def tuning_sets(data):
    """For each model, the sets for tools without examples and those for tools with them."""
    servers = [spec for name in SERVERS for spec in read_specs(data / f"catalogs/{name}.json")]
    english = {
        "servers": folded(servers, "servers"),
        "metatool-single": public(data, "metatool-single", 4, 500),
        "clinc150": public(data, "clinc150", 5, 400),
        "azure-mcp": public(data, "azure-mcp", 1, 200),
    }
    bare = ("bfcl-multiple", "bfcl-parallel-multiple", "metatool-multi")
    spanish = {
        "magallanes": folded(load(EXAMPLES / "magallanes/tools.py").specs, "magallanes"),
        "massive-es": public(data, "massive-es", 10, 600),
        "home-assistant-es": public(data, "home-assistant-es", 3, 250),
    }
    return {
        REPOSITORY: (english | {name: public(data, name, 0, 250) for name in bare}, english),
        MULTILINGUAL_MODEL: (spanish, spanish),
    }


def shortlists(specs, trials, embedder, with_examples):
    """Each request's signals, and which tools of its shortlist are right."""
    signals, right = [], []
    for known, asked in trials:
        examples = defaultdict(list)
        for query, answers in known:
            examples[answers[0]].append(query)
        index = SearchIndex(specs, examples if with_examples else None, embedder=embedder)
        found = index.shortlists([query for query, _ in asked])
        for (names, rows), (_, answers) in zip(found, asked, strict=True):
            # A catalog smaller than the shortlist repeats its last tool.
            padding = (0, SHORTLIST - len(names))
            signals.append(np.pad(rows, (padding, (0, 0)), "edge"))
            right.append(np.pad([name in answers for name in names], padding))
    return np.array(signals, float), np.array(right)


def fit(sets):
    """Damped Newton steps. A set counts by the root of its size, so that none rules."""
    signals, right = (np.concatenate(parts) for parts in zip(*sets, strict=True))
    shares = np.concatenate([np.full(len(own), len(own) ** -0.5) for _, own in sets])
    found = right.any(axis=1)
    signals, right, shares = signals[found], right[found], shares[found] / shares[found].sum()
    wanted = np.einsum("nk,nkf->nf", right / right.sum(axis=1, keepdims=True), signals)
    weights = np.zeros(signals.shape[-1])
    for _ in range(50):
        odds = np.exp(signals @ weights)
        chances = odds / odds.sum(axis=1, keepdims=True)
        mean = np.einsum("nk,nkf->nf", chances, signals)
        spread = (signals - mean[:, None]) * np.sqrt(chances * shares[:, None])[..., None]
        spread = spread.reshape(-1, len(weights))
        curvature = spread.T @ spread + SHRINKAGE * np.eye(len(weights))
        weights -= 0.3 * np.linalg.solve(curvature, shares @ (mean - wanted) + SHRINKAGE * weights)
    return weights / ODDS_SCALE


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    for model, groups in tuning_sets(parser.parse_args().data).items():
        print(model)
        for with_examples, group in enumerate(groups):
            embedder = load_embedder(model)
            sets = {name: shortlists(*own, embedder, with_examples) for name, own in group.items()}
            weights = fit(list(sets.values()))
            print(f"    {tuple(weights.round(3).tolist())},")
            for name, (signals, right) in sets.items():
                ranked = np.take_along_axis(right, np.argsort(-signals @ weights, axis=1), axis=1)
                first, five = ranked[:, 0].mean(), ranked[:, :5].any(axis=1).mean()
                print(f"    # {name}: first {first:.3f}, among five {five:.3f}", flush=True)


if __name__ == "__main__":
    main()
