"""`toolhone call`: one call, through the same executor as everything else."""

import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from toolhone.cli.options import add_json, add_policy, add_sources, load_sources, policy_from
from toolhone.core.errors import InputError
from toolhone.reports.terminal import note, print_json, say


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    parser.add_argument("--tool", required=True, metavar="NAME", help="a tool's name, new or old")
    parser.add_argument(
        "--args",
        default="{}",
        metavar="JSON",
        help="the arguments as a JSON object; @FILE reads them from a file and - from stdin",
    )
    add_policy(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    from toolhone.core import ToolCall
    from toolhone.execution import Executor
    from toolhone.execution.policy import restrict
    from toolhone.files import stdout_to_stderr

    call = ToolCall("call", args.tool, _arguments(args.args))
    with stdout_to_stderr(), load_sources(args) as catalog:
        [result] = Executor(restrict(catalog, policy_from(args))).run([call])
    if args.json:
        more = {
            "failure": result.failure,
            "structured": result.structured,
            "blocks": result.content or None,
        }
        given = {key: value for key, value in more.items() if value is not None}
        print_json({"is_error": result.is_error, "content": result.text} | given)
    elif result.is_error:
        note(f"error: {result.text}")
    else:
        say(result.text)
    return int(result.is_error)


def _arguments(given: str) -> dict[str, Any]:
    from toolhone.files import read_text
    from toolhone.files.json import parse_json

    place, text = "--args", given
    if given == "-":
        place, text = "stdin", sys.stdin.read()
    elif given.startswith("@"):
        place, text = given[1:], read_text(given[1:])
    arguments = parse_json(text, place) if text.strip() else {}
    if not isinstance(arguments, dict):
        raise InputError("must be a JSON object", path=place, remedy='Write {"name": value}.')
    return arguments
