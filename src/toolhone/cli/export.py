"""`toolhone export`: the tools as a provider's API takes them."""

from argparse import ArgumentParser, Namespace

from toolhone.cli.options import add_locked, add_policy, add_sources, load_sources, policy_from
from toolhone.reports.terminal import note, print_json

_FORMATS = ("mcp", "openai", "openai-responses", "anthropic", "gemini")


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    parser.add_argument("--format", choices=_FORMATS, default="mcp", help="default: mcp")
    parser.add_argument(
        "--strict", action="store_true", help="for strict tool use with OpenAI or Anthropic"
    )
    add_locked(parser)
    add_policy(parser)
    parser.add_argument("--json", action="store_true", help="the result is JSON with or without it")


def run(args: Namespace) -> int:
    from toolhone.execution.policy import restrict
    from toolhone.schema.providers import count_warning, export_tools

    with load_sources(args) as catalog:
        allowed = restrict(catalog, policy_from(args, catalog))
    specs = (allowed if args.format == "mcp" else allowed.for_model).specs
    print_json({"tools": export_tools(specs, args.format, strict=args.strict)})
    if warning := count_warning(len(specs), args.format):
        note(f"warning: {warning}")
    return 0
