"""`toolhone split`: one agent or several."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from toolhone.cli import options

_PATTERNS = ["supervisor", "pipeline", "fan_out", "handoff", "blackboard"]


def configure(parser: ArgumentParser) -> None:
    options.add_sources(parser)
    parser.add_argument("--cases", metavar="FILE", help="labelled requests")
    options.add_traces(parser, "to see which tools work together")
    for flag, kind, metavar, explanation in (
        ("--request", str, "TEXT", "a request, whose operations search will guess"),
        ("--group", _group, "NAME=A,B", "judge your own group of tools, globs or sources"),
    ):
        explanation += "; may be repeated"
        parser.add_argument(
            flag, action="append", default=[], type=kind, metavar=metavar, help=explanation
        )
    parser.add_argument("--pattern", choices=_PATTERNS, help="the team to compare with one agent")
    options.add_json(parser)
    options.add_model(parser, "also run both set-ups on the requests, which calls the real tools")
    group = parser.add_argument_group("with --model")
    group.add_argument(
        "--allow-writes", action="store_true", help="also offer tools not declared read-only"
    )
    group.add_argument("--system", metavar="FILE", help="the system prompt of every agent")
    group.add_argument(
        "--limit", type=options.positive, default=20, metavar="N", help="requests (default 20)"
    )
    group.add_argument(
        "--max-turns",
        type=options.positive,
        default=24,
        metavar="N",
        help="model calls for one request, over all its agents (default 24)",
    )
    options.add_sampling(group)


def run(args: Namespace) -> int:
    from toolhone.core.loops import run_blocking
    from toolhone.evals import read_cases
    from toolhone.files.stdout import stdout_to_stderr
    from toolhone.reports.split import print_advice
    from toolhone.reports.terminal import note, print_json
    from toolhone.split import advise
    from toolhone.split.trial import run_both
    from toolhone.usage.logs import Logs
    from toolhone.usage.transcript import latest

    model = options.model_from(args) if args.model else None
    system = options.system_prompt(args)
    with stdout_to_stderr(), options.load_sources(args) as catalog:
        spans = latest(Logs(args.traces, catalog).spans())
        advice = advise(
            catalog,
            cases=read_cases(args.cases, catalog) if args.cases else (),
            spans=spans,
            requests=args.request,
            groups=dict(args.group),
            pattern=args.pattern,
        )
        if spans and not any(each.request.basis == "trace" for each in advice.requests):
            note("warning: no call in the traces is to one of these tools.")
        result = advice.to_json()
        if model is not None:
            how = {"allow_writes": args.allow_writes, "system": system, "most": args.limit}
            job = run_both(advice, catalog, model, max_turns=args.max_turns, notify=note, **how)
            trials = run_blocking(job)
            result["measured"] = {"model": model.name, "trials": [t.to_json() for t in trials]}
    if args.json:
        print_json(result)
    else:
        print_advice(result)
    return 0


def _group(text: str) -> tuple[str, list[str]]:
    name, _, listed = text.partition("=")
    members = [member.strip() for member in listed.split(",") if member.strip()]
    if not name.strip() or not members:
        raise ArgumentTypeError(f"'{text}' is not like booking=get_quote,book_*")
    return name.strip(), members
