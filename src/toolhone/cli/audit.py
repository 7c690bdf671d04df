"""toolhone audit"""

from argparse import ArgumentParser, Namespace

from toolhone.cli.options import (
    add_client,
    add_html,
    add_json,
    add_locked,
    add_prices,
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
    add_traces(parser, "to show where the money goes")
    add_client(parser)
    add_prices(parser)
    parser.add_argument("--all", action="store_true", help="show every finding and every tool")
    add_json(parser)
    add_html(parser)


def run(args: Namespace) -> int:
    from toolhone.audit.job import audit, check_rule_ids
    from toolhone.reports.audit import note_gate, print_audit
    from toolhone.reports.terminal import note, print_json
    from toolhone.sources.given import client_of

    check_rule_ids(args.disable)  # before any server is started
    with load_sources(args) as catalog:
        own = client_of(args.sources) if args.traces else None
        use = {
            "traces": args.traces,
            "client": args.client or (own and own.name),
            "prices": args.prices,
        }
        report = audit(catalog, disable=args.disable, max_tokens=args.max_tokens, **use)
    for warning in report.warnings:
        note(f"warning: {warning}")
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
