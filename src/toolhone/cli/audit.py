"""toolhone audit"""

from argparse import ArgumentParser, Namespace
from itertools import chain

from toolhone.cli.options import (
    add_html,
    add_json,
    add_locked,
    add_sources,
    add_traces,
    load_sources,
    positive,
)


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    add_locked(parser)
    parser.add_argument(
        "--fail-on",
        choices=("error", "warning", "info"),
        metavar="LEVEL",
        help="exit with 1 if a finding is at this level or above: error, warning or info",
    )
    parser.add_argument(
        "--max-tokens",
        type=positive,
        metavar="N",
        help="exit with 1 if the tools cost more tokens than this on each turn",
    )
    parser.add_argument(
        "--disable",
        action="extend",
        type=lambda text: text.replace(",", " ").split(),
        default=[],
        metavar="RULE",
        help="switch off a rule, by the id that its findings show; may be repeated",
    )
    add_traces(parser, "to find oversized results in")
    parser.add_argument("--all", action="store_true", help="show every finding and every tool")
    add_json(parser)
    add_html(parser)


def run(args: Namespace) -> int:
    from toolhone.audit.job import audit, check_rule_ids
    from toolhone.execution.tracing import read_trace
    from toolhone.reports.audit import note_gate, print_audit
    from toolhone.reports.terminal import print_json

    check_rule_ids(args.disable)  # before any server is started
    spans = chain.from_iterable(map(read_trace, args.traces))
    with load_sources(args) as catalog:
        report = audit(catalog, disable=args.disable, spans=spans, max_tokens=args.max_tokens)
    if args.html:
        from toolhone.reports.html.page import write_page

        write_page(args.html, "audit", report.to_json(), catalog)
    if args.json:
        print_json(report.to_json())
    else:
        print_audit(report, everything=args.all)
    if failing := report.failing(args.fail_on):
        note_gate(failing)
    return 1 if failing else 0
