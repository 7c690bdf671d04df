"""Options of the commands that send many requests to a model: eval, cases and curate."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from toolhone.cli.options import positive, system_prompt

if TYPE_CHECKING:
    from toolhone.evals import MeteredModel, Runner
    from toolhone.evals.model_cache import Meter


def add_request_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("requests to the model")
    for flag, default, explanation in (
        ("--max-requests", 2000, "send at most N requests (default 2000)"),
        ("--concurrency", None, "requests at once (default 4, and 1 for ollama)"),
        ("--max-tokens", None, "the longest reply"),
        ("--timeout", 1800, "seconds to wait for a reply (default 1800)"),
    ):
        group.add_argument(flag, type=positive, default=default, metavar="N", help=explanation)
    group.add_argument(
        "--temperature", type=float, metavar="T", help="default: the provider's, and 0 for ollama"
    )
    group.add_argument("--no-cache", action="store_true", help="neither reuse nor keep replies")


def add_selector_options(parser: ArgumentParser) -> None:
    parser.add_argument("--system", metavar="FILE", help="your agent's system prompt")
    parser.add_argument(
        "--selector",
        "--agent",
        metavar="MODULE:FUNCTION",
        help="let your own agent or graph choose, instead of a bare model",
    )
    parser.add_argument(
        "--context", type=positive, metavar="N", help="the model's context size, in tokens"
    )
    parser.add_argument(
        "--tool-choice",
        choices=["auto", "required"],
        default="auto",
        help="'required' makes the model call some tool, before and after alike (default auto)",
    )
    parser.add_argument(
        "--precedents",
        type=_count,
        metavar="N",
        help="show the N nearest solved requests with each request; 0 is none (default: the "
        "plan's number, which is 5 for a new plan with cases)",
    )


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def concurrency(args: Namespace) -> int:
    # Ollama answers one request at a time, and the others would wait out their timeout.
    return int(args.concurrency or (1 if (args.model or "").startswith("ollama:") else 4))


def metered_model(
    args: Namespace, name: str, meter: "Meter", *, writes: bool = False
) -> "MeteredModel":
    """A model that `writes` is free of --max-tokens, which is sized for choosing a tool."""
    from toolhone.core.paths import cache_dir
    from toolhone.evals import MeteredModel

    return MeteredModel(
        name,
        base_url=args.base_url if name == args.model else _writer_url(args, name),
        max_tokens=None if writes else args.max_tokens,
        temperature=args.temperature,
        timeout=args.timeout,
        cache=None if args.no_cache else cache_dir() / "replies",
        meter=meter,
    )


def _writer_url(args: Namespace, name: str) -> str | None:
    """--base-url, unless that would send another vendor's key to the judge's server."""
    from toolhone.models import resolve_model
    from toolhone.models.protocol import SetupError
    from toolhone.models.providers import PROVIDERS
    from toolhone.reports.terminal import note

    def vendor(model: str) -> str:
        provider = model.partition(":")[0]
        return provider.removesuffix("-chat") if provider in PROVIDERS else "openai"

    url: str | None = args.writer_base_url or args.base_url
    if args.writer_base_url or not url or vendor(name) == vendor(args.model or name):
        return url
    try:
        resolve_model(name)
    except SetupError:
        return url
    note(f"{name} is asked at its provider's own address. --writer-base-url gives another.")
    return None


def runner_from(args: Namespace, meter: "Meter") -> "Runner | None":
    """The runner for --model or --selector. None means the built-in search."""
    from toolhone.core.errors import InputError
    from toolhone.evals import ModelSelector, Runner
    from toolhone.evals.selectors import FunctionSelector, Selector
    from toolhone.reports.terminal import note, progress_bar

    selector: Selector
    if args.model and args.selector:
        raise InputError("--model and --selector both say who chooses", remedy="Give one.")
    # A curation also reads the prompt for the names in it.
    if args.system and not args.model and not hasattr(args, "writer"):
        raise InputError("--system is a prompt for --model", remedy="Add --model, or drop it.")
    if args.tool_choice != "auto" and not args.model:
        raise InputError("--tool-choice is a setting of --model", remedy="Add --model, or drop it.")
    if args.selector:
        selector = FunctionSelector.load(args.selector)
    elif args.model:
        system = system_prompt(args)
        model = metered_model(args, args.model, meter)
        selector = ModelSelector(model, system, args.context, args.tool_choice)
    else:
        return None
    return Runner(selector, concurrency(args), progress_bar, note, args.prices)
