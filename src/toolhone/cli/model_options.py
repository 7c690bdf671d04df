"""Options of the commands that send many requests to a model: eval, cases and curate."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from toolhone.cli.options import positive

if TYPE_CHECKING:
    from toolhone.evals import Meter, MeteredModel, Runner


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
        metavar="MODULE:FUNCTION",
        help="let your own agent or graph choose, instead of a bare model",
    )
    parser.add_argument(
        "--context", type=positive, metavar="N", help="the model's context size, in tokens"
    )


def concurrency(args: Namespace) -> int:
    # Ollama answers one request at a time, and the others would wait out their timeout.
    return int(args.concurrency or (1 if (args.model or "").startswith("ollama:") else 4))


def metered_model(
    args: Namespace, name: str, meter: "Meter", *, writes: bool = False
) -> "MeteredModel":
    """A model that `writes` is free of --max-tokens, which is sized for choosing a tool."""
    from toolhone.core.paths import cache_dir
    from toolhone.evals import MeteredModel

    # A second model from another provider is not on the first one's server.
    same_provider = name.partition(":")[0] == (args.model or name).partition(":")[0]
    return MeteredModel(
        name,
        base_url=args.base_url if same_provider else None,
        max_tokens=None if writes else args.max_tokens,
        temperature=args.temperature,
        timeout=args.timeout,
        cache=None if args.no_cache else cache_dir() / "replies",
        meter=meter,
    )


def runner_from(args: Namespace, meter: "Meter") -> "Runner | None":
    """The runner for --model or --selector. None means the built-in search."""
    from toolhone.core.errors import InputError
    from toolhone.evals import FunctionSelector, ModelSelector, Runner, Selector
    from toolhone.files import read_text
    from toolhone.reports.terminal import note, progress_bar

    selector: Selector
    if args.model and args.selector:
        raise InputError("--model and --selector both say who chooses", remedy="Give one.")
    if args.system and not args.model:
        raise InputError("--system is a prompt for --model", remedy="Add --model, or drop it.")
    if args.selector:
        selector = FunctionSelector.load(args.selector)
    elif args.model:
        system = read_text(args.system).strip() if args.system else None
        selector = ModelSelector(metered_model(args, args.model, meter), system, args.context)
    else:
        return None
    return Runner(selector, concurrency(args), progress_bar, note)
