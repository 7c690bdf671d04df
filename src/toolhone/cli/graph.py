"""`toolhone graph`: which tools call which."""

from argparse import ArgumentParser, Namespace

from toolhone.cli.options import add_json, add_sources, add_traces, load_sources, positive


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    add = parser.add_argument
    add("--format", choices=["text", "mermaid"], default="text", help="how to print the graph")
    add_traces(parser, "whose calls are added")
    add("--max-steps", type=positive, metavar="N", help="report composites with more (default 7)")
    add("--strict", action="store_true", help="exit with 1 if there are findings")
    add_json(parser)


def run(args: Namespace) -> int:
    from toolhone.compose.graph import MOST_STEPS, dependency_graph, structure_findings
    from toolhone.execution.tracing.summary import observed_calls
    from toolhone.reports.graph import graph_json, render_graph, render_mermaid
    from toolhone.reports.terminal import print_json
    from toolhone.usage.logs import Logs
    from toolhone.usage.transcript import latest

    with load_sources(args) as catalog:
        nodes = dependency_graph(
            catalog, observed_calls(latest(Logs(args.traces, catalog).spans()))
        )
    findings = structure_findings(nodes, args.max_steps or MOST_STEPS)
    if args.json:
        print_json(graph_json(nodes, findings))
    elif args.format == "mermaid":
        render_mermaid(nodes, findings)
    else:
        render_graph(nodes, findings)
    return 1 if findings and args.strict else 0
