"""The options with which a command writes a trace."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from toolhone.core.errors import InputError

if TYPE_CHECKING:
    from toolhone.core import Middleware


def add_trace_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--trace", metavar="FILE", help="append a span for each call to this JSON Lines file"
    )
    parser.add_argument(
        "--trace-content",
        action="store_true",
        help="also record prompts, arguments, results and error messages in the trace",
    )


def trace_middleware(args: Namespace) -> "list[Middleware]":
    """The tracer that was asked for, if any, to go first in an executor's middleware."""
    if args.trace is None:
        if args.trace_content:
            raise InputError("--trace-content has no trace to go in", remedy="Add --trace FILE.")
        return []
    from toolhone.execution.tracing import Tracer

    return [Tracer(args.trace, record=args.trace_content)]
