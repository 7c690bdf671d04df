"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from toolhone.core.errors import InputError

if TYPE_CHECKING:
    from argparse import _ArgumentGroup

    from toolhone.core import Catalog
    from toolhone.core.tool import Middleware
    from toolhone.execution import Policy
    from toolhone.models import Model


def add_sources(parser: ArgumentParser, *, profile: bool = True, optional: bool = False) -> None:
    parser.add_argument(
        "sources",
        nargs="*" if optional else "+",
        metavar="SOURCE",
        help="tools.py[:name], package.module:name, a JSON or YAML file of specs, "
        "an MCP config, an MCP server's URL, an OpenAPI document, or a plan",
    )
    add_skip(parser)
    if profile:
        parser.add_argument("--profile", metavar="NAME", help="use one of the plan's profiles")
    parser.set_defaults(profile=None, locked=False)


def add_skip(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--skip-source",
        action="append",
        default=[],
        metavar="NAME",
        help="leave out a source or a config's server; may be repeated",
    )


def add_locked(parser: ArgumentParser) -> None:
    """For a command that runs no tool."""
    parser.add_argument(
        "--locked",
        action="store_true",
        help="take a plan's tools from toolhone.lock, which needs no server and no secret",
    )
    parser.set_defaults(runs_no_tool=True)


def load_sources(args: Namespace) -> "Catalog":
    """The catalog that `add_sources` asked for. Use it in a `with` block."""
    from toolhone.core.errors import SourceError
    from toolhone.sources import load

    try:
        return load(*args.sources, skip=args.skip_source, profile=args.profile, locked=args.locked)
    except SourceError as error:
        if args.locked or not (getattr(args, "runs_no_tool", False) and _are_locked(args.sources)):
            raise
        advice = "To work from the lock, with no server and no secret, add --locked"
        raise SourceError(f"{error.problem}\n{advice}", source=error.source) from error.__cause__


def _are_locked(sources: list[str]) -> bool:
    from toolhone.core.errors import InputError
    from toolhone.plan import read_plan
    from toolhone.plan.lock import read_lock

    try:
        return all(read_lock(read_plan(source)) is not None for source in sources)
    except InputError:
        return False


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_html(parser: ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", help="also write the result as one HTML page")


def add_model(parser: ArgumentParser, purpose: str, *, required: bool = False) -> None:
    parser.add_argument(
        "--model",
        required=required,
        metavar="PROVIDER:NAME",
        help=f"{purpose}; the provider is openai, openai-chat, anthropic, gemini or ollama",
    )
    parser.add_argument("--base-url", metavar="URL", help="where the model's API is")


def add_prices(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--prices",
        metavar="PROVIDER:MODEL",
        help="whose list prices make the bill, or dollars for a million tokens, as in "
        "input=3,output=15,read=0.3,write=3.75 (default: the model's own, if it has any)",
    )


def add_sampling(parser: "ArgumentParser | _ArgumentGroup") -> None:
    """The options that `model_from` reads beside --model."""
    parser.add_argument("--max-tokens", type=positive, metavar="N", help="the longest reply")
    parser.add_argument("--temperature", type=float, metavar="T", help="default: the provider's")


def model_from(args: Namespace) -> "Model":
    """The model of --model, with --base-url, --max-tokens and --temperature."""
    from toolhone.models import resolve_model

    sampling = {} if args.temperature is None else {"temperature": args.temperature}
    return resolve_model(
        args.model, base_url=args.base_url, max_tokens=args.max_tokens, options=sampling
    )


def add_policy(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--read-only", action="store_true", help="only operations that are declared read-only"
    )
    for flag, verb in (("--allow", "only"), ("--deny", "never")):
        explanation = f"{verb} operations that match this name or glob; may be repeated"
        parser.add_argument(flag, action="append", default=[], metavar="GLOB", help=explanation)


def policy_from(args: Namespace, catalog: "Catalog | None" = None) -> "Policy":
    """Given the catalog, a --deny that names nothing in it is an error."""
    from toolhone.execution.policy import Policy, require_known

    policy = Policy(args.read_only, args.allow or None, args.deny)
    if catalog is None:
        return policy
    if policy.read_only:
        from toolhone.plan.policy import warn_of_missing_hints

        warn_of_missing_hints(catalog, policy)
    return require_known(catalog, policy)


def system_prompt(args: Namespace) -> str | None:
    """The text of the file that --system names."""
    from toolhone.files.text import read_text

    return read_text(args.system).strip() if args.system else None


def positive(text: str) -> int:
    """An argparse type for counts."""
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def add_traces(parser: ArgumentParser, purpose: str) -> None:
    """For a command that reads traces."""
    parser.add_argument(
        "--traces",
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help=f"files or folders of logs in any known format, {purpose}",
    )


def add_client(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--client",
        metavar="NAME",
        help="the MCP client whose bill it is, such as claude-code (default: that of the config, "
        "or of the logs)",
    )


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
