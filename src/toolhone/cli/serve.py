"""toolhone serve: the catalog as an MCP server."""

import math
import os
import re
import socket
import stat
import threading
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from toolhone.cli.options import (
    add_policy,
    add_sources,
    add_trace_options,
    policy_from,
    trace_middleware,
)
from toolhone.clients import CLIENTS
from toolhone.core.errors import InputError
from toolhone.layouts import kinds

if TYPE_CHECKING:
    from toolhone.core.tool import Middleware
    from toolhone.mcp.gateway.http import HttpOptions, Token

_EXIT_SECONDS = 0.5
_TOKEN = "TOOLHONE_TOKEN"


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    parser.add_argument(
        "--source",
        metavar="NAME",
        help="serve only this source, as one of the entries that 'toolhone plan entry' prints",
    )
    parser.add_argument(
        "--client",
        choices=CLIENTS,
        help="whose rules to keep in force (default: the client that connects)",
    )
    parser.add_argument(
        "--layout",
        choices=[kind.name for kind in kinds() if not kind.per_request],
        help="list every tool, or a search tool and call tools (default: the plan's, else flat)",
    )
    add_policy(parser)
    parser.add_argument(
        "--timeout",
        type=_seconds,
        metavar="SECONDS",
        help="how long a call may go without an answer or progress, unless its server's entry "
        "says otherwise (default: as long as the client waits, else 60)",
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
        "--caller",
        action="append",
        type=_caller,
        default=[],
        metavar="NAME[=PROFILE]",
        help="accept the bearer token in TOOLHONE_TOKEN_<NAME>, and serve it this profile "
        "(default: --profile); may be repeated",
    )
    parser.add_argument(
        "--allow-origin",
        action="append",
        default=[],
        metavar="ORIGIN",
        help="accept this Origin header besides those on loopback; may be repeated",
    )
    add_trace_options(parser)
    parser.add_argument(
        "--otel",
        action="store_true",
        help="export spans as the standard OTEL_* variables say",
    )


def run(args: Namespace) -> int:
    from toolhone.cli.front import LISTENER, client_process
    from toolhone.mcp.gateway.run import serve
    from toolhone.mcp.gateway.setup import Part
    from toolhone.serving.setup import Options, PlanSetup

    http, listener = _http(args), os.environ.pop(LISTENER, None)
    profiles = [token.profile for token in http.tokens] if http and http.tokens else [args.profile]
    options = Options(args.sources, args.skip_source, profiles, args.layout, policy_from(args))
    options.timeout, options.client = args.timeout, CLIENTS.get(args.client)
    if http is None:
        options.folder, options.flags = Path.cwd(), client_process(["serve", args.sources[0]])[1]
        _enter_project(args.sources[0])
    with _tracing(args) as options.middleware:
        serve(
            partial(PlanSetup, options),
            Part(args.profile, args.source),
            http=http,
            fronts=socket.socket(fileno=int(listener)) if listener else None,
            on_greeting=partial(setattr, options, "greeting"),
            on_flags=partial(setattr, options, "flags"),
        )
    # A thread that a tool left behind must not keep the process alive.
    leave = threading.Timer(_EXIT_SECONDS, os._exit, [0])
    leave.daemon = True
    leave.start()
    return 0


def _enter_project(source: str) -> None:
    """A client that is started in a subfolder finds the project's config, and stays there."""
    if os.path.lexists(source) or not re.fullmatch(r"(?!/).*\.(ya?ml|json)", source):
        return
    for folder in Path.cwd().parents:
        # In a folder that everyone can write to, such as /tmp, it could be anyone's.
        if (folder / source).is_file() and not folder.stat().st_mode & stat.S_IWOTH:
            os.chdir(folder)
            return


def _http(args: Namespace) -> "HttpOptions | None":
    if args.http is None:
        if args.host or args.allow_origin or args.caller:
            problem = "--host, --caller and --allow-origin are for HTTP"
            raise InputError(problem, remedy="Add --http PORT.")
        return None
    from toolhone.mcp.gateway.http import HttpOptions

    return HttpOptions(args.http, args.host or "127.0.0.1", _tokens(args), args.allow_origin)


def _tokens(args: Namespace) -> "list[Token]":
    from toolhone.core.secrets import register_secret
    from toolhone.mcp.gateway.http import Token

    tokens: dict[str, Token] = {}
    if value := os.environ.get(_TOKEN, "").strip():
        tokens[_TOKEN] = Token(value, "", args.profile)
    for caller, profile in args.caller:
        variable = f"{_TOKEN}_{re.sub('[.-]', '_', caller).upper()}"
        if variable in tokens:
            problem = f"the callers '{tokens[variable].caller}' and '{caller}' both use {variable}"
            raise InputError(problem, remedy="Give each caller once, under a name of its own.")
        if not (value := os.environ.get(variable, "").strip()):
            remedy = f"Set {variable} to a long random value."
            raise InputError(f"the caller '{caller}' has no token", remedy=remedy)
        if twin := next((name for name, token in tokens.items() if token.value == value), None):
            problem = f"{twin} and {variable} hold the same token, so callers cannot be told apart"
            raise InputError(problem, remedy="Give each a long random value of its own.")
        tokens[variable] = Token(value, caller, profile or args.profile)
    for token in tokens.values():
        register_secret(token.value)
    return list(tokens.values())


@contextmanager
def _tracing(args: Namespace) -> "Iterator[Sequence[Middleware]]":
    if not args.otel:
        yield trace_middleware(args)
        return
    from toolhone.execution.tracing import Tracer
    from toolhone.mcp.gateway.otlp import exporting_spans

    with exporting_spans():
        yield [Tracer(args.trace, otel=True, record=args.trace_content)]


def _caller(text: str) -> tuple[str, str | None]:
    if (found := re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9_.-]*)(?:=(.+))?", text)) is None:
        raise ArgumentTypeError(
            "give NAME or NAME=PROFILE, where NAME has only ASCII letters, digits, '_', '.' and '-'"
        )
    return found[1], found[2]


def _seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"'{text}' is not a number of seconds above 0")
    return float(text)
