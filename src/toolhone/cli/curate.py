"""toolhone curate"""

import shlex
from argparse import ArgumentParser, Namespace

from toolhone.cli.options import add_html, add_json, add_sources, positive
from toolhone.cli.trial_options import add_trial_options, trials_from


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    parser.add_argument(
        "-o",
        "--output",
        default="toolhone.yaml",
        metavar="PLAN",
        help="the plan to write; your edits in it are kept (default toolhone.yaml)",
    )
    parser.add_argument("--cases", metavar="FILE", help="labelled requests, to measure accuracy")
    parser.add_argument(
        "--max-tools", type=positive, metavar="N", help="merge related tools until N are left"
    )
    parser.add_argument(
        "--layout",
        choices=["flat", "top-k", "search"],
        help="show a model every tool (default), the best few for a request, or a search tool",
    )
    parser.add_argument(
        "--namespace",
        choices=["prefix", "suffix"],
        default="prefix",
        help="where a source's name goes in a tool's name (default prefix)",
    )
    add_trial_options(parser)
    add_json(parser)
    add_html(parser)
    limits = parser.add_argument_group("limits of one merged tool")
    for flag, default, unit in (
        ("--max-operations", 10, "operations"),
        ("--max-parameters", 12, "parameters"),
        ("--max-description", 2048, "bytes of description"),
    ):
        explanation = f"at most N {unit} (default {default})"
        limits.add_argument(flag, type=positive, default=default, metavar="N", help=explanation)


def run(args: Namespace) -> int:
    from toolhone.core import run_blocking
    from toolhone.curate.job import acurate
    from toolhone.curate.settings import Limits, Settings
    from toolhone.files import stdout_to_stderr
    from toolhone.reports.curate import print_curation
    from toolhone.reports.terminal import print_json
    from toolhone.sources import client_snippet

    limits = Limits(args.max_operations, args.max_parameters, args.max_description)
    settings = Settings(args.max_tools, args.layout, args.namespace, limits)
    with stdout_to_stderr():
        trials = trials_from(args, settings)
        files = {"output": args.output, "cases": args.cases}
        job = acurate(args.sources, settings, skip=args.skip_source, improve=trials, **files)
        curation = run_blocking(job)
    result = curation.to_json() | {
        "plan": args.output,
        "eval_command": _eval_command(args),
        "snippet": client_snippet(args.output, args.sources, curation.variables),
    }
    if args.html:
        from toolhone.reports.html import write_page

        write_page(args.html, "curate", result, curation.catalog)
    if args.json:
        print_json(result)
    else:
        print_curation(result)
    return 1 if curation.verdict == "worse" else 0


def _eval_command(args: Namespace) -> str:
    cases = ["--cases", args.cases, "--split", "test"] if args.cases else ["--cases", "cases.jsonl"]
    return shlex.join(["toolhone", "eval", args.output, *cases, "--model", "openai:gpt-4.1-mini"])
