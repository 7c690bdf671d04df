"""Sees to it, before any command runs, that nothing it writes is something that it reads."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from toolhone.core.errors import InputError

# By the options' names, which mean the same in every command.
_WRITTEN = ("output", "html", "trace", "conversation")
_READ = (
    *("sources", "plan", "cases", "tasks", "environment", "selector"),
    *("system", "traces", "input", "against"),
)


def guard_outputs(args: Namespace) -> None:
    """Raises InputError if an output is an input or another output. `html` becomes an OutputFile.

    A command that sets `in_place` reads its `output` on purpose, and guards it itself.
    """
    written = {key: path for key in _WRITTEN if (path := getattr(args, key, None))}
    if not written:
        return
    from toolhone.files.output import OutputFile, refuse_inputs

    for key, path in written.items():
        if key == "output" and getattr(args, "in_place", False):
            continue
        others = [other for name, other in written.items() if name != key]
        refuse_inputs(path, [*others, *_named(args), Path(path).parent / "toolhone.lock"])
        if Path(path).is_file():
            refuse_inputs(path, _listed(args))
    if "html" in written:
        args.html = OutputFile(args.html)


def _named(args: Namespace) -> Iterator[str]:
    for key in _READ:
        value = getattr(args, key, None)
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str):
                yield text
                yield text.rpartition(":")[0] or text  # file.py:name


def _listed(args: Namespace) -> Iterator[Path]:
    """The files that the plans and configs among the sources lead to."""
    from toolhone.sources.find import find_sources
    from toolhone.sources.source import FileSource, each_source

    in_place = args.output if getattr(args, "in_place", False) else None
    plans = [getattr(args, "plan", None), getattr(args, "against", None), in_place]
    for given in filter(None, [*getattr(args, "sources", ()), *plans]):
        with suppress(InputError):  # the command reports it
            for source in each_source(find_sources([given])):
                if isinstance(source, FileSource):
                    yield source.path
                if source.origin:
                    yield source.origin
