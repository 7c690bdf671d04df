"""`toolhone learn`: propose edits to a plan from traces of its use."""

from argparse import ArgumentParser, Namespace
from typing import Any

from toolhone.cli import options


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("plan", metavar="PLAN")
    parser.add_argument(
        "--traces",
        nargs="+",
        action="extend",
        required=True,
        metavar="PATH",
        help="files or folders of logs in any known format",
    )
    writing = parser.add_mutually_exclusive_group()
    writing.add_argument(
        "-o", "--output", metavar="FILE", help="write the changed plan to a new file, for eval"
    )
    writing.add_argument("--accept", action="store_true", help="change the plan itself")
    for flag, explanation in (
        ("--only", "take these proposals, by kind or id, even if they rename, hide or cost more"),
        ("--without", "leave these out"),
    ):
        parser.add_argument(
            flag, action="extend", default=[], type=_names, metavar="A,B", help=explanation
        )
    parser.add_argument(
        "--min-times",
        type=options.positive,
        default=3,
        metavar="N",
        help="how often a thing must recur, and how many people must say a word (default 3)",
    )
    options.add_skip(parser)
    options.add_locked(parser)
    options.add_json(parser)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def run(args: Namespace) -> int:
    from toolhone.files.stdout import stdout_to_stderr
    from toolhone.learn.change import PlanChange
    from toolhone.learn.job import learn
    from toolhone.learn.proposal import KINDS, ONLY_WHEN_NAMED
    from toolhone.reports.learn import print_lessons
    from toolhone.reports.terminal import note, print_json

    with stdout_to_stderr():
        change = PlanChange(args.plan, args.output)
        loading = {"skip": args.skip_source, "locked": args.locked}
        lessons = learn(args.plan, args.traces, min_times=args.min_times, **loading)
        chosen = lessons.chosen(args.only, args.without)
        plan = lessons.applied(chosen)
        wanted = lessons.chosen(args.only or set(KINDS) - set(ONLY_WHEN_NAMED), args.without)
        bill = lessons.estimate(plan)
        diff = change.diff(plan) if chosen else ""
        written = args.output or (
            args.plan if args.accept and (chosen or lessons.new_types) else None
        )
        if written:
            change.write(plan, lessons.result_types if lessons.new_types else None)
    result: dict[str, Any] = lessons.to_json() | {
        "plan": args.plan,
        "chosen": [each.id for each in chosen],
        "dearer": [each.id for each in wanted if each not in chosen],
        "bill": bill,
        "shows_precedents": bool(plan.layout.precedents),
        "diff": diff,
        "written": written,
    }
    if args.json:
        print_json(result)
    else:
        print_lessons(result)
    for warning in result["warnings"]:
        note(f"warning: {warning}")
    return 0
