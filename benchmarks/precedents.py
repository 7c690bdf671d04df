"""Varies the precedents that a real model is shown. No test split is read.

    python benchmarks/precedents.py DATA --model openai-chat:NAME --base-url URL [count ...]

DATA holds `selection/clinc150`. Replies are cached, so a run resumes.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from random import Random

from toolhone import Catalog, load
from toolhone.core.catalog import Precedent
from toolhone.core.loops import run_blocking
from toolhone.core.paths import cache_dir
from toolhone.curate import curate
from toolhone.evals import (
    MeteredModel,
    ModelSelector,
    Runner,
    compare,
    examples_from,
    read_cases,
    split_cases,
)
from toolhone.evals.cases import precedents_from, sample_cases
from toolhone.evals.generate import draft_cases

MAGALLANES = Path(__file__).parent.parent / "examples" / "magallanes"
OFFERED = 30
EACH_KIND = 20


def showing(catalog, count, **changes):
    return catalog.replace(layout=replace(catalog.layout, precedents=count), **changes)


def magallanes():
    """The merged catalog of `make demo`, and its splits."""
    cases = MAGALLANES / "cases.jsonl"
    catalog = curate(MAGALLANES / "tools.py", cases=cases, max_tools=12).catalog
    return catalog, split_cases(read_cases(cases, catalog))


def count(args):
    catalog, splits = magallanes()
    sides = {f"{n} precedents": showing(catalog, n) for n in (5, 0, 2, 10)}
    return sides, splits.dev, "required"


def arguments(args):
    """The labelled arguments, and the document's id wherever the request spells it."""
    catalog, splits = magallanes()
    full = []
    for case in (case for case in splits.train if len(case.expected) == 1):
        [name], ids = case.expected, re.findall(r"\bD\d+", case.query)
        takes_id = "doc_id" in catalog.operations[name].spec.parameters
        given = {"doc_id": ids[0]} if ids and takes_id else {}
        for call in case.arguments:
            given |= {key: values[0] for key, values in call.accepted.items()}
        full += [Precedent(case.query, ((name, given),))] if given else []
    told = {each.request for each in full}
    rest = {name: [q for q in own if q not in told] for name, own in catalog.examples.items()}
    with_them = showing(catalog, 5, examples=rest, precedents=[*catalog.precedents, *full])
    return {"no arguments": showing(catalog, 5), "arguments": with_them}, splits.dev, "required"


def drafted(args):
    catalog, splits = magallanes()
    cases = run_blocking(draft_cases(catalog, model(args, 200), per_tool=3, concurrency=1))
    own = showing(catalog, 5, examples=examples_from(cases), precedents=[])
    return {"none": showing(catalog, 0), f"{len(cases)} drafted": own}, splits.dev, "required"


def no_tool(args):
    """Some of CLINC150's intents, and as many requests that are out of its scope."""
    folder = args.data / "selection" / "clinc150"
    whole = load(folder / "tools.json")
    catalog = Catalog(Random(0).sample(list(whole), OFFERED))

    def parted(file):
        cases = read_cases(folder / file, whole)
        inside = [case for case in cases if case.expected and case.expected[0] in catalog]
        return inside, [case for case in cases if not case.expected]

    (inside, outside), asked = parted("train.jsonl"), parted("cases.jsonl")
    plain = showing(catalog, 5, examples=examples_from(inside))
    sides = {
        "precedents of tools": plain,
        "and of no tool": plain.replace(precedents=precedents_from(outside)),
    }
    return sides, [case for kind in asked for case in sample_cases(kind, EACH_KIND)], "auto"


def model(args, max_tokens):
    cache = cache_dir() / "replies"
    return MeteredModel(args.model, base_url=args.base_url, max_tokens=max_tokens, cache=cache)


def report(args, experiment):
    sides, cases, tool_choice = experiment(args)
    runner = Runner(ModelSelector(model(args, 100), tool_choice=tool_choice), concurrency=1)
    first = None
    for label, catalog in sides.items():
        scores = run_blocking(runner.score(catalog, cases, label))
        first = first or scores
        paired = compare(first, scores)
        idle = sum(each.right for each in scores.scored if not each.case.expected)
        print(
            f"{experiment.__name__}, {label}: {scores.right} of {len(scores.scored)} right "
            f"({idle} needing no tool), {scores.prompt_tokens:,.0f} prompt tokens; "
            f"{paired.gained} gained, {paired.lost} lost, p = {paired.p:.2g}",
            flush=True,
        )


def main():
    experiments = {each.__name__: each for each in (count, arguments, drafted, no_tool)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("experiments", nargs="*", help=f"any of {', '.join(experiments)}")
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url")
    args = parser.parse_intermixed_args()
    for name in args.experiments or experiments:
        report(args, experiments[name])


if __name__ == "__main__":
    main()
