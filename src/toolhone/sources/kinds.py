"""What a SOURCE turns out to be, before anything is imported or started."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from toolhone.core.errors import InputError
from toolhone.files.document import Document

if TYPE_CHECKING:
    from toolhone.plan import Plan, SourceEntry


@dataclass(eq=False)
class Source:
    name: str
    origin: Path | None = field(default=None, kw_only=True)
    """The config or plan that lists it."""
    entry: SourceEntry | None = field(default=None, kw_only=True, repr=False)
    """Its definition there."""


@dataclass(eq=False)
class Given(Source):
    """A Python object passed to `load`."""

    value: object


@dataclass(eq=False)
class PythonFile(Source):
    path: Path
    attribute: str


@dataclass(eq=False)
class PythonModule(Source):
    module: str
    attribute: str
    folder: Path


@dataclass(eq=False)
class SpecFile(Source):
    document: Document


@dataclass(eq=False)
class Server(Source):
    entry: SourceEntry = field(kw_only=True, repr=False)
    folder: Path
    """Where it starts, and what a relative `cwd` is relative to."""


@dataclass(eq=False)
class PlanFile(Source):
    path: Path
    plan: Plan = field(repr=False)
    sources: list[Source]


@dataclass(eq=False)
class Broken(Source):
    """It fails only if nobody skips it."""

    error: InputError


@dataclass(eq=False)
class Skipped(Source):
    pass


def each_source(sources: Iterable[Source]) -> Iterator[Source]:
    """The sources, and those of every plan among them."""
    for source in sources:
        yield source
        if isinstance(source, PlanFile):
            yield from each_source(source.sources)
