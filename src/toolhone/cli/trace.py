"""`toolhone trace`: the tree of calls, each tool's figures and the sequences that recur."""

from argparse import ArgumentParser, Namespace

from toolhone.cli.options import add_json, positive


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a file that --trace or a Tracer wrote")
    add("--last", type=positive, default=10, metavar="N", help="trees to show (default 10)")
    add("--min-times", type=positive, default=3, metavar="N", help="for a sequence (default 3)")
    add_json(parser)


def run(args: Namespace) -> int:
    from toolhone.execution.tracing import read_trace
    from toolhone.execution.tracing.summary import SpanTree, recurring_sequences, tool_figures
    from toolhone.reports.terminal import print_json
    from toolhone.reports.trace import render_trace, trace_json

    by_id = {span.span_id: span for path in args.files for span in read_trace(path)}
    spans = list(by_id.values())
    tree, figures = SpanTree(spans), tool_figures(spans)
    sequences = recurring_sequences(spans, args.min_times)
    if args.json:
        print_json({"spans": len(spans)} | trace_json(tree, args.last, figures, sequences))
    else:
        render_trace(tree, args.last, figures, sequences)
    return 0
