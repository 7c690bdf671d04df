"""What every kind of source is found from, and what it turns into before anything is started."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from toolhone.core import Catalog, Tool
from toolhone.core.catalog import fits, is_glob
from toolhone.core.errors import InputError, SourceError
from toolhone.core.jsontext import Json
from toolhone.files.document import Document, parse_document
from toolhone.files.text import read_text
from toolhone.files.variables import escaped, variables_in
from toolhone.sources.secrets import variables_to_set

if TYPE_CHECKING:
    from toolhone.mcp.config import ServerConfig
    from toolhone.plan.source_entry import SourceEntry

# A path that climbs further says less than an absolute one, and breaks when the plan moves.
_MOST_STEPS_UP = 3


@dataclass
class Reference:
    """A SOURCE or a plan's entry. It has a `path`, a `module`, or a URL or command in `entry`."""

    name: str
    folder: Path
    """What its relative paths start from."""
    find_entry: Callable[[SourceEntry], list[Source]] = field(repr=False)
    """Finds an entry that this file lists."""
    path: Path | None = None
    selector: str = ""
    """What follows the colon in `file:name`."""
    module: str = ""
    entry: SourceEntry | None = field(default=None, repr=False)
    """The plan's entry, with the settings that it gives the source. A bare URL has one too."""

    @cached_property
    def text(self) -> str:
        return read_text(self.path) if self.path else ""

    @cached_property
    def document(self) -> Document | None:
        """The file, parsed once for all the kinds that look at it."""
        return parse_document(self.text, self.path) if self.path else None

    def refuse_selector(self) -> None:
        if self.selector:
            problem = f"has no part named '{self.selector}'"
            raise InputError(problem, path=self.path, remedy="Leave that off.")


@dataclass(eq=False)
class Source:
    is_server: ClassVar[bool] = False
    is_skipped: ClassVar[bool] = False

    name: str
    origin: Path | None = field(default=None, kw_only=True)
    """The config or plan that lists it."""
    entry: SourceEntry | None = field(default=None, kw_only=True, repr=False)
    """Its definition there."""
    notes: Sequence[str] = field(default=(), kw_only=True)
    """Warnings from reading it, which are logged when it is loaded."""

    @property
    def identity(self) -> Hashable:
        """Equal for two mentions of one source."""
        return id(self)

    @property
    def inner(self) -> Sequence[Source]:
        """The sources that it lists."""
        return ()

    @property
    def file(self) -> Path | None:
        """The file that it is, if it is one."""
        return None

    def variables(self) -> dict[str, bool]:
        """Those of the environment that it reads, and whether each has to be set."""
        if self.entry is None:
            return {}
        read = [name for text in self.entry.texts() for name, _ in variables_in(text)]
        passed = [name for name in self.entry.pass_env if not is_glob(name)]
        passed += sorted(n for n in os.environ if any(fits(n, p) for p in self.entry.pass_env))
        optional = [name for name in (*read, *passed) if name not in ("HOME", "PATH", "USER")]
        return dict.fromkeys(optional, False) | dict.fromkeys(variables_to_set(self.entry), True)

    def open(self) -> Catalog | list[Tool] | ServerConfig:
        """Its tools, or the server that has them. It may block.

        A catalog's `upstreams` are closed with the loaded one.
        """
        return []

    def written(self, folder: Path) -> Json:
        """The keys of its entry in a plan that lies in `folder`."""
        raise NotImplementedError


@dataclass(eq=False)
class FileSource(Source):
    path: Path
    selector: str = ""

    @property
    def identity(self) -> Hashable:
        return self.path.resolve(), self.selector

    @property
    def file(self) -> Path:
        return self.path

    def written(self, folder: Path) -> Json:
        return {"path": f"{written_from(folder, self.path)}:{self.selector}".removesuffix(":")}


@dataclass(eq=False)
class Broken(Source):
    """It fails only if nobody skips it."""

    error: InputError

    def open(self) -> list[Tool]:
        raise self.error

    def written(self, folder: Path) -> Json:
        raise SourceError(str(self.error), source=self.name)


class Skipped(Source):
    is_skipped = True


def each_source(sources: Iterable[Source]) -> Iterator[Source]:
    """The sources, and those of every plan among them."""
    for source in sources:
        yield source
        yield from each_source(source.inner)


def distinguish(sources: Sequence[Source]) -> list[Source]:
    """The sources less repeats. Namesakes are told apart by where they are from."""
    distinct: dict[Hashable, Source] = {}
    for source in sources:
        distinct.setdefault(source.identity, source)
    namesakes = defaultdict(list)
    for source in distinct.values():
        if source.name and not source.is_skipped:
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


def _qualifiers(source: Source) -> tuple[str, str, str]:
    """What may tell it from a namesake, best first: its file, its folder, the name in the file."""
    file = (source.file or source.origin or Path()).resolve()
    return file.stem, file.parent.name, getattr(source, "selector", "")


def written_from(folder: Path, path: Path) -> str | None:
    """`path` as the plan in `folder` should write it. None for that folder itself."""
    path = path.resolve() if path.is_dir() else path.absolute().parent.resolve() / path.name
    for steps, ancestor in enumerate([folder, *folder.parents][: _MOST_STEPS_UP + 1]):
        if path.is_relative_to(ancestor) and (ancestor.name or not steps):
            path = Path(*[".."] * steps, path.relative_to(ancestor))
            break
    return escaped(path.as_posix()) if path.parts else None
