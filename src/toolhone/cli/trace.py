"""`toolhone trace`: the tree of calls, each tool's figures and the sequences that recur."""

from argparse import ArgumentParser, Namespace

from toolhone.cli.options import add_json, positive


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="PATH", help="files or folders of logs, in any known format")
    add("--last", type=positive, default=10, metavar="N", help="trees to show (default 10)")
    add("--min-times", type=positive, default=3, metavar="N", help="for a sequence (default 3)")
    add_json(parser)


def run(args: Namespace) -> int:
    from toolhone.execution.tracing.summary import Figures, SpanTree, recurring_sequences
    from toolhone.reports.terminal import note, print_json
    from toolhone.reports.trace import render_trace, trace_json
    from toolhone.usage.logs import Logs
    from toolhone.usage.transcript import latest

    logs, counted = Logs(args.files), Figures()
    spans = latest(counted.counting(logs.spans()))
    for warning in logs.warnings:
        note(f"warning: {warning}")
    tree, figures = SpanTree(spans), counted.tools
    sequences = recurring_sequences(spans, args.min_times)
    if args.json:
        print_json(
            {"spans": counted.spans, "logs": logs.to_json()}
            | trace_json(tree, args.last, figures, sequences)
        )
    else:
        render_trace(tree, args.last, figures, sequences)
    return 0
