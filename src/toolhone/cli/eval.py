"""toolhone eval"""

from argparse import ArgumentParser, Namespace

from toolhone.cli import model_options, options


def configure(parser: ArgumentParser) -> None:
    options.add_sources(parser)
    parser.add_argument(
        "--cases",
        required=True,
        metavar="FILE",
        help="labelled requests: JSON Lines, JSON, YAML, promptfoo tests, CSV or TSV",
    )
    parser.add_argument(
        "--split", choices=["train", "dev", "test"], help="score only this split of the cases"
    )
    parser.add_argument(
        "--limit", type=options.positive, metavar="N", help="score a stable sample of N cases"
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
        help="which to compare, the baseline first: original, curated, flat, top-k, search",
    )
    parser.add_argument("-k", type=options.positive, help="how many tools top-k shows")
    options.add_json(parser)
    options.add_html(parser)
    model_options.add_request_options(parser)


def run(args: Namespace) -> int:
    from toolhone.core import run_blocking
    from toolhone.core.errors import InputError
    from toolhone.evals import Meter, evaluate, evaluate_retrieval, read_cases
    from toolhone.evals.cases import chosen_cases, learnt_by_plans
    from toolhone.evals.evaluation import with_precedent_count
    from toolhone.files import stdout_to_stderr
    from toolhone.reports.eval import print_evaluation
    from toolhone.reports.terminal import note, print_json

    meter = Meter(args.max_requests)
    with stdout_to_stderr():
        runner = model_options.runner_from(args, meter)
    if runner is None and (args.layouts or args.k or args.precedents):
        problem = "the built-in search cannot judge a layout or precedents"
        raise InputError(problem, remedy="Add --model or --selector.")
    with options.load_sources(args) as catalog, stdout_to_stderr():
        cases = read_cases(args.cases, catalog)
        if args.precedents is not None:
            catalog, cases = with_precedent_count(catalog, cases, args.precedents)
        cases = chosen_cases(cases, args.split, args.limit)
        learnt = learnt_by_plans(args.sources)
        if runner is None:
            evaluation = evaluate_retrieval(catalog, cases, learnt_from=learnt)
        else:
            evaluation = run_blocking(
                evaluate(catalog, cases, runner, layouts=args.layouts, k=args.k, learnt_from=learnt)
            )
    result = evaluation.to_json()
    if runner is not None:
        result["requests"] = {"sent": meter.sent, "cached": meter.reused}
    if args.html:
        from toolhone.reports.html import write_page

        write_page(args.html, "eval", result, catalog)
    if args.json:
        print_json(result)
    else:
        print_evaluation(result)
    for warning in evaluation.warnings:
        note(f"warning: {warning}")
    unfinished = meter.refused or not evaluation.after.scores.scored
    return 1 if unfinished or evaluation.verdict == "worse" else 0
