"""toolhone eval"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from toolhone.cli import model_options, options, task_options
from toolhone.core.errors import InputError
from toolhone.layouts import LAYOUTS

if TYPE_CHECKING:
    from toolhone.core import Catalog
    from toolhone.core.jsontext import Json
    from toolhone.evals import Runner
    from toolhone.evals.model_cache import Meter
    from toolhone.reports.html.page import PageKind


def configure(parser: ArgumentParser) -> None:
    options.add_sources(parser, optional=True)
    options.add_locked(parser)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "--cases",
        metavar="FILE",
        help="labelled requests: JSON Lines, JSON, YAML, promptfoo tests, CSV or TSV",
    )
    what.add_argument("--tasks", metavar="FILE", help="whole tasks, to run in --environment")
    parser.add_argument(
        "--split",
        choices=["train", "dev", "test"],
        help="score this split (default: all that a plan has not learnt from)",
    )
    parser.add_argument(
        "--limit", type=options.positive, metavar="N", help="score a stable sample of N"
    )
    options.add_model(parser, "the model that chooses; without one, the built-in search does")
    model_options.add_selector_options(parser)
    parser.add_argument(
        "--layouts",
        "--layout",
        action="extend",
        default=[],
        type=lambda text: [name.strip() for name in text.split(",")],
        metavar="A,B",
        help=f"which to compare, the baseline first: original, curated, {', '.join(LAYOUTS)}, team",
    )
    parser.add_argument(
        "--against", metavar="PLAN", help="compare with this plan, and not with the original tools"
    )
    parser.add_argument("-k", type=options.positive, help="how many tools top-k shows")
    options.add_prices(parser)
    options.add_json(parser)
    options.add_html(parser)
    task_options.add_task_options(parser)
    model_options.add_request_options(parser)


def run(args: Namespace) -> int:
    from toolhone.evals.model_cache import Meter
    from toolhone.files.stdout import stdout_to_stderr

    meter = Meter(args.max_requests)
    with stdout_to_stderr():
        runner = model_options.runner_from(args, meter)
    return (_run_tasks if args.cases is None else _run_cases)(args, runner, meter)


def _loading(args: Namespace) -> dict[str, Any]:
    return {"skip": args.skip_source, "profile": args.profile, "locked": args.locked}


def _run_tasks(args: Namespace, runner: "Runner | None", meter: "Meter") -> int:
    from toolhone.core.loops import run_blocking
    from toolhone.evals.cases import learnt_by_plans, unseen
    from toolhone.evals.tasks.environment import Subject
    from toolhone.evals.tasks.evaluation import evaluate_tasks
    from toolhone.evals.tasks.task import chosen_tasks, read_tasks, tasks_in
    from toolhone.files.stdout import stdout_to_stderr
    from toolhone.reports.terminal import note

    with stdout_to_stderr():
        how = task_options.settings_from(args, runner)
        tasks = read_tasks(args.tasks)
        subject = Subject.load(*args.sources, **_loading(args))
        against = args.against and Subject.load(args.against, **_loading(args))
        if args.precedents is not None:
            subject, tasks = subject.with_precedent_count(tasks, args.precedents)
        if args.split is None:
            learnt = learnt_by_plans([*args.sources, *filter(None, [args.against])])
            tasks = tasks_in(tasks, unseen([task.case for task in tasks], learnt, note))
        tasks = chosen_tasks(tasks, args.split, args.limit)
        sides: Json = {"layouts": args.layouts, "k": args.k, "against": against}
        evaluation = run_blocking(evaluate_tasks(tasks, subject=subject, **how, **sides))
    result = evaluation.to_json() | {"requests": {"sent": meter.sent, "cached": meter.reused}}
    _report(args, "tasks", result, evaluation.catalog)
    return 1 if meter.refused or evaluation.failed else 0


def _run_cases(args: Namespace, runner: "Runner | None", meter: "Meter") -> int:
    from toolhone.core.loops import run_blocking
    from toolhone.evals import evaluate, read_cases
    from toolhone.evals.cases import chosen_cases, learnt_by_plans, learnt_keys, unseen
    from toolhone.evals.evaluation import evaluate_retrieval, with_precedent_count
    from toolhone.files.stdout import stdout_to_stderr
    from toolhone.reports.terminal import note
    from toolhone.sources import load

    task_options.refuse_without_tasks(args)
    if not args.sources:
        raise InputError("--cases needs tools to choose from", remedy="Give a SOURCE.")
    if runner is None and (args.layouts or args.k or args.precedents):
        problem = "the built-in search cannot judge a layout or precedents"
        raise InputError(problem, remedy="Add --model or --selector.")
    against = None
    if args.against:
        with stdout_to_stderr(), load(args.against, **_loading(args)) as against:
            pass  # only its specs are needed, and one server may not run twice
    with options.load_sources(args) as catalog, stdout_to_stderr():
        cases = read_cases(args.cases, catalog)
        if args.precedents is not None:
            catalog, cases = with_precedent_count(catalog, cases, args.precedents)
        learnt = learnt_by_plans([*args.sources, *filter(None, [args.against])])
        if args.split is None:
            cases = unseen(cases, learnt_keys(catalog, learnt), note)
        cases = chosen_cases(cases, args.split, args.limit)
        given: dict[str, Any] = {"learnt_from": learnt, "against": against}
        if runner is None:
            evaluation = evaluate_retrieval(catalog, cases, **given)
        else:
            evaluation = run_blocking(
                evaluate(catalog, cases, runner, layouts=args.layouts, k=args.k, **given)
            )
    result = evaluation.to_json()
    if runner is not None:
        result["requests"] = {"sent": meter.sent, "cached": meter.reused}
    _report(args, "eval", result, catalog)
    return 1 if meter.refused or evaluation.failed else 0


def _report(args: Namespace, kind: "PageKind", result: "Json", catalog: "Catalog") -> None:
    from toolhone.reports.eval import print_evaluation
    from toolhone.reports.tasks import print_tasks
    from toolhone.reports.terminal import note, print_json

    if args.html:
        from toolhone.reports.html.page import write_page

        write_page(args.html, kind, result, catalog)
    if args.json:
        print_json(result)
    else:
        (print_tasks if kind == "tasks" else print_evaluation)(result)
    for warning in result["warnings"]:
        note(f"warning: {warning}")
