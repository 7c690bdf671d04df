"""Options of the commands that run whole tasks: eval and curate."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from toolhone.cli.options import positive
from toolhone.core.errors import InputError

if TYPE_CHECKING:
    from toolhone.core.jsontext import Json
    from toolhone.evals import Runner


def add_task_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("whole tasks")
    group.add_argument(
        "--environment",
        metavar="FILE.py:NAME",
        help="NAME(task) makes a fresh environment, with 'tools' and 'state()'",
    )
    for flag, explanation in (
        ("--repeats", "run each task N times (default 1)"),
        ("--max-steps", "at most N model calls for one turn of a task (default 20)"),
    ):
        group.add_argument(flag, type=positive, metavar="N", help=explanation)


def refuse_without_tasks(args: Namespace) -> None:
    for option in ("environment", "repeats", "max_steps"):
        if getattr(args, option) is not None:
            problem = f"--{option.replace('_', '-')} is a setting of --tasks"
            raise InputError(problem, remedy="Give --tasks, or drop it.")


def settings_from(args: Namespace, runner: "Runner | None") -> "Json":
    """The keywords that `evaluate_tasks` and `Trials` share."""
    from toolhone.evals.tasks.evaluation import MAX_STEPS
    from toolhone.files.python import import_object

    if args.environment is None:
        remedy = "Add --environment file.py:Name, where Name(task) has 'tools' and 'state()'."
        raise InputError("a task runs tools only in an environment of yours", remedy=remedy)
    if runner is None:
        raise InputError("nobody is there to do the tasks", remedy="Add --model or --agent.")
    if args.selector and args.max_steps:
        raise InputError("--max-steps is a setting of --model", remedy="Limit your agent itself.")
    make = import_object(args.environment)
    if not callable(make):
        remedy = "Name the class or function that makes one from a task."
        raise InputError(f"{args.environment} cannot make an environment", remedy=remedy)
    repeats, steps = args.repeats or 1, args.max_steps or MAX_STEPS
    return {"environment": make, "runner": runner, "repeats": repeats, "max_steps": steps}
