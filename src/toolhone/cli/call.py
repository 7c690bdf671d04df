"""`toolhone call`: one call, through the same executor as everything else."""

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from toolhone.cli.options import (
    add_json,
    add_policy,
    add_sources,
    add_trace_options,
    load_sources,
    policy_from,
    trace_middleware,
)
from toolhone.core.errors import InputError
from toolhone.reports.terminal import inert, note, print_json

if TYPE_CHECKING:
    from toolhone.core import ToolResult


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    parser.add_argument("--tool", required=True, metavar="NAME", help="a tool's name, new or old")
    parser.add_argument(
        "--args",
        default="{}",
        metavar="JSON",
        help="the arguments as a JSON object; @FILE reads them from a file and - from stdin",
    )
    parser.add_argument(
        "--costs",
        action="store_true",
        help="also show the tokens of a JSON result as JSON, Markdown and XML",
    )
    add_policy(parser)
    add_trace_options(parser)
    add_json(parser)


def run(args: Namespace) -> int:
    from toolhone.core import ToolCall
    from toolhone.execution import Executor
    from toolhone.execution.policy import restrict
    from toolhone.files.stdout import stdout_to_stderr

    call = ToolCall("call", args.tool, _arguments(args.args))
    with stdout_to_stderr(), load_sources(args) as catalog:
        executor = Executor(restrict(catalog, policy_from(args, catalog)), trace_middleware(args))
        [result] = executor.run([call])
    costs = _costs(result) if args.costs else None
    if args.json:
        more = {
            "failure": result.failure,
            "structured": result.structured,
            "blocks": result.content or None,
            "costs": costs,
        }
        given = {key: value for key, value in more.items() if value is not None}
        print_json({"is_error": result.is_error, "content": result.text} | given)
    elif result.is_error:
        note(f"error: {result.text}")
    else:
        print(inert(result.text))
        if costs is not None:
            listed = ", ".join(f"{count:,} as {format}" for format, count in costs.items())
            note(f"Tokens: {listed}." if costs else "The result is not JSON, so it has one form.")
    return int(result.is_error)


def _costs(result: "ToolResult") -> dict[str, int]:
    from toolhone.core.jsontext import to_text
    from toolhone.execution.lean.formats import format_costs

    return format_costs(result.text) or format_costs(to_text(result.value))


def _arguments(given: str) -> dict[str, Any]:
    from toolhone.files.json import parse_json
    from toolhone.files.text import read_text

    place, text = "--args", given
    if given == "-":
        place, text = "stdin", sys.stdin.read()
    elif given.startswith("@"):
        place, text = given[1:], read_text(given[1:])
    arguments = parse_json(text, place) if text.strip() else {}
    if not isinstance(arguments, dict):
        raise InputError("must be a JSON object", path=place, remedy='Write {"name": value}.')
    return arguments
