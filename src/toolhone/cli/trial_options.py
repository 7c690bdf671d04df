"""The options of `toolhone curate` that let a model decide."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from toolhone.cli import cases, model_options, options

if TYPE_CHECKING:
    from toolhone.curate.settings import Settings
    from toolhone.curate.trials import Trials
    from toolhone.evals import Meter

_KINDS = ("layout", "wording", "names", "merges")


def add_trial_options(parser: ArgumentParser) -> None:
    options.add_model(parser, "the model whose choices decide what the plan keeps")
    model_options.add_selector_options(parser)
    parser.add_argument(
        "--writer",
        metavar="PROVIDER:NAME",
        help="a model that writes names, descriptions and cases",
    )
    parser.add_argument(
        "--draft-cases",
        action="store_true",
        help="have the writer or the model draft cases into --cases, or a file beside the plan",
    )
    cases.add_draft_options(parser)
    group = parser.add_argument_group("trials with a model")
    group.add_argument(
        "--try",
        dest="kinds",
        type=_kinds,
        default=_KINDS,
        metavar="A,B",
        help=f"the kinds of candidate (default {','.join(_KINDS)})",
    )
    for flag, explanation in (
        ("--max-trials", "try at most N candidates"),
        ("--dev-limit", "judge each on N dev cases (default: what --max-requests affords)"),
        ("--test-limit", "score N test cases (default: what --max-requests affords)"),
    ):
        group.add_argument(flag, type=options.positive, metavar="N", help=explanation)
    model_options.add_request_options(parser)


def _kinds(text: str) -> list[str]:
    kinds = [kind.strip() for kind in text.split(",")]
    if not set(kinds) <= set(_KINDS):
        raise ArgumentTypeError(f"choose from {', '.join(_KINDS)}")
    return kinds


def trials_from(args: Namespace, settings: "Settings") -> "Trials | None":
    """None without a model. With --draft-cases, this drafts them and sets `args.cases`."""
    from toolhone.core.errors import InputError
    from toolhone.curate.trials import Trials
    from toolhone.evals import Meter

    meter = Meter(args.max_requests)
    runner = model_options.runner_from(args, meter)
    if args.draft_cases:
        if not (drafter := args.writer or args.model):
            raise InputError("--draft-cases needs a model", remedy="Add --model or --writer.")
        args.cases = _drafted_file(args, drafter, meter)
    if runner is None:
        if args.writer and not args.draft_cases:
            raise InputError("a model must judge what --writer writes", remedy="Add --model.")
        return None
    writer = args.writer and model_options.metered_model(args, args.writer, meter, writes=True)
    limits = args.max_trials, args.dev_limit, args.test_limit
    return Trials(runner, settings, meter, writer, args.kinds, *limits)


def _drafted_file(args: Namespace, model: str, meter: "Meter") -> str:
    """A file that exists is used as it is, since a person may have corrected it."""
    from pathlib import Path

    from toolhone.evals import write_cases
    from toolhone.reports.terminal import note

    path = Path(args.cases or Path(args.output).with_suffix(".cases.jsonl"))
    if path.exists():
        note(f"Using the cases in {path}. Delete the file to draft them again.")
    else:
        with options.load_sources(args) as catalog:
            write_cases(cases.drafted(args, catalog, model, meter), path)
        note(f"Wrote the drafted cases to {path}.")
    return str(path)
