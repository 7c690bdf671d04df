"""Gives each source a name of its own, which prefixes its tools where they clash."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import chain, count
from pathlib import Path

from toolhone.sources.kinds import (
    Given,
    PlanFile,
    PythonFile,
    PythonModule,
    Server,
    Skipped,
    Source,
    SpecFile,
)


def name_of_url(url: str) -> str:
    """`linear` for `https://mcp.linear.app/sse`. Only the domain is sure to hold no secret."""
    host = re.sub(r"^\w+://(?:.*@)?", "", re.split(r"[?#]", url)[0]).partition("/")[0]
    labels = re.sub(r":\d*$", "", host).split(".")
    if not all(re.fullmatch(r"[\w-]*[A-Za-z][\w-]*", label) for label in labels):
        return "server"
    if len(labels) > 2 and labels[-2] in ("co", "com", "org", "gov", "gob"):
        labels.pop()
    return labels[-2:][0].lower()


def path_of(source: Source) -> Path | None:
    """The file that the source is."""
    if isinstance(source, SpecFile):
        return source.document.path
    return source.path if isinstance(source, PythonFile | PlanFile) else None


def distinguish(sources: Sequence[Source]) -> list[Source]:
    """The sources less repeats. Namesakes are told apart by where they are from."""
    distinct: dict[Hashable, Source] = {}
    for source in sources:
        distinct.setdefault(_identity(source), source)
    namesakes = defaultdict(list)
    for source in distinct.values():
        if not isinstance(source, Given | Skipped):
            namesakes[source.name].append(source)
    used = {name for name, group in namesakes.items() if len(group) == 1}
    for name, group in [(name, group) for name, group in namesakes.items() if len(group) > 1]:
        columns = zip(*map(_qualifiers, group), strict=True)
        telling = next(
            (each for each in columns if len(set(each)) == len(group)), [""] * len(group)
        )
        for source, qualifier in zip(group, telling, strict=True):
            wanted = f"{qualifier}_{name}".lstrip("._")
            numbered = (f"{wanted}{number}" for number in count(2))
            source.name = next(each for each in chain([wanted], numbered) if each not in used)
            used.add(source.name)
    return list(distinct.values())


def _identity(source: Source) -> Hashable:
    if isinstance(source, Server):
        return source.entry.model_dump_json(), source.entry.command and source.folder.resolve()
    if isinstance(source, PythonModule):
        return source.module, source.attribute
    path = path_of(source)
    return (path.resolve(), getattr(source, "attribute", "")) if path else id(source)


def _qualifiers(source: Source) -> tuple[str, str, str]:
    """What may tell it from a namesake, best first: its file, its folder, the name in the file."""
    file = (path_of(source) or source.origin or Path()).resolve()
    return file.stem, file.parent.name, getattr(source, "attribute", "")
