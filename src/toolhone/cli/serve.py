"""toolhone serve: the catalog as an MCP server."""

import logging
import math
import os
import re
import threading
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from toolhone.cli.options import (
    add_policy,
    add_sources,
    add_trace_options,
    policy_from,
    trace_middleware,
)
from toolhone.core.errors import InputError
from toolhone.layouts import kind_named, kinds
from toolhone.mcp.config import DEFAULT_CALL_TIMEOUT

if TYPE_CHECKING:
    from toolhone.core import Catalog, ToolSpec
    from toolhone.core.tool import Middleware
    from toolhone.mcp.gateway.catalog import Connect, ProfileName
    from toolhone.mcp.gateway.http import HttpOptions, Token
    from toolhone.plan.lock import Lock

_EXIT_SECONDS = 0.5
_TOKEN = "TOOLHONE_TOKEN"

logger = logging.getLogger("toolhone")


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    parser.add_argument(
        "--layout",
        choices=[kind.name for kind in kinds() if not kind.per_request],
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
        help="export spans by OTLP over HTTP, as the standard OTEL_* variables say",
    )


def run(args: Namespace) -> int:
    from toolhone.mcp.gateway.run import serve

    http = _http(args)
    profiles = [token.profile for token in http.tokens] if http and http.tokens else [args.profile]
    with _tracing(args) as tracing:
        read = partial(_Setup, args, profiles, tracing)
        serve(read, profile=args.profile, http=http, timeout=args.timeout)
    # A thread that a tool left behind must not keep the process alive.
    leave = threading.Timer(_EXIT_SECONDS, os._exit, [0])
    leave.daemon = True
    leave.start()
    return 0


class _Setup:
    """The gateway's `Setup`: the command's sources as they are on disk now, and its options."""

    def __init__(
        self, args: Namespace, profiles: "Iterable[ProfileName]", tracing: "Sequence[Middleware]"
    ) -> None:
        from toolhone.plan.lock import lock_path, read_lock
        from toolhone.sources.loader import Loading

        self._args, self._tracing = args, tracing
        self._loadings = {
            profile: Loading(args.sources, args.skip_source, strict=False, profile=profile)
            for profile in dict.fromkeys(profiles)
        }
        found = (each for loading in self._loadings.values() for each in loading.plans)
        plans = {each.path: each.plan for each in found}
        self.files = [file for path in plans for file in (path, lock_path(path))]
        self._locks: list[Lock] = []
        self._holding: list[Lock] = []
        self.sections: dict[str, list[object]] = {}
        for plan in plans.values():
            try:
                self._locks += (locks := list(filter(None, [read_lock(plan)])))
                self._holding += locks if plan.new_tools == "hold" else ()
            except InputError as error:  # The plan alone decides what is served.
                logger.warning("Tools are listed only once their servers start: %s", error)
            for key, value in plan.to_document().items():
                self.sections.setdefault(key, []).append(value)
        self.sections["the lock"] = [
            (lock.instructions, [tool.spec for tool in lock.operations.values()])
            for lock in self._locks
        ]

    def locked(self, source: str) -> "Sequence[ToolSpec] | None":
        known = (lock.specs_of(source) for lock in self._locks)
        return next((specs for specs in known if specs is not None), None)

    def instructions(self, source: str) -> str:
        return next(filter(None, (lock.instructions.get(source) for lock in self._locks)), "")

    def holds(self, source: str) -> bool:
        return any(lock.specs_of(source) for lock in self._holding)

    async def load(self, profile: "ProfileName", connect: "Connect") -> "Catalog":
        return await self._loadings[profile].finish(connect)

    def idle_rules(self, catalogs: "Sequence[Catalog]") -> dict[str, list[str]]:
        from toolhone.execution.policy import idle_rules

        def idle(rule: str) -> list[str]:
            sentences = [idle_rules(catalog, [rule]) for catalog in catalogs]
            return sentences[0] if all(sentences) else []

        rules = {"allow": self._args.allow, "deny": self._args.deny}
        return {kind: [text for rule in rules[kind] for text in idle(rule)] for kind in rules}

    def runnable(self, catalog: "Catalog") -> "Catalog":
        from toolhone.plan.policy import warn_of_missing_hints
        from toolhone.runtime import runnable

        layout = replace(catalog.layout, kind=self._args.layout or catalog.layout.kind)
        if kind_named(layout.kind).per_request:
            logger.warning(
                "The plan asks for top-k, which MCP cannot run: a server never sees the request. "
                "It is served in the search layout, which is not what was measured. To measure "
                "what is served, curate with --for mcp."
            )
        if kind_named(layout.kind).shows_all and layout.precedents:
            logger.warning(
                "The plan's precedents are not shown: an MCP server never sees the request. With "
                "--layout search they come with each search's results."
            )
        catalog, policy = catalog.replace(layout=layout), policy_from(self._args)
        warn_of_missing_hints(catalog, policy)
        return runnable(catalog, policy=policy, middleware=self._tracing, apps=True).catalog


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
