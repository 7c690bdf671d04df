"""`toolhone check`: compare a plan's sources with what it has accepted."""

from argparse import ArgumentParser, Namespace

from toolhone.cli.options import add_json, add_skip


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("plan", metavar="PLAN")
    add_skip(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    from toolhone.core.loops import run_blocking
    from toolhone.curate.upkeep import check
    from toolhone.files.stdout import stdout_to_stderr
    from toolhone.reports.check import print_check
    from toolhone.reports.terminal import print_json

    with stdout_to_stderr():
        result = run_blocking(check(args.plan, args.skip_source))
    (print_json if args.json else print_check)(result.to_json())
    return 0 if result.passed else 1
