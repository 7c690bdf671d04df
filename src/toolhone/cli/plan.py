"""`toolhone plan`: change a plan in place, or print a client's config for it."""

import shlex
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from toolhone.cli.options import add_skip
from toolhone.clients import CLIENTS, clients_using


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(
        name: str, summary: str, act: Callable[[Namespace], list[str]] | None
    ) -> ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        command = actions.add_parser(name, help=summary, description=description)
        command.add_argument("plan", metavar="PLAN")
        command.add_argument("--debug", action="store_true", help=SUPPRESS)
        command.set_defaults(act=act)
        return command

    add = action("add", "add sources; the names in use stay", _add)
    add.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="an MCP config, a URL, a file or a module"
    )
    add_skip(add)

    remove = action("remove", "take sources out; your edits stay", _remove)
    remove.add_argument("names", nargs="+", metavar="NAME", help="a source's name in the plan")

    accept = action("accept", "accept what 'toolhone check' shows, or what curate drafted", _accept)
    # With nargs="*", Python 3.11 takes no name that follows an option.
    explanation = "optional: only these operations, globs or sources"
    accept.add_argument("names", nargs="+", metavar="NAME", help=explanation).required = False
    accept.set_defaults(names=[])
    for flag, kind, drafts in (
        ("--hints", "annotate", "risk hints"),
        ("--prefixes", "rename", "prefixes for bare names"),
    ):
        explanation = f"accept the drafted {drafts}, and no change in the sources"
        accept.add_argument(flag, dest="kinds", action="append_const", const=kind, help=explanation)
    add_skip(accept)

    for name, summary in (
        ("entry", "print the entries that put the plan in a client's config"),
        ("eject", "print the plan's servers as a client's config"),
    ):
        command = action(name, summary, None)
        command.set_defaults(config=name)
        command.add_argument("--client", required=True, choices=CLIENTS)
        command.add_argument(
            "--user",
            action="store_true",
            help="for your own config: full paths, not paths from the current folder",
        )
        if name == "entry":
            explanation = "one entry for all the servers, which changes their tools' names"
            command.add_argument("--single", action="store_true", help=explanation)


def run(args: Namespace) -> int:
    from toolhone.files.stdout import stdout_to_stderr
    from toolhone.reports.terminal import say

    if args.act is None:
        return _print_config(args)
    with stdout_to_stderr():
        lines = args.act(args)
    for line in lines:
        say(line)
    return 0


def _print_config(args: Namespace) -> int:
    """Exit 1 if the config allows what the plan did not."""
    from toolhone.reports.terminal import note
    from toolhone.serving.ejection import eject
    from toolhone.serving.entries import gateway_entries, shared_folder
    from toolhone.sources.find import plan_file

    plan = plan_file(Path(args.plan)).path
    client, project = CLIENTS[args.client], None if args.user else shared_folder(plan)
    if args.config == "eject":
        config = eject(plan, client, project)
    else:
        config = gateway_entries(plan, client, project, single=args.single)
    sys.stdout.buffer.write(f"{config.dumps()}\n".encode())  # a config is UTF-8 in any locale
    sys.stdout.flush()
    for line in (*config.notes, *config.unkept):
        note(line)
    return 1 if config.unkept else 0


def _add(args: Namespace) -> list[str]:
    from toolhone.core.loops import run_blocking
    from toolhone.curate import upkeep

    return [*run_blocking(upkeep.add(args.plan, args.sources, args.skip_source)), *_reprint(args)]


def _remove(args: Namespace) -> list[str]:
    from toolhone.curate import upkeep

    return [*upkeep.remove(args.plan, args.names), *_reprint(args)]


def _reprint(args: Namespace) -> list[str]:
    """A client has an entry for each server."""
    entry = ["toolhone", "plan", "entry", args.plan, "--client"]
    return [
        f"To bring {client.title}'s entries up to date: {shlex.join([*entry, client.name])}"
        for client in clients_using(Path(args.plan))
    ]


def _accept(args: Namespace) -> list[str]:
    from toolhone.core.loops import run_blocking
    from toolhone.curate import upkeep

    if args.kinds:
        return upkeep.accept_offers(args.plan, args.kinds, args.names)
    return run_blocking(upkeep.accept(args.plan, args.names, args.skip_source))
