"""`toolhone split`: one agent or several."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from toolhone.cli import options
from toolhone.core.errors import InputError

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
    parser.add_argument("--pattern", choices=_PATTERNS, help="the kind of team to propose")
    parser.add_argument("--write", action="store_true", help="put the team in SOURCE, a plan")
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
    options.add_prices(parser)


def run(args: Namespace) -> int:
    from toolhone.core.loops import run_blocking
    from toolhone.evals import MeteredModel, ModelSelector, Runner, read_cases
    from toolhone.files.stdout import stdout_to_stderr
    from toolhone.plan.output import PlanOutput
    from toolhone.reports.split import print_advice
    from toolhone.reports.terminal import note, print_json, progress_bar
    from toolhone.split import advise
    from toolhone.split.trial import run_both
    from toolhone.usage.logs import Logs
    from toolhone.usage.transcript import latest

    if args.write and (args.sources[1:] or args.profile or args.skip_source):
        raise InputError("--write takes one whole plan", remedy="Give only the plan as SOURCE.")
    file = PlanOutput.existing(args.sources[0]) if args.write else None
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
        own = None if args.group else catalog.team
        if own and advice.team and advice.team.pattern == own.pattern:
            result["already_in"] = args.sources[0]
        if args.model:
            model = MeteredModel(options.model_from(args))
            runner = Runner(
                ModelSelector(model, options.system_prompt(args)),
                1,
                progress_bar,
                note,
                args.prices,
            )
            how = {"allow_writes": args.allow_writes, "most": args.limit}
            job = run_both(advice, catalog, runner, max_steps=args.max_turns, **how)
            result["measured"] = run_blocking(job).to_json()
    if file is not None:
        if advice.team is None:
            remedy = "Divide them yourself, with --group NAME=TOOL,TOOL."
            raise InputError("the tools are one domain, so there is no team", remedy=remedy)
        file.write(file.plan.replace(team=advice.team), None)
        result["plan"] = args.sources[0]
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
