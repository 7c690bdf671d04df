"""Finds the command, runs it, and turns errors into messages and exit codes."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from toolhone.core.version import __version__

COMMANDS = {
    "audit": "show what a catalog costs and what to fix in it",
    "curate": "write a plan for a smaller catalog that loses no operation",
    "plan": "add or remove a source, accept a change, or print a client's config",
    "check": "compare a plan's sources with what it has accepted",
    "eval": "measure how often the right operation is chosen, or a whole task is done",
    "learn": "propose edits to a plan from traces of its use",
    "cases": "draft labelled requests with a model, or take them from traces",
    "serve": "serve a catalog as an MCP server",
    "export": "print the tools in a provider's format",
    "search": "rank the tools for a request",
    "call": "call one tool",
    "chat": "talk to an agent that has the tools",
    "run": "stream a file of records through a tool or pipeline",
    "graph": "show which tools call which",
    "trace": "summarise a trace file",
    "split": "advise on one agent or several",
}
_DEBUG_HELP = "show tracebacks and detailed logs"


def main(argv: Sequence[str] | None = None) -> int:
    """Exit codes: 0 done, 1 a failed gate or tool error, 2 bad input, 130 interrupted."""
    words = list(sys.argv[1:] if argv is None else argv)
    debug = "--debug" in words
    try:
        if argv is None and words[:1] == ["serve"]:
            from toolhone.cli.front import hand_over

            hand_over(words)
        args = _parser(words).parse_args(words)
        from toolhone.cli.process import run_command

        return run_command(lambda: _run(args), debug)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130


def _run(args: argparse.Namespace) -> int:
    from toolhone.cli.outputs import guard_outputs
    from toolhone.files.stdout import in_command

    guard_outputs(args)
    token = in_command.set(True)
    try:
        code: int = args.run(args)
    finally:
        in_command.reset(token)
    return code


def _parser(words: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="toolhone",
        description="Audit, curate, prove and serve the tools of LLM agents.",
        epilog="Run 'toolhone COMMAND --help' for a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"toolhone {__version__}")
    parser.add_argument("--debug", action="store_true", help=_DEBUG_HELP)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    chosen = next((word for word in words if not word.startswith("-")), None)
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description)
        # Only the chosen command is imported, which keeps --help quick.
        if name == chosen:
            module = import_module(f"toolhone.cli.{name}")
            module.configure(command)
            command.add_argument("--debug", action="store_true", help=_DEBUG_HELP)
            command.set_defaults(run=module.run)
    return parser
