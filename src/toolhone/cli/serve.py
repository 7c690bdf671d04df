"""toolhone serve: the catalog as an MCP server."""

import logging
import math
import os
import threading
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from toolhone.cli.options import (
    add_policy,
    add_sources,
    add_trace_options,
    policy_from,
    trace_middleware,
)
from toolhone.core.errors import InputError, did_you_mean
from toolhone.mcp.config import DEFAULT_CALL_TIMEOUT

if TYPE_CHECKING:
    from toolhone.core import Catalog, Middleware
    from toolhone.mcp.gateway.catalog import Connect
    from toolhone.mcp.gateway.http import HttpOptions

_EXIT_SECONDS = 0.5

logger = logging.getLogger("toolhone")


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    parser.add_argument(
        "--layout",
        choices=["flat", "search"],
        help="list every tool, or a search tool and call tools (default: the plan's, else flat)",
    )
    add_policy(parser)
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=DEFAULT_CALL_TIMEOUT,
        metavar="SECONDS",
        help="how long a call may go without an answer or progress, unless its server's entry "
        "says otherwise (default: %(default)g)",
    )
    parser.add_argument(
        "--http", type=int, metavar="PORT", help="serve Streamable HTTP at /mcp instead of stdio"
    )
    parser.add_argument(
        "--host",
        metavar="ADDRESS",
        help="where to listen (default: 127.0.0.1); any address but loopback needs a bearer "
        "token in TOOLHONE_TOKEN",
    )
    parser.add_argument(
        "--allow-origin",
        action="append",
        default=[],
        metavar="ORIGIN",
        help="accept this Origin header besides those on loopback; may be repeated",
    )
    add_trace_options(parser)


def run(args: Namespace) -> int:
    from toolhone.mcp.gateway.run import serve

    serve(partial(_load, args, trace_middleware(args)), http=_http(args), timeout=args.timeout)
    # A thread that a tool left behind must not keep the process alive.
    leave = threading.Timer(_EXIT_SECONDS, os._exit, [0])
    leave.daemon = True
    leave.start()
    return 0


def _http(args: Namespace) -> "HttpOptions | None":
    if args.http is None:
        if args.host or args.allow_origin:
            raise InputError("--host and --allow-origin are for HTTP", remedy="Add --http PORT.")
        return None
    from toolhone.mcp.gateway.http import HttpOptions

    token = os.environ.get("TOOLHONE_TOKEN", "").strip() or None
    return HttpOptions(args.http, args.host or "127.0.0.1", token, args.allow_origin)


async def _load(args: Namespace, tracing: "Sequence[Middleware]", connect: "Connect") -> "Catalog":
    from toolhone.execution import restrict
    from toolhone.execution.lean import with_lean_results
    from toolhone.search import present
    from toolhone.sources import aload

    catalog = await aload(*args.sources, skip=args.skip_source, strict=False, connect=connect)
    _warn_of_idle_rules(catalog, [*args.allow, *args.deny])
    if args.layout is None and catalog.layout.kind == "top-k":
        _warn_once("An MCP server never sees the request, so top-k is served in the search layout.")
    layout = replace(catalog.layout, kind=args.layout or catalog.layout.kind)
    shown = present(with_lean_results(restrict(catalog.replace(layout=layout), policy_from(args))))
    return shown.replace(middleware=(*tracing, *shown.middleware))


def _warn_of_idle_rules(catalog: "Catalog", patterns: Sequence[str]) -> None:
    """A misspelt --deny would leave its operation open without a word."""
    from toolhone.execution.policy import matches

    tools = [*catalog, *catalog.operations.values()]
    for pattern in [] if catalog.failures else patterns:
        if not any(matches(tool, pattern) for tool in tools):
            advice = did_you_mean(pattern, catalog.operations)
            _warn_once(f"The rule '{pattern}' matches no operation. {advice}")


@cache
def _warn_once(text: str) -> None:
    logger.warning("%s", text)


def _seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"'{text}' is not a number of seconds above 0")
    return float(text)
