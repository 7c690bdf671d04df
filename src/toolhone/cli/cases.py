"""toolhone cases"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from toolhone.cli import model_options, options

if TYPE_CHECKING:
    from toolhone.core import Catalog
    from toolhone.evals import Case
    from toolhone.evals.model_cache import Meter


def configure(parser: ArgumentParser) -> None:
    options.add_sources(parser)
    options.add_model(parser, "the model that drafts the cases")
    add_draft_options(parser)
    options.add_traces(parser, "with content, to take cases from")
    parser.add_argument(
        "--min-times",
        type=options.positive,
        default=3,
        metavar="N",
        help="how many people must have said a word of the logs for it to stay (default 3)",
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="a new JSON Lines file (default: stdout)"
    )
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
    parser.add_argument("--json", action="store_true", help="print the cases as one JSON object")
    model_options.add_request_options(parser)


def add_draft_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--per-tool",
        type=options.positive,
        default=8,
        metavar="N",
        help="cases to draft for each operation (default 8)",
    )
    parser.add_argument(
        "--language", help="the language of drafted cases (default: that of the descriptions)"
    )


def drafted(args: Namespace, catalog: "Catalog", model: str, meter: "Meter") -> "list[Case]":
    """Draft cases as the options say, with an estimate first and the warning last."""
    from toolhone.core.loops import run_blocking
    from toolhone.evals.cases import DRAFTED_WARNING
    from toolhone.evals.generate import draft_cases
    from toolhone.reports.terminal import note, progress_bar

    writer = model_options.metered_model(args, model, meter, writes=True)
    total = len(catalog.uncurated)
    note(f"Estimate: up to {total:,} requests to {writer.name}, and a retry for each bad answer.")
    with progress_bar("drafting", total) as advance:
        job = draft_cases(
            catalog,
            writer,
            per_tool=args.per_tool,
            language=args.language,
            concurrency=model_options.concurrency(args),
            on_progress=advance,
        )
        cases = run_blocking(job)
    note(f"warning: {DRAFTED_WARNING}")
    return cases


def run(args: Namespace) -> int:
    from pathlib import Path

    from toolhone.core.errors import InputError
    from toolhone.evals.case_files import case_record, cases_text
    from toolhone.evals.model_cache import Meter
    from toolhone.files.output import OutputFile
    from toolhone.reports.terminal import note, print_json, say

    if not (args.model or args.traces):
        raise InputError("there is nothing to make cases from", remedy="Add --model or --traces.")
    if args.output and Path(args.output).exists() and not args.force:
        raise InputError("exists", path=args.output, remedy="Choose another name, or add --force.")
    output = OutputFile(args.output) if args.output else None
    with options.load_sources(args) as catalog:
        cases = _traced(args.traces, catalog, args.min_times) if args.traces else []
        if args.model:
            cases += drafted(args, catalog, args.model, Meter(args.max_requests))
    if output:
        output.write(cases_text(cases))
        note(f"Wrote {len(cases):,} model-labelled cases to {args.output}.")
    if args.json:
        print_json({"cases": [case_record(case) for case in cases]})
    elif not args.output:
        say(cases_text(cases).rstrip("\n"))
    return 0


def _traced(paths: list[str], catalog: "Catalog", people: int) -> "list[Case]":
    from toolhone.audit.findings import counted
    from toolhone.core.errors import InputError
    from toolhone.learn.cases import cases_in
    from toolhone.reports.terminal import note
    from toolhone.usage.logs import Logs

    cases, left_out = cases_in(logs := Logs(paths, catalog), catalog, people)
    for why, count in left_out.most_common():
        note(f"Left out {counted(count, 'request')} {why}.")
    if not any(case.expected for case in cases):
        problem = "holds no finished request that these tools answered"
        remedy = "A trace has requests only with --trace-content, or Tracer(record=True)."
        remedy = "If the logs are all your own, add --min-times 1." if left_out else remedy
        raise InputError(problem, path=", ".join(paths), remedy=remedy)
    for warning in logs.warnings:
        note(f"warning: {warning}")
    note("warning: A trace shows what the agent did, not what was right. Review the labels.")
    note("warning: Masking can miss something. Read the cases for personal text before sharing.")
    return cases
