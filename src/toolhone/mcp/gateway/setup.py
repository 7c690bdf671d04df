"""What the gateway is given to serve. Plain data: importing it does not load the SDK."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from toolhone.core import Catalog, ToolSpec
from toolhone.mcp.config import ServerConfig

Connect = Callable[[ServerConfig], Awaitable[Catalog]]
ProfileName = str | None


class Part(NamedTuple):
    """What one endpoint serves: a profile, whole or as one entry of a client's config."""

    profile: ProfileName = None
    entry: str | None = None


@dataclass(frozen=True)
class Served:
    """One part, ready to serve.

    Attributes:
        catalog: Runs the calls.
        listed: What the client is sent, by the name that the catalog has for each.
        closed: The names that the catalog knows and that this entry does not answer to.
        preface: What a model should read before any server's instructions.
        overflow: Above 1 for a result that the client would cut.
    """

    catalog: Catalog
    listed: Mapping[str, ToolSpec]
    closed: Collection[str] = ()
    preface: str = ""
    notes: Sequence[str] = ()
    overflow: Callable[[str], float] | None = None


class Setup(Protocol):
    """The sources as they were read at one moment."""

    @property
    def files(self) -> Sequence[Path]:
        """The plans, their locks and the client's rules. Saving one makes the gateway read anew."""

    @property
    def sections(self) -> Mapping[str, object]:
        """What those files say, in named parts that can be compared."""

    @property
    def timeout(self) -> float:
        """For a call to a source that has none of its own."""

    @property
    def entries(self) -> Collection[str]:
        """The names of the sources, each of which can have an entry."""

    def variables(self, entry: str) -> Collection[str]:
        """Those that an entry's source reads. Raises InputError if there is no such entry."""

    def select(self, entries: Collection[str] | None) -> None:
        """Open these entries' sources and no other; with None, all. It may block."""

    def is_required(self, source: str) -> bool: ...

    def locked(self, source: str) -> Sequence[ToolSpec] | None:
        """A server's tools as they were accepted, if a lock knows them."""

    def offers(self, source: str) -> Mapping[str, bool] | None:
        """Whether a server has prompts and resources, if a lock knows that."""

    def instructions(self, source: str, live: str | None) -> str:
        """What a model may read of a server's instructions. `live` is None until it starts."""

    async def load(self, profile: ProfileName, connect: Connect) -> Catalog: ...

    def idle_rules(self, catalogs: Sequence[Catalog]) -> Mapping[str, Sequence[str]]:
        """A sentence for each `allow` and `deny` rule that names nothing."""

    def served(self, catalog: Catalog, entries: Sequence[str | None]) -> Sequence[Served]:
        """A loaded catalog under its policy and layout, for each entry. It may block."""
