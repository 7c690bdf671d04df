"""`toolhone search`: rank the tools for a request."""

from argparse import ArgumentParser, Namespace

from toolhone.cli.options import add_json, add_sources, load_sources, positive


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    parser.add_argument("--query", required=True, metavar="TEXT", help="the request")
    parser.add_argument(
        "-k", type=positive, default=5, metavar="N", help="how many tools to list (default: 5)"
    )
    add_json(parser)


def run(args: Namespace) -> int:
    from toolhone.core.errors import InputError
    from toolhone.reports.terminal import excerpt, note, print_json, print_table
    from toolhone.search.finder import finder_of

    if not args.query.strip():
        raise InputError("--query is empty", remedy="Give the request in plain words.")
    with load_sources(args) as catalog:
        finder = finder_of(catalog)
        hits = finder.search(args.query, args.k)
    method, fits = finder.index.method, finder.index.fits(args.query)
    if args.json:
        results = [{"name": name, "score": round(score, 4)} for name, score in hits]
        print_json({"query": args.query, "method": method, "fits": fits, "results": results})
        return 0
    rows = [(name, f"{score:.2f}", excerpt(catalog[name].spec.description)) for name, score in hits]
    if rows:
        print_table(("Tool", "Score", "Description"), rows, right=[1])
    note(f"Ranked by {method}.{'' if fits else ' No tool is a close match.'}")
    return 0
