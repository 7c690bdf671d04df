"""`toolhone chat`: talk to an agent that has the tools."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from toolhone.cli import options
from toolhone.cli.options import add_trace_options, trace_middleware


def configure(parser: ArgumentParser) -> None:
    options.add_sources(parser)
    options.add_model(parser, "the model to talk to", required=True)
    parser.add_argument("-p", "--prompt", metavar="TEXT", help="answer this one prompt and exit")
    parser.add_argument("--system", metavar="FILE", help="a file that holds the system prompt")
    parser.add_argument(
        "--conversation", metavar="FILE", help="continue this file if it exists, and save to it"
    )
    parser.add_argument(
        "--ask",
        choices=["destructive", "writes", "never"],
        default="destructive",
        help="which calls need a yes first; 'writes' is all that are not declared read-only "
        "(default: destructive)",
    )
    for flag, default, counted in (
        ("--max-turns", 50, "model calls"),
        ("--max-calls", 200, "tool calls"),
        ("--token-budget", None, "tokens"),
    ):
        explanation = f"the most {counted} for one prompt (default: {default or 'no limit'})"
        parser.add_argument(
            flag, type=options.positive, default=default, metavar="N", help=explanation
        )
    options.add_sampling(parser)
    options.add_policy(parser)
    add_trace_options(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    from toolhone.agent import Agent, Limits
    from toolhone.cli.chat_session import ChatSession
    from toolhone.core.errors import InputError
    from toolhone.execution import restrict
    from toolhone.reports.terminal import print_json

    if args.json and args.prompt is None:
        raise InputError("--json reports on one prompt", remedy="Add --prompt TEXT.")
    model = options.model_from(args)
    system = options.system_prompt(args)
    limits = Limits(turns=args.max_turns, calls=args.max_calls, tokens=args.token_budget)
    saved = Path(args.conversation) if args.conversation else None
    with options.load_sources(args) as catalog:
        allowed = restrict(catalog, options.policy_from(args, catalog))
        agent = Agent(
            model, allowed, system=system, limits=limits, middleware=trace_middleware(args)
        )
        session = ChatSession(agent, args.ask, saved, show_text=not args.json)
        if args.prompt is None:
            return 0 if session.converse() else 1
        outcome = session.answer(args.prompt)
    if args.json:
        print_json(outcome.to_json())
    return 0 if outcome.ok else 1
